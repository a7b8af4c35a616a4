//! The sandbox that the WebAssembly kinds of plugin share.
//!
//! Each piece of work is done at the earliest lifetime that allows it. Each linker is built once. A file
//! is inspected, compiled and linked once for each digest, however many plugins use it. A call makes
//! only a store and an instance.

pub(super) mod bindings;
mod cache;
mod child;
mod compilations;
mod compiler;
mod embedded;
mod engine;
mod footprint;
mod guest;
mod image;
mod inspect;
mod inspect_extism;
#[cfg(test)]
mod inspect_tests;
mod inspector;
mod instance;
mod interface;
mod key_value;
mod linked;
mod linker;
mod logging;
mod memory;
mod prepare;
mod preview1;
mod program;
mod resume;
mod schedule;
mod source;
mod spare;
mod stdio;
mod time_slice;
mod trap;
mod verify;
mod wit;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use self::cache::{Cache, EntryKind};
pub(crate) use self::child::{own_program, run_as_compiler};
pub(crate) use self::compilations::Compilation;
use self::engine::{Placement, WasmEngine};
pub(super) use self::guest::Guest;
use self::image::SharedImage;
pub(super) use self::image::{Image, Memory};
pub(crate) use self::inspect::inspect;
pub(super) use self::inspect_extism::HyperMcpVersion;
pub(super) use self::instance::Instance;
pub(super) use self::interface::Function;
pub(crate) use self::interface::{Interface, Kind};
use self::linked::Linkers;
pub(super) use self::linker::{WASI_VERSION, config_entries};
use self::memory::MemoryBudget;
pub(super) use self::memory::MemoryClaim;
use self::prepare::LoadedCode;
pub(super) use self::program::Program;
pub(super) use self::resume::Returned;
use self::source::Code;
pub(crate) use self::source::{Progress, WasmSource};
use self::spare::SpareSlot;
pub(super) use self::stdio::Capture;
pub(super) use self::trap::failed;
pub(super) use self::wit::WitType;
pub(super) use super::capability::WorkingFolder;
use super::capability::{HttpSender, Scratch, ScratchSpace};
use super::kept::{KeptStates, Lease};
use super::{CurrentInvocation, Invocation};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::model::{HostLimits, Principal, Sharing};
use crate::net::Client;

/// How many files may be compiled at once.
const MAX_COMPILING: usize = 2;
/// How many guests may run outside any call at once, to describe themselves or to be snapshotted.
const MAX_DESCRIBING: usize = 4;

/// The engine, and all that the guests of one host share.
pub(crate) struct Sandbox {
    engine: WasmEngine,
    /// A linker belongs to one engine, so there is a set for each placement.
    pooled_linkers: Linkers,
    unpooled_linkers: Linkers,
    cache: Cache,
    scratch: Arc<ScratchSpace>,
    /// The program that inspects and compiles in a child process. Without one, this process does.
    compiler: Option<PathBuf>,
    limits: HostLimits,
    /// Every digest that some plugin uses. Plugins with the same bytes share their code.
    known: Mutex<HashMap<Digest, Weak<Code>>>,
    /// Why each refused digest was refused, so that no later scan reads and inspects its file again.
    refused: Mutex<HashMap<Digest, String>>,
    loaded: LoadedCode,
    compile_turns: Semaphore,
    /// Compiling ahead of need takes one turn at most, so that a call never waits behind all of it.
    background_turn: Arc<Semaphore>,
    describe_turns: Semaphore,
    compiling: watch::Sender<Vec<Compilation>>,
    memory: Arc<MemoryBudget>,
    kept: Arc<KeptStates>,
    spare: SpareSlot,
    client: Arc<Client>,
    /// The snapshots of the JavaScript engine that several plugins may hold, by their keys in the cache.
    shared_images: Mutex<HashMap<Digest, Arc<SharedImage>>>,
}

impl Sandbox {
    pub(crate) fn new(
        cache: Option<&Path>,
        compiler: Option<PathBuf>,
        limits: &HostLimits,
        sharing: Sharing,
    ) -> Result<Arc<Self>, Error> {
        let calls = u32::from(limits.calls.get()) + u32::from(limits.nested_calls());
        let outside_calls = MAX_DESCRIBING as u32 + spare::MAX_INSTANCES;
        let instances = calls + u32::from(limits.kept_instances.get()) + outside_calls;
        let engine = WasmEngine::new(instances).map_err(|error| {
            ErrorKind::Setup.because(format_args!(
                "cannot start the WebAssembly engine: {error:#}"
            ))
        })?;
        let cache = Cache::open(cache, engine.get(Placement::Pooled), limits.cache);
        let kept = KeptStates::new(limits);
        Ok(Arc::new(Self {
            scratch: Arc::new(ScratchSpace::new(cache.folder())),
            cache,
            engine,
            pooled_linkers: Linkers::default(),
            unpooled_linkers: Linkers::default(),
            compiler,
            limits: *limits,
            known: Mutex::default(),
            refused: Mutex::default(),
            loaded: LoadedCode::new(limits.loaded_components.get().into()),
            compile_turns: Semaphore::new(MAX_COMPILING),
            background_turn: Arc::new(Semaphore::new(1)),
            describe_turns: Semaphore::new(MAX_DESCRIBING),
            compiling: watch::Sender::new(Vec::new()),
            memory: Arc::new(MemoryBudget::new(
                limits.memory,
                sharing,
                Arc::downgrade(&kept),
            )),
            kept,
            spare: SpareSlot::new(),
            client: Arc::default(),
            shared_images: Mutex::default(),
        }))
    }

    /// Ends the kept instances that no call will use again, with those of any principal that is no longer `is_current`.
    pub(crate) fn end_stale_instances(&self, is_current: impl Fn(&Principal) -> bool) {
        self.kept.drop_stale(is_current);
    }

    /// The way to the state that the owner of `invocation` keeps between calls, if it has an owner.
    pub(super) fn lease(&self, invocation: &Invocation) -> Option<Lease> {
        Some(self.kept.lease(invocation.context.owner.as_ref()?))
    }

    /// Sends requests within the rights of `current`.
    pub(super) fn sender(&self, current: CurrentInvocation) -> HttpSender {
        HttpSender::new(current, self.client.clone())
    }

    /// What was noted in the cache under `key`.
    pub(super) fn read_note<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        self.cache.read_json(EntryKind::Description, key)
    }

    pub(super) fn write_note(&self, key: Digest, note: &impl Serialize) {
        self.cache.write_json(EntryKind::Description, key, note);
    }

    /// A private `/tmp` for one guest.
    pub(super) fn new_scratch(&self) -> Scratch {
        Scratch::new(self.scratch.clone())
    }

    /// Waits until there is room for a guest that runs outside any call.
    pub(super) async fn turn_outside_calls(&self) -> Option<SemaphorePermit<'_>> {
        self.describe_turns.acquire().await.ok()
    }

    /// Waits until no other work is being done ahead of need.
    pub(super) async fn turn_in_background(&self) -> Option<SemaphorePermit<'_>> {
        self.background_turn.acquire().await.ok()
    }

    /// The files that are being compiled.
    pub(crate) fn compiling(&self) -> watch::Receiver<Vec<Compilation>> {
        self.compiling.subscribe()
    }
}
