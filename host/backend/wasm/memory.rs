//! Holding guests to their memory limits.
//!
//! wasmtime's own limits apply to each memory alone. A component can have several memories and
//! tables, so they are summed here, both for the call and for the whole host.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use wasmtime::ResourceLimiter;

use crate::backend::Invocation;
use crate::base::units::Size;
use crate::model::{CallError, ErrorCode};

/// The memory that all guests share: `host.memory`.
pub(super) struct MemoryBudget {
    size: Size,
    used: AtomicUsize,
}

impl MemoryBudget {
    pub(super) fn new(size: Size) -> Self {
        Self {
            size,
            used: AtomicUsize::new(0),
        }
    }

    fn take(&self, bytes: usize) -> Result<(), CallError> {
        let add = |used: usize| {
            used.checked_add(bytes)
                .filter(|total| *total <= self.size.bytes())
        };
        if self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_ok()
        {
            return Ok(());
        }
        let message = format!(
            "the {} of memory that all calls share is used up: try again shortly, \
             or have the operator raise `host.memory`",
            self.size
        );
        Err(ErrorCode::ResourceLimit
            .because(message)
            .with_details(json!({ "limit": "host.memory" })))
    }
}

/// The sum of one guest's memories and tables. Dropping it returns them to the budget.
pub(super) struct MemoryAccount {
    invocation: Arc<Invocation>,
    budget: Arc<MemoryBudget>,
    used: usize,
}

impl MemoryAccount {
    pub(super) fn new(invocation: Arc<Invocation>, budget: Arc<MemoryBudget>) -> Self {
        Self {
            invocation,
            budget,
            used: 0,
        }
    }

    /// Says whether the guest may grow by `bytes`. A refusal is no trap, since it may make do with less.
    fn allows(&mut self, bytes: usize) -> bool {
        let taken = self.take(bytes);
        taken
            .map_err(|refusal| self.invocation.exceed(refusal))
            .is_ok()
    }

    fn take(&mut self, bytes: usize) -> Result<(), CallError> {
        let limit = self.invocation.context.limits.memory;
        if self.used.saturating_add(bytes) > limit.bytes() {
            return Err(CallError::over_limit("memory", limit));
        }
        self.budget.take(bytes)?;
        self.used += bytes;
        Ok(())
    }
}

impl ResourceLimiter for MemoryAccount {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.allows(desired.saturating_sub(current)))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let elements = desired.saturating_sub(current);
        Ok(self.allows(elements.saturating_mul(size_of::<usize>())))
    }
}

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.used, Ordering::Relaxed);
    }
}
