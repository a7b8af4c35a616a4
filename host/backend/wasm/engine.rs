//! The engine's configuration, and the clock that interrupts guests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{
    Config, Enabled, Engine, EngineWeak, InstanceAllocationStrategy, PoolingAllocationConfig,
};

/// How often a running guest is interrupted.
const TICK: Duration = Duration::from_millis(2);
/// Ticks with no guest before the clock stops, so that an idle host does not wake.
const IDLE_TICKS: u32 = 50;

/// How much address space compiled code expects. Code for one does not run under the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    /// 4 GiB for each memory, which spares every bounds check.
    Roomy,
    /// For a process whose address space is limited.
    Tight,
}

pub(super) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .concurrency_support(false)
        .native_unwind_info(cfg!(windows));
    // A guest's garbage-collected heap is not yet counted against its memory limit.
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

fn pool(instances: u32) -> PoolingAllocationConfig {
    // A component is several core instances, and a composed one has several memories.
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_memories(2 * instances + 16)
        .total_tables(4 * instances + 32)
        .total_core_instances(64 * instances + 256)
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
    // Resetting a slot by hand is cheaper than faulting its pages in again, if only the dirty ones are reset.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(4 << 20);
    }
    pool
}

pub(super) struct Machine {
    pub(super) engine: Engine,
    pub(super) layout: Layout,
    activity: Arc<Activity>,
    clock: Thread,
}

#[derive(Default)]
struct Activity {
    guests: AtomicUsize,
    /// A guest has started since the last tick.
    stirred: AtomicBool,
    asleep: AtomicBool,
}

/// Keeps the clock ticking.
pub(super) struct Ticking(Arc<Activity>);

impl Machine {
    /// An engine with a pool of `instances`, or without one if that much cannot be mapped.
    pub(super) fn new(instances: u32) -> wasmtime::Result<Self> {
        let pooled = Engine::new(
            config(Layout::Roomy)
                .allocation_strategy(InstanceAllocationStrategy::Pooling(pool(instances))),
        );
        let (engine, layout) = match pooled {
            Ok(engine) => (engine, Layout::Roomy),
            Err(error) => {
                tracing::debug!("instances will be allocated one by one: {error:#}");
                (Engine::new(&config(Layout::Tight))?, Layout::Tight)
            }
        };
        let activity = Arc::<Activity>::default();
        let (weak, watched) = (engine.weak(), activity.clone());
        let clock = thread::Builder::new()
            .name("toolbay-clock".to_owned())
            .spawn(move || tick(&weak, &watched))?;
        Ok(Self {
            engine,
            layout,
            activity,
            clock: clock.thread().clone(),
        })
    }

    pub(super) fn keep_ticking(&self) -> Ticking {
        let activity = &self.activity;
        activity.guests.fetch_add(1, Ordering::SeqCst);
        activity.stirred.store(true, Ordering::Relaxed);
        if activity.asleep.load(Ordering::SeqCst) {
            self.clock.unpark();
        }
        Ticking(activity.clone())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // The clock then runs until the engine is gone.
        self.activity.guests.fetch_add(1, Ordering::SeqCst);
        self.clock.unpark();
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.guests.fetch_sub(1, Ordering::Relaxed);
    }
}

fn tick(engine: &EngineWeak, activity: &Activity) {
    let mut idle = IDLE_TICKS;
    loop {
        if idle >= IDLE_TICKS {
            // A guest that starts after this store sees it, and one that started before is counted.
            activity.asleep.store(true, Ordering::SeqCst);
            if activity.guests.load(Ordering::SeqCst) == 0 {
                thread::park();
            }
            activity.asleep.store(false, Ordering::SeqCst);
        }
        thread::sleep(TICK);
        let Some(engine) = engine.upgrade() else {
            return;
        };
        engine.increment_epoch();
        let is_busy = activity.stirred.swap(false, Ordering::Relaxed)
            || activity.guests.load(Ordering::Relaxed) > 0;
        idle = if is_busy { 0 } else { idle + 1 };
    }
}
