//! The one rule by which principals share slots, places in the queue, memory and connections.
//!
//! A principal may hold three quarters of what the others leave. So nobody can take the last of
//! anything, and nothing has to be taken back from a call that is running. Principals that all want
//! more end up with equal shares, as they give back what they held.

/// How much one principal may hold of the amount that the others leave. Up to three, that is all of it.
pub(crate) fn fair_share(left_by_others: usize) -> usize {
    left_by_others - left_by_others / 4
}
