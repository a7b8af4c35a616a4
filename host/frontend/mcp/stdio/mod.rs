//! MCP on the process's standard streams.
//!
//! rmcp's own transport is not used, since it leaves some bad lines unanswered, writes each reply by
//! itself, and takes in requests however far the client is behind in reading.

mod input;
mod output;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions as _, JsonRpcMessage,
    ServerConfig, ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::{NotificationContext, ServerInitializeError};
use rmcp::transport::{StdioReader, Transport, stdio_pipes};
use rmcp::{ErrorData, RoleServer, Service, ServiceExt as _};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::input::Input;
use self::output::Output;
use super::Context;
use super::server::{Endpoint, Server};
use crate::api::Host;
use crate::base::error::{Error, ErrorKind};
use crate::base::units::Size;
use crate::model::{Limits, Principal};

/// Time for calls to finish once the input has ended, as when requests are piped in from a file.
const GRACE: Duration = Duration::from_secs(2);

/// Requests that may be read and not yet started. Those that then have to wait are in the executor's queue.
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
        let principal =
            principal.map_or_else(|| Ok(Principal::operator()), |name| self.principal(name))?;
        let stop = shutdown.child_token();
        let endpoint = Endpoint::new(self.clone(), stop.child_token());

        let (stdin, stdout) = stdio_pipes();
        let output = Arc::new(Output::new(stdout, stop.clone()));
        let writer = AbortOnDropHandle::new(tokio::spawn(output.clone().write_to_the_end()));
        let streams = Streams {
            input: Input::new(stdin),
            output: output.clone(),
            read_ahead: Arc::new(Semaphore::new(READ_AHEAD)),
            endpoint: endpoint.clone(),
            has_asked: false,
        };
        let server = Paced {
            server: Server::new(endpoint.clone(), principal),
            output: output.clone(),
        };

        let serving = async {
            match server.serve_with_ct(streams, stop.clone()).await {
                Ok(running) => running
                    .waiting()
                    .await
                    .map(drop)
                    .map_err(|error| error.to_string()),
                Err(
                    ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled,
                ) => Ok(()),
                Err(error) => Err(error.to_string()),
            }
        };
        let stopping = async {
            endpoint.closing.cancelled().await;
            tokio::time::sleep(GRACE).await;
            stop.cancel();
            std::future::pending::<Infallible>().await
        };
        let served =
            tokio::select! { served = serving => served, never = stopping => match never {} };

        output.end();
        _ = tokio::time::timeout(GRACE, writer).await;
        served.map_err(|error| {
            ErrorKind::Setup.because(format_args!("the MCP session failed: {error}"))
        })
    }
}

/// A request's share of [`READ_AHEAD`].
#[derive(Clone)]
struct Unstarted {
    _permit: Arc<OwnedSemaphorePermit>,
}

struct Streams {
    input: Input<StdioReader>,
    output: Arc<Output>,
    read_ahead: Arc<Semaphore>,
    endpoint: Arc<Endpoint>,
    has_asked: bool,
}

impl Transport<RoleServer> for Streams {
    type Error = serde_json::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        // rmcp runs this after its other work, so replies that are ready together share a write.
        let (pushed, output) = (self.output.push(&message), self.output.clone());
        async move { pushed.map(|()| output.write_now()) }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let permit = self.read_ahead.clone().acquire_owned().await.ok()?;
            let next = self.input.next(|| line_limit(&self.endpoint.host));
            match self.output.while_client_keeps_up(next).await {
                Some(Ok(JsonRpcMessage::Request(mut request))) => {
                    request.request.extensions_mut().insert(Unstarted {
                        _permit: Arc::new(permit),
                    });
                    return Some(JsonRpcMessage::Request(request));
                }
                // Before the first request, rmcp would end the session over an answer to nothing.
                Some(Ok(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)))
                    if !self.has_asked => {}
                Some(Ok(message)) => return Some(message),
                Some(Err(refusal)) => {
                    _ = self.output.push(&JsonRpcMessage::Error(*refusal));
                    self.output.write_now();
                }
                None => {
                    self.endpoint.closing.cancel();
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// Twice the largest arguments that a tool takes, since a client may escape more than it must.
fn line_limit(host: &Host) -> Size {
    let snapshot = host.snapshot();
    let limits = snapshot
        .tools
        .iter()
        .map(|tool| tool.policy.limits.arguments);
    Size(
        limits
            .fold(Limits::DEFAULT.arguments, Size::max)
            .0
            .saturating_mul(2),
    )
}

/// A server whose work pauses while the client is behind in reading, so that replies cannot pile up.
struct Paced {
    server: Server,
    output: Arc<Output>,
}

impl Service<RoleServer> for Paced {
    async fn handle_request(
        &self,
        request: ClientRequest,
        mut context: Context,
    ) -> Result<ServerResult, ErrorData> {
        context.extensions.remove::<Unstarted>();
        let token = context.ct.clone();
        // Boxed, since rmcp moves this future several times, and it is large.
        let handling = Box::pin(self.server.handle_request(request, context));
        let result = self.output.while_client_keeps_up(handling).await?;
        self.output.anticipate(&result, token);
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
