//! A request to run a tool.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::base::budget::SharedReservation;
use crate::model::{Approval, ApprovalDecision, Lifetime, Principal};

/// The callback of [`Call::on_event`].
pub(crate) type Listener = Arc<dyn Fn(Event) + Send + Sync>;
/// The callback of [`Call::on_approval`].
pub(crate) type Approver =
    Arc<dyn Fn(Approval) -> BoxFuture<'static, ApprovalDecision> + Send + Sync>;

/// A request to run a tool. It is made as the operator unless [`Call::principal`] says otherwise.
#[derive(Clone)]
#[must_use]
pub struct Call {
    pub(crate) id: Option<String>,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    /// The keys that repair took out of the `call_tool` that carried this call, for the log.
    pub(crate) dropped_keys: Vec<String>,
    /// The memory of the arguments, if the host parsed them.
    pub(crate) reservation: SharedReservation,
    pub(crate) principal: Principal,
    /// The client's session, by which anonymous callers are told apart.
    pub(crate) session: Option<Lifetime>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) traceparent: Option<String>,
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) listener: Option<Listener>,
    pub(crate) approver: Option<Approver>,
}

impl Call {
    /// A call of the tool `name`. The arguments are an object, a string that holds one as JSON, or null.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self {
            id: None,
            name: name.into(),
            arguments,
            dropped_keys: Vec::new(),
            reservation: SharedReservation::default(),
            principal: Principal::operator(),
            session: None,
            timeout: None,
            idempotency_key: None,
            traceparent: None,
            cancel: None,
            listener: None,
            approver: None,
        }
    }

    /// The id that the result repeats. One is made up otherwise.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..self
        }
    }

    /// Who is calling.
    pub fn principal(self, principal: Principal) -> Self {
        Self { principal, ..self }
    }

    /// Shortens the tool's time limit. It cannot lengthen it.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self
        }
    }

    /// For 24 hours, this principal's repeats of the call get the first one's result.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self {
            idempotency_key: Some(key.into()),
            ..self
        }
    }

    /// A W3C `traceparent`, carried into the call log and the tool's requests. A malformed one is ignored.
    pub fn traceparent(self, header: &str) -> Self {
        Self {
            traceparent: is_traceparent(header).then(|| header.to_owned()),
            ..self
        }
    }

    /// Ends the call with [`ErrorCode::Aborted`](crate::ErrorCode::Aborted) when `token` is cancelled.
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        Self {
            cancel: Some(token),
            ..self
        }
    }

    /// Hears the tool's logs and progress as they happen. `listener` must not block.
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            listener: Some(Arc::new(listener)),
            ..self
        }
    }

    /// Approves the call in advance. It counts only from a principal who may approve.
    pub fn approved(self) -> Self {
        self.on_approval(|_| async { ApprovalDecision::Approve })
    }

    /// Asks `approver` if the tool needs approval, and waits for its answer.
    ///
    /// It is asked only if the principal has [`Permission::Approve`](crate::Permission::Approve).
    /// Anyone else's call fails with `APPROVAL_REQUIRED`, and waits for someone who may approve.
    pub fn on_approval<F>(self, approver: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ApprovalDecision> + Send + 'static,
    {
        Self {
            approver: Some(Arc::new(move |approval| Box::pin(approver(approval)))),
            ..self
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("id", &self.id)
            .field("name", &self.name)
            .field("principal", &self.principal.name())
            .finish_non_exhaustive()
    }
}

/// An id for a call that came with none.
///
/// It mixes a counter into one random UUID, which saves a system call for each id.
pub(crate) fn new_id() -> String {
    static SEED: LazyLock<(u64, u64)> = LazyLock::new(|| Uuid::new_v4().as_u64_pair());
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    let (high, low) = *SEED;
    Uuid::from_u64_pair(high, low ^ COUNTER.fetch_add(1, Ordering::Relaxed)).into()
}

/// Whether `header` has the form that W3C Trace Context gives: `VERSION-TRACE-PARENT-FLAGS`.
fn is_traceparent(header: &str) -> bool {
    let is_hex = |part: &str, len: usize| {
        part.len() == len && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, len: usize| is_hex(part, len) && part.bytes().any(|b| b != b'0');
    let parts: Vec<&str> = header.splitn(5, '-').collect();
    let [version, trace, parent, flags] = parts[..] else {
        return false;
    };
    is_hex(version, 2)
        && version != "ff"
        && is_id(trace, 32)
        && is_id(parent, 16)
        && is_hex(flags, 2)
}

/// What a tool says while it runs. The text is the tool's own, and untrusted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A log line.
    #[non_exhaustive]
    Log {
        /// How much it matters.
        level: LogLevel,
        /// The line.
        message: String,
    },
    /// How far the work has come.
    #[non_exhaustive]
    Progress {
        /// Work done, in the tool's own unit.
        done: f64,
        /// All the work, if known.
        total: Option<f64>,
        /// What is being done.
        message: Option<String>,
    },
}

/// How much a tool's log line matters.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogLevel {
    /// Of use to the tool's author.
    Debug,
    /// Ordinary news.
    Info,
    /// Something is amiss, and the work goes on.
    Warn,
    /// Something failed.
    Error,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_well_formed_traceparents_are_kept() {
        let good = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
        assert!(is_traceparent(&good));
        for bad in [
            good.to_uppercase(),
            good.replace("ab", "00"),
            format!("{good}\r\nx: y"),
            String::new(),
        ] {
            assert!(!is_traceparent(&bad), "{bad}");
        }
    }
}
