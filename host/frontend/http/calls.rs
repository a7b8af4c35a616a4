//! Making and cancelling calls.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, NoContent, Response};
use futures_util::{StreamExt as _, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use parking_lot::Mutex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;

use super::failure::{Code, Failure};
use super::openapi::Operation;
use super::route::{Asked, Reply};
use crate::base::text::excerpt;
use crate::model::{Call, CallResult, ErrorCode, ResultObject, parse_call};

const IDEMPOTENCY_KEY: &str = "idempotency-key";
const TRACEPARENT: &str = "traceparent";

/// One call, or an array of them.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Calls(Value);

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

pub(super) enum Results {
    One(CallResult),
    /// A JSON array that is written as its calls finish, so that it is never all in memory.
    Many(Body),
}

pub(super) async fn call(mut asked: Asked<(), Json<Calls>>) -> Result<Results, Failure> {
    let key = idempotency_key(&asked.head.headers)?;
    let mut call = match asked.body.0.0.take() {
        Value::Array(calls) => return batch(asked, calls, key.as_deref()),
        call => match parse_call(call) {
            Ok(call) => call,
            Err(malformed) => return Ok(Results::One(*malformed)),
        },
    };
    if key.is_some() && call.idempotency_key.is_some() && key != call.idempotency_key {
        return Err(Code::BadRequest
            .because("`Idempotency-Key` and `idempotencyKey` differ: send one of them"));
    }
    call.idempotency_key = call.idempotency_key.or(key);
    let (call, _ticket) = prepare(call, &asked);
    // A busy worker thus reads many requests, then runs many tools, then writes many replies. The code for
    // all three does not fit the processor's caches, and taking turns in groups serves a third more calls.
    yield_now().await;
    let result = asked.server.host.call(call).await;
    yield_now().await;
    Ok(Results::One(result))
}

fn batch(
    asked: Asked<(), Json<Calls>>,
    calls: Vec<Value>,
    key: Option<&str>,
) -> Result<Results, Failure> {
    let (count, limit) = (calls.len(), asked.server.bounds.batch);
    if count > limit {
        return Err(Code::TooLarge.because(format_args!(
            "an array holds at most {limit} calls: split these {count}"
        )));
    }
    let prepared = calls
        .into_iter()
        .enumerate()
        .map(|(index, call)| match parse_call(call) {
            Ok(mut call) => {
                call.idempotency_key = call
                    .idempotency_key
                    .or_else(|| Some(format!("{}#{index}", key?)));
                let (call, ticket) = prepare(call, &asked);
                (Ok(call), ticket)
            }
            malformed => (malformed, None),
        });
    let (calls, tickets): (Vec<_>, Vec<_>) = prepared.unzip();

    let results = asked
        .server
        .host
        .batch_stream(stream::iter(calls))
        .zip(stream::iter(tickets));
    let share = asked.share;
    let items = results.enumerate().map(move |(index, (result, _ticket))| {
        let _held_to_the_end = &share;
        let mut item = if index == 0 {
            Vec::new()
        } else {
            b",".to_vec()
        };
        serde_json::to_writer(&mut item, &result).map(|()| item)
    });
    let bracket = |bracket: u8| stream::iter([Ok(vec![bracket])]);
    Ok(Results::Many(Body::from_stream(
        bracket(b'[').chain(items).chain(bracket(b']')),
    )))
}

/// Gives `call` what the request says of it. While the ticket lives, its caller can cancel it.
fn prepare<B>(call: Call, asked: &Asked<(), B>) -> (Call, Option<Ticket>) {
    let mut call = call.principal(asked.caller.clone());
    if let Some(header) = asked
        .head
        .headers
        .get(TRACEPARENT)
        .and_then(|header| header.to_str().ok())
    {
        call = call.traceparent(header);
    }
    // An id that the host makes up is not known until the call is over.
    let Some(id) = &call.id else {
        return (call, None);
    };
    let (ticket, token) = asked.server.in_flight.enter(asked.caller.name(), id);
    (call.cancel_on(token), Some(ticket))
}

/// The header's draft standard puts the key in quotes, and most clients do not.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Failure> {
    let mut keys = headers
        .get_all(IDEMPOTENCY_KEY)
        .into_iter()
        .map(|key| key.to_str().map(|key| key.trim_matches('"')));
    match (keys.next(), keys.next()) {
        (None, _) => Ok(None),
        (Some(Ok(key)), None) if !key.is_empty() => Ok(Some(key.to_owned())),
        _ => Err(Code::BadRequest.because("send one `Idempotency-Key`, of printable ASCII")),
    }
}

pub(super) async fn cancel_call(asked: Asked) -> Result<NoContent, Failure> {
    if asked
        .server
        .in_flight
        .cancel(asked.caller.name(), &asked.subject)
    {
        return Ok(NoContent);
    }
    Err(Code::NotFound.because(format_args!(
        "`{}` has no call in flight with the id `{}`",
        asked.caller.name(),
        excerpt(&asked.subject)
    )))
}

/// The calls that can be cancelled.
#[derive(Default)]
pub(super) struct InFlight {
    tokens: Mutex<BTreeMap<Key, CancellationToken>>,
    serial: AtomicU64,
}

/// The principal, the call's id, and a serial number, since nothing makes a caller's ids unique.
type Key = (Arc<str>, Arc<str>, u64);

struct Ticket {
    in_flight: Arc<InFlight>,
    key: Key,
}

impl InFlight {
    fn enter(self: &Arc<Self>, principal: &str, id: &str) -> (Ticket, CancellationToken) {
        let key = (
            principal.into(),
            id.into(),
            self.serial.fetch_add(1, Relaxed),
        );
        let token = CancellationToken::new();
        self.tokens.lock().insert(key.clone(), token.clone());
        (
            Ticket {
                in_flight: self.clone(),
                key,
            },
            token,
        )
    }

    /// Whether there was any such call.
    fn cancel(&self, principal: &str, id: &str) -> bool {
        let [first, last] = [0, u64::MAX].map(|serial| (principal.into(), id.into(), serial));
        let tokens: Vec<_> = self
            .tokens
            .lock()
            .range(first..=last)
            .map(|(_, token)| token.clone())
            .collect();
        tokens.iter().for_each(CancellationToken::cancel);
        !tokens.is_empty()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.in_flight.tokens.lock().remove(&self.key);
    }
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

impl IntoResponse for Results {
    fn into_response(self) -> Response {
        let result = match self {
            Self::One(result) => result,
            Self::Many(array) => {
                return ([(CONTENT_TYPE, "application/json")], array).into_response();
            }
        };
        let Err(error) = &result.outcome else {
            return Json(result).into_response();
        };
        let retry_after = (error.code == ErrorCode::Busy).then(|| {
            let wait_ms = error
                .details
                .as_ref()
                .and_then(|details| details["retryAfterMs"].as_u64());
            [(
                RETRY_AFTER,
                HeaderValue::from(wait_ms.unwrap_or(0).div_ceil(1000).max(1)),
            )]
        });
        (status_of(error.code), retry_after, Json(result)).into_response()
    }
}

impl Reply for Results {
    fn document(operation: &mut Operation<'_>) {
        operation.header(
            "Idempotency-Key",
            "Repeats get the first result. In an array, call N gets the key `KEY#N`.",
        );
        operation.header(
            TRACEPARENT,
            "W3C trace context, carried into the log and the tool's requests.",
        );
        let (result, failure) = (
            operation.schema::<ResultObject<'_>>(),
            operation.schema::<Failure>(),
        );
        operation.json_response(
            "200",
            "The call succeeded. For an array: each call's result, in order, whatever came of it.",
            json_schema!({ "oneOf": [result, { "type": "array", "items": result }] }),
        );
        operation.json_response(
            "default",
            "The call failed, or the request was refused. The status follows from `error.code`.",
            json_schema!({ "anyOf": [result, failure] }),
        );
    }
}
