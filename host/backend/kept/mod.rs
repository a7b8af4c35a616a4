//! State that is kept from one call to the next, such as a whole instance.
//!
//! The executor runs one owner's calls one at a time. Each takes the state out through its [`Lease`], and
//! puts it back only if the guest returned. After a trap, a timeout or a cancellation the state is
//! therefore simply dropped, and the next call starts afresh.
//!
//! Idle state gives way to running calls. When room is short, the principal that keeps the most loses
//! what it has used least recently, so a flood pushes out its sender's own state first.

mod owner;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) use self::owner::StateOwner;
use crate::base::overload;
use crate::model::{HostLimits, Principal};

/// The state of all plugins that no call is using.
pub(super) struct KeptStates {
    max_places: usize,
    idle_timeout: Duration,
    /// The least recently used comes first. Freeing state takes time, so it is dropped outside this lock.
    idle: Mutex<Vec<IdleState>>,
}

struct IdleState {
    owner: StateOwner,
    since: Instant,
    footprint: Footprint,
    state: Box<dyn Any + Send>,
}

/// What idle state keeps from others.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// Its part of `host.memory`.
    pub(super) bytes: usize,
    /// Its part of `host.kept_instances`.
    pub(super) places: usize,
}

/// One call's use of its owner's state.
pub(super) struct Lease {
    states: Arc<KeptStates>,
    owner: StateOwner,
}

impl KeptStates {
    pub(super) fn new(limits: &HostLimits) -> Arc<Self> {
        Arc::new(Self {
            max_places: limits.kept_instances.get().into(),
            idle_timeout: limits.kept_timeout.0,
            idle: Mutex::default(),
        })
    }

    /// The way for a call of `owner` to reach its state.
    pub(super) fn lease(self: &Arc<Self>, owner: &StateOwner) -> Lease {
        Lease {
            states: self.clone(),
            owner: owner.clone(),
        }
    }

    /// Drops the state that no call will use again: its owner has ended, it has been idle for too long,
    /// or its principal is no longer `is_current`.
    pub(super) fn drop_stale(&self, is_current: impl Fn(&Principal) -> bool) {
        let is_stale =
            |idle: &mut IdleState| self.has_expired(idle) || !is_current(&idle.owner.principal);
        let stale: Vec<IdleState> = self.idle.lock().extract_if(.., is_stale).collect();
        drop(stale);
    }

    /// The principal and the bytes of each idle state.
    pub(super) fn memory_held(&self) -> Vec<(Principal, usize)> {
        let held = |idle: &IdleState| (idle.owner.principal.clone(), idle.footprint.bytes);
        self.idle.lock().iter().map(held).collect()
    }

    /// Drops one state that holds memory, and says whether there was one.
    pub(super) fn free_memory(&self) -> bool {
        let evicted = evict(&mut self.idle.lock(), |footprint| footprint.bytes);
        if let Some(evicted) = &evicted {
            let principal = evicted.owner.principal.name();
            overload::report(principal, "memory for kept instances (`host.memory`)");
        }
        evicted.is_some()
    }

    fn has_expired(&self, idle: &IdleState) -> bool {
        idle.owner.has_ended() || idle.since.elapsed() >= self.idle_timeout
    }

    /// Adds `state`, and gives the states that there is then no place for.
    fn insert(&self, state: IdleState) -> Vec<IdleState> {
        // Nothing else should be pushed out for a state that could never fit.
        if state.footprint.places > self.max_places {
            return vec![state];
        }
        let mut idle = self.idle.lock();
        idle.push(state);
        let mut evicted = Vec::new();
        while idle.iter().map(|idle| idle.footprint.places).sum::<usize>() > self.max_places {
            evicted.extend(evict(&mut idle, |footprint| footprint.places));
        }
        evicted
    }
}

/// Removes the least recently used state of the principal that keeps the most, as measured by `amount`.
fn evict(idle: &mut Vec<IdleState>, amount: fn(Footprint) -> usize) -> Option<IdleState> {
    let mut totals = HashMap::<&str, usize>::new();
    for state in idle.iter() {
        *totals.entry(state.owner.principal.name()).or_default() += amount(state.footprint);
    }
    let largest_total = *totals.values().max()?;
    let position = idle.iter().position(|state| {
        amount(state.footprint) > 0 && totals[state.owner.principal.name()] == largest_total
    })?;
    Some(idle.remove(position))
}

impl Lease {
    /// Takes out the state that the owner's last call left, if it is still there.
    pub(super) fn take<T: Any>(&self) -> Option<Box<T>> {
        let taken = {
            let mut idle = self.states.idle.lock();
            let position = idle.iter().position(|idle| idle.owner == self.owner)?;
            idle.remove(position)
        };
        if self.states.has_expired(&taken) {
            return None;
        }
        taken.state.downcast().ok()
    }

    /// Leaves `state` for the owner's next call.
    pub(super) fn put_back<T: Any + Send>(self, state: T, footprint: Footprint) {
        if self.owner.has_ended() {
            return;
        }
        let evicted = self.states.insert(IdleState {
            owner: self.owner.clone(),
            since: Instant::now(),
            footprint,
            state: Box::new(state),
        });
        for state in evicted {
            let principal = state.owner.principal.name();
            overload::report(principal, "kept instances (`host.kept_instances`)");
        }
    }
}
