//! What every store must agree on about idempotency keys.
//!
//! The first call with a key claims it, and holds a lease on it while the tool runs. The call then
//! completes the key with its outcome, which repeats of the call get in place of running the tool.

use std::time::Duration;

use super::Fingerprint;
use crate::model::{CallError, Output};

/// How long after it was claimed a key is forgotten.
pub(super) const KEY_LIFETIME: Duration = Duration::from_hours(24);

/// How many keys one principal may have. Forgetting a key early could run its call twice, so further
/// keys are refused instead.
pub(super) const MAX_KEYS: u64 = 1_000_000;
/// How much room one principal's outcomes may take, as JSON. The oldest are dropped, and their keys stay.
pub(super) const MAX_OUTCOME_BYTES: u64 = 16 << 20;

/// A key that a principal chose, with the call that it came with.
#[derive(Clone, Debug)]
pub(crate) struct IdempotencyKey {
    pub(crate) principal: String,
    pub(crate) key: String,
    /// Tells a repeat of the call from another call with the same key.
    pub(crate) fingerprint: Fingerprint,
}

/// A call's outcome as JSON. A store does not parse it, since that can take many times its size.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StoredOutcome(pub(crate) String);

impl StoredOutcome {
    pub(crate) fn of(outcome: &Result<Output, CallError>) -> Self {
        Self(serde_json::to_string(outcome).expect("an outcome has only string keys"))
    }
}

/// What an attempt to claim a key found.
#[derive(Debug, PartialEq)]
pub(crate) enum KeyStatus {
    /// The key was free. The caller now holds it, and must complete or release it.
    Claimed,
    /// An earlier call holds the key.
    Running,
    /// An earlier call ended with this outcome.
    Completed(StoredOutcome),
    /// An earlier call ended, and its outcome was dropped for lack of room.
    OutcomeDropped,
    /// The key is free, but the principal has as many keys as it may.
    TooManyKeys,
    /// The key came with another fingerprint before.
    UsedForAnotherCall,
    /// The process that held the key stopped renewing its lease, so the tool may or may not have run.
    LeaseExpired,
}
