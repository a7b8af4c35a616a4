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

use super::session::{Session, SessionTransport};
use crate::model::Principal;

const MOST_SESSIONS: usize = 1024;

pub(super) struct Sessions {
    open: Mutex<HashMap<SessionId, Arc<Session>>>,
    shutdown: CancellationToken,
}

impl Sessions {
    pub(super) fn new(shutdown: CancellationToken) -> Self {
        Self {
            open: Mutex::default(),
            shutdown,
        }
    }

    /// Clients often leave without a word, so a newcomer takes an old session's place and is never refused.
    fn add(&self, session: Arc<Session>) -> SessionId {
        let mut open = self.open.lock();
        if open.len() >= MOST_SESSIONS
            && let Some(evicted) = least_missed(&open).and_then(|id| open.remove(&id))
        {
            evicted.end();
        }
        let id = SessionId::from(Uuid::new_v4().to_string());
        open.insert(id.clone(), session);
        id
    }
}

/// The idlest session of the principal that has most, so that no principal can push out another's few.
fn least_missed(open: &HashMap<SessionId, Arc<Session>>) -> Option<SessionId> {
    let mut counts = HashMap::<&str, usize>::new();
    for session in open.values() {
        *counts.entry(session.owner.name()).or_default() += 1;
    }
    let (greediest, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    let theirs = open
        .iter()
        .filter(|(_, session)| session.owner.name() == greediest);
    theirs
        .min_by_key(|(_, session)| session.activity())
        .map(|(id, _)| id.clone())
}

#[derive(Debug, thiserror::Error)]
#[error("the session has ended: send `initialize` to start another")]
pub(super) struct SessionEnded;

/// The sessions as one HTTP request sees them: those of other principals do not exist.
pub(super) struct Visit {
    sessions: Arc<Sessions>,
    principal: Principal,
    whole_reply: Mutex<Option<ServerJsonRpcMessage>>,
}

impl Visit {
    pub(super) fn new(sessions: Arc<Sessions>, principal: Principal) -> Self {
        Self {
            sessions,
            principal,
            whole_reply: Mutex::default(),
        }
    }

    /// The reply, if nothing came before it. It can go as JSON, where rmcp would make it an event.
    pub(super) fn take_whole_reply(&self) -> Option<ServerJsonRpcMessage> {
        self.whole_reply.lock().take()
    }

    fn session(&self, id: &SessionId) -> Result<Arc<Session>, SessionEnded> {
        let open = self.sessions.open.lock();
        open.get(id)
            .filter(|session| session.owner.name() == self.principal.name())
            .cloned()
            .ok_or(SessionEnded)
    }
}

impl SessionManager for Visit {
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
            initialize.params = essentials(&initialize.params);
        }
        self.session(id)?
            .request(message)
            .next()
            .await
            .ok_or(SessionEnded)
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
        let mut replies = self.session(id)?.request(message);
        let mut first = replies.next().await;
        *self.whole_reply.lock() = first.take_if(|first| {
            matches!(
                first,
                JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
            )
        });
        Ok(stream::iter(first)
            .chain(replies)
            .map(ServerSseMessage::from_message))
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
        let notices = self
            .session(id)?
            .notices()
            .take_until(self.sessions.shutdown.clone().cancelled_owned());
        Ok(notices.map(ServerSseMessage::from_message))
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

/// What a session needs of `initialize`. rmcp keeps it all, and the rest may be as large as a body.
fn essentials(params: &InitializeRequestParams) -> InitializeRequestParams {
    let mut capabilities = ClientCapabilities::default();
    capabilities.elicitation = params.capabilities.elicitation.clone();
    InitializeRequestParams::new(capabilities, Implementation::default())
        .with_protocol_version(params.protocol_version.clone())
}
