//! The client's side of MCP, in both eras, as far as tools need it.
//!
//! Until 2026 a client began with `initialize`. Since then there is no such start, and each request says which
//! version it speaks. The client claims no capability, so a server cannot ask for roots, sampling or a form.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::backend::Invocation;
use crate::backend::mcp_format::ToolPage;
use crate::backend::wasm::failed;
use crate::base::budget::Reservation;
use crate::base::json::{Parsed, parse_within};
use crate::base::text::clip;
use crate::base::units::{MIB, Size};
use crate::model::{CallError, ErrorCode, LogLevel, ServerTool, ServerTools};

const SESSION_VERSION: &str = "2025-11-25";
pub(super) const STATELESS_VERSION: &str = "2026-07-28";

/// The most that all the pages of a list of tools may be, as text and once parsed.
const MAX_LIST_SIZE: Size = Size(4 * MIB);
const MAX_LIST_WEIGHT: usize = 32 * MIB as usize;
const MAX_PAGES: usize = 1000;
/// The most memory that any other message but a result may take once parsed.
const MAX_NOTICE_WEIGHT: usize = MIB as usize;

const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Era {
    /// The server answered `initialize` with this version.
    Session(String),
    Stateless,
}

/// The way to one server, for one caller.
pub(super) trait Channel: Send {
    /// A number that no request that is still open has.
    fn next_id(&mut self) -> u64;

    fn send(
        &mut self,
        message: Outgoing<'_>,
    ) -> impl Future<Output = Result<(), RequestError>> + Send;

    /// Waits for the next thing that the server says, which may not be a message at all.
    fn receive(&mut self) -> impl Future<Output = Result<Bytes, CallError>> + Send;
}

/// A message on its way to a server.
pub(super) struct Outgoing<'a> {
    /// On one line.
    pub(super) json: String,
    /// It is a request, and so will be answered.
    pub(super) id: Option<u64>,
    pub(super) method: Option<&'a str>,
    /// `None` for `initialize`, which settles it.
    pub(super) era: Option<&'a Era>,
    /// More headers, for a channel that has any.
    pub(super) headers: Vec<(String, String)>,
}

/// The message that tells a server that its answer to `id` is no longer wanted.
pub(super) fn cancellation(id: u64) -> String {
    let params = json!({ "requestId": id, "reason": "the call was cancelled" });
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }).to_string()
}

/// The reply to a request of the server's own.
pub(super) fn reply_to(id: &RawValue, method: &str) -> String {
    let mut reply = json!({ "jsonrpc": "2.0", "id": id });
    if method == "ping" {
        reply["result"] = json!({});
    } else {
        reply["error"] =
            json!({ "code": METHOD_NOT_FOUND, "message": "Toolbay offers only tools" });
    }
    reply.to_string()
}

/// Why a request has no result.
pub(super) enum RequestError {
    /// The server understood enough to say no.
    Refused(Refusal),
    Failed(CallError),
}

#[derive(Deserialize)]
pub(super) struct Refusal {
    #[serde(default)]
    pub(super) code: i64,
    #[serde(default)]
    pub(super) message: String,
}

impl From<CallError> for RequestError {
    fn from(error: CallError) -> Self {
        Self::Failed(error)
    }
}

impl From<RequestError> for CallError {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Refused(Refusal {
                code: INVALID_PARAMS,
                message,
            }) => ErrorCode::InvalidArguments.because(message),
            RequestError::Refused(refusal) => failed(refusal.message),
            RequestError::Failed(error) => error,
        }
    }
}

/// A message from a server, parsed no deeper than is needed to know what it is.
#[derive(Deserialize)]
pub(super) struct Incoming<'a> {
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    pub(super) method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    pub(super) error: Option<Refusal>,
    /// Its presence tells a message from a log line in JSON.
    #[serde(rename = "jsonrpc")]
    _version: serde::de::IgnoredAny,
}

impl<'a> Incoming<'a> {
    /// The message in `line`. Text that a server printed with no line break may come before it.
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        let start = memchr::memmem::find(line, b"{\"").unwrap_or(0);
        let parse = |text| serde_json::from_slice(text).ok();
        parse(line).or_else(|| parse(&line[start..]))
    }

    /// The request that this answers or reports progress on.
    pub(super) fn request_id(&self) -> Option<u64> {
        match self.method.as_deref() {
            None => self.id?.get().parse().ok(),
            Some("notifications/progress") => self.params()["progressToken"].as_u64(),
            Some(_) => None,
        }
    }

    pub(super) fn is_change_of_tools(&self) -> bool {
        self.method.as_deref() == Some("notifications/tools/list_changed")
    }

    fn params(&self) -> Value {
        let parse =
            |params: &RawValue| parse_within(params.get().as_bytes(), MAX_NOTICE_WEIGHT).ok();
        self.params.and_then(parse).unwrap_or_default()
    }
}

/// One call of one of a server's tools.
pub(super) struct ToolCall {
    pub(super) tools: ServerTools,
    /// Which of `tools` it is.
    pub(super) position: usize,
    pub(super) arguments: Parsed,
}

impl ToolCall {
    pub(super) fn tool(&self) -> &ServerTool {
        &self.tools[self.position]
    }
}

/// A [`ToolCall`] as text, which can be sent more than once.
pub(super) struct EncodedCall {
    name: String,
    arguments: String,
    pub(super) headers: Vec<(String, String)>,
    _reservation: Reservation,
}

impl EncodedCall {
    pub(super) async fn new(call: ToolCall, invocation: &Invocation) -> Result<Self, CallError> {
        let name = Value::from(&*call.tool().name).to_string();
        let (arguments, reservation) = invocation.encode_arguments(call.arguments).await?;
        Ok(Self {
            name,
            arguments,
            headers: Vec::new(),
            _reservation: reservation,
        })
    }
}

/// A conversation with a server, on behalf of one invocation.
pub(super) struct Client<C> {
    pub(super) channel: C,
    invocation: Arc<Invocation>,
    /// `None` until the conversation has begun.
    pub(super) era: Option<Era>,
    /// The call whose answer has not come. If the client is dropped meanwhile, its owner cancels this.
    pub(super) open_call: Option<u64>,
    /// The server may have other tools than those on record.
    pub(super) should_check_tools: bool,
}

impl<C: Channel> Client<C> {
    pub(super) fn new(channel: C, invocation: Arc<Invocation>, era: Option<Era>) -> Self {
        Self {
            channel,
            invocation,
            era,
            open_call: None,
            should_check_tools: false,
        }
    }

    pub(super) fn invocation(&self) -> &Arc<Invocation> {
        &self.invocation
    }

    /// Begins with `initialize` if the server knows it. Many on stdio take nothing else as their first message.
    pub(super) async fn begin_with_session(&mut self) -> Result<(), CallError> {
        match self.initialize().await {
            Err(RequestError::Refused(refusal)) => {
                self.discover().await.map_err(|_| refused_start(refusal))
            }
            other => Ok(other?),
        }
    }

    /// Begins without a session if the server can, since that leaves it nothing to remember.
    pub(super) async fn begin_stateless(&mut self) -> Result<(), CallError> {
        let begun = match self.discover().await {
            Err(RequestError::Refused(_)) => self.initialize().await,
            other => other,
        };
        begun.map_err(|error| match error {
            RequestError::Refused(refusal) => refused_start(refusal),
            RequestError::Failed(error) => error,
        })
    }

    pub(super) async fn list_tools(&mut self) -> Result<ServerTools, CallError> {
        let wrong = |cause: &dyn std::fmt::Display| {
            failed(format!("the server lists its tools wrongly: {cause}"))
        };
        let mut tools = Vec::new();
        let mut total_len = 0;
        let mut members = String::new();
        for _ in 0..MAX_PAGES {
            let text = self.request("tools/list", &members).await?;
            total_len += text.len();
            if total_len > MAX_LIST_SIZE.bytes() {
                return Err(wrong(&format_args!(
                    "the list is larger than {MAX_LIST_SIZE}"
                )));
            }
            let page = parse_within(&text, MAX_LIST_WEIGHT).map_err(|error| wrong(&error))?;
            let page = self.redacted(page);
            let page: ToolPage = serde_json::from_value(page).map_err(|error| wrong(&error))?;
            tools.extend(page.tools);
            let Some(cursor) = page.next_cursor.filter(|cursor| !cursor.is_empty()) else {
                // A second tool of one name could hide from a comparison by name.
                let mut names = HashSet::new();
                tools.retain(|tool| names.insert(tool.name.clone()));
                return Ok(tools.into());
            };
            members = format!(r#""cursor":{},"#, Value::from(cursor));
        }
        Err(wrong(&format_args!(
            "the list has more than {MAX_PAGES} pages"
        )))
    }

    /// Gives the result of the call, as JSON.
    pub(super) async fn call_tool(&mut self, call: &EncodedCall) -> Result<Bytes, RequestError> {
        // The arguments are text by now, and may be large, so they are not parsed again to be wrapped.
        let members = format!(r#""name":{},"arguments":{},"#, call.name, call.arguments);
        let id = self.channel.next_id();
        self.open_call = Some(id);
        let answer = self
            .exchange(id, "tools/call", &members, call.headers.clone())
            .await;
        self.open_call = None;
        let result = answer?;
        self.invocation.check_output_size(result.len())?;
        Ok(result)
    }

    async fn initialize(&mut self) -> Result<(), RequestError> {
        self.era = None;
        let members = format!(
            r#""protocolVersion":"{SESSION_VERSION}","capabilities":{{}},"clientInfo":{},"#,
            client_info()
        );
        let answer = self.request("initialize", &members).await?;
        let answer = parse_within(&answer, MAX_NOTICE_WEIGHT).unwrap_or_default();
        let version = answer["protocolVersion"]
            .as_str()
            .unwrap_or(SESSION_VERSION);
        self.era = Some(Era::Session(clip(version, 32).into_owned()));
        let method = "notifications/initialized";
        let json = json!({ "jsonrpc": "2.0", "method": method }).to_string();
        self.send_unanswered(json, Some(method)).await
    }

    async fn discover(&mut self) -> Result<(), RequestError> {
        self.era = Some(Era::Stateless);
        let answer = self.request("server/discover", "").await;
        self.era = None;
        let answer = parse_within(&answer?, MAX_NOTICE_WEIGHT).unwrap_or_default();
        let versions = answer["supportedVersions"].as_array();
        if !versions.is_some_and(|versions| versions.contains(&STATELESS_VERSION.into())) {
            return Err(RequestError::Refused(Refusal {
                code: METHOD_NOT_FOUND,
                message: format!("it does not speak {STATELESS_VERSION}"),
            }));
        }
        self.era = Some(Era::Stateless);
        Ok(())
    }

    async fn request(&mut self, method: &str, members: &str) -> Result<Bytes, RequestError> {
        let id = self.channel.next_id();
        self.exchange(id, method, members, Vec::new()).await
    }

    /// Sends a request and waits for its result. `members` are those of its `params`, each with a comma after it.
    async fn exchange(
        &mut self,
        id: u64,
        method: &str,
        members: &str,
        headers: Vec<(String, String)>,
    ) -> Result<Bytes, RequestError> {
        let params = match self.meta(id) {
            Some(meta) => format!(r#"{members}"_meta":{meta}"#).into(),
            None => Cow::from(members.trim_end_matches(',')),
        };
        let message = Outgoing {
            json: format!(
                r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{params}}}}}"#
            ),
            id: Some(id),
            method: Some(method),
            era: self.era.as_ref(),
            headers,
        };
        self.channel.send(message).await?;
        loop {
            let line = self.channel.receive().await?;
            let Some(message) = Incoming::parse(&line) else {
                self.invocation.print(&line);
                continue;
            };
            match (&message.method, message.id) {
                (Some(method), Some(theirs)) => {
                    self.send_unanswered(reply_to(theirs, method), None).await?
                }
                (Some(_), None) => self.take_notice(&message, id),
                // This answers a call that was cancelled.
                (None, Some(_)) if message.request_id().is_some_and(|other| other != id) => {}
                (None, _) => {
                    return match (message.error, message.result) {
                        (Some(refusal), _) => Err(RequestError::Refused(refusal)),
                        (None, Some(result)) => Ok(line.slice_ref(result.get().as_bytes())),
                        (None, None) => Err(failed("the server answered with no result").into()),
                    };
                }
            }
        }
    }

    /// The `_meta` of the request `id`, if it needs any.
    fn meta(&self, id: u64) -> Option<Value> {
        let context = &self.invocation.context;
        let mut meta = serde_json::Map::new();
        if self.era == Some(Era::Stateless) {
            let mut add =
                |key: &str, value| meta.insert(format!("io.modelcontextprotocol/{key}"), value);
            add("protocolVersion", STATELESS_VERSION.into());
            add("clientCapabilities", json!({}));
            add("clientInfo", client_info());
        }
        if self.open_call == Some(id) && context.listener.is_some() {
            meta.insert("progressToken".to_owned(), id.into());
        }
        (!meta.is_empty()).then(|| meta.into())
    }

    async fn send_unanswered(
        &mut self,
        json: String,
        method: Option<&str>,
    ) -> Result<(), RequestError> {
        let message = Outgoing {
            json,
            id: None,
            method,
            era: self.era.as_ref(),
            headers: Vec::new(),
        };
        self.channel.send(message).await
    }

    /// Acts on a notification that came while the request `id` was open.
    fn take_notice(&mut self, notice: &Incoming<'_>, id: u64) {
        self.should_check_tools |= notice.is_change_of_tools();
        let params = notice.params();
        if notice.request_id() == Some(id) {
            let done = params["progress"].as_f64().unwrap_or(f64::NAN);
            let message = params["message"].as_str().map(str::to_owned);
            self.invocation
                .progress(done, params["total"].as_f64(), message);
        } else if notice.method.as_deref() == Some("notifications/message") {
            let level = match params["level"].as_str().unwrap_or_default() {
                "debug" => LogLevel::Debug,
                "info" | "notice" => LogLevel::Info,
                "warning" => LogLevel::Warn,
                _ => LogLevel::Error,
            };
            let data = &params["data"];
            let text = data
                .as_str()
                .map_or_else(|| data.to_string(), str::to_owned);
            self.invocation.log(level, text);
        }
    }

    fn redacted(&self, mut value: Value) -> Value {
        if let Some(redactor) = &self.invocation.context.redactor {
            redactor.redact_json(&mut value);
        }
        value
    }
}

fn client_info() -> Value {
    json!({ "name": "toolbay", "version": env!("CARGO_PKG_VERSION") })
}

fn refused_start(refusal: Refusal) -> CallError {
    failed(format!("the server refused to begin: {}", refusal.message))
}
