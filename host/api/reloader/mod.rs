//! Turning files and settings into the next snapshot of the catalogue.
//!
//! A snapshot is built from the manifests, the operator file, the stored settings and the native tools.
//! The [`Reloader`] keeps the latest version of each, and publishes a snapshot whenever one changes.
//!
//! A right that is withdrawn must stop working at once, however slow a scan is and whoever holds the store.
//! So each source is read under a lock of its own, and the lock that they share is held only to build a
//! snapshot from what has been read.

mod operator;
mod scan;
mod settings;
#[cfg(test)]
mod tests;
mod warmup;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{FairMutex, Mutex};
use tokio::runtime::Handle;

use self::scan::Scanner;
use crate::backend::{Plugin, Sandbox};
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::catalog::{
    Loader, Resolution, Scan, Snapshot, SnapshotInputs, Thoroughness, Wake, resolve,
};
use crate::config::OperatorFile;
use crate::executor::Executor;
use crate::model::{BoundFolders, Owners, Principal, Settings};
use crate::store::{Revision, block_on};

/// The choices of the host's builder that affect every snapshot.
pub(super) struct ReloadOptions {
    /// Inspects the components that a scan finds.
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) folders: BoundFolders,
    /// Where scripts may lie, besides their manifests' own folders.
    pub(super) script_folders: Vec<PathBuf>,
    /// Overrides every tool's `deferred`.
    pub(super) defer: Option<bool>,
    /// Whether to follow changes to the files, and to compile ahead of the first call.
    pub(super) watch: bool,
}

/// Builds and publishes the snapshots of one host. Its locks are taken in the order of its fields.
pub(super) struct Reloader {
    executor: Arc<Executor>,
    options: ReloadOptions,
    runtime: Handle,
    /// Held for the whole of a scan.
    scanner: Mutex<Scanner>,
    /// Makes this process's changes take turns, so that they do not make each other start over.
    changing_settings: FairMutex<()>,
    /// The revision of the settings in use. Held while they are read, so that older never replace newer.
    revision: Mutex<Revision>,
    /// Held while the operator file is read, for the same reason.
    reading_operator_file: Mutex<()>,
    /// Held while a snapshot is built, and never during a scan or while waiting for the store.
    sources: FairMutex<Sources>,
}

/// The latest version of everything that a snapshot is built from.
struct Sources {
    scan: Scan,
    operator: Arc<OperatorFile>,
    /// Why `operator` is an earlier version of the file, if it is.
    operator_problem: Option<Problem>,
    settings: Settings,
    owners: Owners,
    /// Each native tool, with the time at which it was registered.
    natives: BTreeMap<Name, (Arc<Plugin>, Timestamp)>,
}

impl Reloader {
    /// Scans the manifests, and publishes the first snapshot.
    pub(super) fn new(
        executor: Arc<Executor>,
        operator: OperatorFile,
        options: ReloadOptions,
        first_scan: Thoroughness,
    ) -> Result<Self, Error> {
        let store = &executor.store;
        let stored = block_on(store.settings())?;
        let digests = block_on(store.file_digests()).unwrap_or_default();
        let scanner = Scanner {
            loader: Loader::new(
                digests,
                options.sandbox.clone(),
                store.clone(),
                options.script_folders.clone(),
            ),
            owners_revision: stored.revision,
        };
        let sources = Sources {
            scan: Scan::default(),
            operator: Arc::new(operator),
            operator_problem: None,
            settings: stored.settings,
            owners: block_on(store.owners())?,
            natives: BTreeMap::new(),
        };
        let reloader = Self {
            executor,
            options,
            runtime: Handle::current(),
            scanner: Mutex::new(scanner),
            changing_settings: FairMutex::new(()),
            revision: Mutex::new(stored.revision),
            reading_operator_file: Mutex::new(()),
            sources: FairMutex::new(sources),
        };
        reloader.scan(&mut reloader.scanner.lock(), first_scan);
        Ok(reloader)
    }

    pub(super) fn watches_files(&self) -> bool {
        self.options.watch
    }

    /// Lets `read` look at what the current snapshot was built from.
    pub(super) fn with_inputs<T>(&self, read: impl FnOnce(&SnapshotInputs<'_>) -> T) -> T {
        read(&self.inputs(&self.sources.lock()))
    }

    /// Adds a native tool, unless its name is taken.
    pub(super) fn register(&self, plugin: Plugin) -> Result<(), Error> {
        let sources = &mut *self.sources.lock();
        let snapshot = self.executor.catalog.current();
        let name = plugin.name.clone();
        if snapshot.plugins.contains_key(&name) || snapshot.tool(&name).is_some() {
            return Err(ErrorKind::Invalid
                .because(format_args!("the name `{name}` is taken: choose another")));
        }
        sources
            .natives
            .insert(name, (Arc::new(plugin), Timestamp::now()));
        self.publish(sources);
        Ok(())
    }

    /// Removes a native tool.
    pub(super) fn unregister(&self, name: &str) -> Result<(), Error> {
        let sources = &mut *self.sources.lock();
        if sources.natives.remove(name).is_none() {
            return Err(ErrorKind::NotFound.because(format_args!(
                "there is no native tool named `{}`; a plugin is removed by deleting its manifest",
                excerpt(name)
            )));
        }
        self.publish(sources);
        Ok(())
    }

    /// The folders in which a change would matter.
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        self.sources.lock().scan.folders.clone()
    }

    /// The paths that the operator named, any of which may be swapped whole.
    pub(super) fn roots(&self) -> Vec<PathBuf> {
        let places = &self.executor.places;
        let mut roots = self.executor.catalog.current().operator.components.clone();
        roots.push(places.manifests.clone());
        roots.extend(places.config.clone());
        roots
    }

    /// Publishes a snapshot with the last scan, which may be too old to decide anything for other processes.
    fn publish(&self, sources: &Sources) {
        let resolution = self.resolve(sources, &mut sources.owners.clone());
        self.swap_in(resolution.snapshot, sources);
        if !resolution.first_uses.is_empty() {
            self.executor.catalog.wake(Wake::Rescan);
        }
    }

    /// Builds a snapshot, and brings `owners` into line with the scan.
    fn resolve(&self, sources: &Sources, owners: &mut Owners) -> Resolution {
        let previous = self.executor.catalog.current();
        let mut resolution = resolve(&self.inputs(sources), owners, &previous);
        if let Some(problem) = &sources.operator_problem {
            resolution.snapshot.problems.push(problem.clone());
        }
        resolution
    }

    fn swap_in(&self, snapshot: Snapshot, sources: &Sources) {
        if self.options.watch {
            self.warm_up(&sources.scan, &snapshot);
        }
        self.describe(&sources.scan.retries);
        self.list_tools_of_servers(&snapshot, |plugin| {
            self.options.watch || !plugin.is_loading()
        });
        self.executor.catalog.publish(snapshot);
        self.end_stale_instances();
    }

    /// Ends the kept instances whose time is up, or whose plugin, session or principal is no longer as it was.
    pub(super) fn end_stale_instances(&self) {
        let snapshot = self.executor.catalog.current();
        // A name that is removed from the operator file may later be given to someone else.
        let is_current = |principal: &Principal| {
            let refreshed = snapshot.operator.refresh(principal);
            refreshed.is_ok_and(|refreshed| refreshed == *principal)
        };
        self.options.sandbox.end_stale_instances(is_current);
    }

    fn inputs<'a>(&'a self, sources: &'a Sources) -> SnapshotInputs<'a> {
        SnapshotInputs {
            places: &self.executor.places,
            scan: &sources.scan,
            natives: &sources.natives,
            operator: &sources.operator,
            settings: &sources.settings,
            folders: &self.options.folders,
            defer: self.options.defer,
        }
    }
}
