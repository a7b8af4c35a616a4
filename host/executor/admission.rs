//! Deciding when a call may start.
//!
//! A call first pays its tool's and its plugin's rates. It then needs a permit from each semaphore that
//! limits it. If one has none free, the call waits for it in a queue of bounded size.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::aborted;
use crate::backend::{Caller, Permits};
use crate::base::name::Name;
use crate::base::units::Rate;
use crate::catalog::Tool;
use crate::model::{CallError, ErrorCode, HostLimits, Limits, NameKind};

/// A waiting call takes one place in the queue for each this many bytes of its arguments.
const BYTES_PER_PLACE: usize = 256 << 10;

/// The host's slots and queue, and the gate of each plugin and tool.
pub(super) struct Admission {
    /// One permit for each direct call that may run.
    slots: Arc<Semaphore>,
    /// Nested calls have slots of their own, so that they never wait for one that an ancestor holds.
    nested_slots: Arc<Semaphore>,
    /// Plugins that call others get at most half the slots. If they held all, each could be waiting for
    /// the turn of a plugin whose current call is waiting for a slot.
    slots_for_callers: Arc<Semaphore>,
    /// The number of direct and nested slots together.
    slot_count: usize,
    queue: Semaphore,
    queue_len: usize,
    waiting_calls: AtomicUsize,
    /// These outlast reloads, so that calls of an old and a new version still take turns.
    gates: Mutex<HashMap<(NameKind, Name), Gate>>,
}

/// What limits the calls of one plugin, or of one tool that has limits of its own.
struct Gate {
    concurrency: u16,
    /// One permit for each call that may run.
    running: Arc<Semaphore>,
    /// The one permit that calls which are not concurrency-safe take turns with.
    serial: Arc<Semaphore>,
    bucket: Option<TokenBucket>,
}

/// A rate limit. It holds at most one period's calls, and refills steadily.
struct TokenBucket {
    tokens: f64,
    refilled_at: Instant,
}

/// A call's place in the queue, which it leaves when this is dropped.
pub(super) struct QueuePlace<'a> {
    _permit: SemaphorePermit<'a>,
    waiting_calls: &'a AtomicUsize,
}

impl Drop for QueuePlace<'_> {
    fn drop(&mut self) {
        self.waiting_calls.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Admission {
    pub(super) fn new(limits: &HostLimits) -> Self {
        let direct = usize::from(limits.calls.get());
        let nested = usize::from(limits.nested_calls());
        let queue_len = usize::from(limits.queue.get());
        Self {
            slots: semaphore(direct),
            nested_slots: semaphore(nested),
            slots_for_callers: semaphore((direct / 2).max(1)),
            slot_count: direct + nested,
            queue: Semaphore::new(queue_len),
            queue_len,
            waiting_calls: AtomicUsize::new(0),
            gates: Mutex::default(),
        }
    }

    /// How many calls are running, and how many wait.
    pub(super) fn load(&self) -> (usize, usize) {
        let free = self.slots.available_permits() + self.nested_slots.available_permits();
        (
            self.slot_count - free,
            self.waiting_calls.load(Ordering::Relaxed),
        )
    }

    /// A place in the queue for a call that must wait, whose arguments have this size.
    pub(super) fn queue(&self, size: usize) -> Result<QueuePlace<'_>, CallError> {
        let places = size.div_ceil(BYTES_PER_PLACE).clamp(1, self.queue_len);
        let permit = self
            .queue
            .try_acquire_many(places as u32)
            .map_err(|_| busy("the queue is full"))?;
        self.waiting_calls.fetch_add(1, Ordering::Relaxed);
        Ok(QueuePlace {
            _permit: permit,
            waiting_calls: &self.waiting_calls,
        })
    }

    /// Waits for the call's turn, which lasts for as long as the permits are held.
    pub(super) async fn admit(
        &self,
        tool: &Tool,
        size: usize,
        caller: Option<&Caller>,
    ) -> Result<Permits, CallError> {
        let is_direct = caller.is_none();
        let calls_others = !tool.installed.plugin.dependencies.is_empty();
        let callers_slot = (is_direct && calls_others).then(|| self.slots_for_callers.clone());
        let gates = self.pass_gates(tool)?;
        let slot = is_direct.then(|| self.slots.clone());

        let mut permits = Vec::with_capacity(4);
        let mut place = None;
        // The host's slot comes last, so that a call which waits for its plugin holds up no other plugin.
        for semaphore in [callers_slot]
            .into_iter()
            .chain(gates)
            .chain([slot])
            .flatten()
        {
            if let Ok(permit) = semaphore.clone().try_acquire_owned() {
                permits.push(permit);
                continue;
            }
            if place.is_none() {
                place = Some(self.queue(size)?);
            }
            permits.push(semaphore.acquire_owned().await.map_err(|_| aborted())?);
        }
        if !is_direct {
            // A nested call does not wait for its slot, since those who hold the slots may wait for it.
            let slot = self.nested_slots.clone().try_acquire_owned();
            permits.push(slot.map_err(|_| busy("too many nested calls are running"))?);
        }
        Ok(permits)
    }

    /// Pays the rates of `tool` and its plugin, and gives the semaphores that limit it, narrowest first.
    fn pass_gates(&self, tool: &Tool) -> Result<[Option<Arc<Semaphore>>; 3], CallError> {
        let own = &tool.policy.limits;
        let shared = &tool.policy.plugin_limits;
        let mut gates = self.gates.lock();

        let mut tool_running = None;
        if own.concurrency != shared.concurrency || own.rate != shared.rate {
            let gate = Gate::find(&mut gates, NameKind::Tool, tool.name(), own);
            gate.pay(own.rate)?;
            tool_running = Some(gate.running.clone());
        }

        // Where a tool's own limit is higher than its plugin's, the plugin's does not hold it.
        let gate = Gate::find(
            &mut gates,
            NameKind::Plugin,
            &tool.installed.plugin.name,
            shared,
        );
        let is_outdone = |rate: &Rate| {
            own.rate
                .is_some_and(|own| own.per_second() > rate.per_second())
        };
        gate.pay(shared.rate.filter(|rate| !is_outdone(rate)))?;
        let serial = (!tool.policy.concurrency_safe).then(|| gate.serial.clone());
        let plugin_running = (own.concurrency <= shared.concurrency).then(|| gate.running.clone());
        Ok([tool_running, serial, plugin_running])
    }
}

impl Gate {
    /// The gate of this plugin or tool, made or resized for `limits`.
    fn find<'a>(
        gates: &'a mut HashMap<(NameKind, Name), Self>,
        kind: NameKind,
        name: &Name,
        limits: &Limits,
    ) -> &'a mut Self {
        let concurrency = limits.concurrency.get();
        let gate = gates.entry((kind, name.clone())).or_insert_with(|| Self {
            concurrency,
            running: semaphore(concurrency.into()),
            serial: semaphore(1),
            bucket: None,
        });
        if gate.concurrency != concurrency {
            gate.concurrency = concurrency;
            gate.running = semaphore(concurrency.into());
        }
        gate
    }

    fn pay(&mut self, rate: Option<Rate>) -> Result<(), CallError> {
        let Some(rate) = rate else { return Ok(()) };
        self.bucket
            .get_or_insert_with(|| TokenBucket::full(rate))
            .take(rate)
    }
}

impl TokenBucket {
    fn full(rate: Rate) -> Self {
        Self {
            tokens: rate.calls.into(),
            refilled_at: Instant::now(),
        }
    }

    /// Takes the token for one call, or says how long it will be until there is one.
    fn take(&mut self, rate: Rate) -> Result<(), CallError> {
        let now = Instant::now();
        let refill = (now - self.refilled_at).as_secs_f64() * rate.per_second();
        self.tokens = (self.tokens + refill).min(rate.calls.into());
        self.refilled_at = now;
        if self.tokens < 1.0 {
            let wait_ms = ((1.0 - self.tokens) / rate.per_second() * 1000.0).ceil() as u64;
            let message = format!("the rate of {rate} is exceeded: try again in {wait_ms} ms");
            return Err(ErrorCode::Busy
                .because(message)
                .with_details(json!({ "retryAfterMs": wait_ms })));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}

fn semaphore(permits: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(permits))
}

fn busy(cause: &str) -> CallError {
    ErrorCode::Busy.because(format!("{cause}: try again shortly"))
}
