//! WebAssembly: inspecting, compiling and running components. No other module names wasmtime's types.

mod cache;
mod code;
mod command;
mod compiler;
mod denial;
mod engine;
mod failure;
mod files;
mod guest;
mod imports;
mod inspect;
#[cfg(test)]
mod inspect_tests;
mod inspector;
mod interface;
mod invoke;
mod network;
mod output;
mod schedule;
mod session;
mod wit;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use wasmtime::component::Linker;

use self::cache::Cache;
use self::code::Code;
pub(crate) use self::code::{Prepared, Progress, Source};
pub(crate) use self::compiler::{own_program, run_as_compiler};
pub(crate) use self::denial::Denial;
use self::engine::Machine;
use self::guest::{Guest, MemoryBudget};
pub(crate) use self::inspect::inspect;
pub(crate) use self::interface::{Entry, Interface, Kind};
use self::network::Clients;
pub(crate) use self::session::{GuestContext, NestedCalls, Session};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::model::HostLimits;

pub(crate) struct Sandbox {
    machine: Machine,
    /// Built at the first need, since a listing has none.
    linker: OnceLock<Result<Linker<Guest>, String>>,
    cache: Cache,
    compiler: Option<PathBuf>,
    limits: HostLimits,
    /// Every component that some plugin uses. Plugins with the same bytes share one.
    known: Mutex<HashMap<Digest, Weak<Code>>>,
    /// Those that stopped the inspector, so that no later scan waits for them again.
    too_costly: Mutex<HashSet<Digest>>,
    /// Those whose code is in memory.
    loaded: Mutex<Vec<Weak<Code>>>,
    /// Grows with each load, and tells how recently a component was used.
    clock: AtomicU64,
    compilers: Semaphore,
    /// Compiling ahead takes one of the compilers at most, so that a call need not wait behind it.
    background: Arc<Semaphore>,
    describers: Semaphore,
    compiling: watch::Sender<Vec<String>>,
    memory: Arc<MemoryBudget>,
    clients: Arc<Clients>,
}

impl Sandbox {
    const COMPILERS: usize = 2;
    const DESCRIBERS: usize = 2;

    pub(crate) fn new(
        cache: Option<&Path>,
        compiler: Option<PathBuf>,
        limits: &HostLimits,
    ) -> Result<Arc<Self>, Error> {
        // A component that describes itself takes an instance too.
        let instances = u32::from(limits.calls.get())
            + u32::from(limits.nested_calls())
            + Self::DESCRIBERS as u32;
        let machine = Machine::new(instances).map_err(|error| {
            ErrorKind::Setup.because(format_args!(
                "cannot start the WebAssembly engine: {error:#}"
            ))
        })?;
        Ok(Arc::new(Self {
            cache: Cache::open(cache, &machine.engine, limits.cache),
            machine,
            linker: OnceLock::new(),
            compiler,
            limits: *limits,
            known: Mutex::default(),
            too_costly: Mutex::default(),
            loaded: Mutex::default(),
            clock: AtomicU64::new(0),
            compilers: Semaphore::new(Self::COMPILERS),
            background: Arc::new(Semaphore::new(1)),
            describers: Semaphore::new(Self::DESCRIBERS),
            compiling: watch::Sender::new(Vec::new()),
            memory: Arc::new(MemoryBudget::new(limits.memory)),
            clients: Arc::default(),
        }))
    }

    /// The file names of the components that are being compiled.
    pub(crate) fn compiling(&self) -> watch::Receiver<Vec<String>> {
        self.compiling.subscribe()
    }
}
