//! MCP over Streamable HTTP.
//!
//! The HTTP server checks Host, Origin, token and body size before a request gets here, so rmcp's own checks
//! are switched off. A reply goes out as plain JSON where it can, and as server-sent events where it must.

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
use http::header::CONTENT_TYPE;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::sessions::{ScopedSessions, Sessions};
use super::server::{Endpoint, Server};
use crate::api::Host;
use crate::model::Principal;

/// How long a response may send nothing. Clients and proxies commonly give up after a minute.
///
/// This is longer than a tool's default time limit, since a reply is better sent as JSON: Python clients
/// refuse an event over 1 MiB.
const MAX_SILENCE: Duration = Duration::from_secs(45);
const EVENT_STREAM: &str = "text/event-stream";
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
    // rmcp tells neither a server factory nor a session manager who is asking. So each request gets a
    // service of its own, whose factory and manager know the principal.
    let sessions = Arc::new(ScopedSessions::new(
        state.sessions.clone(),
        principal.clone(),
    ));
    let endpoint = state.endpoint.clone();
    let new_server = move || Ok(Server::new(endpoint.clone(), principal.clone()));
    let service = StreamableHttpService::new(new_server, sessions.clone(), state.config.clone());

    let response = async move {
        let response = service.handle(request).await;
        match sessions.take_json_reply() {
            Some(reply) => axum::Json(reply).into_response(),
            None => response.map(Body::new),
        }
    };
    with_keep_alive(response.boxed(), MAX_SILENCE).await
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
    let headers = [
        ("content-type", EVENT_STREAM),
        ("cache-control", "no-cache"),
        // Without this, nginx holds the events back.
        ("x-accel-buffering", "no"),
    ];
    let body = Body::from_stream(parts.flat_map(Body::into_data_stream));
    (headers, body).into_response()
}

/// The body of `response` as server-sent events.
fn into_events(response: Response) -> Body {
    let content_type = response.headers().get(CONTENT_TYPE);
    if content_type.is_some_and(|value| value == EVENT_STREAM) {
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
