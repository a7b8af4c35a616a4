//! Holding guests to their memory limits.
//!
//! wasmtime's own limits apply to each memory alone. A guest can have several memories and tables, and a
//! garbage-collected heap that grows as a memory does. They are summed here, for the call and for the whole host.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::json;
use wasmtime::ResourceLimiter;

use super::footprint::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES};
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
    pub(super) fn new(size: Size, sharing: Sharing, kept: Weak<KeptStates>) -> Self {
        Self {
            size,
            bytes: Mutex::new(Pool::new(size.bytes(), sharing)),
            kept,
        }
    }

    fn take(&self, principal: &Principal, bytes: usize) -> Result<(), CallError> {
        let shortage = loop {
            let Err(shortage) = self.bytes.lock().try_take(principal, bytes) else {
                return Ok(());
            };
            if !self.make_room(principal, bytes) {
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

    /// Ends one idle instance, unless `bytes` would not fit even without any of them.
    fn make_room(&self, principal: &Principal, bytes: usize) -> bool {
        let Some(kept) = self.kept.upgrade() else {
            return false;
        };
        let mut without_idle = self.bytes.lock().clone();
        for (owner, idle_bytes) in kept.memory_held() {
            without_idle.give_back(&owner, idle_bytes);
        }
        without_idle.check(principal, bytes).is_ok() && kept.free_memory()
    }
}

/// Memory that one principal has taken from the budget. Dropping this returns it.
pub(in crate::backend) struct MemoryClaim {
    budget: Arc<MemoryBudget>,
    principal: Principal,
    bytes: usize,
}

impl MemoryClaim {
    fn new(budget: Arc<MemoryBudget>, principal: Principal) -> Self {
        Self {
            budget,
            principal,
            bytes: 0,
        }
    }

    pub(in crate::backend) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(in crate::backend) fn grow(&mut self, bytes: usize) -> Result<(), CallError> {
        self.budget.take(&self.principal, bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Returns `bytes` of what has been taken.
    pub(in crate::backend) fn shrink(&mut self, bytes: usize) {
        if bytes > 0 {
            self.bytes -= bytes;
            self.budget.bytes.lock().give_back(&self.principal, bytes);
        }
    }
}

impl Drop for MemoryClaim {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}

/// The sum of one guest's memories and tables, and of the buffers that the host holds for it.
pub(in crate::backend) struct MemoryAccount {
    invocation: Arc<Invocation>,
    claim: MemoryClaim,
    pub(super) max_instances: usize,
}

impl MemoryAccount {
    pub(super) fn new(invocation: Arc<Invocation>, budget: Arc<MemoryBudget>) -> Self {
        let claim = MemoryClaim::new(budget, invocation.context.principal.clone());
        Self {
            invocation,
            claim,
            max_instances: MAX_CORE_INSTANCES as usize,
        }
    }

    /// Holds further growth to the limit of `invocation`, which has the same principal as the last.
    pub(super) fn serve(&mut self, invocation: Arc<Invocation>) {
        self.invocation = invocation;
    }

    pub(super) fn used(&self) -> usize {
        self.claim.bytes
    }

    /// An empty claim for the same principal, which may outlast the guest and has no limit of its own.
    pub(in crate::backend) fn separate_claim(&self) -> MemoryClaim {
        MemoryClaim::new(self.claim.budget.clone(), self.claim.principal.clone())
    }

    /// Says whether the guest may grow by `bytes`. A refusal is no trap, since it may make do with less.
    pub(in crate::backend) fn allows(&mut self, bytes: usize) -> bool {
        self.reserve(bytes).is_ok()
    }

    /// Counts `bytes` as the guest's. An error traps the guest.
    pub(in crate::backend) fn reserve(&mut self, bytes: usize) -> wasmtime::Result<()> {
        let limit = self.invocation.context.limits.memory;
        let taken = if self.used().saturating_add(bytes) > limit.bytes() {
            Err(CallError::over_limit("memory", limit))
        } else {
            self.claim.grow(bytes)
        };
        taken.map_err(|refusal| self.invocation.exceed(refusal))
    }

    /// Returns `bytes` that were reserved.
    pub(in crate::backend) fn release(&mut self, bytes: usize) {
        self.claim.shrink(bytes);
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

    // The pool has these three limits too, but not every guest is in the pool.

    fn instances(&self) -> usize {
        self.max_instances
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }
}
