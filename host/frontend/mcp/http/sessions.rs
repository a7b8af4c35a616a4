//! The open sessions: whose they are, and how many there may be.
//!
//! rmcp's own manager is not used, since it has no owners and no bound, keeps finished replies for
//! clients that might resume, and lets a call run on when its client has gone.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{Stream, StreamExt as _, stream};
use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientJsonRpcMessage, ClientRequest, Implementation,
    InitializeRequestParams, JsonRpcMessage, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_server::session::{
    ServerSseMessage, SessionId, SessionManager,
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::session::{Session, SessionTransport, is_reply};
use crate::base::overload;
use crate::model::Principal;

const MAX_SESSIONS: usize = 1024;

/// The open sessions of all principals.
pub(super) struct Sessions {
    open: Mutex<HashMap<SessionId, Arc<Session>>>,
    /// Ends the notification streams, which would otherwise stay open for ever.
    shutdown: CancellationToken,
}

impl Sessions {
    pub(super) fn new(shutdown: CancellationToken) -> Self {
        Self {
            open: Mutex::default(),
            shutdown,
        }
    }

    /// Clients often leave without ending their sessions, so at the limit a new session evicts an old one.
    fn add(&self, session: Arc<Session>) -> SessionId {
        let mut open = self.open.lock();
        let mut evicted = None;
        if open.len() >= MAX_SESSIONS {
            evicted = session_to_evict(&open).and_then(|id| open.remove(&id));
        }
        let id = SessionId::from(Uuid::new_v4().to_string());
        open.insert(id.clone(), session);
        drop(open);

        if let Some(evicted) = evicted {
            evicted.end();
            overload::report(evicted.owner.name(), "MCP sessions");
        }
        id
    }
}

/// The idlest session of the principal that has the most, so that a flood evicts only its sender's own.
fn session_to_evict(open: &HashMap<SessionId, Arc<Session>>) -> Option<SessionId> {
    let mut counts = HashMap::<&str, usize>::new();
    for session in open.values() {
        *counts.entry(session.owner.name()).or_default() += 1;
    }
    let (largest_owner, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let (id, _) = open
        .iter()
        .filter(|(_, session)| session.owner.name() == largest_owner)
        .min_by_key(|(_, session)| session.activity())?;
    Some(id.clone())
}

/// The session is unknown, has ended, or belongs to another principal. A client is not told which.
#[derive(Debug, thiserror::Error)]
#[error("the session has ended: send `initialize` to start another")]
pub(super) struct SessionEnded;

/// The session manager for one HTTP request. It finds only the sessions of the request's principal.
pub(super) struct ScopedSessions {
    sessions: Arc<Sessions>,
    principal: Principal,
    json_reply: Mutex<Option<ServerJsonRpcMessage>>,
}

impl ScopedSessions {
    pub(super) fn new(sessions: Arc<Sessions>, principal: Principal) -> Self {
        Self {
            sessions,
            principal,
            json_reply: Mutex::default(),
        }
    }

    /// The request's reply, if no other message came before it.
    ///
    /// Such a reply can be sent as plain JSON, but in a session rmcp always starts an event stream.
    pub(super) fn take_json_reply(&self) -> Option<ServerJsonRpcMessage> {
        self.json_reply.lock().take()
    }

    fn session(&self, id: &SessionId) -> Result<Arc<Session>, SessionEnded> {
        let open = self.sessions.open.lock();
        open.get(id)
            .filter(|session| self.principal.may_continue_for(&session.owner))
            .cloned()
            .ok_or(SessionEnded)
    }
}

impl SessionManager for ScopedSessions {
    type Error = SessionEnded;
    type Transport = SessionTransport;

    async fn create_session(&self) -> Result<(SessionId, SessionTransport), SessionEnded> {
        let (session, transport) = Session::open(self.principal.clone());
        Ok((self.sessions.add(session), transport))
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        mut message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, SessionEnded> {
        if let JsonRpcMessage::Request(request) = &mut message
            && let ClientRequest::InitializeRequest(initialize) = &mut request.request
        {
            initialize.params = essential_params(&initialize.params);
        }
        let mut response = self.session(id)?.request(message);
        let reply = response.next().await.ok_or(SessionEnded)?;
        *self.json_reply.lock() = Some(reply.clone());
        Ok(reply)
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, SessionEnded> {
        Ok(self.session(id).is_ok())
    }

    async fn close_session(&self, id: &SessionId) -> Result<(), SessionEnded> {
        if let Ok(session) = self.session(id) {
            self.sessions.open.lock().remove(id);
            session.end();
        }
        Ok(())
    }

    async fn create_stream(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionEnded> {
        let mut response = self.session(id)?.request(message);
        let mut first = response.next().await;
        if first.as_ref().is_some_and(is_reply) {
            *self.json_reply.lock() = first.take();
        }
        let messages = stream::iter(first).chain(response);
        Ok(messages.map(ServerSseMessage::from_message))
    }

    async fn accept_message(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<(), SessionEnded> {
        self.session(id)?.accept(message);
        Ok(())
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionEnded> {
        let shutdown = self.sessions.shutdown.clone().cancelled_owned();
        let notifications = self.session(id)?.notifications().take_until(shutdown);
        Ok(notifications.map(ServerSseMessage::from_message))
    }

    /// Events have no ids, so there is nothing to resume from.
    async fn resume(
        &self,
        id: &SessionId,
        _last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, SessionEnded> {
        self.create_standalone_stream(id).await
    }
}

/// The parameters of `initialize` that a session needs.
///
/// rmcp keeps them for as long as the session lasts, and a client could make the others as large as a body.
fn essential_params(params: &InitializeRequestParams) -> InitializeRequestParams {
    let mut capabilities = ClientCapabilities::default();
    capabilities.elicitation = params.capabilities.elicitation.clone();
    InitializeRequestParams::new(capabilities, Implementation::default())
        .with_protocol_version(params.protocol_version.clone())
}
