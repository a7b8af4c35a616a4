//! What tells a repeat of a call from another call, for approvals and idempotency keys.

use crate::base::digest::Digest;

/// The hash of all that must be the same for two calls to count as one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fingerprint {
    /// The hash that new records are stored with.
    pub(crate) current: Digest,
    /// The hash that records from schema 1 have, which leaves out where the call's folders are. It is
    /// never stored, so it stops matching once those records have expired.
    pub(crate) without_folders: Digest,
}

impl Fingerprint {
    /// Whether a record with the hash `stored` is for this call.
    pub(super) fn matches(&self, stored: &[u8]) -> bool {
        stored == self.current.as_bytes() || stored == self.without_folders.as_bytes()
    }
}
