//! One line of the call log.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::units::{MIB, Size, Span};
use crate::model::{Diagnostics, ErrorCode, Principal, Tallies, Version};

/// The outcome of a call that succeeded. The other outcomes are the error codes.
pub(crate) const OK: &str = "ok";

/// What a line of the log records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Call,
    Enable,
    Disable,
    Reset,
    Configure,
    Grant,
    Revoke,
    Approve,
    Deny,
    /// The log fell behind, and `message` says how many calls it left out.
    Dropped,
}

/// A call, or a change that someone made.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogEntry {
    /// Grows with each entry, but not by one. Follow the log by asking for what comes after it.
    pub(crate) position: u64,
    #[schemars(with = "String")]
    pub(crate) time: Timestamp,
    pub(crate) action: Action,
    pub(crate) principal: String,
    /// The tool, or the plugin that a change was made to.
    pub(crate) tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) duration_ms: Option<f64>,
    /// `ok`, or an error code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<String>,
    #[serde(flatten)]
    pub(crate) detail: Detail,
}

/// What most entries do without.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Detail {
    /// A call's error, or what a change was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) traceparent: Option<String>,
    /// The call that this one was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parent_id: Option<String>,
    #[serde(flatten)]
    pub(crate) diagnostics: Diagnostics,
    /// Kept only under the operator's `log.payloads`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<Value>,
    /// Kept only under the operator's `log.payloads`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<Value>,
}

impl LogEntry {
    pub(crate) fn change(
        action: Action,
        by: &Principal,
        subject: &str,
        message: Option<String>,
    ) -> Self {
        Self {
            position: 0,
            time: Timestamp::now(),
            action,
            principal: by.name().to_owned(),
            tool: subject.to_owned(),
            call_id: None,
            version: None,
            digest: None,
            duration_ms: None,
            outcome: None,
            detail: Detail {
                message,
                ..Detail::default()
            },
        }
    }
}

/// Which entries to read.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogFilter {
    pub(crate) tool: Option<String>,
    pub(crate) principal: Option<String>,
    /// `ok`, an error code, or `error` for any of those. Case does not matter.
    pub(crate) outcome: Option<String>,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    /// With a position, the first `limit` entries after it; without, the last `limit` of all.
    pub(crate) after: Option<u64>,
    pub(crate) limit: usize,
}

/// What the call log keeps.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LogPolicy {
    /// Older records are removed.
    pub(crate) max_age: Span,
    /// The oldest records are removed to stay within this.
    pub(crate) max_size: Size,
    /// Keep each call's arguments and output too.
    pub(crate) payloads: bool,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self {
            max_age: Span::seconds(7 * 86_400),
            max_size: Size(64 * MIB),
            payloads: false,
        }
    }
}

/// A finished call.
pub(crate) struct CallRecord {
    pub(crate) finished: SystemTime,
    pub(crate) id: String,
    pub(crate) principal: Principal,
    /// The registered tool, or the unknown name that was called. Only the first is counted.
    pub(crate) tool: Result<Name, String>,
    pub(crate) version: Option<Version>,
    pub(crate) digest: Option<Digest>,
    pub(crate) duration: Duration,
    pub(crate) error: Option<ErrorCode>,
    /// A [`Detail`] as JSON.
    pub(crate) detail: Option<String>,
}

impl CallRecord {
    pub(crate) fn detail_json(detail: &Detail) -> Option<String> {
        (*detail != Detail::default()).then(|| serde_json::to_string(detail).ok())?
    }

    pub(crate) fn count(&self, tallies: &mut Tallies) {
        if let Ok(tool) = &self.tool {
            tallies.count(tool, self.error, self.duration);
        }
    }
}
