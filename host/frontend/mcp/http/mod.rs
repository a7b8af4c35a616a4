//! MCP over Streamable HTTP.
//!
//! The HTTP server checks Host, Origin, token and body size before a request gets here, so rmcp's own checks
//! are switched off. A reply goes out as plain JSON where it can, and as server-sent events where it must.

mod accept;
mod batch;
mod direct;
mod exchange;
mod session;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::response::{IntoResponse as _, Response};
use axum::routing::{MethodRouter, any};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, StreamExt as _, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use rmcp::transport::StreamableHttpServerConfig;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::accept::ReplyFormat;
use self::exchange::Exchange;
use self::sessions::Sessions;
use super::ReplyOnly;
use super::server::Endpoint;
use crate::api::Host;
use crate::model::Principal;

/// How long a response may send nothing. Clients and proxies commonly give up after a minute.
///
/// This is longer than a tool's default time limit, since a reply is better sent as JSON: Python clients
/// refuse an event over 1 MiB.
const MAX_SILENCE: Duration = Duration::from_secs(45);
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";
const SESSION_ID: &str = "mcp-session-id";
/// An empty comment, which clients of an event stream ignore.
const KEEP_ALIVE: &str = ":\n\n";

/// What all requests to `/mcp` share.
struct RouteState {
    endpoint: Arc<Endpoint>,
    sessions: Arc<Sessions>,
    config: StreamableHttpServerConfig,
    /// Ends rmcp's session tasks when the route is dropped.
    _session_guard: DropGuard,
}

/// The service for `/mcp`, which acts as the [`Principal`] in each request's extensions.
///
/// `shutdown` ends the streams that would stay open for ever, and lets calls finish.
pub(crate) fn http_service(host: Host, shutdown: CancellationToken) -> MethodRouter {
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_json_response(true)
        .with_sse_retry(None);
    any(handle).with_state(Arc::new(RouteState {
        sessions: Arc::new(Sessions::new(shutdown.clone())),
        endpoint: Endpoint::new(host, shutdown),
        _session_guard: config.cancellation_token.clone().drop_guard(),
        config,
    }))
}

async fn handle(
    State(state): State<Arc<RouteState>>,
    Extension(principal): Extension<Principal>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    let Some(format) = ReplyFormat::negotiate(&head.headers) else {
        let problem = "`Accept` must allow application/json or text/event-stream";
        return (StatusCode::NOT_ACCEPTABLE, problem).into_response();
    };
    let both = HeaderValue::from_static("application/json, text/event-stream");
    head.headers.insert(ACCEPT, both);
    if !format.expects_events() {
        head.extensions.insert(ReplyOnly);
    }

    let response = Exchange { state, principal }.serve(head, body).boxed();
    let response = if format.expects_events() {
        with_keep_alive(response, MAX_SILENCE).await
    } else {
        response.await
    };
    convert(response, format)
}

/// Puts a successful response in a form that the client takes. An HTTP error stays as it is.
fn convert(response: Response, format: ReplyFormat) -> Response {
    match format {
        _ if response.status() != StatusCode::OK => response,
        ReplyFormat::Json if has_content_type(&response, EVENT_STREAM) => {
            let problem = "this request is answered with a stream: accept text/event-stream";
            (StatusCode::NOT_ACCEPTABLE, problem).into_response()
        }
        ReplyFormat::Events if has_content_type(&response, JSON) => {
            let session_id = response.headers().get(SESSION_ID).cloned();
            with_session_id(event_stream(into_events(response)), session_id)
        }
        _ => response,
    }
}

fn has_content_type(response: &Response, media_type: &str) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|value| value == media_type)
}

fn with_session_id(mut response: Response, session_id: Option<HeaderValue>) -> Response {
    if let Some(id) = session_id {
        response.headers_mut().insert(SESSION_ID, id);
    }
    response
}

/// Gives `response` if it comes within `max_silence`, or else an event stream that stays alive until it does.
async fn with_keep_alive(
    mut response: BoxFuture<'static, Response>,
    max_silence: Duration,
) -> Response {
    if let Ok(response) = timeout(max_silence, &mut response).await {
        return response;
    }
    let interval = max_silence / 3;
    let parts = stream::unfold(Some(response), move |pending| async move {
        let mut pending = pending?;
        match timeout(interval, &mut pending).await {
            Ok(response) => Some((into_events(response), None)),
            Err(_) => Some((Body::from(KEEP_ALIVE), Some(pending))),
        }
    });
    event_stream(Body::from_stream(parts.flat_map(Body::into_data_stream)))
}

fn event_stream(events: Body) -> Response {
    let headers = [
        ("content-type", EVENT_STREAM),
        ("cache-control", "no-cache"),
        // Without this, nginx holds the events back.
        ("x-accel-buffering", "no"),
    ];
    (headers, events).into_response()
}

/// The body of `response` as server-sent events.
fn into_events(response: Response) -> Body {
    if has_content_type(&response, EVENT_STREAM) {
        return response.into_body();
    }
    // The body is compact JSON, which has no newline, so it fits in one `data` field.
    let chunk = |text: &'static str| stream::iter([Ok(Bytes::from(text))]);
    let json = response.into_body().into_data_stream();
    Body::from_stream(chunk("data: ").chain(json).chain(chunk("\n\n")))
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_late_reply_arrives_as_an_event_after_signs_of_life() {
        let (reply, late) = oneshot::channel();
        let response =
            with_keep_alive(late.map(Result::unwrap).boxed(), Duration::from_millis(3)).await;
        assert_eq!(response.headers()[CONTENT_TYPE], EVENT_STREAM);

        let mut body = response.into_body().into_data_stream();
        assert_eq!(body.next().await.unwrap().unwrap(), ":\n\n");
        reply.send(axum::Json([1]).into_response()).unwrap();
        let rest: Vec<Bytes> = body.map(Result::unwrap).collect().await;
        assert_eq!(rest.concat(), b"data: [1]\n\n");
    }
}
