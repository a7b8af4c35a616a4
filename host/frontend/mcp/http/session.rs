//! One session: which HTTP response each of the server's messages goes out on.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotification, CancelledNotificationParam, ClientJsonRpcMessage, ClientNotification,
    GetExtensions as _, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::OriginatingRequestId;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::sync::mpsc;

use crate::model::Principal;

/// Notices that may wait for a client that does not read them. It needs only one to list again.
const UNREAD_NOTICES: usize = 16;

pub(super) struct Session {
    pub(super) owner: Principal,
    routes: Mutex<Routes>,
}

struct Routes {
    /// To the server, which reads as fast as requests come. `None` once the session has ended.
    inbox: Option<mpsc::UnboundedSender<ClientJsonRpcMessage>>,
    /// Each is bounded by its tool's limits on logs and output.
    requests: HashMap<RequestId, mpsc::UnboundedSender<ServerJsonRpcMessage>>,
    notices: Option<mpsc::Sender<ServerJsonRpcMessage>>,
    /// A change of the list that came while no stream was open for it.
    missed: Option<ServerJsonRpcMessage>,
    last_heard: Instant,
}

impl Routes {
    fn deliver(&mut self, message: ClientJsonRpcMessage) -> bool {
        self.last_heard = Instant::now();
        self.inbox
            .as_ref()
            .is_some_and(|inbox| inbox.send(message).is_ok())
    }

    /// Stops a request's work and ends its response.
    fn cancel(&mut self, id: RequestId) {
        if self.requests.remove(&id).is_some() {
            let cancelled =
                CancelledNotification::new(CancelledNotificationParam::new(Some(id), None));
            self.deliver(JsonRpcMessage::notification(cancelled.into()));
        }
    }

    fn send(&mut self, message: ServerJsonRpcMessage) {
        let (origin, is_last) = match &message {
            JsonRpcMessage::Response(response) => (Some(response.id.clone()), true),
            JsonRpcMessage::Error(error) => (error.id.clone(), true),
            JsonRpcMessage::Request(request) => (origin(request.request.extensions()), false),
            JsonRpcMessage::Notification(notice) => {
                (origin(notice.notification.extensions()), false)
            }
        };
        match origin.map(|id| self.requests.entry(id)) {
            Some(Entry::Occupied(response)) if is_last => _ = response.remove().send(message),
            Some(Entry::Occupied(response)) => _ = response.get().send(message),
            Some(Entry::Vacant(_)) => {}
            None => self.notify(message),
        }
    }

    fn notify(&mut self, message: ServerJsonRpcMessage) {
        let is_list_change = matches!(
            &message,
            JsonRpcMessage::Notification(notice)
                if matches!(notice.notification, ServerNotification::ToolListChangedNotification(_))
        );
        match self
            .notices
            .as_ref()
            .and_then(|notices| notices.try_reserve().ok())
        {
            Some(room) => room.send(message),
            None if is_list_change => self.missed = Some(message),
            None => {}
        }
    }
}

fn origin(extensions: &rmcp::model::Extensions) -> Option<RequestId> {
    extensions
        .get::<OriginatingRequestId>()
        .map(|origin| origin.0.clone())
}

impl Session {
    pub(super) fn open(owner: Principal) -> (Arc<Self>, SessionTransport) {
        let (inbox, received) = mpsc::unbounded_channel();
        let routes = Routes {
            inbox: Some(inbox),
            requests: HashMap::new(),
            notices: None,
            missed: None,
            last_heard: Instant::now(),
        };
        let session = Arc::new(Self {
            owner,
            routes: Mutex::new(routes),
        });
        (session.clone(), SessionTransport { session, received })
    }

    /// Passes a request to the server, and gives all that it says about it.
    pub(super) fn request(self: Arc<Self>, message: ClientJsonRpcMessage) -> Replies {
        let (response, messages) = mpsc::unbounded_channel();
        let mut awaited = None;
        if let JsonRpcMessage::Request(request) = &message {
            let (id, mut routes) = (request.id.clone(), self.routes.lock());
            if routes.requests.contains_key(&id) {
                let error = ErrorData::invalid_request(
                    "a request with this id is running: use another",
                    None,
                );
                _ = response.send(JsonRpcMessage::error(error, Some(id)));
            } else if routes.deliver(message) {
                routes.requests.insert(id.clone(), response);
                awaited = Some(id);
            }
        }
        Replies {
            session: self,
            awaited,
            messages,
        }
    }

    /// Passes a notification, or the answer to a question, to the server.
    pub(super) fn accept(&self, message: ClientJsonRpcMessage) {
        let mut routes = self.routes.lock();
        if let JsonRpcMessage::Notification(notice) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &notice.notification
            && let Some(id) = &cancelled.params.request_id
        {
            routes.cancel(id.clone());
        } else {
            routes.deliver(message);
        }
    }

    /// What the server says unasked. This ends any earlier such stream.
    pub(super) fn notices(&self) -> impl Stream<Item = ServerJsonRpcMessage> + use<> {
        let (notices, mut received) = mpsc::channel(UNREAD_NOTICES);
        let mut routes = self.routes.lock();
        routes.notices = routes.inbox.is_some().then_some(notices);
        if let Some(missed) = routes.missed.take() {
            routes.notify(missed);
        }
        stream::poll_fn(move |context| received.poll_recv(context))
    }

    /// Orders sessions from the idlest to the busiest.
    pub(super) fn activity(&self) -> impl Ord + use<> {
        let routes = self.routes.lock();
        let is_listening = routes
            .notices
            .as_ref()
            .is_some_and(|notices| !notices.is_closed());
        (!routes.requests.is_empty(), is_listening, routes.last_heard)
    }

    /// Stops the session's calls and ends its streams.
    pub(super) fn end(&self) {
        let mut routes = self.routes.lock();
        let running: Vec<RequestId> = routes.requests.keys().cloned().collect();
        running.into_iter().for_each(|id| routes.cancel(id));
        (routes.inbox, routes.notices) = (None, None);
    }
}

/// The messages about one request, ending with its reply. Dropped sooner, it cancels the request.
pub(super) struct Replies {
    session: Arc<Session>,
    awaited: Option<RequestId>,
    messages: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
}

impl Stream for Replies {
    type Item = ServerJsonRpcMessage;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.messages.poll_recv(context)
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        let mut routes = self.session.routes.lock();
        // Once the channel has closed, the id may belong to a later request.
        if let Some(id) = self.awaited.take_if(|_| !self.messages.is_closed()) {
            routes.cancel(id);
        }
    }
}

/// The server's side of a session.
pub(super) struct SessionTransport {
    session: Arc<Session>,
    received: mpsc::UnboundedReceiver<ClientJsonRpcMessage>,
}

impl Transport<RoleServer> for SessionTransport {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.session.routes.lock().send(message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.session.end();
        Ok(())
    }
}
