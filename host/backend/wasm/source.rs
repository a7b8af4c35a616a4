//! A plugin's WebAssembly file, and what has been learnt about its contents.
//!
//! Finding a file only inspects it, with a parser. It is compiled when something needs to run it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use super::cache::EntryKind;
use super::linked::Prepared;
use super::{Interface, Sandbox, inspect, inspector};
use crate::base::digest::Digest;

/// How long to wait before asking for a description again, after a failure that may pass.
const RETRY_AFTER: Duration = Duration::from_secs(5);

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
    /// What the code said about its tools, or why it will never say.
    description: OnceLock<Result<Value, String>>,
    /// The last attempt to describe it, if that failed through no fault of its own.
    setback: Mutex<Option<Setback>>,
    is_describing: AtomicBool,
}

struct Setback {
    when: Instant,
    cause: String,
}

/// What has been learnt about a file since it was inspected. When this changes, its plugins are loaded again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Progress {
    has_failed: bool,
    is_described: bool,
}

impl WasmSource {
    pub(crate) fn interface(&self) -> &Interface {
        &self.code.interface
    }

    /// Why the file will never run, once that is known.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.code.failure.get().map(String::as_str)
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress {
            has_failed: self.failure().is_some(),
            is_described: self.description().is_some(),
        }
    }

    /// What the code said about its tools. `None` means that it should be asked.
    pub(in crate::backend) fn description(&self) -> Option<Result<&Value, String>> {
        if let Some(description) = self.code.description.get() {
            return Some(description.as_ref().map_err(String::clone));
        }
        let setback = self.code.setback.lock();
        let recent = setback
            .as_ref()
            .filter(|setback| setback.when.elapsed() < RETRY_AFTER)?;
        Some(Err(recent.cause.clone()))
    }

    /// The work of compiling the code, having `ask` run it, and keeping the answer as its description.
    ///
    /// There is none if the answer is known, or if someone else was given the work.
    pub(in crate::backend) fn describe_with<F>(
        self: Arc<Self>,
        ask: fn(Arc<Self>) -> F,
    ) -> Option<BoxFuture<'static, ()>>
    where
        F: Future<Output = Result<Value, String>> + Send + 'static,
    {
        if self.description().is_some() || self.code.is_describing.swap(true, Ordering::Relaxed) {
            return None;
        }
        Some(Box::pin(async move {
            let description = match self.prepare().await {
                Ok(_) => {
                    let _turn = self.sandbox.describe_turns.acquire().await;
                    ask(self.clone()).await
                }
                Err(cause) if self.failure().is_some() => Err(cause),
                Err(cause) => return self.postpone_describing(cause),
            };
            if let Ok(tools) = &description {
                self.sandbox
                    .cache
                    .write_json(EntryKind::Description, self.digest, tools);
            }
            _ = self.code.description.set(description);
        }))
    }

    /// Reports `cause` in place of a description for a while. After that, the code is asked again.
    fn postpone_describing(&self, cause: String) {
        *self.code.setback.lock() = Some(Setback {
            when: Instant::now(),
            cause,
        });
        self.code.is_describing.store(false, Ordering::Relaxed);
    }
}

impl Sandbox {
    /// The source for a file with this digest, if any process has inspected those bytes before.
    pub(crate) fn recall(self: &Arc<Self>, digest: Digest, file: &Path) -> Option<Arc<WasmSource>> {
        let in_use = self.known.lock().get(&digest).and_then(Weak::upgrade);
        let code = match in_use {
            Some(code) => code,
            None => self.remember(
                digest,
                self.cache.read_json(EntryKind::Interface, digest)?,
                None,
            ),
        };
        Some(self.source(digest, file, code))
    }

    /// Inspects a file whose bytes have not been seen before. Nothing is compiled.
    pub(crate) fn add(
        self: &Arc<Self>,
        digest: Digest,
        file: &Path,
        bytes: Vec<u8>,
    ) -> Result<Arc<WasmSource>, String> {
        let interface = self.inspect(digest, &bytes)?;
        interface.check()?;
        let is_cached = self.cache.write(EntryKind::Bytes, digest, &bytes);
        self.cache
            .write_json(EntryKind::Interface, digest, &interface);
        let code = self.remember(digest, interface, (!is_cached).then_some(bytes));
        Ok(self.source(digest, file, code))
    }

    fn source(self: &Arc<Self>, digest: Digest, file: &Path, code: Arc<Code>) -> Arc<WasmSource> {
        Arc::new(WasmSource {
            digest,
            file: file.to_owned(),
            code,
            sandbox: self.clone(),
        })
    }

    fn inspect(&self, digest: Digest, bytes: &[u8]) -> Result<Interface, String> {
        // Only a component's types can be costly to read, so a core module needs no child process.
        let is_component = wasmparser::Parser::is_component(bytes);
        let Some(program) = self.compiler.as_ref().filter(|_| is_component) else {
            return inspect(bytes);
        };
        if self.too_costly.lock().contains(&digest) {
            return Err(inspector::too_costly());
        }
        let answer = inspector::inspect_in_child(program, bytes)
            .map_err(|error| format!("the compiler cannot be run: {error}"))?;
        answer.unwrap_or_else(|| {
            self.too_costly.lock().insert(digest);
            Err(inspector::too_costly())
        })
    }

    fn remember(&self, digest: Digest, interface: Interface, bytes: Option<Vec<u8>>) -> Arc<Code> {
        let description = match self.cache.read_json(EntryKind::Description, digest) {
            Some(cached) => OnceLock::from(Ok(cached)),
            None => OnceLock::new(),
        };
        let code = Arc::new(Code {
            interface: Arc::new(interface),
            bytes,
            prepared: ArcSwapOption::empty(),
            last_used: AtomicU64::new(0),
            preparing: tokio::sync::Mutex::new(()),
            failure: OnceLock::new(),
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
