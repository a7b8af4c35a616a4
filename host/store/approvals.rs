//! What every store must agree on about approvals.
//!
//! An approval is bound to one call by a fingerprint. It waits until someone answers it. A refusal goes to
//! the next call with the same fingerprint, and a yes is spent by the first such call that starts its tool.

use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;
use crate::model::{Action, Approval, LogEntry, Principal};

/// How many approvals one principal may have in the store.
pub(super) const MAX_WAITING: u64 = 100;
/// How much room one principal's approvals may take, as text or once parsed.
pub(super) const MAX_WAITING_BYTES: u64 = 32 << 20;

/// Where a call that needs approval stands.
#[derive(Debug, PartialEq)]
pub(crate) enum ApprovalStatus {
    Approved,
    Denied,
    Waiting(Box<Approval>),
    /// The principal has too many approvals in the store, so this one was not added.
    TooManyWaiting,
}

/// The answer to a waiting approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Approve,
    Deny,
}

impl Verdict {
    /// The entry which records that `by` gave this answer to `approval`.
    pub(super) fn log_entry(self, approval: &Approval, by: &Principal) -> LogEntry {
        let action = match self {
            Self::Approve => Action::Approve,
            Self::Deny => Action::Deny,
        };
        let message = format!("approval {}, for `{}`", approval.id, approval.principal);
        LogEntry::change(action, by, &approval.tool, Some(message))
    }
}

/// The error for an answer to an approval that is not waiting.
pub(super) fn not_waiting(id: &str) -> Error {
    ErrorKind::NotFound.because(format_args!(
        "no approval `{}` is waiting: check the id, and if it was answered or has expired, make the call again",
        excerpt(id)
    ))
}
