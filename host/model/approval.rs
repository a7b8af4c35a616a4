//! A call that waits for someone's yes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A call that waits for someone's yes. The answer holds for one identical retry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// What to approve or deny it by.
    pub id: String,
    /// Who made the call.
    pub principal: String,
    /// The tool called.
    pub tool: String,
    /// The arguments that it would run with.
    pub arguments: Value,
    /// The SHA-256 of the component that would run. A native tool has none.
    pub digest: Option<String>,
    #[schemars(with = "String")]
    pub(crate) requested_at: Timestamp,
    #[schemars(with = "String")]
    pub(crate) expires_at: Timestamp,
}

/// The answer of the callback given to [`Call::on_approval`](crate::Call::on_approval).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApprovalDecision {
    /// The call runs.
    Approve,
    /// The call fails with `PERMISSION_DENIED`.
    Refuse,
    /// Nobody answered. The call fails with `APPROVAL_REQUIRED`, and its approval keeps waiting.
    Unanswered,
    /// Like `Unanswered`, for a front end that will ask its user and then repeat the call. Only the
    /// repeat is logged and counted.
    AskAndRetry,
}
