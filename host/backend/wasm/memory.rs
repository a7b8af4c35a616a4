//! Holding guests to their memory limits.
//!
//! wasmtime's own limits apply to each memory alone. A component can have several memories and
//! tables, so they are summed here, both for the call and for the whole host.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::json;
use wasmtime::ResourceLimiter;

use crate::backend::Invocation;
use crate::backend::kept::KeptStates;
use crate::base::overload;
use crate::base::units::Size;
use crate::model::{CallError, ErrorCode, Pool, PoolShortage, Principal, Sharing};

/// The memory that all guests share: `host.memory`. Each principal's guests get a fair share of it.
pub(super) struct MemoryBudget {
    size: Size,
    bytes: Mutex<Pool>,
    /// Idle instances hold memory too, and give it up when a running call needs it.
    kept: Weak<KeptStates>,
}

impl MemoryBudget {
    pub(super) fn new(size: Size, sharing: Sharing, kept: &Arc<KeptStates>) -> Self {
        Self {
            size,
            bytes: Mutex::new(Pool::new(size.bytes(), sharing)),
            kept: Arc::downgrade(kept),
        }
    }

    fn take(&self, principal: &Principal, bytes: usize) -> Result<(), CallError> {
        let shortage = loop {
            let Err(shortage) = self.bytes.lock().try_take(principal, bytes) else {
                return Ok(());
            };
            let could_fit = bytes <= self.bytes.lock().largest_share(principal);
            if !could_fit || !self.kept.upgrade().is_some_and(|kept| kept.free_memory()) {
                break shortage;
            }
        };
        overload::report(principal.name(), "memory (`host.memory`)");
        let memory = format!("the {} of memory that all calls share", self.size);
        let cause = match shortage {
            PoolShortage::Full => format!("{memory} is used up"),
            PoolShortage::OverShare => format!("this caller has used its part of {memory}"),
        };
        let message =
            format!("{cause}: try again shortly, or have the operator raise `host.memory`");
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

    /// Holds further growth to the limit of `invocation`, which has the same principal as the last.
    pub(super) fn serve(&mut self, invocation: Arc<Invocation>) {
        self.invocation = invocation;
    }

    pub(super) fn used(&self) -> usize {
        self.used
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
        self.budget
            .take(&self.invocation.context.principal, bytes)?;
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
        let principal = &self.invocation.context.principal;
        self.budget.bytes.lock().give_back(principal, self.used);
    }
}
