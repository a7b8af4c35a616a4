//! A remote server, over Streamable HTTP. Its requests pass the plugin's grant and get its secrets, as a guest's do.
//!
//! Each caller has a session of its own, which is kept as an instance is. No stream stays open
//! between calls.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt as _;
use futures_util::stream::{self, BoxStream};
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt as _, LengthLimitError, Limited};
use sse_stream::SseStream;
use url::Url;
use wasmtime_wasi_http::WasiBody;

use super::client::{
    Channel, Client, EncodedCall, Era, Incoming, Outgoing, Refusal, RequestError,
    STATELESS_VERSION, ToolCall, cancellation,
};
use super::header_parameters::headers_for;
use super::record::Recorder;
use crate::backend::capability::{HttpSender, describe_failure, whole_body};
use crate::backend::kept::{Footprint, Lease};
use crate::backend::wasm::failed;
use crate::backend::{CurrentInvocation, Invocation, Sandbox};
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::config::ServerUrl;
use crate::model::{CallError, ErrorCode, ServerTools};

const SESSION_HEADER: &str = "mcp-session-id";
const MAX_REDIRECTS: usize = 5;
/// What a response may hold besides a result of the largest size: its envelope, progress and log lines.
const RESPONSE_SLACK: usize = 1 << 20;
/// How long a server may take to open its stream of notices, before the call goes ahead without.
const NOTICES_TIMEOUT: Duration = Duration::from_secs(1);
/// How long the last word to a server may take, once its call is over.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Remote {
    pub(super) address: ServerUrl,
    pub(super) sandbox: Arc<Sandbox>,
}

/// What one caller keeps between its calls.
struct Session {
    era: Option<Era>,
    endpoint: Endpoint,
    last_id: u64,
}

/// Where a session's messages go.
#[derive(Clone)]
struct Endpoint {
    /// This follows the server's redirects.
    url: Url,
    session_id: Option<HeaderValue>,
    /// The server has shown that it has no stream of notices.
    lacks_notices: bool,
}

impl Remote {
    pub(super) async fn list(&self, invocation: Arc<Invocation>) -> Result<ServerTools, CallError> {
        let mut conversation = self.converse(invocation);
        conversation.client.begin_stateless().await?;
        let tools = conversation.client.list_tools().await;
        conversation.end().await;
        tools
    }

    pub(super) async fn call(
        &self,
        call: ToolCall,
        invocation: Arc<Invocation>,
        recorder: &Recorder,
    ) -> Result<Bytes, CallError> {
        let headers = headers_for(call.tool(), &call.arguments.value);
        let mut call = EncodedCall::new(call, &invocation).await?;
        call.headers = headers;

        let mut conversation = self.converse(invocation);
        let result = conversation.call(&call).await;
        if result.is_ok() {
            recorder.check_tools(&mut conversation.client).await;
        }
        conversation.end().await;
        result
    }

    /// Takes up the session of the invocation's owner, if it has one.
    fn converse(&self, invocation: Arc<Invocation>) -> Conversation {
        let lease = self.sandbox.lease(&invocation);
        let kept = lease.as_ref().and_then(Lease::take::<Session>);
        let session = kept.map_or_else(|| self.new_session(), |session| *session);
        let channel = HttpChannel {
            sender: self
                .sandbox
                .sender(CurrentInvocation::new(invocation.clone())),
            endpoint: session.endpoint,
            last_id: session.last_id,
            output_limit: invocation.context.limits.output,
            answers: stream::empty().boxed(),
            notices: stream::empty().boxed(),
            is_forgotten: false,
        };
        Conversation {
            client: Client::new(channel, invocation, session.era),
            lease,
        }
    }

    fn new_session(&self) -> Session {
        let endpoint = Endpoint {
            url: self.address.url.clone(),
            session_id: None,
            lacks_notices: false,
        };
        Session {
            era: None,
            endpoint,
            last_id: 0,
        }
    }
}

/// One call's use of a session. However the call ends, the session goes back to its owner.
struct Conversation {
    client: Client<HttpChannel>,
    lease: Option<Lease>,
}

impl Conversation {
    async fn call(&mut self, call: &EncodedCall) -> Result<Bytes, CallError> {
        let client = &mut self.client;
        if client.era.is_some() {
            let result = call_with_notices(client, call).await;
            // A server that has been restarted refuses the call before it runs, so it is safe to send again.
            if !client.channel.is_forgotten {
                return Ok(result?);
            }
        }
        client.channel.endpoint.session_id = None;
        client.begin_stateless().await?;
        client.should_check_tools = true;
        Ok(call_with_notices(client, call).await?)
    }

    /// Tells the server to forget a session that nobody will take up.
    async fn end(self) {
        let channel = &self.client.channel;
        if self.lease.is_none() && channel.endpoint.session_id.is_some() {
            let request = channel
                .endpoint
                .request(Method::DELETE, self.client.era.as_ref());
            send_farewell(channel.sender.clone(), request, String::new()).await;
        }
    }
}

/// Servers on the first Python SDK send a call's progress on the session's own stream, and not in the response.
async fn call_with_notices(
    client: &mut Client<HttpChannel>,
    call: &EncodedCall,
) -> Result<Bytes, RequestError> {
    if client.invocation().context.listener.is_some() {
        client.channel.open_notices(client.era.as_ref()).await;
    }
    client.call_tool(call).await
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let Client {
            channel,
            era,
            open_call,
            ..
        } = &self.client;
        // A stateless server takes the end of the connection as a cancellation. One with sessions must be told.
        if let (Some(id), Some(Era::Session(_))) = (open_call, era)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let request = channel.endpoint.request(Method::POST, era.as_ref());
            runtime.spawn(send_farewell(
                channel.sender.clone(),
                request,
                cancellation(*id),
            ));
        }
        if let Some(lease) = self.lease.take() {
            let session = Session {
                era: era.clone(),
                endpoint: channel.endpoint.clone(),
                last_id: channel.last_id,
            };
            lease.put_back(
                session,
                Footprint {
                    bytes: 0,
                    places: 1,
                },
            );
        }
    }
}

async fn send_farewell(sender: HttpSender, request: http::request::Builder, json: String) {
    if let Ok(request) = request.body(whole_body(json.into())) {
        _ = tokio::time::timeout(FAREWELL_TIMEOUT, sender.send(request)).await;
    }
}

impl Endpoint {
    fn request(&self, method: Method, era: Option<&Era>) -> http::request::Builder {
        let mut request = Request::builder()
            .method(method)
            .uri(self.url.as_str())
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json");
        if let Some(era) = era {
            let version = match era {
                Era::Session(version) => version,
                Era::Stateless => STATELESS_VERSION,
            };
            request = request.header("mcp-protocol-version", version);
        }
        if let Some(session_id) = &self.session_id {
            request = request.header(SESSION_HEADER, session_id);
        }
        request
    }
}

struct HttpChannel {
    sender: HttpSender,
    endpoint: Endpoint,
    last_id: u64,
    output_limit: Size,
    /// The messages in the response to the last request.
    answers: BoxStream<'static, Result<Bytes, CallError>>,
    /// The messages that the server sends to the session as a whole.
    notices: BoxStream<'static, Result<Bytes, CallError>>,
    /// The server does not know the session, or no longer speaks as it did.
    is_forgotten: bool,
}

impl Channel for HttpChannel {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    async fn send(&mut self, message: Outgoing<'_>) -> Result<(), RequestError> {
        let is_request = message.id.is_some();
        let response = self.post(message).await?;
        let status = response.status();
        if !status.is_success() {
            self.is_forgotten = matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST);
            return Err(self.explain_status(response).await);
        }
        if let Some(session_id) = response.headers().get(SESSION_HEADER) {
            self.endpoint.session_id = Some(session_id.clone());
        }
        if is_request {
            self.answers = self.messages_in(response)?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, CallError> {
        let next = tokio::select! {
            biased;
            Some(Ok(notice)) = self.notices.next() => return Ok(notice),
            next = self.answers.next() => next,
        };
        next.unwrap_or_else(|| Err(failed("the server ended its response without an answer")))
    }
}

impl HttpChannel {
    /// A call works without the notices, so no failure here is an error.
    async fn open_notices(&mut self, era: Option<&Era>) {
        if self.endpoint.session_id.is_none() || self.endpoint.lacks_notices {
            return;
        }
        let Ok(request) = self
            .endpoint
            .request(Method::GET, era)
            .body(whole_body(Bytes::new()))
        else {
            return;
        };
        match tokio::time::timeout(NOTICES_TIMEOUT, self.sender.send(request)).await {
            Ok(Ok(response)) if response.status().is_success() => {
                if let Ok(messages) = self.messages_in(response) {
                    self.notices = messages
                        .take_while(|message| ready(message.is_ok()))
                        .fuse()
                        .boxed();
                }
            }
            Ok(Ok(response)) => {
                self.endpoint.lacks_notices = response.status() == StatusCode::METHOD_NOT_ALLOWED
            }
            Err(_) => self.endpoint.lacks_notices = true,
            Ok(Err(_)) => {}
        }
    }

    async fn post(&mut self, message: Outgoing<'_>) -> Result<Response<WasiBody>, CallError> {
        let body = Bytes::from(message.json);
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.endpoint.request(Method::POST, message.era);
            if let (Some(Era::Stateless), Some(method)) = (message.era, message.method) {
                request = request.header("mcp-method", method);
                for (name, value) in &message.headers {
                    request = request.header(name, value);
                }
            }
            let request = request.body(whole_body(body.clone()));
            let request = request.map_err(|error| self.unavailable(&error.to_string()))?;
            let sent = self.sender.send(request).await;
            let response = sent.map_err(|error| self.unavailable(&describe_failure(&error)))?;
            match self.redirect_target(&response) {
                Some(target) => self.follow(target),
                None => return Ok(response),
            }
        }
        Err(self.unavailable("it redirects without end"))
    }

    /// Only these two statuses ask for the same request again.
    fn redirect_target(&self, response: &Response<WasiBody>) -> Option<Url> {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let is_redirect = matches!(response.status().as_u16(), 307 | 308);
        self.endpoint
            .url
            .join(location)
            .ok()
            .filter(|_| is_redirect)
    }

    fn follow(&mut self, target: Url) {
        if target.origin() != self.endpoint.url.origin() {
            self.endpoint.session_id = None;
        }
        self.endpoint.url = target;
    }

    /// The messages of a response, which is either one of JSON or a stream of events.
    fn messages_in(
        &self,
        response: Response<WasiBody>,
    ) -> Result<BoxStream<'static, Result<Bytes, CallError>>, CallError> {
        let media_type = response.headers().get(CONTENT_TYPE);
        let media_type = media_type
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_ascii_lowercase();
        let limit = self.output_limit;
        let body = self.limited(response);
        if media_type.starts_with("application/json") {
            let whole = async move {
                let collected = body
                    .collect()
                    .await
                    .map_err(|error| cut_off(&*error, limit))?;
                Ok(collected.to_bytes())
            };
            return Ok(stream::once(whole).boxed());
        }
        if !media_type.starts_with("text/event-stream") {
            let cause = format!(
                "it answered with `{}`, and not with MCP: check `mcp.url`",
                excerpt(&media_type)
            );
            return Err(self.unavailable(&cause));
        }
        let events =
            SseStream::new(body.map_err(std::io::Error::other)).map(move |event| match event {
                Ok(event) => Ok(Bytes::from(event.data.unwrap_or_default())),
                Err(sse_stream::Error::Body(error)) => Err(cut_off(&*error, limit)),
                Err(error) => Err(cut_off(&error, limit)),
            });
        Ok(events.boxed())
    }

    fn limited(&self, response: Response<WasiBody>) -> Limited<WasiBody> {
        let most = self.output_limit.bytes().saturating_add(RESPONSE_SLACK);
        Limited::new(response.into_body(), most)
    }

    async fn explain_status(&mut self, response: Response<WasiBody>) -> RequestError {
        let status = response.status();
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let cause = format!(
                "it answered {status}: give it a valid token, under `capabilities.secrets` and in the grant"
            );
            return self.unavailable(&cause).into();
        }
        let body = self.limited(response).collect().await;
        let body = body
            .map(|collected| collected.to_bytes())
            .unwrap_or_default();
        let refusal = Incoming::parse(&body).and_then(|message| message.error);
        match refusal {
            Some(refusal) if status != StatusCode::TOO_MANY_REQUESTS => {
                RequestError::Refused(refusal)
            }
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => self
                .unavailable(&format!("it answered {status}; try again later"))
                .into(),
            _ => RequestError::Refused(Refusal {
                code: 0,
                message: format!(
                    "it answered {status}: check that `mcp.url` is its address for Streamable HTTP"
                ),
            }),
        }
    }

    /// The address's path and query are left out, since some servers put a key there.
    fn unavailable(&self, cause: &str) -> CallError {
        let origin = self.endpoint.url.origin().ascii_serialization();
        ErrorCode::ToolUnavailable
            .because(format!("the server at {origin} cannot be used: {cause}"))
    }
}

/// The error for a response that could not be read to its end.
fn cut_off(error: &(dyn std::error::Error + 'static), output_limit: Size) -> CallError {
    let wrapped = error.downcast_ref().and_then(std::io::Error::get_ref);
    if error.is::<LengthLimitError>() || wrapped.is_some_and(|inner| inner.is::<LengthLimitError>())
    {
        return CallError::over_limit("output", output_limit);
    }
    failed("the server's answer broke off: it may have done part of its work")
}
