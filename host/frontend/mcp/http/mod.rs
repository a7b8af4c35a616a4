//! MCP over Streamable HTTP. The HTTP server has checked Host, Origin, token and body size by now.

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
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::sessions::{Sessions, Visit};
use super::server::{Endpoint, Server};
use crate::api::Host;
use crate::model::Principal;

/// Clients and proxies commonly give up after a minute without a byte. This is past a tool's default
/// time limit, since a reply is better sent as JSON: Python clients refuse an event over 1 MiB.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);
const EVENT_STREAM: &str = "text/event-stream";

struct Route {
    endpoint: Arc<Endpoint>,
    sessions: Arc<Sessions>,
    config: StreamableHttpServerConfig,
    _ends_sessions: DropGuard,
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
    any(handle).with_state(Arc::new(Route {
        sessions: Arc::new(Sessions::new(shutdown.clone())),
        endpoint: Endpoint::new(host, shutdown),
        _ends_sessions: config.cancellation_token.clone().drop_guard(),
        config,
    }))
}

async fn handle(
    State(route): State<Arc<Route>>,
    Extension(principal): Extension<Principal>,
    request: Request,
) -> Response {
    // rmcp tells neither a server's factory nor a session manager who asks, so each request gets its own.
    let visit = Arc::new(Visit::new(route.sessions.clone(), principal.clone()));
    let endpoint = route.endpoint.clone();
    let server = move || Ok(Server::new(endpoint.clone(), principal.clone()));
    let service = StreamableHttpService::new(server, visit.clone(), route.config.clone());

    let response = async move {
        let response = service.handle(request).await;
        visit.take_whole_reply().map_or_else(
            || response.map(Body::new),
            |reply| axum::Json(reply).into_response(),
        )
    };
    without_long_silence(response.boxed(), LONGEST_SILENCE).await
}

/// The response if it comes in time; otherwise an event stream that is kept alive until it does.
async fn without_long_silence(
    mut response: BoxFuture<'static, Response>,
    longest: Duration,
) -> Response {
    if let Ok(response) = timeout(longest, &mut response).await {
        return response;
    }
    let bodies = stream::unfold(Some(response), move |response| async move {
        let mut response = response?;
        Some(match timeout(longest / 3, &mut response).await {
            Ok(response) => (as_events(response), None),
            Err(_) => (Body::from(":\n\n"), Some(response)),
        })
    });
    let headers = [(CONTENT_TYPE, EVENT_STREAM), (CACHE_CONTROL, "no-cache")];
    (
        headers,
        [("x-accel-buffering", "no")],
        Body::from_stream(bodies.flat_map(Body::into_data_stream)),
    )
        .into_response()
}

fn as_events(response: Response) -> Body {
    if response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind == EVENT_STREAM)
    {
        return response.into_body();
    }
    // Compact JSON is one line.
    let text = |text: &'static str| stream::iter([Ok(Bytes::from(text))]);
    Body::from_stream(
        text("data: ")
            .chain(response.into_body().into_data_stream())
            .chain(text("\n\n")),
    )
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_late_reply_arrives_as_an_event_after_signs_of_life() {
        let (reply, late) = oneshot::channel();
        let response =
            without_long_silence(late.map(Result::unwrap).boxed(), Duration::from_millis(3)).await;
        assert_eq!(response.headers()[CONTENT_TYPE], EVENT_STREAM);

        let mut body = response.into_body().into_data_stream();
        assert_eq!(body.next().await.unwrap().unwrap(), ":\n\n");
        reply.send(axum::Json([1]).into_response()).unwrap();
        let rest: Vec<Bytes> = body.map(Result::unwrap).collect().await;
        assert_eq!(rest.concat(), b"data: [1]\n\n");
    }
}
