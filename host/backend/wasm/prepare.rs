//! Bringing code into memory, ready to instantiate: from the cache if it is there, or else by compiling it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use wasmtime::Engine;

use super::cache::EntryKind;
use super::compilations::Listed;
use super::compiler::{ChildCompiler, CompileError, Job, compile_here, on_one_line};
use super::engine::Placement;
use super::interface::Form;
use super::linked::{Compiled, Linkers, Prepared};
use super::source::Code;
use super::{WasmSource, embedded};
use crate::base::digest::Digest;
use crate::base::file::read_bounded;
use crate::base::units::Size;

impl WasmSource {
    /// Whether the compiled code is in memory.
    pub(in crate::backend) fn is_prepared(&self) -> bool {
        self.code.prepared.load().is_some()
    }

    /// The compiled code, if it is in memory.
    pub(super) fn prepared(&self) -> Option<Arc<Prepared>> {
        self.sandbox.loaded.touch(&self.code);
        self.code.prepared.load_full()
    }

    /// Loads the code, compiling it if need be. The work goes on if the caller leaves, since others may wait for it.
    pub(in crate::backend) async fn prepare(self: &Arc<Self>) -> Result<Arc<Prepared>, String> {
        let work = tokio::spawn(self.clone().prepare_once());
        work.await
            .unwrap_or_else(|_| Err("the host is stopping".to_owned()))
    }

    /// The work of filling the cache before any call needs the code. Only the first to ask is given it.
    ///
    /// It does nothing if no plugin has this source any more by the time that its turn comes.
    pub(crate) fn compile_ahead(
        self: &Arc<Self>,
    ) -> Option<BoxFuture<'static, Result<(), String>>> {
        if self.code.is_compiling_ahead.swap(true, Ordering::Relaxed) {
            return None;
        }
        let turn = self.sandbox.background_turn.clone().acquire_owned();
        let source = Arc::downgrade(self);
        let code = Arc::downgrade(&self.code);
        Some(Box::pin(async move {
            let _turn = turn.await;
            match source.upgrade() {
                Some(source) if source.sandbox.cache.has(EntryKind::Code, source.digest) => {}
                Some(source) => _ = source.prepare().await?,
                None => {
                    // A later version of the plugin may have the same bytes, and takes the work over.
                    if let Some(code) = code.upgrade() {
                        code.is_compiling_ahead.store(false, Ordering::Relaxed);
                    }
                }
            }
            Ok(())
        }))
    }

    async fn prepare_once(self: Arc<Self>) -> Result<Arc<Prepared>, String> {
        let _preparing = self.code.preparing.lock().await;
        if let Some(prepared) = self.prepared() {
            return Ok(prepared);
        }
        if let Some(failure) = self.failure() {
            return Err(failure.to_owned());
        }
        match self.load_or_compile().await {
            Ok(prepared) => Ok(self.sandbox.loaded.insert(&self.code, prepared)),
            Err(error) => Err(self.note_failure(error)),
        }
    }

    /// Keeps a failure for as long as it will hold, and gives its cause.
    pub(super) fn note_failure(&self, error: CompileError) -> String {
        if let CompileError::Transient(cause) = error {
            return cause;
        }
        self.code.failure.get_or_init(|| error.into_cause()).clone()
    }

    async fn load_or_compile(self: &Arc<Self>) -> Result<Prepared, CompileError> {
        if let Some(prepared) = self.blocking(Self::load_from_cache).await? {
            return Ok(prepared);
        }
        let sandbox = &self.sandbox;
        let _turn = sandbox.compile_turns.acquire().await;
        let listed = Listed::new(&sandbox.compiling, self.digest, &self.file);
        tokio::select! {
            result = self.compile_unless_done(&listed) => result,
            never = listed.keep_logging() => match never {},
        }
    }

    /// Compiles the file and stores the result, good or bad, unless another process does that first.
    async fn compile_unless_done(
        self: &Arc<Self>,
        listed: &Listed<'_>,
    ) -> Result<Prepared, CompileError> {
        let sandbox = &self.sandbox;
        // The other process may be suspended, so it is not waited for longer than a compile may take.
        let locking = sandbox.cache.lock_for_compiling(self.digest);
        let _lock = tokio::time::timeout(sandbox.limits.compile_timeout.0, locking).await;
        if let Some(prepared) = self.blocking(Self::load_from_cache).await? {
            return Ok(prepared);
        }
        if let Some(cause) = sandbox.known_refusal(self.digest) {
            return Err(CompileError::Permanent(cause));
        }

        let on_progress = |percent| listed.set_percent(percent);
        let compiled = self.compile(Job::Whole, on_progress).await;
        self.blocking(move |source| {
            let compiled = compiled.inspect_err(|error| source.store_refusal(error))?;
            source.store_and_load(&compiled)
        })
        .await
    }

    pub(super) async fn compile(
        self: &Arc<Self>,
        job: Job,
        on_progress: impl Fn(u8),
    ) -> Result<Vec<u8>, CompileError> {
        let sandbox = &self.sandbox;
        let bytes = self.blocking(Self::hashed_bytes).await?;
        let Some(program) = &sandbox.compiler else {
            return self
                .blocking(move |source| compile_here(source.engine(), job, bytes, |_| ()))
                .await;
        };
        let child = ChildCompiler {
            program,
            layout: sandbox.engine.layout,
            limits: &sandbox.limits,
            job,
            bytes: &bytes,
            footprint: &self.interface().footprint,
        };
        child.run(on_progress).await
    }

    /// The bytes that were hashed. Only those may run, whatever the file holds by now.
    fn hashed_bytes(&self) -> Result<Vec<u8>, CompileError> {
        let has_digest = |bytes: &Vec<u8>| Digest::of(bytes) == self.digest;
        let from_cache = || {
            self.sandbox
                .cache
                .read(EntryKind::Bytes, self.digest)
                .filter(has_digest)
        };
        let from_file = || {
            let size = Size(self.file.metadata().ok()?.len());
            read_bounded(&self.file, size, "").ok().filter(has_digest)
        };
        let bytes = self
            .code
            .bytes
            .clone()
            .or_else(|| embedded::code_with_digest(self.digest))
            .or_else(from_cache)
            .or_else(from_file);
        bytes.ok_or_else(|| {
            CompileError::Transient(
                "its component changed while it was being loaded: try again".to_owned(),
            )
        })
    }

    pub(super) fn store_refusal(&self, error: &CompileError) {
        if let CompileError::Refused(refusal) = error {
            let cache = &self.sandbox.cache;
            cache.write_json(EntryKind::Refusal, self.digest, refusal);
        }
    }

    fn store_and_load(&self, compiled: &[u8]) -> Result<Prepared, CompileError> {
        let cache = &self.sandbox.cache;
        if cache.write(EntryKind::Code, self.digest, compiled) {
            cache.remove(EntryKind::Bytes, self.digest);
            cache.remove(EntryKind::Refusal, self.digest);
            cache.trim();
        }
        // Code that is mapped from its file makes instances faster, and shares memory between processes.
        if let Some(prepared) = self.load_from_cache()? {
            return Ok(prepared);
        }
        let form = self.interface().form;
        // SAFETY: these bytes come straight from our own compiler.
        let loaded = unsafe { Compiled::deserialize(self.engine(), form, compiled) };
        self.link(&loaded.map_err(does_not_fit)?)
    }

    /// Gives `None` if the cache has no sound code. Code that does not link is an error,
    /// since compiling it again would not help.
    fn load_from_cache(&self) -> Result<Option<Prepared>, CompileError> {
        let loaded = self.map_from_cache(self.digest, self.interface().form)?;
        loaded.map(|loaded| self.link(&loaded)).transpose()
    }

    /// The code that the cache has under `key`, if that is sound.
    pub(super) fn map_from_cache(
        &self,
        key: Digest,
        form: Form,
    ) -> Result<Option<Compiled>, CompileError> {
        let cache = &self.sandbox.cache;
        let Some(file) = cache.verified_path(EntryKind::Code, key) else {
            return Ok(None);
        };
        // SAFETY: only our compiler's output is stored in the cache, which no other user and no tool can
        // write to. This entry has just passed its checksum, and entries are never changed in place.
        if let Ok(mapped) = unsafe { Compiled::deserialize_file(self.engine(), form, &file) } {
            return Ok(Some(mapped));
        }
        // A file system that is mounted `noexec` lets the code be read, but not mapped.
        let Some(code) = cache.read(EntryKind::Code, key) else {
            return Ok(None);
        };
        // SAFETY: this is the same entry, and reading it has checked it again.
        let loaded = unsafe { Compiled::deserialize(self.engine(), form, &code) };
        loaded.map(Some).map_err(does_not_fit)
    }

    fn link(&self, compiled: &Compiled) -> Result<Prepared, CompileError> {
        let interface = self.code.interface.clone();
        self.linkers()
            .link(compiled, interface)
            .map_err(does_not_fit)
    }

    /// The engine that this code is loaded into, and that its stores belong to.
    pub(super) fn engine(&self) -> &Engine {
        self.sandbox.engine.for_code(&self.interface().footprint)
    }

    pub(super) fn linkers(&self) -> &Linkers {
        match Placement::of(&self.interface().footprint) {
            Placement::Pooled => &self.sandbox.pooled_linkers,
            Placement::Unpooled => &self.sandbox.unpooled_linkers,
        }
    }

    /// Runs `work`, which reads files or computes for long, on a thread that may block.
    pub(super) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, CompileError> + Send + 'static,
    ) -> Result<T, CompileError> {
        let source = self.clone();
        let finished = tokio::task::spawn_blocking(move || work(&source)).await;
        finished.unwrap_or_else(|_| {
            Err(CompileError::Permanent(
                "loading the component failed unexpectedly".to_owned(),
            ))
        })
    }
}

pub(super) fn does_not_fit(error: wasmtime::Error) -> CompileError {
    let cause = on_one_line(&format!("{error:#}"));
    CompileError::Permanent(format!("the component does not fit this host: {cause}"))
}

/// The code that is in memory. When there is too much, the least recently used is dropped.
pub(super) struct LoadedCode {
    capacity: usize,
    entries: Mutex<Vec<Weak<Code>>>,
    /// Advances with each load, so that between loads a call has nothing to write.
    clock: AtomicU64,
}

impl LoadedCode {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: Mutex::default(),
            clock: AtomicU64::new(0),
        }
    }

    /// Marks `code` as just used.
    fn touch(&self, code: &Code) {
        let now = self.clock.load(Ordering::Relaxed);
        // Writing only on a change lets the threads that call one tool share its cache line.
        if code.last_used.load(Ordering::Relaxed) != now {
            code.last_used.store(now, Ordering::Relaxed);
        }
    }

    fn insert(&self, code: &Arc<Code>, prepared: Prepared) -> Arc<Prepared> {
        let prepared = Arc::new(prepared);
        code.prepared.store(Some(prepared.clone()));
        self.touch(code);
        self.clock.fetch_add(1, Ordering::Relaxed);

        let mut entries = self.entries.lock();
        let mut live: Vec<Arc<Code>> = entries.iter().filter_map(Weak::upgrade).collect();
        if live.len() >= self.capacity.min(open_files_for_code()) {
            live.sort_by_cached_key(|code| {
                std::cmp::Reverse(code.last_used.load(Ordering::Relaxed))
            });
            if let Some(oldest) = live.pop() {
                oldest.prepared.store(None);
            }
        }
        *entries = live.iter().chain([code]).map(Arc::downgrade).collect();
        prepared
    }
}

/// Each piece of loaded code holds a file open, so code gets a quarter of the files that the process may open.
fn open_files_for_code() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(limit / 4).unwrap_or(usize::MAX);
    }
    usize::MAX
}
