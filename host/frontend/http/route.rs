//! One row of the route table. A handler's types decide both how it is served and how it is documented.

use std::error::Error;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts as _, Path, Query, Request, State};
use axum::response::{IntoResponse, NoContent, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use http::request::Parts;
use http::{Method, Uri};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::buffers::{Share, read_body};
use super::failure::{Code, Failure};
use super::openapi::Operation;
use super::server::Server;
use crate::base::text::clip;
use crate::model::{Permission, Principal};

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Needs {
    Nothing,
    Principal,
    Permission(Permission),
}

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) needs: Needs,
    /// OpenAPI's `operationId`.
    pub(super) id: &'static str,
    pub(super) summary: &'static str,
    pub(super) document: fn(&mut Operation<'_>),
    pub(super) serve: MethodRouter<Arc<Server>>,
}

/// A request that has passed its route's checks, with its query `Q` and its body `B`.
pub(super) struct Asked<Q = (), B = ()> {
    pub(super) server: Arc<Server>,
    pub(super) caller: Principal,
    /// The part of the path that the route has in braces.
    pub(super) subject: String,
    pub(super) head: Parts,
    pub(super) query: Q,
    pub(super) body: B,
    pub(super) share: Share,
}

impl Route {
    pub(super) fn new<Q: Parameters, B: Payload, R: Reply, F>(
        method: Method,
        path: &'static str,
        needs: Needs,
        id: &'static str,
        handler: fn(Asked<Q, B>) -> F,
        summary: &'static str,
    ) -> Self
    where
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let filter =
            MethodFilter::try_from(method.clone()).expect("the table has only standard methods");
        let has_subject = path.contains('{');
        let serve = on(
            filter,
            move |State(server): State<Arc<Server>>, request: Request| async move {
                handler(admit(server, request, needs, has_subject).await?).await
            },
        );
        let document = |operation: &mut Operation<'_>| {
            operation.query(Q::schema);
            operation.body(B::schema);
            R::document(operation);
        };
        Self {
            method,
            path,
            needs,
            id,
            summary,
            document,
            serve,
        }
    }
}

/// The body is read last, so that nobody without a right to the route can make the server hold one.
async fn admit<Q: Parameters, B: Payload>(
    server: Arc<Server>,
    request: Request,
    needs: Needs,
    has_subject: bool,
) -> Result<Asked<Q, B>, Failure> {
    let (mut head, body) = request.into_parts();
    let caller = match needs {
        Needs::Nothing => Principal::anonymous(),
        Needs::Principal | Needs::Permission(_) => {
            server.auth.caller(&server.host, &head.headers)?
        }
    };
    if let Needs::Permission(permission) = needs {
        caller.require(permission)?;
    }
    // A cancellation is always heard, since it frees memory.
    if needs != Needs::Nothing && head.method != Method::DELETE && server.replies.is_overdrawn() {
        return Err(
            Code::Busy.because("the server holds too many unread responses: try again shortly")
        );
    }

    let mut subject = String::new();
    if has_subject {
        let part = Path::from_request_parts(&mut head, &()).await;
        Path(subject) =
            part.map_err(|rejection| Code::BadRequest.because(rejection.body_text()))?;
    }
    let query = Q::parse(&head.uri)?;
    let (body, share) = B::read(&server, body).await?;
    Ok(Asked {
        server,
        caller,
        subject,
        head,
        query,
        body,
        share,
    })
}

/// What a route takes from the query string.
pub(super) trait Parameters: Sized + Send + 'static {
    fn parse(uri: &Uri) -> Result<Self, Failure>;
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
}

impl Parameters for () {
    fn parse(_: &Uri) -> Result<Self, Failure> {
        Ok(())
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Parameters for Query<T> {
    /// A parameter with an empty value counts as left out, as forms mean it.
    fn parse(uri: &Uri) -> Result<Self, Failure> {
        let has_value = |pair: &&str| {
            pair.split_once('=')
                .is_some_and(|(_, value)| !value.is_empty())
        };
        let given: Vec<&str> = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(has_value)
            .collect();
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
pub(super) trait Payload: Sized + Send + 'static {
    fn read(
        server: &Server,
        body: Body,
    ) -> impl Future<Output = Result<(Self, Share), Failure>> + Send;
    fn schema(generator: &mut SchemaGenerator) -> Option<Schema>;
}

impl Payload for () {
    async fn read(_: &Server, _: Body) -> Result<(Self, Share), Failure> {
        Ok(Default::default())
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        None
    }
}

/// JSON that another library parses.
impl Payload for Vec<u8> {
    async fn read(server: &Server, body: Body) -> Result<(Self, Share), Failure> {
        read_body(server, body).await
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Schema> {
        Some(Schema::default())
    }
}

/// `Content-Type` is not looked at: the `Origin` check keeps forms out, and `curl -d` just works.
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Payload for Json<T> {
    async fn read(server: &Server, body: Body) -> Result<(Self, Share), Failure> {
        let (bytes, share) = read_body(server, body).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let parsed =
            serde_json::from_slice(json).map_err(|error| malformed("JSON body", &error))?;
        Ok((Self(parsed), share))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<T>())
    }
}

fn malformed(what: &str, error: &dyn Error) -> Failure {
    Code::BadRequest.because(format_args!(
        "the {what} is malformed: {}",
        clip(&error.to_string(), 500)
    ))
}

/// What a route answers with when it is not refused.
pub(super) trait Reply: IntoResponse + 'static {
    fn document(operation: &mut Operation<'_>);
}

impl<T: Serialize + JsonSchema + 'static> Reply for Json<T> {
    fn document(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.json_response("200", "Done.", schema);
    }
}

impl Reply for NoContent {
    fn document(operation: &mut Operation<'_>) {
        operation.response("204", "Done.", &[]);
    }
}

/// A response that its handler made whole.
impl Reply for Response {
    fn document(operation: &mut Operation<'_>) {
        operation.response("2XX", "Done.", &["*/*"]);
    }
}
