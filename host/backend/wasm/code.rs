//! A component's way from bytes to code that is ready to instantiate.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use serde_json::Value;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use super::cache::Shelf;
use super::compiler::{Failure, compile_here, compile_in_child};
use super::guest::Guest;
use super::inspector::{inspect_in_child, too_costly};
use super::{Interface, Sandbox, imports, inspect};
use crate::base::digest::Digest;
use crate::base::file::read_bounded;
use crate::base::text::clip;

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// A component's file, and the bytes that it held when it was hashed.
pub(crate) struct Source {
    pub(crate) digest: Digest,
    pub(crate) file: PathBuf,
    pub(super) code: Arc<Code>,
}

/// What is known of one digest.
pub(super) struct Code {
    interface: Arc<Interface>,
    /// The bytes, where there is no cache to keep them in.
    held: Option<Vec<u8>>,
    prepared: ArcSwapOption<Prepared>,
    last_used: AtomicU64,
    preparing: tokio::sync::Mutex<()>,
    failure: OnceLock<String>,
    pub(super) description: OnceLock<Result<Value, String>>,
    /// When and why describing last failed through no fault of the component's.
    setback: Mutex<Option<(Instant, String)>>,
    is_compiling_ahead: AtomicBool,
    is_describing: AtomicBool,
}

/// Compiled and linked.
pub(crate) struct Prepared {
    pub(super) instance: InstancePre<Guest>,
    pub(super) interface: Arc<Interface>,
    /// In the order of [`Interface::exports`].
    pub(super) exports: Vec<ComponentExportIndex>,
}

/// What has been learnt of a component since it was inspected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Progress {
    has_failed: bool,
    is_described: bool,
}

impl Source {
    pub(crate) fn interface(&self) -> &Interface {
        &self.code.interface
    }

    /// Why it will never run.
    pub(crate) fn failure(&self) -> Option<&str> {
        self.code.failure.get().map(String::as_str)
    }

    /// What it said of its tools, once it has been asked.
    pub(crate) fn description(&self) -> Option<Result<&Value, String>> {
        let setback = || {
            self.code
                .setback
                .lock()
                .clone()
                .filter(|(when, _)| when.elapsed() < RETRY_AFTER)
        };
        let description = self
            .code
            .description
            .get()
            .map(|found| found.as_ref().map_err(String::clone));
        description.or_else(|| Some(Err(setback()?.1)))
    }

    /// Has `cause` stand for its description for a while, after which it is asked again.
    pub(super) fn postpone_describing(&self, cause: String) {
        *self.code.setback.lock() = Some((Instant::now(), cause));
        self.code.is_describing.store(false, Ordering::Relaxed);
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress {
            has_failed: self.failure().is_some(),
            is_described: self.description().is_some(),
        }
    }

    /// True for the first to ask, who is then to call [`Sandbox::describe`].
    pub(crate) fn claim_describing(&self) -> bool {
        self.description().is_none() && !self.code.is_describing.swap(true, Ordering::Relaxed)
    }

    /// True for the first to ask, who is then to call [`Sandbox::fill_cache`].
    pub(crate) fn claim_compiling(&self) -> bool {
        !self.code.is_compiling_ahead.swap(true, Ordering::Relaxed)
    }
}

impl Sandbox {
    /// The component with this digest, if it was inspected before.
    pub(crate) fn recall(&self, digest: Digest, file: &Path) -> Option<Arc<Source>> {
        let shared = self
            .known
            .lock()
            .get(&digest)
            .and_then(|code| code.upgrade());
        let code = shared.or_else(|| {
            Some(self.remember(
                digest,
                self.cache.read_json(Shelf::Interface, digest)?,
                None,
            ))
        })?;
        Some(Arc::new(Source {
            digest,
            file: file.to_owned(),
            code,
        }))
    }

    /// Inspects a component that has not been seen before. Nothing is compiled.
    pub(crate) fn take_in(
        &self,
        digest: Digest,
        file: &Path,
        bytes: Vec<u8>,
    ) -> Result<Arc<Source>, String> {
        let interface = self.inspect(digest, &bytes)?;
        interface.check()?;
        let held = (!self.cache.write(Shelf::Bytes, digest, &bytes)).then_some(bytes);
        self.cache.write_json(Shelf::Interface, digest, &interface);
        Ok(Arc::new(Source {
            digest,
            file: file.to_owned(),
            code: self.remember(digest, interface, held),
        }))
    }

    fn inspect(&self, digest: Digest, bytes: &[u8]) -> Result<Interface, String> {
        // Only a component's types can be costly.
        let Some(program) = self
            .compiler
            .as_ref()
            .filter(|_| wasmparser::Parser::is_component(bytes))
        else {
            return inspect(bytes);
        };
        if !self.too_costly.lock().contains(&digest) {
            let answer = inspect_in_child(program, bytes);
            if let Some(answer) =
                answer.map_err(|error| format!("the compiler cannot be run: {error}"))?
            {
                return answer;
            }
            self.too_costly.lock().insert(digest);
        }
        Err(too_costly())
    }

    fn remember(&self, digest: Digest, interface: Interface, held: Option<Vec<u8>>) -> Arc<Code> {
        let description = self.cache.read_json(Shelf::Description, digest);
        let code = Arc::new(Code {
            interface: Arc::new(interface),
            held,
            prepared: ArcSwapOption::empty(),
            last_used: AtomicU64::new(0),
            preparing: tokio::sync::Mutex::new(()),
            failure: OnceLock::new(),
            description: description
                .map_or_else(OnceLock::new, |description| Ok(description).into()),
            setback: Mutex::default(),
            is_compiling_ahead: AtomicBool::new(false),
            is_describing: AtomicBool::new(false),
        });
        let mut known = self.known.lock();
        if known.len() == known.capacity() {
            known.retain(|_, code| code.strong_count() > 0);
        }
        known.insert(digest, Arc::downgrade(&code));
        code
    }

    /// The code, if it is in memory.
    pub(crate) fn prepared(&self, source: &Source) -> Option<Arc<Prepared>> {
        // Writing only on a change keeps the cache line shared between threads.
        let (now, last_used) = (self.clock.load(Ordering::Relaxed), &source.code.last_used);
        if last_used.load(Ordering::Relaxed) != now {
            last_used.store(now, Ordering::Relaxed);
        }
        source.code.prepared.load_full()
    }

    /// Loads the code, compiling it if need be. The work goes on if the caller leaves, since others may want it.
    pub(crate) async fn prepare(
        self: &Arc<Self>,
        source: &Arc<Source>,
    ) -> Result<Arc<Prepared>, String> {
        let (sandbox, source) = (self.clone(), source.clone());
        let work = tokio::spawn(async move {
            let _turn = source.code.preparing.lock().await;
            if let Some(known) = sandbox
                .prepared(&source)
                .map(Ok)
                .or(source.failure().map(|cause| Err(cause.to_owned())))
            {
                return known;
            }
            match sandbox.load_or_compile(&source).await {
                Ok(prepared) => Ok(sandbox.keep(&source.code, prepared)),
                Err(Failure::Passing(cause)) => Err(cause),
                Err(Failure::Lasting(cause)) => {
                    Err(source.code.failure.get_or_init(|| cause).clone())
                }
            }
        });
        work.await
            .unwrap_or_else(|_| Err("the host is stopping".to_owned()))
    }

    /// Compiles the component, unless the cache has it.
    pub(crate) async fn fill_cache(self: &Arc<Self>, source: &Arc<Source>) -> Result<(), String> {
        if self.cache.has(Shelf::Code, source.digest) {
            Ok(())
        } else {
            self.prepare(source).await.map(drop)
        }
    }

    /// Resolves when it is this caller's turn to compile ahead of need, which lasts while the value is held.
    pub(crate) fn background_turn(&self) -> impl Future<Output: Send> + Send + use<> {
        self.background.clone().acquire_owned()
    }

    async fn load_or_compile(self: &Arc<Self>, source: &Arc<Source>) -> Result<Prepared, Failure> {
        if let Some(prepared) = self
            .off_thread(source, |sandbox, source| Ok(sandbox.load(source)))
            .await?
        {
            return Ok(prepared);
        }
        let _turn = self.compilers.acquire().await;
        let name = source
            .file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        self.compiling.send_modify(|names| names.push(name.clone()));
        let compiled = self.compile(source).await;
        self.compiling
            .send_modify(|names| names.retain(|other| *other != name));

        let compiled = compiled?;
        self.off_thread(source, move |sandbox, source| {
            if sandbox.cache.write(Shelf::Code, source.digest, &compiled) {
                sandbox.cache.remove(Shelf::Bytes, source.digest);
                sandbox.cache.trim();
            }
            // Code that is mapped from its file makes instances faster, and shares memory between processes.
            sandbox.load(source).map(Ok).unwrap_or_else(|| {
                // SAFETY: these bytes come straight from our own compiler.
                let component =
                    unsafe { Component::deserialize(&sandbox.machine.engine, &compiled) };
                component
                    .and_then(|component| sandbox.link(&component, source))
                    .map_err(|error| {
                        Failure::Lasting(format!(
                            "the component does not fit this host: {}",
                            clip(&format!("{error:#}"), 400)
                        ))
                    })
            })
        })
        .await
    }

    async fn compile(self: &Arc<Self>, source: &Arc<Source>) -> Result<Vec<u8>, Failure> {
        let bytes = self.off_thread(source, Self::hashed_bytes).await?;
        match &self.compiler {
            Some(program) => {
                compile_in_child(program, self.machine.layout, &self.limits, &bytes).await
            }
            None => {
                self.off_thread(source, move |sandbox, _| {
                    compile_here(&sandbox.machine.engine, &bytes).map_err(Failure::Lasting)
                })
                .await
            }
        }
    }

    /// What runs is the bytes that were hashed, whatever the file holds by now.
    fn hashed_bytes(&self, source: &Source) -> Result<Vec<u8>, Failure> {
        let is_right = |bytes: &Vec<u8>| Digest::of(bytes) == source.digest;
        let file_size =
            crate::base::units::Size(source.file.metadata().map_or(0, |found| found.len()));
        (source.code.held.clone())
            .or_else(|| {
                self.cache
                    .read(Shelf::Bytes, source.digest)
                    .filter(is_right)
            })
            .or_else(|| {
                read_bounded(&source.file, file_size, "")
                    .ok()
                    .filter(is_right)
            })
            .ok_or_else(|| {
                Failure::Passing(
                    "its component changed while it was being loaded: try again".to_owned(),
                )
            })
    }

    fn load(&self, source: &Source) -> Option<Prepared> {
        let file = self.cache.verified_path(Shelf::Code, source.digest)?;
        // SAFETY: only our compiler's output is stored in the cache, which no other user and no tool can write
        // to. This entry has just passed its checksum, and entries are never changed in place.
        let component = unsafe { Component::deserialize_file(&self.machine.engine, file) };
        self.link(&component.ok()?, source).ok()
    }

    fn link(&self, component: &Component, source: &Source) -> wasmtime::Result<Prepared> {
        let linker = self.linker.get_or_init(|| {
            imports::linker(&self.machine.engine).map_err(|error| error.to_string())
        });
        let instance = linker
            .as_ref()
            .map_err(|error| wasmtime::Error::msg(error.clone()))?
            .instantiate_pre(component)?;
        let interface = source.code.interface.clone();
        let exports = interface.exports().into_iter().map(|(within, name)| {
            let within = within.and_then(|within| component.get_export_index(None, within));
            component
                .get_export_index(within.as_ref(), name)
                .ok_or_else(|| wasmtime::format_err!("it does not export `{name}`"))
        });
        let exports = exports.collect::<Result<_, _>>()?;
        Ok(Prepared {
            instance,
            interface,
            exports,
        })
    }

    /// Keeps `prepared` in memory, at the cost of the least recently used if there are too many.
    fn keep(&self, code: &Arc<Code>, prepared: Prepared) -> Arc<Prepared> {
        let prepared = Arc::new(prepared);
        code.prepared.store(Some(prepared.clone()));
        code.last_used.store(
            self.clock.fetch_add(1, Ordering::Relaxed),
            Ordering::Relaxed,
        );

        let mut loaded = self.loaded.lock();
        loaded.retain(|code| code.strong_count() > 0);
        if loaded.len() >= max_loaded(self.limits.loaded_components.get().into()) {
            let age = |at: &usize| {
                loaded[*at]
                    .upgrade()
                    .map(|code| code.last_used.load(Ordering::Relaxed))
            };
            if let Some(oldest) = (0..loaded.len())
                .min_by_key(age)
                .and_then(|at| loaded.swap_remove(at).upgrade())
            {
                oldest.prepared.store(None);
            }
        }
        loaded.push(Arc::downgrade(code));
        prepared
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        source: &Arc<Source>,
        work: impl FnOnce(&Self, &Source) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (sandbox, source) = (self.clone(), source.clone());
        let done = tokio::task::spawn_blocking(move || work(&sandbox, &source)).await;
        done.unwrap_or_else(|_| {
            Err(Failure::Lasting(
                "loading the component failed unexpectedly".to_owned(),
            ))
        })
    }
}

/// Each loaded component holds a file open, so they get a quarter of what the process may open.
fn max_loaded(wanted: usize) -> usize {
    #[cfg(unix)]
    if let Some(open_files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current
    {
        return wanted.min(usize::try_from(open_files / 4).unwrap_or(usize::MAX));
    }
    wanted
}
