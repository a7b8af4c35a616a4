//! wasmtime's configuration, and the clock that interrupts guests.
//!
//! Compiled code checks a counter, the epoch, at each loop and call. A thread advances it while any
//! guest runs, and that is how a guest that only computes is preempted and stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Config, Enabled, Engine, EngineWeak, PoolingAllocationConfig};

/// How often a running guest is interrupted.
const TICK: Duration = Duration::from_millis(2);
/// After this many ticks with no guest the clock sleeps, so that an idle host does not wake.
const IDLE_TICKS: u32 = 50;

/// How much address space compiled code expects. Code for one layout does not run under the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    /// Each memory reserves 4 GiB, which spares every bounds check.
    Roomy,
    /// Memories reserve little, for a process whose address space is limited.
    Tight,
}

impl Layout {
    /// The word by which a child process is told the layout.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Roomy => "Roomy",
            Self::Tight => "Tight",
        }
    }

    pub(super) fn parse(word: &str) -> Option<Self> {
        [Self::Roomy, Self::Tight]
            .into_iter()
            .find(|layout| layout.as_str() == word)
    }
}

/// The configuration that the host and its compiler must share.
pub(super) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .concurrency_support(false)
        .native_unwind_info(cfg!(windows));
    // The pool is not sized for garbage-collected heaps, which exceptions need too.
    config
        .gc_support(false)
        .wasm_gc(false)
        .wasm_exceptions(false);
    if layout == Layout::Tight {
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

/// A pool with room for `instances` calls at once.
fn pool(instances: u32) -> PoolingAllocationConfig {
    // A component is several core instances, and a composed one has several memories.
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_memories(2 * instances + 16)
        .total_tables(4 * instances + 32)
        .total_core_instances(256 * instances)
        .max_memories_per_component(16)
        .max_memories_per_module(4)
        .max_tables_per_component(32)
        .max_tables_per_module(8)
        .max_core_instances_per_component(256)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(4 << 20)
        .table_elements(100_000)
        .table_keep_resident(1 << 20)
        .max_unused_warm_slots(32);
    // Where the kernel can say which pages a guest changed, resetting just those is cheaper than
    // giving all of them back and faulting them in again.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(4 << 20);
    }
    pool
}

/// wasmtime's engine, with the thread that advances its epoch.
pub(super) struct WasmEngine {
    pub(super) wasmtime: Engine,
    pub(super) layout: Layout,
    activity: Arc<Activity>,
    clock: Thread,
}

/// What the guests and the clock's thread tell each other.
#[derive(Default)]
struct Activity {
    running_guests: AtomicUsize,
    /// A guest has started since the last tick. Most end before the next, and would go unseen.
    has_started_guest: AtomicBool,
    is_clock_asleep: AtomicBool,
}

/// The clock ticks for as long as one of these lives.
pub(super) struct Ticking(Arc<Activity>);

impl WasmEngine {
    /// An engine with a pool of `instances`, or without a pool if that much cannot be mapped.
    pub(super) fn new(instances: u32) -> wasmtime::Result<Self> {
        let pooled = Engine::new(config(Layout::Roomy).allocation_strategy(pool(instances)));
        let (wasmtime, layout) = match pooled {
            Ok(engine) => (engine, Layout::Roomy),
            Err(error) => {
                tracing::debug!("instances will be allocated one by one: {error:#}");
                (Engine::new(&config(Layout::Tight))?, Layout::Tight)
            }
        };
        let activity = Arc::<Activity>::default();
        let clock = thread::Builder::new()
            .name("toolbay-clock".to_owned())
            .spawn({
                let engine = wasmtime.weak();
                let activity = activity.clone();
                move || run_clock(&engine, &activity)
            })?;
        Ok(Self {
            wasmtime,
            layout,
            activity,
            clock: clock.thread().clone(),
        })
    }

    pub(super) fn keep_ticking(&self) -> Ticking {
        let activity = &self.activity;
        activity.running_guests.fetch_add(1, Ordering::SeqCst);
        activity.has_started_guest.store(true, Ordering::Relaxed);
        if activity.is_clock_asleep.load(Ordering::SeqCst) {
            self.clock.unpark();
        }
        Ticking(activity.clone())
    }
}

impl Drop for WasmEngine {
    fn drop(&mut self) {
        // A guest that never ends keeps the clock awake, so that it notices when the engine is gone.
        self.activity.running_guests.fetch_add(1, Ordering::SeqCst);
        self.clock.unpark();
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.running_guests.fetch_sub(1, Ordering::Relaxed);
    }
}

fn run_clock(engine: &EngineWeak, activity: &Activity) {
    let mut idle_ticks = IDLE_TICKS;
    loop {
        if idle_ticks >= IDLE_TICKS {
            // A guest that starts after this store sees it and wakes us. One that started before is counted.
            activity.is_clock_asleep.store(true, Ordering::SeqCst);
            if activity.running_guests.load(Ordering::SeqCst) == 0 {
                thread::park();
            }
            activity.is_clock_asleep.store(false, Ordering::SeqCst);
        }
        thread::sleep(TICK);
        let Some(engine) = engine.upgrade() else {
            return;
        };
        engine.increment_epoch();

        let has_started_guest = activity.has_started_guest.swap(false, Ordering::Relaxed);
        let is_busy = has_started_guest || activity.running_guests.load(Ordering::Relaxed) > 0;
        idle_ticks = if is_busy { 0 } else { idle_ticks + 1 };
    }
}
