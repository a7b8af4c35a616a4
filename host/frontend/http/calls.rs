//! The routes that make and cancel calls.
//!
//! One call is answered with its result and a status that follows from it. An array is answered with
//! 200 and an array of results, which is streamed as the calls finish.

use std::borrow::Cow;
use std::convert::Infallible;
use std::mem;

use axum::body::Body;
use axum::response::{IntoResponse, NoContent, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt as _, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;

use super::buffers::read_body;
use super::cancellation::Registration;
use super::error::{ApiError, ApiErrorCode};
use super::openapi::Operation;
use super::route::{ApiRequest, ApiResponse, FromBody, without_byte_order_mark};
use super::server::Server;
use crate::api::{Access, Reply};
use crate::base::budget::{Reservation, SharedReservation};
use crate::base::json::{Parsed, parse_request};
use crate::base::text::excerpt;
use crate::model::{Call, CallError, CallResult, ErrorCode, ResultObject};

const IDEMPOTENCY_KEY: &str = "idempotency-key";
const TRACEPARENT: &str = "traceparent";

/// One call, or an array of them.
pub(super) struct Calls(Parsed);

/// The reservation goes with the calls, so that it ends when the last of them has handed its tool the
/// arguments. As on every route, `Content-Type` is ignored.
impl FromBody for Calls {
    async fn read(
        server: &Server,
        access: &Access,
        body: Body,
    ) -> Result<(Self, Reservation), ApiError> {
        let account = access.account();
        let (bytes, reservation) = read_body(server, account, body).await?;
        let parsed = parse_request(account, without_byte_order_mark(bytes), reservation).await?;
        Ok((Self(parsed), Reservation::default()))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<Self>())
    }
}

impl JsonSchema for Calls {
    fn schema_name() -> Cow<'static, str> {
        "Calls".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let call = json_schema!({
            "type": "object",
            "description": "A call. Tool calls as OpenAI, Anthropic and Gemini write them are taken too.",
            "properties": {
                "id": { "type": "string", "description": "Repeated in the result, and made up if absent." },
                "name": { "type": "string" },
                "arguments": { "type": ["object", "string", "null"], "description": "A string holds JSON." },
                "timeoutMs": { "type": "integer", "minimum": 1, "description": "It can only shorten the limit." },
                "idempotencyKey": { "type": "string" },
            },
            "examples": [{ "id": "1", "name": "add", "arguments": { "a": 2, "b": 3 } }],
        });
        json_schema!({ "oneOf": [call, { "type": "array", "items": call }] })
    }
}

/// The answer to [`Calls`].
pub(super) enum Results {
    One {
        status: StatusCode,
        retry_after: Option<HeaderValue>,
        json: Bytes,
    },
    /// A JSON array that is written as its calls finish, so that it is never all in memory.
    Many(Body),
}

type CallsRequest = ApiRequest<(), Calls>;

pub(super) async fn call(mut request: CallsRequest) -> Result<Results, ApiError> {
    let header_key = idempotency_key(&request.head.headers)?;
    let Parsed { value, reservation } = mem::take(&mut request.body.0);
    if let Value::Array(calls) = value {
        return call_many(&request, calls, &reservation, header_key.as_deref());
    }
    let result = call_one(&request, value, reservation, header_key).await?;
    let error = result.outcome.as_ref().err();
    Ok(Results::One {
        status: error.map_or(StatusCode::OK, |error| status_of(error.code)),
        retry_after: error
            .filter(|error| error.code == ErrorCode::Busy)
            .map(retry_after),
        json: request.access.reply(result).await.json,
    })
}

async fn call_one(
    request: &CallsRequest,
    json: Value,
    reservation: SharedReservation,
    header_key: Option<String>,
) -> Result<CallResult, ApiError> {
    let mut call = match Call::from_json(json) {
        Ok(call) => call,
        Err(malformed) => return Ok(*malformed),
    };
    call.reservation = reservation;
    if let Some(key) = header_key {
        if call.idempotency_key.as_ref().is_some_and(|own| *own != key) {
            return Err(ApiErrorCode::BadRequest
                .because("`Idempotency-Key` and `idempotencyKey` differ: send one of them"));
        }
        call = call.idempotency_key(key);
    }
    let (call, _registration) = prepare(call, request);

    // Yielding lets a busy worker read many requests, then run many tools, then write many responses.
    // The code of all three steps does not fit the processor's caches at once, so doing each in
    // groups serves a third more calls.
    yield_now().await;
    let result = request.access.call_reserved(call).await;
    yield_now().await;
    Ok(result)
}

fn call_many(
    request: &CallsRequest,
    items: Vec<Value>,
    reservation: &SharedReservation,
    header_key: Option<&str>,
) -> Result<Results, ApiError> {
    let limit = request.server.limits.batch;
    if items.len() > limit {
        return Err(ApiErrorCode::TooLarge.because(format_args!(
            "an array holds at most {limit} calls: split these {}",
            items.len()
        )));
    }

    let mut calls = Vec::new();
    let mut registrations = Vec::new();
    for (index, json) in items.into_iter().enumerate() {
        match Call::from_json(json) {
            Ok(mut call) => {
                call.reservation = reservation.clone();
                if call.idempotency_key.is_none() {
                    call.idempotency_key = header_key.map(|key| format!("{key}#{index}"));
                }
                let (call, registration) = prepare(call, request);
                calls.push(Ok(call));
                registrations.push(registration);
            }
            Err(malformed) => {
                calls.push(Err(malformed));
                registrations.push(None);
            }
        }
    }

    // Each call's registration is dropped with its reply.
    let replies = request.access.batch_stream(stream::iter(calls));
    let replies = replies
        .zip(stream::iter(registrations))
        .map(|(reply, _registration)| reply);
    Ok(Results::Many(json_array(replies)))
}

/// A body that writes each reply as it comes, as the items of one JSON array.
fn json_array(replies: impl Stream<Item = Reply> + Send + 'static) -> Body {
    let items = replies.enumerate().flat_map(|(index, reply)| {
        let comma = (index > 0).then(|| Bytes::from(","));
        stream::iter(comma.into_iter().chain([reply.json]))
    });
    let bracket = |bracket: &'static str| stream::iter([Bytes::from(bracket)]);
    let chunks = bracket("[").chain(items).chain(bracket("]"));
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

/// Gives `call` the request's trace context, and makes it cancellable while the registration lives.
fn prepare(mut call: Call, request: &CallsRequest) -> (Call, Option<Registration>) {
    if let Some(header) = request.head.headers.get(TRACEPARENT)
        && let Ok(traceparent) = header.to_str()
    {
        call = call.traceparent(traceparent);
    }
    // A call without an id cannot be cancelled: its caller learns the made-up id only from the result.
    let Some(id) = &call.id else {
        return (call, None);
    };
    let token = CancellationToken::new();
    let caller = request.access.principal().name();
    let registration = request
        .server
        .cancellable_calls
        .register(caller, id, token.clone());
    (call.cancel_on(token), Some(registration))
}

/// The value of the `Idempotency-Key` header, if there is one.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, ApiError> {
    let mut values = headers.get_all(IDEMPOTENCY_KEY).into_iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    // The header's draft standard puts the key in quotes, and most clients do not.
    let key = value.to_str().unwrap_or_default().trim_matches('"');
    if key.is_empty() || values.next().is_some() {
        return Err(
            ApiErrorCode::BadRequest.because("send one `Idempotency-Key`, of printable ASCII")
        );
    }
    Ok(Some(key.to_owned()))
}

pub(super) async fn cancel_call(request: ApiRequest) -> Result<NoContent, ApiError> {
    let caller = request.access.principal().name();
    let id = &request.path_parameter;
    if request.server.cancellable_calls.cancel(caller, id) {
        return Ok(NoContent);
    }
    Err(ApiErrorCode::NotFound.because(format_args!(
        "`{caller}` has no call in flight with the id `{}`",
        excerpt(id)
    )))
}

fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    let status = match code {
        PermissionDenied | ApprovalRequired => 403,
        ToolNotFound => 404,
        ToolDisabled | ToolUnavailable | IdempotencyConflict => 409,
        InvalidArguments => 422,
        Busy => 429,
        Aborted => 499,
        ResourceLimit | ToolExecutionFailed | InvalidOutput => 502,
        Timeout => 504,
    };
    StatusCode::from_u16(status).expect("each has three digits")
}

/// The `Retry-After` header of a `BUSY` error: whole seconds, and at least one.
fn retry_after(error: &CallError) -> HeaderValue {
    let details = error.details.as_ref();
    let milliseconds = details.and_then(|details| details["retryAfterMs"].as_u64());
    milliseconds.unwrap_or(0).div_ceil(1000).max(1).into()
}

impl IntoResponse for Results {
    fn into_response(self) -> Response {
        let content_type = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        match self {
            Self::Many(array) => (content_type, array).into_response(),
            Self::One {
                status,
                retry_after,
                json,
            } => {
                let retry_after = retry_after.map(|seconds| [(RETRY_AFTER, seconds)]);
                (status, content_type, retry_after, Body::from(json)).into_response()
            }
        }
    }
}

impl ApiResponse for Results {
    const IS_COUNTED: bool = true;

    fn document(operation: &mut Operation<'_>) {
        operation.header(
            "Idempotency-Key",
            "Repeats get the first result. In an array, call N gets the key `KEY#N`.",
        );
        operation.header(
            TRACEPARENT,
            "W3C trace context, carried into the log and the tool's requests.",
        );
        let result = operation.schema::<ResultObject<'_>>();
        let error = operation.schema::<ApiError>();
        operation.json_response(
            "200",
            "The call succeeded. For an array: each call's result, in order, whatever came of it.",
            json_schema!({ "oneOf": [result, { "type": "array", "items": result }] }),
        );
        operation.json_response(
            "default",
            "The call failed, or the request was refused. The status follows from `error.code`.",
            json_schema!({ "anyOf": [result, error] }),
        );
    }
}
