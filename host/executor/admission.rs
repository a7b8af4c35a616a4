//! Deciding when a call may start: rates, turns and the queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::base::name::Name;
use crate::base::units::Rate;
use crate::catalog::Tool;
use crate::model::{CallError, ErrorCode, HostLimits, Limits, NameKind};

/// Arguments of this size take one more place in the queue.
const BYTES_PER_PLACE: usize = 256 << 10;

pub(super) struct Admission {
    slots: Arc<Semaphore>,
    /// Nested calls have slots of their own, so they never wait for one that an ancestor holds.
    nested_slots: Arc<Semaphore>,
    /// Plugins that call others get at most half the slots. Were they to hold all, each could be waiting
    /// for the turn of a plugin whose current call is waiting for a slot.
    callers: Arc<Semaphore>,
    /// Of both kinds.
    slot_count: usize,
    places: Semaphore,
    place_count: usize,
    queued: AtomicUsize,
    /// Kept across reloads, so that calls of an old and a new version still take turns.
    gates: Mutex<HashMap<(NameKind, Name), Gate>>,
}

struct Gate {
    concurrency: u16,
    running: Arc<Semaphore>,
    /// For the calls that are not concurrency-safe.
    alone: Arc<Semaphore>,
    /// Calls that may start now, and when that was reckoned.
    allowance: Option<(f64, Instant)>,
}

/// A place in the queue.
pub(super) struct Place<'a> {
    _permit: SemaphorePermit<'a>,
    queued: &'a AtomicUsize,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.queued.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Admission {
    pub(super) fn new(limits: &HostLimits) -> Self {
        let (slot_count, place_count) = (
            usize::from(limits.calls.get()),
            usize::from(limits.queue.get()),
        );
        let nested_count = usize::from(limits.nested_calls());
        Self {
            slots: Arc::new(Semaphore::new(slot_count)),
            nested_slots: Arc::new(Semaphore::new(nested_count)),
            callers: Arc::new(Semaphore::new((slot_count / 2).max(1))),
            slot_count: slot_count + nested_count,
            places: Semaphore::new(place_count),
            place_count,
            queued: AtomicUsize::new(0),
            gates: Mutex::default(),
        }
    }

    /// How many calls are running, and how many wait.
    pub(super) fn load(&self) -> (usize, usize) {
        let free = self.slots.available_permits() + self.nested_slots.available_permits();
        (self.slot_count - free, self.queued.load(Ordering::Relaxed))
    }

    /// A place for a call that must wait, whose arguments have this size.
    pub(super) fn queue(&self, size: usize) -> Result<Place<'_>, CallError> {
        let weight = size.div_ceil(BYTES_PER_PLACE).min(self.place_count).max(1);
        let permit = self
            .places
            .try_acquire_many(weight as u32)
            .map_err(|_| busy("the queue is full"))?;
        self.queued.fetch_add(1, Ordering::Relaxed);
        Ok(Place {
            _permit: permit,
            queued: &self.queued,
        })
    }

    /// Waits for the call's turn. It runs for as long as the permits are held.
    pub(super) async fn admit(
        &self,
        tool: &Tool,
        size: usize,
        is_nested: bool,
    ) -> Result<Vec<OwnedSemaphorePermit>, CallError> {
        let turns = self.turns(tool, is_nested)?;
        let (mut permits, mut place) = (Vec::with_capacity(4), None);
        for turn in turns.into_iter().flatten() {
            permits.push(match turn.clone().try_acquire_owned() {
                Ok(permit) => permit,
                Err(_) => {
                    if place.is_none() {
                        place = Some(self.queue(size)?);
                    }
                    turn.acquire_owned().await.map_err(|_| super::aborted())?
                }
            });
        }
        if is_nested {
            permits.push(
                self.nested_slots
                    .clone()
                    .try_acquire_owned()
                    .map_err(|_| busy("too many nested calls are running"))?,
            );
        }
        Ok(permits)
    }

    /// Pays the rates, and lists what to wait for: the narrowest first, so that waiting holds up the fewest others.
    fn turns(
        &self,
        tool: &Tool,
        is_nested: bool,
    ) -> Result<[Option<Arc<Semaphore>>; 5], CallError> {
        let (policy, plugin) = (&tool.policy, &tool.installed.plugin);
        let (own, shared) = (&policy.limits, &policy.plugin_limits);
        let mut gates = self.gates.lock();

        let own_gate = if (own.concurrency, own.rate) == (shared.concurrency, shared.rate) {
            None
        } else {
            Some(
                Gate::pass(&mut gates, (NameKind::Tool, tool.name().clone()), own)?
                    .running
                    .clone(),
            )
        };
        // A tool's own higher limit frees it from the plugin's.
        let is_freed_of_rate = own
            .rate
            .zip(shared.rate)
            .is_some_and(|(own, shared)| own.per_second() > shared.per_second());
        let shared = Limits {
            rate: shared.rate.filter(|_| !is_freed_of_rate),
            ..*shared
        };
        let gate = Gate::pass(&mut gates, (NameKind::Plugin, plugin.name.clone()), &shared)?;
        Ok([
            (!is_nested && !plugin.dependencies.is_empty()).then(|| self.callers.clone()),
            own_gate,
            (!policy.concurrency_safe).then(|| gate.alone.clone()),
            (own.concurrency <= shared.concurrency).then(|| gate.running.clone()),
            (!is_nested).then(|| self.slots.clone()),
        ])
    }
}

impl Gate {
    fn pass<'a>(
        gates: &'a mut HashMap<(NameKind, Name), Self>,
        key: (NameKind, Name),
        limits: &Limits,
    ) -> Result<&'a Self, CallError> {
        let concurrency = limits.concurrency.get();
        let running = || Arc::new(Semaphore::new(concurrency.into()));
        let new = || Self {
            concurrency,
            running: running(),
            alone: Arc::new(Semaphore::new(1)),
            allowance: None,
        };
        let gate = gates.entry(key).or_insert_with(new);
        if gate.concurrency != concurrency {
            (gate.concurrency, gate.running) = (concurrency, running());
        }
        limits.rate.map_or(Ok(()), |rate| gate.pay(rate))?;
        Ok(gate)
    }

    /// A token bucket that holds one period's calls.
    fn pay(&mut self, rate: Rate) -> Result<(), CallError> {
        let (now, full) = (Instant::now(), f64::from(rate.calls));
        let (left, since) = self.allowance.unwrap_or((full, now));
        let left = (left + (now - since).as_secs_f64() * rate.per_second()).min(full);
        if left < 1.0 {
            let wait_ms = ((1.0 - left) / rate.per_second() * 1000.0).ceil() as u64;
            let error = ErrorCode::Busy.because(format!(
                "the rate of {rate} is exceeded: try again in {wait_ms} ms"
            ));
            return Err(error.with_details(json!({ "retryAfterMs": wait_ms })));
        }
        self.allowance = Some((left - 1.0, now));
        Ok(())
    }
}

fn busy(cause: &str) -> CallError {
    ErrorCode::Busy.because(format!("{cause}: try again shortly"))
}
