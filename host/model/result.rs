//! The one result object that every front end gives.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::base::budget::{SharedReservation, Shortage};
use crate::base::offload::offload_if;
use crate::model::{LogLevel, new_id};

/// What came of a call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CallResult {
    /// The call's id.
    pub tool_call_id: String,
    /// The name that was called.
    pub tool_name: String,
    /// The tool's output, or why there is none.
    pub outcome: Result<Output, CallError>,
    /// Only the operator may see these, so they are never serialised with the result.
    pub(crate) diagnostics: Option<Box<Diagnostics>>,
}

impl CallResult {
    /// The result of a call that never reached the executor. An id is made up if there is none.
    pub(crate) fn new(
        id: Option<String>,
        tool_name: String,
        outcome: Result<Output, CallError>,
    ) -> Self {
        let tool_call_id = id.unwrap_or_else(new_id);
        Self {
            tool_call_id,
            tool_name,
            outcome,
            diagnostics: None,
        }
    }

    /// Takes the output's reservation. Dropping it leaves the result out of the host's memory budget.
    pub(crate) fn take_reservation(&mut self) -> SharedReservation {
        match &mut self.outcome {
            Ok(output) => std::mem::take(&mut output.reservation),
            Err(_) => SharedReservation::default(),
        }
    }

    /// The result as JSON, with the output's reservation. The parsed form is freed.
    pub(crate) async fn into_json(mut self) -> (String, SharedReservation) {
        let reservation = self.take_reservation();
        offload_if(reservation.is_large(), move || {
            let json = serde_json::to_string(&self).expect("a result has only string keys");
            drop(self);
            (json, reservation)
        })
        .await
    }
}

/// What a tool gives when it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// The value.
    pub data: Value,
    /// Remarks for the model.
    pub messages: Vec<String>,
    /// Images, sounds and files.
    pub media: Vec<Media>,
    /// The memory of all this, until it is written out or handed to an embedder.
    #[serde(skip)]
    pub(crate) reservation: SharedReservation,
    /// The same result as an MCP server gave it, if one did.
    #[serde(skip)]
    pub(crate) original: Option<Box<OriginalContent>>,
}

/// The content of an MCP server's result. It keeps the order and the details that an [`Output`] has no place for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OriginalContent {
    /// A list of content blocks, unless the server is at fault.
    pub(crate) blocks: Value,
    /// The output's value is the result's structured content, and not its first text.
    pub(crate) is_structured: bool,
}

impl Output {
    /// The key under which MCP's structured content holds the messages, beside the value's own fields.
    pub(crate) const MESSAGES_KEY: &str = "toolbay_messages";

    /// The bytes that the messages and media add to the output's size.
    pub(crate) fn attachments_len(&self) -> usize {
        /// Added for each item, so that a tool cannot return any number of empty ones.
        const OVERHEAD: usize = 32;
        let mut total = 0;
        for message in &self.messages {
            total += OVERHEAD + message.len();
        }
        for media in &self.media {
            let uri_len = media.uri.as_ref().map_or(0, String::len);
            total += OVERHEAD + media.bytes.len() + media.mime_type.len() + uri_len;
        }
        total
    }
}

impl From<Value> for Output {
    fn from(data: Value) -> Self {
        Self {
            data,
            ..Self::default()
        }
    }
}

/// An image, a sound or a file that goes with an output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Media {
    /// Such as `image/png`.
    pub mime_type: String,
    /// The content. In JSON it is `data`, in base64.
    #[serde(
        rename = "data",
        serialize_with = "to_base64",
        deserialize_with = "from_base64"
    )]
    #[schemars(with = "String")]
    pub bytes: Vec<u8>,
    /// Where it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uri: Option<String>,
}

impl Media {
    /// Content of the given type, with no URI.
    pub fn new(mime_type: impl Into<String>, bytes: Vec<u8>) -> Self {
        Self {
            mime_type: mime_type.into(),
            bytes,
            uri: None,
        }
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(deserializer)?)
        .map_err(serde::de::Error::custom)
}

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct CallError {
    /// The sort of failure.
    pub code: ErrorCode,
    /// Written so that a model can correct itself. It holds no stack trace and no secret.
    pub message: String,
    /// The same for a program: `violations`, `suggestions`, `approvalId`, `limit` or `retryAfterMs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
}

impl CallError {
    pub(crate) fn with_details(self, details: Value) -> Self {
        Self {
            details: Some(Box::new(details)),
            ..self
        }
    }

    /// A call that did not start, since the host's memory budget has no room for it.
    pub(crate) fn no_room_for_call(shortage: &Shortage) -> Self {
        match shortage {
            Shortage::Busy => ErrorCode::Busy.because(format!("the call is refused: {shortage}")),
            Shortage::TooLarge(_) => Self::over_buffers("the call is refused", shortage),
        }
    }

    /// A call that ran into `host.buffers`.
    pub(crate) fn over_buffers(what_happened: &str, shortage: &Shortage) -> Self {
        ErrorCode::ResourceLimit
            .because(format!("{what_happened}: {shortage}"))
            .with_details(serde_json::json!({ "limit": "buffers" }))
    }

    /// A call that used up the limit named `key`.
    pub(crate) fn over_limit(key: &str, value: impl fmt::Display) -> Self {
        let message = format!(
            "the call went past its `{key}` limit of {value}: ask for less, or have the operator raise `limits.{key}`"
        );
        ErrorCode::ResourceLimit
            .because(message)
            .with_details(serde_json::json!({ "limit": key }))
    }
}

/// Declares each code once, with its name on the wire.
macro_rules! error_codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The sort of a [`CallError`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl ErrorCode {
            /// The code as JSON spells it, such as `TOOL_NOT_FOUND`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

error_codes! {
    /// There is no such tool.
    ToolNotFound = "TOOL_NOT_FOUND",
    /// The tool is switched off.
    ToolDisabled = "TOOL_DISABLED",
    /// The tool needs a grant, lacks a dependency or a secret, or cannot be loaded.
    ToolUnavailable = "TOOL_UNAVAILABLE",
    /// This principal may not call the tool, or approval was refused.
    PermissionDenied = "PERMISSION_DENIED",
    /// The arguments break the tool's schema, or the tool refused them.
    InvalidArguments = "INVALID_ARGUMENTS",
    /// The approval in `details.approvalId` is waiting.
    ApprovalRequired = "APPROVAL_REQUIRED",
    /// The key was used for another call, or its outcome was lost in a crash.
    IdempotencyConflict = "IDEMPOTENCY_CONFLICT",
    /// The queue is full, or the rate is exceeded.
    Busy = "BUSY",
    /// The call was cancelled.
    Aborted = "ABORTED",
    /// The deadline passed.
    Timeout = "TIMEOUT",
    /// The call used up the limit in `details.limit`.
    ResourceLimit = "RESOURCE_LIMIT",
    /// The tool failed or crashed.
    ToolExecutionFailed = "TOOL_EXECUTION_FAILED",
    /// The output breaks the tool's schema.
    InvalidOutput = "INVALID_OUTPUT",
}

impl ErrorCode {
    /// An error with this code.
    pub(crate) fn because(self, message: impl Into<String>) -> CallError {
        CallError {
            code: self,
            message: message.into(),
            details: None,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a call left behind besides its result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Diagnostics {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) logs: Vec<LogLine>,
    /// What the sandbox denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) denied: Vec<String>,
    /// The origins among those that the manifest does not ask for.
    #[serde(rename = "unaskedOrigins", skip_serializing_if = "Vec::is_empty")]
    pub(crate) unasked_origins: Vec<String>,
    /// What a wider grant would have to allow, for those that the manifest asks for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ungranted: Vec<Ungranted>,
    /// What the guest printed, and its stack if it crashed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) trace: String,
}

/// Something that a call was denied, and that the operator could grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ungranted {
    Origin(String),
    /// A private address behind this origin.
    PrivateAddress(String),
    Writes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LogLine {
    pub(crate) level: LogLevel,
    pub(crate) message: String,
}

/// What came of a call.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CallResult")]
pub(crate) struct ResultObject<'a> {
    tool_call_id: &'a str,
    tool_name: &'a str,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'a Value>,
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    messages: &'a [String],
    #[serde(default, skip_serializing_if = "<[Media]>::is_empty")]
    content: &'a [Media],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a CallError>,
}

impl Serialize for CallResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let output = self.outcome.as_ref().ok();
        ResultObject {
            tool_call_id: &self.tool_call_id,
            tool_name: &self.tool_name,
            ok: output.is_some(),
            output: output.map(|output| &output.data),
            messages: output.map_or(&[], |output| &output.messages),
            content: output.map_or(&[], |output| &output.media),
            error: self.outcome.as_ref().err(),
        }
        .serialize(serializer)
    }
}
