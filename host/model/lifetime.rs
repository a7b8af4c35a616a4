//! A span of time that several parts of the host must agree has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The life of something that state is kept for, such as a client's session. Its clones are equal, and
/// end together. Two lifetimes that were made apart are never equal, so none can be revived.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lifetime {
    has_ended: Arc<AtomicBool>,
}

impl Lifetime {
    pub(crate) fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }
}

impl PartialEq for Lifetime {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.has_ended, &other.has_ended)
    }
}
