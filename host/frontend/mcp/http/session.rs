//! One HTTP session, which routes each of the server's messages to the response that it belongs on.
//!
//! A session's server sees one connection, but its client has many: a POST for each request, and perhaps a
//! GET that stays open for notifications. A message about a request goes on that request's response. Any
//! other goes on the GET stream.

use std::collections::HashMap;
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

/// How many notifications may wait for a client that does not read them. One is enough to make it list again.
const MAX_UNREAD_NOTIFICATIONS: usize = 16;

/// The client's side of a session, as HTTP requests reach it.
pub(super) struct Session {
    pub(super) owner: Principal,
    channels: Mutex<Channels>,
}

/// Where a session's messages go, in both directions.
struct Channels {
    /// Unbounded, since the server reads as fast as requests come. `None` once the session has ended.
    to_server: Option<mpsc::UnboundedSender<ClientJsonRpcMessage>>,
    /// The response of each running request. The tool's limits on logs and output bound each channel.
    responses: HashMap<RequestId, mpsc::UnboundedSender<ServerJsonRpcMessage>>,
    /// The client's GET stream, if it has opened one.
    notifications: Option<mpsc::Sender<ServerJsonRpcMessage>>,
    /// A change of the tool list that no stream could take. The next stream starts with it.
    missed_list_change: Option<ServerJsonRpcMessage>,
    last_heard: Instant,
}

/// How busy a session is. The order of the fields sorts sessions from the idlest to the busiest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Activity {
    has_requests: bool,
    is_listening: bool,
    last_heard: Instant,
}

impl Channels {
    /// Returns false if the session has ended.
    fn send_to_server(&mut self, message: ClientJsonRpcMessage) -> bool {
        self.last_heard = Instant::now();
        match &self.to_server {
            Some(server) => server.send(message).is_ok(),
            None => false,
        }
    }

    /// Stops a request's work and ends its response.
    fn cancel(&mut self, id: RequestId) {
        if self.responses.remove(&id).is_some() {
            let params = CancelledNotificationParam::new(Some(id), None);
            let cancelled = CancelledNotification::new(params);
            self.send_to_server(JsonRpcMessage::notification(cancelled.into()));
        }
    }

    /// A message about a request that has been cancelled is dropped.
    fn send_to_client(&mut self, message: ServerJsonRpcMessage) {
        let Some(id) = related_request(&message) else {
            self.notify(message);
            return;
        };
        if is_reply(&message) {
            // Dropping the sender ends the response.
            if let Some(response) = self.responses.remove(&id) {
                _ = response.send(message);
            }
        } else if let Some(response) = self.responses.get(&id) {
            _ = response.send(message);
        }
    }

    /// Sends `message` on the GET stream, if one is open and has room.
    fn notify(&mut self, message: ServerJsonRpcMessage) {
        if let Some(stream) = &self.notifications
            && let Ok(slot) = stream.try_reserve()
        {
            slot.send(message);
        } else if is_list_change(&message) {
            self.missed_list_change = Some(message);
        }
    }
}

/// The client's request that `message` answers or is about.
fn related_request(message: &ServerJsonRpcMessage) -> Option<RequestId> {
    let extensions = match message {
        JsonRpcMessage::Response(response) => return Some(response.id.clone()),
        JsonRpcMessage::Error(error) => return error.id.clone(),
        JsonRpcMessage::Request(message) => message.request.extensions(),
        JsonRpcMessage::Notification(message) => message.notification.extensions(),
    };
    let OriginatingRequestId(id) = extensions.get()?;
    Some(id.clone())
}

/// Whether `message` is a request's result or error, after which nothing more is said about the request.
pub(super) fn is_reply(message: &ServerJsonRpcMessage) -> bool {
    matches!(
        message,
        JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
    )
}

fn is_list_change(message: &ServerJsonRpcMessage) -> bool {
    let JsonRpcMessage::Notification(message) = message else {
        return false;
    };
    matches!(
        message.notification,
        ServerNotification::ToolListChangedNotification(_)
    )
}

impl Session {
    /// A session, and the transport for the server that is to serve it.
    pub(super) fn open(owner: Principal) -> (Arc<Self>, SessionTransport) {
        let (to_server, from_client) = mpsc::unbounded_channel();
        let channels = Channels {
            to_server: Some(to_server),
            responses: HashMap::new(),
            notifications: None,
            missed_list_change: None,
            last_heard: Instant::now(),
        };
        let session = Arc::new(Self {
            owner,
            channels: Mutex::new(channels),
        });
        let transport = SessionTransport {
            session: session.clone(),
            from_client,
        };
        (session, transport)
    }

    /// Passes a request to the server, and gives the stream of all that the server says about it.
    pub(super) fn request(self: Arc<Self>, message: ClientJsonRpcMessage) -> ResponseStream {
        let (response, messages) = mpsc::unbounded_channel();
        let mut running = None;
        if let JsonRpcMessage::Request(request) = &message {
            let id = request.id.clone();
            let mut channels = self.channels.lock();
            if channels.responses.contains_key(&id) {
                let problem = "a request with this id is running: use another";
                let error = ErrorData::invalid_request(problem, None);
                _ = response.send(JsonRpcMessage::error(error, Some(id)));
            } else if channels.send_to_server(message) {
                channels.responses.insert(id.clone(), response);
                running = Some(id);
            }
        }
        ResponseStream {
            session: self,
            request: running,
            messages,
        }
    }

    /// Passes a notification, or the answer to one of the server's own requests, to the server.
    pub(super) fn accept(&self, message: ClientJsonRpcMessage) {
        let mut channels = self.channels.lock();
        if let JsonRpcMessage::Notification(message) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &message.notification
            && let Some(id) = &cancelled.params.request_id
        {
            channels.cancel(id.clone());
        } else {
            channels.send_to_server(message);
        }
    }

    /// The stream of the messages that belong to no request. Opening it ends any earlier one.
    pub(super) fn notifications(&self) -> impl Stream<Item = ServerJsonRpcMessage> + use<> {
        let (sender, mut receiver) = mpsc::channel(MAX_UNREAD_NOTIFICATIONS);
        let mut channels = self.channels.lock();
        // If the session has ended, the sender is dropped and the stream is empty.
        if channels.to_server.is_some() {
            channels.notifications = Some(sender);
        }
        if let Some(list_change) = channels.missed_list_change.take() {
            channels.notify(list_change);
        }
        stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    pub(super) fn activity(&self) -> Activity {
        let channels = self.channels.lock();
        let stream = channels.notifications.as_ref();
        Activity {
            has_requests: !channels.responses.is_empty(),
            is_listening: stream.is_some_and(|stream| !stream.is_closed()),
            last_heard: channels.last_heard,
        }
    }

    /// Stops the session's calls and ends its streams.
    pub(super) fn end(&self) {
        let mut channels = self.channels.lock();
        let running: Vec<RequestId> = channels.responses.keys().cloned().collect();
        for id in running {
            channels.cancel(id);
        }
        channels.to_server = None;
        channels.notifications = None;
    }
}

/// The messages about one request, ending with its reply. Dropping the stream sooner cancels the request.
pub(super) struct ResponseStream {
    session: Arc<Session>,
    /// The request's id, if it reached the server.
    request: Option<RequestId>,
    messages: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
}

impl Stream for ResponseStream {
    type Item = ServerJsonRpcMessage;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.messages.poll_recv(context)
    }
}

impl Drop for ResponseStream {
    fn drop(&mut self) {
        let mut channels = self.session.channels.lock();
        // Once the channel has closed, the request is over, and its id may belong to a later one.
        if !self.messages.is_closed()
            && let Some(id) = self.request.take()
        {
            channels.cancel(id);
        }
    }
}

/// The server's side of a session.
pub(super) struct SessionTransport {
    session: Arc<Session>,
    from_client: mpsc::UnboundedReceiver<ClientJsonRpcMessage>,
}

impl Transport<RoleServer> for SessionTransport {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.session.channels.lock().send_to_client(message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.from_client.recv().await
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.session.end();
        Ok(())
    }
}
