//! Freeing a call's instance, and making the next one, while no caller waits for either.
//!
//! The host has one spare instance at most, of the component that was called last. It is as fresh as any
//! other, since only a component that has no start function gets one: none of its code has run.
//!
//! This pays only where there is a pause between calls. A host that is kept busy does all the work within each call.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use wasmtime::{Store, component};

use super::instance::new_store;
use super::interface::Form;
use super::linked::{Linked, Prepared};
use super::memory::{MemoryAccount, MemoryBudget};
use super::{Guest, Sandbox, time_slice};
use crate::backend::{GuestContext, Invocation};
use crate::base::units::{MIB, Size};
use crate::model::{Principal, Sharing};

/// The room that this takes in the engine's pool: the spare, and an instance that waits to be freed.
pub(super) const MAX_INSTANCES: u32 = 2;
/// Neither of those counts against `host.memory`, so only small guests are treated this way.
const MAX_BYTES: u64 = 4 * MIB;
/// Making a spare takes about this long, so there must have been such a pause before the last call.
const MIN_PAUSE: Duration = Duration::from_micros(15);

/// Holds the spare instance.
pub(super) struct SpareSlot {
    state: Mutex<State>,
    last_call_end: Mutex<Option<Instant>>,
    /// Stands in for a call, in a store that has none. It has no rights.
    no_call: Arc<Invocation>,
    budget: Arc<MemoryBudget>,
}

enum State {
    Empty,
    Renewing,
    Ready(Spare),
}

/// An instance that has served no call.
pub(super) struct Spare {
    store: Store<Guest>,
    code: Arc<Prepared>,
    component: component::Instance,
}

impl SpareSlot {
    pub(super) fn new() -> Self {
        let context = GuestContext::idle(Principal::anonymous());
        // A new spare can be under way before the call that took the last one has moved its memory over.
        let budget = MemoryBudget::new(Size(2 * MAX_BYTES), Sharing::Nobody, Weak::new());
        Self {
            state: Mutex::new(State::Empty),
            last_call_end: Mutex::default(),
            no_call: Arc::new(Invocation::new(context)),
            budget: Arc::new(budget),
        }
    }

    /// The spare, if it is an instance of `code` and `guest` is allowed its memory.
    pub(super) fn take(&self, code: &Arc<Prepared>, guest: &mut Guest) -> Option<Spare> {
        let mut state = self.state.lock();
        let spare = match mem::replace(&mut *state, State::Empty) {
            State::Ready(spare) if Arc::ptr_eq(&spare.code, code) => spare,
            other => {
                *state = other;
                return None;
            }
        };
        drop(state);
        let bytes = spare.store.data().memory.used();
        guest.memory.allows(bytes).then_some(spare)
    }
}

impl Spare {
    /// Gives the store, which now belongs to `guest`, and the component in it.
    pub(super) fn hand_to(mut self, guest: Guest) -> (Store<Guest>, Option<component::Instance>) {
        *self.store.data_mut() = guest;
        (self.store, Some(self.component))
    }
}

impl Sandbox {
    /// Frees the store of a call that has returned. Where it can, it leaves that to a task that also makes a spare.
    pub(super) fn free_and_renew(self: Arc<Self>, mut used: Store<Guest>, code: Arc<Prepared>) {
        let interface = &code.interface;
        let is_inert = interface.form == Form::Component && !interface.footprint.has_start_function;
        if !is_inert || used.data().memory.used() as u64 > MAX_BYTES {
            return;
        }
        let earlier_end = self.spare.last_call_end.lock().replace(Instant::now());
        if earlier_end.is_some_and(|end| used.data().slice_start < end + MIN_PAUSE) {
            return;
        }
        let replaced = mem::replace(&mut *self.spare.state.lock(), State::Renewing);
        if matches!(replaced, State::Renewing) {
            return;
        }

        // The call's files, requests and share of the memory must end with the call.
        *used.data_mut() = self.guest_without_call();
        tokio::spawn(async move {
            // With no other thread to do it on, the work must wait until the reply has gone out.
            if Handle::current().metrics().num_workers() == 1 {
                tokio::task::yield_now().await;
            }
            drop((used, replaced));
            let spare = self.make_spare(code).await;
            *self.spare.state.lock() = spare.map_or(State::Empty, State::Ready);
        });
    }

    async fn make_spare(&self, code: Arc<Prepared>) -> Option<Spare> {
        let Linked::Component(linked) = &code.linked else {
            return None;
        };
        let mut store = new_store(linked.engine(), self.guest_without_call());
        time_slice::start(&mut store);
        let component = linked.instantiate_async(&mut store).await.ok()?;
        Some(Spare {
            store,
            code,
            component,
        })
    }

    fn guest_without_call(&self) -> Guest {
        let SpareSlot {
            no_call, budget, ..
        } = &self.spare;
        let mut guest = Guest::new(no_call.clone(), self);
        guest.memory = MemoryAccount::new(no_call.clone(), budget.clone());
        guest
    }
}
