//! wasmtime's configuration, and the clock that interrupts guests.
//!
//! Compiled code checks a counter, the epoch, at each loop and call. A thread advances it while any
//! guest runs, and that is how a guest that only computes is preempted and stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Config, Enabled, Engine, EngineWeak, PoolingAllocationConfig};

use super::footprint::{Footprint, MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES};

/// How often a running guest is interrupted.
const TICK: Duration = Duration::from_millis(2);
/// After this many ticks with no guest the clock sleeps, so that an idle host does not wake.
const IDLE_TICKS: u32 = 50;

/// An interpreter takes a frame of this stack for each call in its own language. This much lets JavaScript
/// recurse about as deep as under Node. Only the part that is used takes memory.
const GUEST_STACK_BYTES: usize = 8 << 20;
/// The room below that for the host's functions that a guest calls.
const HOST_STACK_BYTES: usize = 1536 << 10;

/// The room in the pool for one table, and for what wasmtime keeps about one core instance.
const POOLED_TABLE_ELEMENTS: usize = 100_000;
const POOLED_INSTANCE_BYTES: usize = 4 << 20;
/// What wasmtime may keep about all the core instances of a guest outside the pool.
const UNPOOLED_INSTANCE_BYTES: u64 = 64 << 20;
/// A component is usually one large module and up to three small ones.
const MIN_CORE_INSTANCES: u64 = 4;

/// Where the instances of some code are allocated. The code itself is the same for both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placement {
    /// In slots of a fixed size, which is fastest.
    Pooled,
    /// One by one, for code that is too large for those slots.
    Unpooled,
}

impl Placement {
    pub(super) fn of(footprint: &Footprint) -> Self {
        // The footprint leaves out the small, fixed part of an instance.
        let has_small_instances = footprint.instance_bytes <= POOLED_INSTANCE_BYTES as u64 * 3 / 4;
        if has_small_instances && footprint.largest_table <= POOLED_TABLE_ELEMENTS as u64 {
            Self::Pooled
        } else {
            Self::Unpooled
        }
    }
}

/// How many core instances a guest may make. Outside the pool, nothing else bounds what wasmtime keeps about them.
pub(super) fn max_core_instances(footprint: &Footprint) -> usize {
    let most = u64::from(MAX_CORE_INSTANCES);
    let affordable = match Placement::of(footprint) {
        Placement::Pooled => most,
        Placement::Unpooled => UNPOOLED_INSTANCE_BYTES / footprint.instance_bytes.max(1),
    };
    affordable.clamp(MIN_CORE_INSTANCES, most) as usize
}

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
///
/// It leaves on the proposals that wasmtime calls stable. A garbage-collected heap, which exceptions
/// use too, grows as a memory does, and so counts against the same limits.
pub(super) fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
        .concurrency_support(false)
        .native_unwind_info(cfg!(windows));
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
    // A garbage-collected heap takes the slot of a memory.
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_gc_heaps(instances)
        .total_memories(3 * instances + MAX_MEMORIES)
        .total_tables(4 * instances + MAX_TABLES)
        .total_core_instances(MAX_CORE_INSTANCES * instances)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .max_component_instance_size(16 << 20)
        .max_core_instance_size(POOLED_INSTANCE_BYTES)
        .table_elements(POOLED_TABLE_ELEMENTS)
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

/// wasmtime's engine for each [`Placement`], with the thread that advances their epochs.
pub(super) struct WasmEngine {
    pooled: Engine,
    unpooled: Engine,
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
        let (pooled, layout) = match pooled {
            Ok(engine) => (engine, Layout::Roomy),
            Err(error) => {
                tracing::debug!("instances will be allocated one by one: {error:#}");
                (Engine::new(&config(Layout::Tight))?, Layout::Tight)
            }
        };
        let unpooled = Engine::new(&config(layout))?;
        let activity = Arc::<Activity>::default();
        let clock = thread::Builder::new()
            .name("toolbay-clock".to_owned())
            .spawn({
                let engines = [pooled.weak(), unpooled.weak()];
                let activity = activity.clone();
                move || run_clock(&engines, &activity)
            })?;
        Ok(Self {
            pooled,
            unpooled,
            layout,
            activity,
            clock: clock.thread().clone(),
        })
    }

    pub(super) fn get(&self, placement: Placement) -> &Engine {
        match placement {
            Placement::Pooled => &self.pooled,
            Placement::Unpooled => &self.unpooled,
        }
    }

    /// The engine that code of this size is loaded into, and that its stores belong to.
    pub(super) fn for_code(&self, footprint: &Footprint) -> &Engine {
        self.get(Placement::of(footprint))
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

fn run_clock(engines: &[EngineWeak], activity: &Activity) {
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
        for engine in engines {
            let Some(engine) = engine.upgrade() else {
                return;
            };
            engine.increment_epoch();
        }

        let has_started_guest = activity.has_started_guest.swap(false, Ordering::Relaxed);
        let is_busy = has_started_guest || activity.running_guests.load(Ordering::Relaxed) > 0;
        idle_ticks = if is_busy { 0 } else { idle_ticks + 1 };
    }
}
