//! One version of a script: loading it, remembering that in the cache, and knowing when its files have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::link::{Bundle, Inputs, link};
use super::packages::Packages;
use super::run;
use crate::backend::Sandbox;
use crate::backend::javascript::{booted_engine, image_key};
use crate::backend::setback::Setback;
use crate::backend::wasm::Image;
use crate::base::digest::Digest;
use crate::base::stamp::Stamp;
use crate::model::{AssetFolder, Capabilities};

/// The longest wait before a script that failed to load is tried again with the same files.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// Where a script lies.
#[derive(Clone, PartialEq)]
pub(crate) struct ScriptEntry {
    /// The folder from which it may import, with symlinks resolved.
    pub(crate) root: PathBuf,
    /// Its first file, which is in that folder.
    pub(crate) file: PathBuf,
}

/// All that loading a script depends on, besides its files.
#[derive(PartialEq)]
pub(crate) struct ScriptSpec {
    entry: ScriptEntry,
    pub(super) assets: Vec<AssetFolder>,
    /// The variables that hold a placeholder for a secret, with that placeholder.
    pub(super) placeholders: Vec<(String, String)>,
    /// Those, and the host's variables that it asks for.
    variables: Vec<String>,
}

impl ScriptSpec {
    pub(crate) fn new(entry: ScriptEntry, assets: Vec<AssetFolder>, asked: &Capabilities) -> Self {
        let placeholders: Vec<_> = asked.placeholder_variables().collect();
        let mut variables = asked.env.clone();
        variables.extend(placeholders.iter().map(|(name, _)| name.clone()));
        Self {
            entry,
            assets,
            placeholders,
            variables,
        }
    }

    fn cache_key(&self) -> Digest {
        let assets = self.assets.iter();
        let assets: Vec<_> = assets
            .map(|folder| (&folder.guest_path, folder.digest))
            .collect();
        let paths = [&self.entry.root, &self.entry.file].map(|path| path.to_string_lossy());
        image_key((paths, assets, &self.placeholders, &self.variables))
    }
}

/// A script that has loaded. With its snapshot, this is all that a call needs.
#[derive(Serialize, Deserialize)]
pub(super) struct Build {
    /// Of all its code, wherever that lies.
    pub(super) digest: Digest,
    pub(super) entry: String,
    /// Its own modules, as JSON.
    pub(super) modules: String,
    /// The key of the snapshot of its packages, if it imports any.
    packages: Option<Digest>,
    pub(super) description: Value,
}

/// What the cache keeps, so that listing a script's tools starts no engine.
#[derive(Serialize, Deserialize)]
struct CachedBuild {
    files: BTreeMap<PathBuf, Digest>,
    build: Arc<Build>,
}

/// What came of the last attempt to load a script.
struct Attempt {
    outcome: Result<Arc<Build>, Setback>,
    files: BTreeMap<PathBuf, Digest>,
    /// The files and folders in which a change could mend it. One that does not exist has no stamp.
    awaited: Vec<(PathBuf, Option<Stamp>)>,
    /// One of those changed during the attempt or just before, so the attempt may have missed that.
    is_doubtful: bool,
}

/// Tells whether a file still has a digest. The catalogue remembers digests, so it need not read the file.
type FileCheck<'a> = &'a mut dyn FnMut(&Path, Digest) -> bool;

/// A script, for as long as none of its files changes.
pub(crate) struct Script {
    spec: ScriptSpec,
    sandbox: Arc<Sandbox>,
    attempt: Mutex<Option<Attempt>>,
    is_loading: AtomicBool,
    /// What its instances start from.
    image: OnceCell<Arc<Image>>,
    is_prepared_ahead: AtomicBool,
}

/// How far one script has come. When this changes, its plugin is loaded again.
pub(crate) struct ScriptProgress {
    script: Arc<Script>,
    loaded: Option<Result<(), String>>,
}

impl PartialEq for ScriptProgress {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.script, &other.script) && self.loaded == other.loaded
    }
}

impl Script {
    /// The script is loaded already if the cache has a build of these very files.
    pub(crate) fn new(
        spec: ScriptSpec,
        sandbox: &Arc<Sandbox>,
        is_unchanged: FileCheck<'_>,
    ) -> Arc<Self> {
        let cached = sandbox.read_note::<CachedBuild>(spec.cache_key());
        let attempt = cached.map(|CachedBuild { files, build }| Attempt {
            outcome: Ok(build),
            files,
            awaited: Vec::new(),
            is_doubtful: false,
        });
        Arc::new(Self {
            spec,
            sandbox: sandbox.clone(),
            attempt: Mutex::new(attempt.filter(|attempt| attempt.is_current(is_unchanged))),
            is_loading: AtomicBool::new(false),
            image: OnceCell::new(),
            is_prepared_ahead: AtomicBool::new(false),
        })
    }

    /// Whether this is still the script of `spec`. One that is loading is checked once that is done.
    pub(crate) fn is_current(&self, spec: &ScriptSpec, is_unchanged: FileCheck<'_>) -> bool {
        let attempt = self.attempt.lock();
        self.spec == *spec
            && attempt
                .as_ref()
                .is_none_or(|last| last.is_current(is_unchanged))
    }

    /// Every file that it imports, itself included.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let attempt = self.attempt.lock();
        attempt
            .iter()
            .flat_map(|last| last.files.keys())
            .cloned()
            .collect()
    }

    /// The folders in which a new file could mend it.
    pub(crate) fn awaited_folders(&self) -> Vec<PathBuf> {
        let attempt = self.attempt.lock();
        let awaited = attempt.iter().flat_map(|last| &last.awaited);
        awaited.map(|(folder, _)| folder.clone()).collect()
    }

    pub(crate) fn progress(self: &Arc<Self>) -> ScriptProgress {
        ScriptProgress {
            script: self.clone(),
            loaded: self.loaded().map(|outcome| outcome.map(drop)),
        }
    }

    pub(super) fn loaded(&self) -> Option<Result<Arc<Build>, String>> {
        Some(match &self.attempt.lock().as_ref()?.outcome {
            Ok(build) => Ok(build.clone()),
            Err(setback) => Err(setback.cause.clone()),
        })
    }

    pub(in crate::backend) fn is_due_for_retry(&self) -> bool {
        let attempt = self.attempt.lock();
        let setback = attempt
            .as_ref()
            .and_then(|last| last.outcome.as_ref().err());
        setback.is_some_and(|setback| setback.retry_at() <= Instant::now())
    }

    /// The work of loading it. There is none if that is done, or if someone else was given the work.
    pub(super) fn load(self: &Arc<Self>) -> Option<BoxFuture<'static, ()>> {
        let is_wanted = self.loaded().is_none() || self.is_due_for_retry();
        if !is_wanted || self.is_loading.swap(true, Ordering::Relaxed) {
            return None;
        }
        let script = self.clone();
        Some(Box::pin(async move {
            let start = SystemTime::now();
            let (inputs, built) = script.link_and_build().await;
            script.conclude(start, inputs, built);
            script.is_loading.store(false, Ordering::Relaxed);
        }))
    }

    async fn link_and_build(&self) -> (Inputs, Result<Build, String>) {
        let booted = match booted_engine(&self.sandbox).await {
            Ok(booted) => booted,
            Err(cause) => return (Inputs::unknown(&self.spec.entry), Err(cause)),
        };
        match link(&self.sandbox, &booted, &self.spec.entry).await {
            (inputs, Ok(bundle)) => (inputs, self.build(bundle, booted).await),
            (inputs, Err(cause)) => (inputs, Err(cause)),
        }
    }

    async fn build(&self, bundle: Bundle, booted: Arc<Image>) -> Result<Build, String> {
        let packages = Packages::of(&bundle, self.spec.variables.clone());
        let image = match &packages {
            Some(packages) => packages.image(&self.sandbox).await?,
            None => booted,
        };
        let modules = serde_json::to_string(&bundle.own).expect("a module has only string keys");
        let describing = run::describe(
            &self.sandbox,
            &image,
            &self.spec,
            bundle.entry.clone(),
            modules.clone(),
        );
        let description = describing.await?;
        _ = self.image.set(image);
        Ok(Build {
            digest: bundle.digest,
            entry: bundle.entry,
            modules,
            packages: packages.map(|packages| packages.key),
            description,
        })
    }

    fn conclude(&self, start: SystemTime, mut inputs: Inputs, built: Result<Build, String>) {
        let built = built.map(Arc::new);
        match &built {
            Ok(build) if inputs.awaited.is_empty() => {
                let cached = CachedBuild {
                    files: inputs.files.clone(),
                    build: build.clone(),
                };
                self.sandbox.write_note(self.spec.cache_key(), &cached);
            }
            Ok(_) => {}
            Err(_) => inputs.awaited.append(&mut inputs.awaited_by_packages),
        }
        let with_stamp = |folder: PathBuf| {
            let stamp = stamp_of(&folder);
            (folder, stamp)
        };
        let awaited: Vec<_> = inputs.awaited.into_iter().map(with_stamp).collect();
        let mut stamps = awaited.iter().filter_map(|(_, stamp)| *stamp);
        let is_doubtful = stamps.any(|stamp| !stamp.was_settled_at(start));

        let mut attempt = self.attempt.lock();
        let last_setback = attempt
            .as_ref()
            .and_then(|last| last.outcome.as_ref().err());
        *attempt = Some(Attempt {
            outcome: built.map_err(|cause| Setback::after(last_setback, cause, MAX_RETRY_AFTER)),
            files: inputs.files,
            awaited,
            is_doubtful,
        });
    }

    pub(super) fn has_image(&self) -> bool {
        self.image.initialized()
    }

    /// The work goes on if the caller leaves, since others may wait for it.
    pub(super) async fn image(self: &Arc<Self>) -> Result<Arc<Image>, String> {
        if let Some(image) = self.image.get() {
            return Ok(image.clone());
        }
        let script = self.clone();
        let work = tokio::spawn(async move {
            let image = script.image.get_or_try_init(|| script.find_image());
            image.await.cloned()
        });
        work.await
            .unwrap_or_else(|_| Err("the host is stopping".to_owned()))
    }

    /// The work of getting the snapshot before any call needs it. Only the first to ask is given it.
    pub(super) fn prepare_ahead(
        self: &Arc<Self>,
    ) -> Option<BoxFuture<'static, Result<(), String>>> {
        if self.has_image() || self.is_prepared_ahead.swap(true, Ordering::Relaxed) {
            return None;
        }
        let script = self.clone();
        Some(Box::pin(async move {
            let _turn = script.sandbox.turn_in_background().await;
            script.image().await.map(drop)
        }))
    }

    /// The snapshot for a build that came from the cache, which may since have dropped that snapshot.
    async fn find_image(&self) -> Result<Arc<Image>, String> {
        let Some(key) = self
            .loaded()
            .and_then(Result::ok)
            .and_then(|build| build.packages)
        else {
            return booted_engine(&self.sandbox).await;
        };
        let making_again = async {
            let booted = booted_engine(&self.sandbox).await?;
            let (_, bundle) = link(&self.sandbox, &booted, &self.spec.entry).await;
            match Packages::of(&bundle?, self.spec.variables.clone()) {
                Some(packages) if packages.key == key => packages.load(&self.sandbox).await,
                _ => Err("its packages changed while it was being loaded: try again".to_owned()),
            }
        };
        self.sandbox.shared_image(key, making_again).await
    }
}

impl Attempt {
    fn is_current(&self, is_unchanged: FileCheck<'_>) -> bool {
        let mut awaited = self.awaited.iter();
        !self.is_doubtful
            && awaited.all(|(folder, stamp)| stamp_of(folder) == *stamp)
            && self
                .files
                .iter()
                .all(|(file, digest)| is_unchanged(file, *digest))
    }
}

fn stamp_of(folder: &Path) -> Option<Stamp> {
    folder.metadata().ok().as_ref().map(Stamp::of)
}
