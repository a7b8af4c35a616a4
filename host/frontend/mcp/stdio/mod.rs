//! MCP on the process's standard streams.
//!
//! rmcp's own transport is not used, since it leaves some bad lines unanswered, makes a separate write for
//! each reply, and keeps taking in requests however far the client is behind in reading.

mod batches;
mod input;
mod output;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt as _;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions as _, JsonRpcMessage,
    ServerConfig, ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::{NotificationContext, ServerInitializeError};
use rmcp::transport::{StdioReader, Transport, stdio_pipes};
use rmcp::{ErrorData, RoleServer, Service, ServiceExt as _};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::batches::Batches;
use self::input::{Line, MessageDecoder, Received};
use self::output::OutputQueue;
use super::Context;
use super::server::{Endpoint, Server};
use crate::api::Host;
use crate::base::error::{Error, ErrorKind};
use crate::base::units::Size;
use crate::model::Principal;

/// How long calls may run on once the input has ended, as it does at once when it is a file.
/// The last replies get as long again to be written.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// How many requests may have been read and not yet started. Once started, a call waits in the host's queue.
const READ_AHEAD: usize = 64;

impl Host {
    /// Serves MCP on stdin and stdout, until the client closes either or `shutdown` is cancelled.
    ///
    /// The client acts as the `principal` of this name in the operator file, with its rights as they stand
    /// at each request, or else as the operator. Nothing else may write to stdout meanwhile.
    ///
    /// Unless stdin is a pipe, a read of it may outlive this call and hold up the runtime's shutdown,
    /// as with [`tokio::io::stdin`].
    pub async fn serve_stdio(
        &self,
        principal: Option<&str>,
        shutdown: CancellationToken,
    ) -> Result<(), Error> {
        let principal = match principal {
            Some(name) => self.principal(name)?,
            None => Principal::operator(),
        };
        let stop = shutdown.child_token();
        let closing = stop.child_token();

        let (stdin, stdout) = stdio_pipes();
        let output = Arc::new(OutputQueue::new(stdout, stop.clone()));
        let writer = AbortOnDropHandle::new(tokio::spawn(output.clone().write_until_closed()));
        let host = self.clone();
        let transport = StdioTransport {
            input: input::messages(
                stdin,
                self.buffers().clone(),
                principal.clone(),
                move || line_limit(&host),
            ),
            output: output.clone(),
            batches: Batches::new(output.clone()),
            read_ahead: Arc::new(Semaphore::new(READ_AHEAD)),
            closing: closing.clone(),
            has_sent_request: false,
        };
        let server = ThrottledServer {
            server: Server::new(Endpoint::new(self.clone(), closing.clone()), principal),
            output: output.clone(),
        };

        let mut serving = pin!(serve(server, transport, stop.clone()));
        let grace_period = async {
            closing.cancelled().await;
            tokio::time::sleep(GRACE_PERIOD).await;
        };
        let served = tokio::select! {
            served = &mut serving => served,
            () = grace_period => {
                stop.cancel();
                serving.await
            }
        };

        output.close();
        _ = tokio::time::timeout(GRACE_PERIOD, writer).await;
        served
    }
}

/// Runs rmcp's message loop until the input ends or `stop` is cancelled.
async fn serve(
    server: ThrottledServer,
    transport: StdioTransport,
    stop: CancellationToken,
) -> Result<(), Error> {
    let running = match server.serve_with_ct(transport, stop).await {
        Ok(running) => running,
        // A client may leave before its first request.
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            return Ok(());
        }
        Err(error) => return Err(session_failed(error)),
    };
    running.waiting().await.map_err(session_failed)?;
    Ok(())
}

fn session_failed(error: impl std::error::Error) -> Error {
    ErrorKind::Setup.because(format_args!("the MCP session failed: {error}"))
}

/// Twice the largest arguments that any tool takes, since a client may escape more than it must.
fn line_limit(host: &Host) -> Size {
    let largest = host.largest_arguments_limit();
    Size(largest.0.saturating_mul(2))
}

/// One of the [`READ_AHEAD`] places. A request holds it in its extensions until the request starts.
#[derive(Clone)]
struct ReadAheadPermit {
    _permit: Arc<OwnedSemaphorePermit>,
}

/// The standard streams, as rmcp's message loop uses them.
struct StdioTransport {
    input: FramedRead<StdioReader, MessageDecoder>,
    output: Arc<OutputQueue>,
    batches: Batches,
    read_ahead: Arc<Semaphore>,
    /// Cancelled when the input ends.
    closing: CancellationToken,
    has_sent_request: bool,
}

impl StdioTransport {
    /// The next message, from a batch or from a line of its own. Gives `None` at the end of the input.
    async fn next_message(&mut self) -> Option<Received> {
        loop {
            if let Some(message) = self.batches.next_message() {
                return Some(Ok(message));
            }
            let line = self.output.with_backpressure(self.input.next()).await;
            match line?.ok()? {
                Line::Single(received) => return Some(received),
                Line::Batch(messages) => self.batches.add(messages),
            }
        }
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = serde_json::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        self.has_sent_request |= matches!(message, JsonRpcMessage::Request(_));
        let queued = if self.batches.claim(&message) {
            Ok(())
        } else {
            self.output.push(&message)
        };
        let output = self.output.clone();
        // rmcp polls this future after its other work, so replies that are ready together share a write.
        async move {
            queued?;
            output.write_now();
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let permit = self.read_ahead.clone().acquire_owned().await.ok()?;
            let Some(received) = self.next_message().await else {
                self.closing.cancel();
                return None;
            };
            match received {
                Ok(JsonRpcMessage::Request(mut request)) => {
                    request.request.extensions_mut().insert(ReadAheadPermit {
                        _permit: Arc::new(permit),
                    });
                    return Some(JsonRpcMessage::Request(request));
                }
                // A response to nothing is dropped: before `initialize`, rmcp would end the session over it.
                Ok(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
                    if !self.has_sent_request => {}
                Ok(message) => {
                    self.batches.note_cancellation(&message);
                    return Some(message);
                }
                Err(error_reply) => {
                    _ = self.output.push(&ServerJsonRpcMessage::Error(*error_reply));
                    self.output.write_now();
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        self.batches.close();
        Ok(())
    }
}

/// A server whose work pauses while the client is behind in reading, so that replies cannot pile up.
struct ThrottledServer {
    server: Server,
    output: Arc<OutputQueue>,
}

impl Service<RoleServer> for ThrottledServer {
    async fn handle_request(
        &self,
        request: ClientRequest,
        mut context: Context,
    ) -> Result<ServerResult, ErrorData> {
        context.extensions.remove::<ReadAheadPermit>();
        let request_done = context.ct.clone();
        // The future is large and rmcp moves it several times, so it is boxed.
        let handling = Box::pin(self.server.handle_request(request, context));
        let result = self.output.with_backpressure(handling).await?;
        self.output.reserve_for(&result, request_done);
        Ok(result)
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.server.handle_notification(notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        self.server.get_info()
    }
}
