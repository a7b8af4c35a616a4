//! The log of calls and changes: its entries, how they are selected, and how long they are kept.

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

/// What an entry of the log records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// A tool was called.
    Call,
    /// A tool or a plugin was switched on.
    Enable,
    /// A tool or a plugin was switched off.
    Disable,
    /// The run-time changes of a tool or a plugin were dropped.
    Reset,
    /// A plugin's config was changed.
    Configure,
    /// A plugin was granted what it asks for.
    Grant,
    /// A plugin's grant was taken back.
    Revoke,
    /// A waiting call was approved.
    Approve,
    /// A waiting call was denied.
    Deny,
    /// The log fell behind, and `message` says how many calls it left out.
    Dropped,
    /// A change to an MCP server's tools was accepted.
    Accept,
    /// A version of a plugin was put in place, and `message` says which.
    Install,
    /// An installed plugin was removed.
    Uninstall,
}

/// A call, or a change that someone made.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LogEntry {
    /// Grows with each entry, but not by one. Follow the log by asking for what comes after it.
    pub position: u64,
    #[schemars(with = "String")]
    pub(crate) time: Timestamp,
    /// What happened.
    pub action: Action,
    /// Who made the call or the change.
    pub principal: String,
    /// The tool, or the plugin that a change was made to.
    pub tool: String,
    /// The call's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// The version of the plugin that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The SHA-256 of the component that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// How long the call took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// `ok`, or an error code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(flatten)]
    pub(crate) detail: Detail,
}

/// The optional parts of an entry, which are stored together as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Detail {
    /// A call's error, or what a change was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    /// Who the principal is, as the provider that signed them in says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) person: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) traceparent: Option<String>,
    /// The call that this one was made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parent_id: Option<String>,
    /// The keys that a client had added to the arguments, and that were dropped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dropped_keys: Vec<String>,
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
    /// When the call ended, or the change was made.
    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.time.as_duration().unsigned_abs()
    }

    /// A failed call's error message, or what a change was. It may quote untrusted text.
    pub fn message(&self) -> Option<&str> {
        self.detail.message.as_deref()
    }

    /// The entry for a change to a tool or a plugin. The store assigns its position.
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
                person: by.person().map(str::to_owned),
                ..Detail::default()
            },
        }
    }
}

/// Which entries of the log to read. The default is the latest 100.
#[derive(Clone, Debug)]
#[must_use]
pub struct LogFilter {
    pub(crate) tool: Option<String>,
    pub(crate) principal: Option<String>,
    /// `ok`, an error code, or `error` for any of those but `APPROVAL_REQUIRED`. Case does not matter.
    pub(crate) outcome: Option<String>,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    /// With a position, the first `limit` entries after it; without, the last `limit` of all.
    pub(crate) after: Option<u64>,
    pub(crate) before: Option<u64>,
    /// Only calls in which the sandbox denied something.
    pub(crate) denied_only: bool,
    /// Only the calls of one of these tools.
    pub(crate) among_tools: Option<Vec<String>>,
    pub(crate) limit: usize,
}

impl Default for LogFilter {
    fn default() -> Self {
        Self::latest(100)
    }
}

impl LogFilter {
    /// The latest `limit` entries.
    pub fn latest(limit: usize) -> Self {
        Self {
            tool: None,
            principal: None,
            outcome: None,
            since: None,
            until: None,
            after: None,
            before: None,
            denied_only: false,
            among_tools: None,
            limit,
        }
    }

    /// Only the entries about this tool.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.tool = Some(name.into());
        self
    }

    /// Only the calls and changes that this principal made.
    pub fn principal(mut self, name: impl Into<String>) -> Self {
        self.principal = Some(name.into());
        self
    }

    /// Only calls with this outcome: `ok`, an error code, or `error` for any failure.
    pub fn outcome(mut self, outcome: impl Into<String>) -> Self {
        self.outcome = Some(outcome.into());
        self
    }

    /// Only the entries from this time on.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(nearest_timestamp(time));
        self
    }

    /// Only the entries up to this time.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.until = Some(nearest_timestamp(time));
        self
    }

    /// The first entries after this [`LogEntry::position`], in place of the latest ones.
    pub fn after(mut self, position: u64) -> Self {
        self.after = Some(position);
        self
    }
}

/// Converts `time`, clamped to the years that a [`Timestamp`] can hold.
fn nearest_timestamp(time: SystemTime) -> Timestamp {
    match Timestamp::try_from(time) {
        Ok(timestamp) => timestamp,
        Err(_) if time < SystemTime::UNIX_EPOCH => Timestamp::MIN,
        Err(_) => Timestamp::MAX,
    }
}

/// What the call log keeps.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct LogPolicy {
    /// Older calls are removed.
    pub(crate) max_age: Span,
    /// The oldest calls are removed to stay within this.
    pub(crate) max_size: Size,
    /// Older changes and approvals are removed, though never sooner than calls.
    pub(crate) changes_max_age: Span,
    /// A principal whose changes and approvals take this much can make no more. The operator always can.
    pub(crate) changes_max_size: Size,
    /// Keep each call's arguments and output too.
    pub(crate) payloads: bool,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self {
            max_age: Span::seconds(7 * 86_400),
            max_size: Size(64 * MIB),
            changes_max_age: Span::seconds(365 * 86_400),
            changes_max_size: Size(64 * MIB),
            payloads: false,
        }
    }
}

impl LogPolicy {
    /// How long changes and answers to approvals are kept.
    pub(crate) fn change_lifetime(&self) -> Duration {
        self.changes_max_age.0.max(self.max_age.0)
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
    /// The stored form of `detail`, or `None` if it is empty.
    pub(crate) fn detail_json(detail: &Detail) -> Option<String> {
        if *detail == Detail::default() {
            return None;
        }
        serde_json::to_string(detail).ok()
    }

    /// Adds this call to `tallies`, unless it named an unknown tool.
    pub(crate) fn count(&self, tallies: &mut Tallies) {
        if let Ok(tool) = &self.tool {
            tallies.count(tool, self.error, self.duration);
        }
    }
}
