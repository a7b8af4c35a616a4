//! Serving one HTTP request: a message, a batch, or the opening of a stream.
//!
//! rmcp serves one message at a time, and is stricter about sessions than real clients are. What it would
//! refuse of theirs is dealt with here, and the rest is passed on.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse as _, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};
use rmcp::model::{ProtocolVersion, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::SessionManager as _;

use super::direct::DirectCall;
use super::sessions::{ScopedSessions, SessionEnded};
use super::{EVENT_STREAM, RouteState, SESSION_ID, batch, has_content_type, with_session_id};
use crate::frontend::mcp::ReplyOnly;
use crate::frontend::mcp::batch::{Envelope, is_batch};
use crate::frontend::mcp::loose_arguments;
use crate::frontend::mcp::server::Server;
use crate::model::Principal;

pub(super) const PROTOCOL_VERSION: &str = "mcp-protocol-version";

/// The serving of one principal's HTTP request.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) state: Arc<RouteState>,
    pub(super) principal: Principal,
}

impl Exchange {
    pub(super) async fn serve(self, head: Parts, body: Body) -> Response {
        // The HTTP server has read the body already, and held it to the limit.
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let access = self.state.endpoint.host.access(self.principal.clone());
        if let Some(call) = DirectCall::parse(&head, &body, &access) {
            return call.serve(access).await;
        }
        if is_batch(&body) && !is_stateless(&head.headers) {
            if self.names_dead_session(&head.headers).await {
                return (StatusCode::NOT_FOUND, SessionEnded.to_string()).into_response();
            }
            return batch::serve(self, head, body).await;
        }
        self.serve_message(head, body).await
    }

    pub(super) async fn serve_message(self, mut head: Parts, message: Bytes) -> Response {
        if !head.headers.contains_key(SESSION_ID) && !is_stateless(&head.headers) {
            // The protocol allows a ping before `initialize`, but rmcp wants a session for it.
            let envelope = Envelope::of(&message);
            if envelope.has_method("ping")
                && let Some(id) = envelope.id()
            {
                let pong = ServerJsonRpcMessage::response(ServerResult::empty(()), id);
                return axum::Json(pong).into_response();
            }
        } else if self.names_dead_session(&head.headers).await
            && Envelope::of(&message).has_method("initialize")
        {
            // A client that starts afresh may still send the headers of the session that it lost.
            head.headers.remove(SESSION_ID);
            head.headers.remove(PROTOCOL_VERSION);
        }
        let message = loose_arguments::corrected(&message).map_or(message, Bytes::from);
        self.pass_to_rmcp(Request::from_parts(head, Body::from(message)))
            .await
    }

    async fn pass_to_rmcp(self, request: Request) -> Response {
        // rmcp tells neither a server factory nor a session manager who is asking. So each request gets a
        // service of its own, whose factory and manager know the principal.
        let sessions = Arc::new(self.sessions());
        let Self { state, principal } = self;
        let endpoint = state.endpoint.clone();
        let new_server = move || Ok(Server::new(endpoint.clone(), principal.clone()));
        let service =
            StreamableHttpService::new(new_server, sessions.clone(), state.config.clone());

        let is_in_session = request.headers().contains_key(SESSION_ID);
        let is_reply_only =
            request.method() == Method::POST && request.extensions().get::<ReplyOnly>().is_some();
        let response = service.handle(request).await.map(Body::new);
        match sessions.take_json_reply() {
            Some(reply) => {
                let session_id = response.headers().get(SESSION_ID).cloned();
                with_session_id(axum::Json(reply).into_response(), session_id)
            }
            // The request was cancelled, so its stream would be empty.
            None if is_in_session && is_reply_only && has_content_type(&response, EVENT_STREAM) => {
                StatusCode::ACCEPTED.into_response()
            }
            None => response,
        }
    }

    fn sessions(&self) -> ScopedSessions {
        ScopedSessions::new(self.state.sessions.clone(), self.principal.clone())
    }

    /// Whether the request has the id of a session that is not open to this principal.
    async fn names_dead_session(&self, headers: &HeaderMap) -> bool {
        let Some(id) = headers.get(SESSION_ID).and_then(|id| id.to_str().ok()) else {
            return false;
        };
        !matches!(self.sessions().has_session(&id.into()).await, Ok(true))
    }
}

/// Whether the request names a revision of the protocol that has no sessions, pings or batches.
fn is_stateless(headers: &HeaderMap) -> bool {
    // Revisions are dates, which sort as text.
    headers
        .get(PROTOCOL_VERSION)
        .is_some_and(|version| *version >= *ProtocolVersion::V_2026_07_28.as_str())
}
