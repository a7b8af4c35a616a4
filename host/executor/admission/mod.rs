//! Deciding when a call may start.
//!
//! A call first pays the rates of its principal, its tool and its plugin. It then needs room under each
//! limit on running calls. Until there is room, it waits in a queue of bounded size. A principal gets
//! only its fair share of each limit and of the queue, as [`Pool`] says.

mod gates;
mod rate;
mod scheduler;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::gates::Gates;
use self::scheduler::{Needs, PoolId, Scheduler, Ticket};
use super::aborted;
use crate::backend::{Caller, Permits};
use crate::base::budget::{MemoryBudget, Purpose};
use crate::base::overload;
use crate::catalog::Tool;
use crate::config::OperatorFile;
use crate::model::{CallError, ErrorCode, HostLimits, Pool, PoolShortage, Principal, Sharing};

/// A waiting call takes one place in the queue for each this many bytes of its arguments.
const BYTES_PER_PLACE: usize = 256 << 10;

/// The host's slots and queue, and the limits of each principal, plugin and tool.
pub(super) struct Admission {
    state: Arc<Mutex<State>>,
    /// One unit for each direct call that may run.
    slots: PoolId,
    /// Nested calls have slots of their own, so that they never wait for one that an ancestor holds.
    nested_slots: PoolId,
    /// Plugins that call others get at most half the slots, so that there are enough nested ones for them.
    slots_for_callers: PoolId,
    queue: Mutex<Queue>,
    buffers: Arc<MemoryBudget>,
}

struct State {
    scheduler: Scheduler,
    gates: Gates,
}

/// The room for calls that wait, whether for their turn or for anything else.
struct Queue {
    places: Pool,
    calls: usize,
}

/// A call's place in the queue, which it leaves when this is dropped.
pub(super) struct QueuePlace<'a> {
    queue: &'a Mutex<Queue>,
    principal: Principal,
    places: usize,
}

/// A call's turn to run, or its place in line for one. Dropping this gives up either.
struct Turn {
    state: Arc<Mutex<State>>,
    principal: Principal,
    needs: Needs,
    /// Set until the call knows that its turn has begun.
    ticket: Option<Ticket>,
}

/// A call that is shed: the limit as the operator's log names it, and what the caller is told.
struct Refusal {
    limit: String,
    error: CallError,
}

impl Admission {
    pub(super) fn new(limits: &HostLimits, sharing: Sharing, buffers: Arc<MemoryBudget>) -> Self {
        let pool = |capacity: u16| Pool::new(capacity.into(), sharing);
        let calls = limits.calls.get();
        let mut scheduler = Scheduler::default();
        Self {
            slots: scheduler.add_pool(pool(calls)),
            nested_slots: scheduler.add_pool(pool(limits.nested_calls())),
            slots_for_callers: scheduler.add_pool(pool((calls / 2).max(1))),
            state: Arc::new(Mutex::new(State {
                scheduler,
                gates: Gates::new(sharing),
            })),
            queue: Mutex::new(Queue {
                places: pool(limits.queue.get()),
                calls: 0,
            }),
            buffers,
        }
    }

    /// How many calls are running, and how many wait.
    pub(super) fn load(&self) -> (usize, usize) {
        let waiting = self.queue.lock().calls;
        let scheduler = &self.state.lock().scheduler;
        let running = scheduler.pool(self.slots).used() + scheduler.pool(self.nested_slots).used();
        (running, waiting)
    }

    /// A place in the queue for a call that must wait, whose arguments have this size.
    pub(super) fn queue(
        &self,
        size: usize,
        principal: &Principal,
    ) -> Result<QueuePlace<'_>, CallError> {
        let mut queue = self.queue.lock();
        let most = queue.places.largest_share(principal);
        let places = size.div_ceil(BYTES_PER_PLACE).clamp(1, most);
        if let Err(shortage) = queue.places.try_take(principal, places) {
            drop(queue);
            let cause = match shortage {
                PoolShortage::Full => "the queue is full",
                PoolShortage::OverShare => "this caller's share of the queue is full",
            };
            return Err(Refusal::busy("waiting calls (`host.queue`)", cause).report(principal));
        }
        queue.calls += 1;
        Ok(QueuePlace {
            queue: &self.queue,
            principal: principal.clone(),
            places,
        })
    }

    /// Waits for the call's turn, which lasts for as long as the permits are held.
    pub(super) async fn admit(
        &self,
        tool: &Tool,
        size: usize,
        caller: Option<&Caller>,
        principal: &Principal,
        operator: &OperatorFile,
    ) -> Result<Permits, CallError> {
        let (needs, has_started) = {
            let mut state = self.state.lock();
            let needs = match caller {
                None => self.pass_direct_call(&mut state, tool, principal, operator),
                Some(_) => state.pass_tool(tool),
            };
            match needs {
                Ok(needs) => (needs, state.scheduler.try_start(principal, needs)),
                Err(refusal) => {
                    drop(state);
                    return Err(refusal.report(principal));
                }
            }
        };

        let mut turn = if has_started {
            self.turn(principal, needs, None)
        } else {
            let _place = self.queue(size, principal)?;
            self.wait_for_turn(principal, needs).await?
        };
        if caller.is_some() {
            self.add_nested_slot(&mut turn)?;
        }
        // A call whose output would find no room is better refused before it has had its effect.
        let account = self.buffers.account(principal.name());
        account
            .check_share(Purpose::StartingCall)
            .map_err(|shortage| CallError::no_room_for_call(&shortage))?;
        Ok(Box::new(turn))
    }

    /// Pays the rates of a call that no tool made, and gives all that it needs.
    fn pass_direct_call(
        &self,
        state: &mut State,
        tool: &Tool,
        principal: &Principal,
        operator: &OperatorFile,
    ) -> Result<Needs, Refusal> {
        // The principal pays first, so that its own rate protects the rates that it shares with others.
        let mut own_pool = None;
        if let Some((name, entry)) = operator.principals.get_key_value(principal.name()) {
            let State { scheduler, gates } = state;
            own_pool = Some(gates.pass_principal(scheduler, name, entry.limits)?);
        }
        let calls_others = !tool.resolved.plugin.dependencies.is_empty();
        Ok(Needs {
            host: Some(self.slots),
            callers: calls_others.then_some(self.slots_for_callers),
            principal: own_pool,
            ..state.pass_tool(tool)?
        })
    }

    async fn wait_for_turn(&self, principal: &Principal, needs: Needs) -> Result<Turn, CallError> {
        let (sender, started) = oneshot::channel();
        let ticket = {
            let scheduler = &mut self.state.lock().scheduler;
            // A turn may have ended while this call was finding its place in the queue.
            if scheduler.try_start(principal, needs) {
                return Ok(self.turn(principal, needs, None));
            }
            scheduler.enqueue(principal, needs, sender)
        };
        let mut turn = self.turn(principal, needs, Some(ticket));
        started.await.map_err(|_| aborted())?;
        turn.ticket = None;
        Ok(turn)
    }

    /// A nested call does not wait for its slot, since those who hold the slots may be waiting for it.
    fn add_nested_slot(&self, turn: &mut Turn) -> Result<(), CallError> {
        let slot = Needs {
            host: Some(self.nested_slots),
            ..Needs::default()
        };
        if !self.state.lock().scheduler.try_start(&turn.principal, slot) {
            let cause = "too many nested calls are running";
            return Err(Refusal::busy("nested calls (`host.calls`)", cause).report(&turn.principal));
        }
        turn.needs.host = slot.host;
        Ok(())
    }

    fn turn(&self, principal: &Principal, needs: Needs, ticket: Option<Ticket>) -> Turn {
        Turn {
            state: self.state.clone(),
            principal: principal.clone(),
            needs,
            ticket,
        }
    }
}

impl State {
    fn pass_tool(&mut self, tool: &Tool) -> Result<Needs, Refusal> {
        self.gates.pass_tool(&mut self.scheduler, tool)
    }
}

impl Drop for QueuePlace<'_> {
    fn drop(&mut self) {
        let mut queue = self.queue.lock();
        queue.places.give_back(&self.principal, self.places);
        queue.calls -= 1;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let scheduler = &mut self.state.lock().scheduler;
        let was_waiting = self
            .ticket
            .is_some_and(|ticket| scheduler.dequeue(&self.principal, self.needs, ticket));
        if !was_waiting {
            scheduler.finish(&self.principal, self.needs);
        }
    }
}

impl Refusal {
    fn busy(limit: &str, cause: &str) -> Self {
        Self {
            limit: limit.to_owned(),
            error: ErrorCode::Busy.because(format!("{cause}: try again shortly")),
        }
    }

    /// Tells the operator, and gives the error for the caller. The log may block, so hold no lock.
    fn report(self, principal: &Principal) -> CallError {
        overload::report(principal.name(), &self.limit);
        self.error
    }
}
