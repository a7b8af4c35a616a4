//! A plugin's WebAssembly file, and what has been learnt about its contents.
//!
//! Finding a file only inspects it, with a parser. It is compiled when something needs to run it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use super::cache::EntryKind;
use super::compiler::Refusal;
use super::linked::Prepared;
use super::{Interface, Sandbox, inspect, inspector};
use crate::backend::setback::Setback;
use crate::base::digest::Digest;
use crate::base::units::Size;

/// The longest wait before a description is asked for again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
/// How many refused files are remembered.
const MAX_REFUSALS: usize = 16 << 10;

/// A WebAssembly file, as it was when it was hashed.
pub(crate) struct WasmSource {
    pub(crate) digest: Digest,
    pub(crate) file: PathBuf,
    pub(super) code: Arc<Code>,
    pub(super) sandbox: Arc<Sandbox>,
}

/// What is known of the bytes with one digest. All files with those bytes share it.
pub(super) struct Code {
    pub(super) interface: Arc<Interface>,
    /// The bytes themselves, if there is no cache to keep them in until they are compiled.
    pub(super) bytes: Option<Vec<u8>>,
    /// The compiled code, while it is in memory.
    pub(super) prepared: ArcSwapOption<Prepared>,
    /// When `prepared` was last used, by the clock of the sandbox's loaded code.
    pub(super) last_used: AtomicU64,
    /// Held while the code is loaded or compiled, so that this happens once.
    pub(super) preparing: tokio::sync::Mutex<()>,
    /// Why these bytes will never run.
    pub(super) failure: OnceLock<String>,
    /// Someone has started to compile it ahead of need.
    pub(super) is_compiling_ahead: AtomicBool,
    /// What the code said about its tools.
    description: OnceLock<Value>,
    /// The last attempt to get a description, if that failed.
    setback: Mutex<Option<Setback>>,
    is_describing: AtomicBool,
}

/// What has been learnt about a file since it was inspected. When this changes, its plugins are loaded again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Progress {
    has_failed: bool,
    is_described: bool,
    has_setback: bool,
}

impl WasmSource {
    pub(crate) fn interface(&self) -> &Interface {
        &self.code.interface
    }

    /// The memory with which an instance starts, at the least.
    pub(crate) fn initial_memory(&self) -> Size {
        self.interface().footprint.initial_memory()
    }

    /// Why the file will never run, once that is known.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.code.failure.get().map(String::as_str)
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress {
            has_failed: self.failure().is_some(),
            is_described: self.code.description.get().is_some(),
            has_setback: self.code.setback.lock().is_some(),
        }
    }

    /// What the code said about its tools, or why the last attempt failed. `None` if it has not been asked.
    pub(in crate::backend) fn description(&self) -> Option<Result<&Value, String>> {
        if let Some(description) = self.code.description.get() {
            return Some(Ok(description));
        }
        let setback = self.code.setback.lock();
        Some(Err(setback.as_ref()?.cause.clone()))
    }

    /// When to ask for a description again, if the last attempt failed and another could succeed.
    pub(crate) fn retry_at(&self) -> Option<Instant> {
        let setback = self.code.setback.lock();
        let last = setback.as_ref().filter(|_| self.failure().is_none())?;
        Some(last.retry_at())
    }

    pub(in crate::backend) fn is_due_for_retry(&self) -> bool {
        self.retry_at().is_some_and(|time| time <= Instant::now())
    }

    /// The work of compiling the code, having `ask` run it, and keeping the answer as its description.
    ///
    /// There is none if the answer is known, if it is too soon to ask again, or if someone else was given the work.
    pub(in crate::backend) fn describe_with<F>(
        self: Arc<Self>,
        ask: impl FnOnce(Arc<Self>) -> F + Send + 'static,
    ) -> Option<BoxFuture<'static, ()>>
    where
        F: Future<Output = Result<Value, String>> + Send + 'static,
    {
        let is_wanted = self.description().is_none() || self.is_due_for_retry();
        if !is_wanted || self.code.is_describing.swap(true, Ordering::Relaxed) {
            return None;
        }
        Some(Box::pin(async move {
            let describing = async {
                self.prepare().await?;
                let _turn = self.sandbox.describe_turns.acquire().await;
                ask(self.clone()).await
            };
            match describing.await {
                Ok(description) => self.keep_description(description),
                Err(cause) => self.note_setback(cause),
            }
        }))
    }

    fn keep_description(&self, description: Value) {
        self.sandbox
            .cache
            .write_json(EntryKind::Description, self.digest, &description);
        _ = self.code.description.set(description);
        *self.code.setback.lock() = None;
    }

    fn note_setback(&self, cause: String) {
        let mut setback = self.code.setback.lock();
        *setback = Some(Setback::after(setback.as_ref(), cause, MAX_RETRY_AFTER));
        self.code.is_describing.store(false, Ordering::Relaxed);
    }
}

impl Sandbox {
    /// The source for a file with this digest, or why it was refused, if those bytes were inspected before.
    pub(crate) fn recall(
        self: &Arc<Self>,
        digest: Digest,
        file: &Path,
    ) -> Option<Result<Arc<WasmSource>, String>> {
        let in_use = self.known.lock().get(&digest).and_then(Weak::upgrade);
        if let Some(code) = in_use {
            return Some(Ok(self.source(digest, file, code)));
        }
        if let Some(refusal) = self.refused.lock().get(&digest) {
            return Some(Err(refusal.clone()));
        }
        let interface = self.cache.read_json(EntryKind::Interface, digest)?;
        let code = self.remember(digest, interface, None);
        Some(Ok(self.source(digest, file, code)))
    }

    /// Inspects a file whose bytes have not been seen before. Nothing is compiled.
    pub(crate) fn add(
        self: &Arc<Self>,
        digest: Digest,
        file: &Path,
        bytes: Vec<u8>,
    ) -> Result<Arc<WasmSource>, String> {
        let verdict = self
            .inspect(&bytes)
            .map_err(|error| format!("the compiler cannot be run: {error}"))?;
        let interface = verdict
            .and_then(|interface| interface.check().map(|()| interface))
            .inspect_err(|refusal| self.remember_refusal(digest, refusal))?;
        let is_cached = self.cache.write(EntryKind::Bytes, digest, &bytes);
        self.cache
            .write_json(EntryKind::Interface, digest, &interface);
        let code = self.remember(digest, interface, (!is_cached).then_some(bytes));
        Ok(self.source(digest, file, code))
    }

    pub(super) fn source(
        self: &Arc<Self>,
        digest: Digest,
        file: &Path,
        code: Arc<Code>,
    ) -> Arc<WasmSource> {
        Arc::new(WasmSource {
            digest,
            file: file.to_owned(),
            code,
            sandbox: self.clone(),
        })
    }

    /// The outer error is the host's, and may pass. The inner one is the file's, and will not.
    fn inspect(&self, bytes: &[u8]) -> io::Result<Result<Interface, String>> {
        match &self.compiler {
            // Only a component's types can be costly to read, so a core module needs no child process.
            Some(program) if wasmparser::Parser::is_component(bytes) => {
                inspector::inspect_in_child(program, bytes)
            }
            _ => Ok(inspect(bytes)),
        }
    }

    fn remember_refusal(&self, digest: Digest, refusal: &str) {
        let mut refused = self.refused.lock();
        // Each file that is caught half written adds an entry, which nothing else would ever remove.
        if refused.len() >= MAX_REFUSALS {
            refused.clear();
        }
        refused.insert(digest, refusal.to_owned());
    }

    /// Why some process could not compile these bytes, if this one would fare no better.
    pub(super) fn known_refusal(&self, digest: Digest) -> Option<String> {
        let refusal: Refusal = self.cache.read_json(EntryKind::Refusal, digest)?;
        // Without a child process, the compiler has no limits.
        let limits = self.compiler.as_ref().map(|_| &self.limits);
        let holds = refusal.holds_under(limits) && !self.cache.has(EntryKind::Code, digest);
        holds.then_some(refusal.cause)
    }

    pub(super) fn remember(
        &self,
        digest: Digest,
        interface: Interface,
        bytes: Option<Vec<u8>>,
    ) -> Arc<Code> {
        let description = match self
            .cache
            .read_json::<Value>(EntryKind::Description, digest)
        {
            Some(cached) => OnceLock::from(cached),
            None => OnceLock::new(),
        };
        let code = Arc::new(Code {
            interface: Arc::new(interface),
            bytes,
            prepared: ArcSwapOption::empty(),
            last_used: AtomicU64::new(0),
            preparing: tokio::sync::Mutex::new(()),
            failure: self
                .known_refusal(digest)
                .map_or_else(OnceLock::new, OnceLock::from),
            is_compiling_ahead: AtomicBool::new(false),
            description,
            setback: Mutex::default(),
            is_describing: AtomicBool::new(false),
        });
        let mut known = self.known.lock();
        // Dead entries are swept only when the map would otherwise grow, which keeps inserting cheap.
        if known.len() == known.capacity() {
            known.retain(|_, code| code.strong_count() > 0);
        }
        known.insert(digest, Arc::downgrade(&code));
        code
    }
}
