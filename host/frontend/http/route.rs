//! One row of the route table, and the steps that every request takes before its handler.
//!
//! A handler's parameter and return types decide both how the route is served and how OpenAPI
//! describes it, so the two cannot drift apart.

use std::error::Error;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts as _, Path, Query, Request, State};
use axum::response::{IntoResponse, NoContent, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use bytes::Bytes;
use http::request::Parts;
use http::{Method, Uri};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::buffers::{count_response, read_body};
use super::error::{ApiError, ApiErrorCode};
use super::occupancy::{ConnectionId, RequestKind};
use super::openapi::Operation;
use super::server::Server;
use crate::api::Access;
use crate::base::budget::{Purpose, Reservation};
use crate::base::json::{Rejection, weight_with_spare_room};
use crate::base::offload::{LARGE, offload_if};
use crate::base::text::clip;
use crate::model::{Permission, Principal};

/// The longest part of a parser's message that an error repeats.
const MAX_PARSE_ERROR_LEN: usize = 500;

/// What a route requires of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requirement {
    Public,
    Authenticated,
    /// [`Access`] enforces the permission. The route names it for OpenAPI, and to refuse a request
    /// before its body is read.
    Permission(Permission),
}

/// A method and a path, with the handler that serves them and what OpenAPI says of them.
pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) requirement: Requirement,
    /// OpenAPI's `operationId`.
    pub(super) id: &'static str,
    pub(super) summary: &'static str,
    /// Adds the handler's inputs and responses to its OpenAPI operation.
    pub(super) document: fn(&mut Operation<'_>),
    pub(super) service: MethodRouter<Arc<Server>>,
}

/// A request that has passed its route's checks, with its query `Q` and its body `B`.
pub(super) struct ApiRequest<Q = (), B = ()> {
    pub(super) server: Arc<Server>,
    /// The host, with the caller's rights.
    pub(super) access: Access,
    /// The decoded part of the path that the route has in braces. It is empty if there is none.
    pub(super) path_parameter: String,
    pub(super) head: Parts,
    pub(super) query: Q,
    pub(super) body: B,
    /// The body's memory. Keep this for as long as anything made from the body lives.
    pub(super) reservation: Reservation,
}

impl Route {
    pub(super) fn new<Q: FromQuery, B: FromBody, R: ApiResponse, F>(
        method: Method,
        path: &'static str,
        requirement: Requirement,
        id: &'static str,
        handler: fn(ApiRequest<Q, B>) -> F,
        summary: &'static str,
    ) -> Self
    where
        F: Future<Output = Result<R, ApiError>> + Send + 'static,
    {
        let filter =
            MethodFilter::try_from(method.clone()).expect("the table has only standard methods");
        let serve = move |State(server): State<Arc<Server>>, request: Request| async move {
            let request = admit(server, request, requirement, path).await?;
            if R::IS_COUNTED || requirement == Requirement::Public {
                return Ok(handler(request).await?.into_response());
            }
            let access = request.access.clone();
            let response = handler(request).await?.into_response();
            Ok::<_, ApiError>(count_response(response, access))
        };
        let document = |operation: &mut Operation<'_>| {
            operation.query(Q::schema);
            operation.body(B::schema);
            R::document(operation);
        };
        Self {
            method,
            path,
            requirement,
            id,
            summary,
            document,
            service: on(filter, serve),
        }
    }
}

/// Authenticates a request, and then reads its path, query and body.
///
/// The body comes last, so that nobody without a right to the route can make the server hold one.
async fn admit<Q: FromQuery, B: FromBody>(
    server: Arc<Server>,
    request: Request,
    requirement: Requirement,
    route_path: &str,
) -> Result<ApiRequest<Q, B>, ApiError> {
    let (mut head, body) = request.into_parts();
    let is_public = requirement == Requirement::Public;
    let principal = if is_public {
        Principal::anonymous()
    } else {
        server
            .authenticator
            .authenticate(&server.host, &head.headers)
            .await?
    };
    let access = server.host.access(principal);
    if let Requirement::Permission(permission) = requirement {
        access.require(permission)?;
    }
    if !is_public {
        check_shares(&server, &access, &head, requirement, route_path)?;
    }

    let path_parameter = if route_path.contains('{') {
        read_path_parameter(&mut head).await?
    } else {
        String::new()
    };
    let query = Q::parse(&head.uri)?;
    let (body, reservation) = B::read(&server, &access, body).await?;
    Ok(ApiRequest {
        server,
        access,
        path_parameter,
        head,
        query,
        body,
        reservation,
    })
}

/// Refuses a request whose principal has used up its share of the connections or of the memory.
fn check_shares(
    server: &Server,
    access: &Access,
    head: &Parts,
    requirement: Requirement,
    route_path: &str,
) -> Result<(), ApiError> {
    if let Some(&connection) = head.extensions.get::<ConnectionId>() {
        let kind = kind_of(head, requirement, route_path);
        server
            .occupancy
            .claim(connection, access.principal(), kind)?;
    }
    // Only these routes give large responses that cannot be refused once they are made. The others stay
    // open, so that whoever has stopped reading can still cancel a call or disable a tool.
    let is_mcp_message = head.method == Method::POST && route_path == "/mcp";
    if head.method == Method::GET || is_mcp_message {
        access.account().check_share(Purpose::StartingCall)?;
    }
    Ok(())
}

fn kind_of(head: &Parts, requirement: Requirement, route_path: &str) -> RequestKind {
    if matches!(requirement, Requirement::Permission(_)) || head.method == Method::DELETE {
        return RequestKind::Urgent;
    }
    let is_subscription = || {
        let method = head.headers.get("mcp-method");
        method.is_some_and(|method| method == "subscriptions/listen")
    };
    if route_path == "/mcp" && (head.method == Method::GET || is_subscription()) {
        RequestKind::Stream
    } else {
        RequestKind::Ordinary
    }
}

async fn read_path_parameter(head: &mut Parts) -> Result<String, ApiError> {
    match Path::from_request_parts(head, &()).await {
        Ok(Path(parameter)) => Ok(parameter),
        Err(rejection) => Err(ApiErrorCode::BadRequest.because(rejection.body_text())),
    }
}

/// What a route takes from the query string.
pub(super) trait FromQuery: Sized + Send + 'static {
    fn parse(uri: &Uri) -> Result<Self, ApiError>;
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
}

impl FromQuery for () {
    fn parse(_: &Uri) -> Result<Self, ApiError> {
        Ok(())
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> FromQuery for Query<T> {
    /// A parameter with an empty value counts as left out, since forms send empty fields that way.
    fn parse(uri: &Uri) -> Result<Self, ApiError> {
        let has_value = |pair: &&str| {
            pair.split_once('=')
                .is_some_and(|(_, value)| !value.is_empty())
        };
        let query = uri.query().unwrap_or_default();
        let given: Vec<&str> = query.split('&').filter(has_value).collect();
        let uri = format!("/?{}", given.join("&"))
            .parse()
            .map_err(|error| malformed("query", &error))?;
        Self::try_from_uri(&uri)
            .map_err(|rejection| malformed("query", rejection.source().unwrap_or(&rejection)))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }
}

/// What a route takes from the body.
pub(super) trait FromBody: Sized + Send + 'static {
    fn read(
        server: &Server,
        access: &Access,
        body: Body,
    ) -> impl Future<Output = Result<(Self, Reservation), ApiError>> + Send;
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
}

impl FromBody for () {
    async fn read(_: &Server, _: &Access, _: Body) -> Result<(Self, Reservation), ApiError> {
        Ok(Default::default())
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }
}

/// The raw bytes of a JSON body, for the MCP service to parse.
impl FromBody for Bytes {
    async fn read(
        server: &Server,
        access: &Access,
        body: Body,
    ) -> Result<(Self, Reservation), ApiError> {
        read_body(server, access.account(), body).await
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        Some(Schema::default())
    }
}

/// `Content-Type` is ignored, so that a plain `curl -d` works. The `Origin` check keeps other sites'
/// forms out.
impl<T: DeserializeOwned + JsonSchema + Send + 'static> FromBody for Json<T> {
    async fn read(
        server: &Server,
        access: &Access,
        body: Body,
    ) -> Result<(Self, Reservation), ApiError> {
        let account = access.account();
        let (bytes, mut reservation) = read_body(server, account, body).await?;
        let json = without_byte_order_mark(bytes);
        let is_large = json.len() > LARGE;
        let text = json.clone();
        let weight = offload_if(is_large, move || weight_with_spare_room(&text)).await;
        let needed = json.len() + weight.map_err(Rejection::from)?;
        account.grow(&mut reservation, needed, Purpose::Request)?;
        let parsing = move || (serde_json::from_slice(&json), reservation);
        let (parsed, reservation) = offload_if(is_large, parsing).await;
        Ok((Self(parsed.map_err(Rejection::from)?), reservation))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }
}

pub(super) fn without_byte_order_mark(bytes: Bytes) -> Bytes {
    match bytes.strip_prefix("\u{feff}".as_bytes()) {
        Some(rest) => bytes.slice_ref(rest),
        None => bytes,
    }
}

pub(super) fn malformed(what: &str, error: &dyn Error) -> ApiError {
    ApiErrorCode::BadRequest.because(format_args!(
        "the {what} is malformed: {}",
        clip(&error.to_string(), MAX_PARSE_ERROR_LEN)
    ))
}

/// What a route answers with when it is not refused.
pub(super) trait ApiResponse: IntoResponse + 'static {
    /// Whether its body already counts against the caller's memory.
    const IS_COUNTED: bool = false;

    fn document(operation: &mut Operation<'_>);
}

impl<T: Serialize + JsonSchema + 'static> ApiResponse for Json<T> {
    fn document(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.json_response("200", "Done.", schema);
    }
}

impl ApiResponse for NoContent {
    fn document(operation: &mut Operation<'_>) {
        operation.response("204", "Done.", &[]);
    }
}

/// A response that the handler built itself, and that OpenAPI cannot describe further.
impl ApiResponse for Response {
    fn document(operation: &mut Operation<'_>) {
        operation.response("2XX", "Done.", &["*/*"]);
    }
}
