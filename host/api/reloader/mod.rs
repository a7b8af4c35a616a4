//! Turning files and settings into the next snapshot of the catalogue.
//!
//! A snapshot is built from the manifests, the operator file, the stored settings and the native tools.
//! The [`Reloader`] keeps the latest version of each, and publishes a snapshot whenever one changes.

mod warmup;

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::backend::{Plugin, Sandbox};
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::catalog::{Loader, Scan, SnapshotInputs, resolve};
use crate::config::OperatorFile;
use crate::executor::Executor;
use crate::model::{BoundFolders, FirstUse, LogEntry, OwnerChanges, Owners, Settings};
use crate::store::{FileDigestChanges, StoredSettings, block_on};

/// The choices of the host's builder that affect every snapshot.
pub(super) struct ReloadOptions {
    /// Inspects the components that a scan finds.
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) folders: BoundFolders,
    /// Overrides every tool's `deferred`.
    pub(super) defer: Option<bool>,
    /// Whether to follow changes to the files, and to compile ahead of the first call.
    pub(super) watch: bool,
}

/// Builds and publishes the snapshots of one host.
pub(super) struct Reloader {
    executor: Arc<Executor>,
    options: ReloadOptions,
    runtime: Handle,
    /// One lock for all that a snapshot is made from, so that snapshots follow one another in order.
    sources: Mutex<Sources>,
}

/// The latest version of everything that a snapshot is built from.
struct Sources {
    loader: Loader,
    scan: Scan,
    operator: Arc<OperatorFile>,
    stored: StoredSettings,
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
    ) -> Result<Self, Error> {
        let store = &executor.store;
        let sources = Sources {
            stored: block_on(store.settings())?,
            owners: block_on(store.owners())?,
            loader: Loader::new(block_on(store.file_digests()).unwrap_or_default()),
            scan: Scan::default(),
            operator: Arc::new(operator),
            natives: BTreeMap::new(),
        };
        let reloader = Self {
            executor,
            options,
            runtime: Handle::current(),
            sources: Mutex::new(sources),
        };
        reloader.scan_and_publish(&mut reloader.sources.lock(), None);
        Ok(reloader)
    }

    pub(super) fn watches_files(&self) -> bool {
        self.options.watch
    }

    /// Reads the operator file, the store and the manifests again.
    pub(super) fn rescan(&self) {
        let sources = &mut *self.sources.lock();
        let operator_problem = self.reread_operator_file(sources).err();
        // The scan frees the names of manifests that are gone, so it must be newer than the owners.
        // If the store cannot be read, the last settings hold, and the next poll reports the failure.
        _ = self.reread_store(sources);
        self.scan_and_publish(sources, operator_problem);
    }

    /// Publishes the changes that any process has made to the store.
    pub(super) fn poll_store(&self) -> Result<(), Error> {
        let sources = &mut *self.sources.lock();
        if self.reread_store(sources)? {
            self.publish(sources);
        }
        Ok(())
    }

    /// Changes the settings for every process. When it returns, this process's calls see the change.
    ///
    /// `change` runs again if another writer gets in first.
    pub(super) fn change(
        &self,
        entry: &LogEntry,
        mut change: impl FnMut(&mut Settings, &SnapshotInputs<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Earlier calls belong before the change in the log.
        _ = self.executor.flush();
        let apply = |settings: &mut Settings| self.with_inputs(|inputs| change(settings, inputs));
        block_on(self.executor.store.update_settings(Some(entry), apply))?;
        self.poll_store()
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

    /// Takes up the operator file as it now stands. If it has a problem, the last good version stays.
    fn reread_operator_file(&self, sources: &mut Sources) -> Result<(), Problem> {
        let places = &self.executor.places;
        let operator = OperatorFile::load(places)?;
        if operator == *sources.operator {
            return Ok(());
        }
        // A file that is gone or empty is most likely being saved, and must not lift its restrictions.
        if let Some(file) = &places.config
            && operator == OperatorFile::default()
            && !file.metadata().is_ok_and(|found| found.len() > 0)
        {
            let message = "the file is gone or empty: to drop all its settings, write `{}` in it";
            return Err(Problem::error(file, message));
        }
        sources.operator = Arc::new(operator);
        Ok(())
    }

    /// Reads the settings and the owners again if the revision has changed, and says whether it had.
    fn reread_store(&self, sources: &mut Sources) -> Result<bool, Error> {
        let store = &self.executor.store;
        if block_on(store.revision())? == sources.stored.revision {
            return Ok(false);
        }
        // The revision is read before the owners, so the next poll notices any change in between.
        let stored = block_on(store.settings())?;
        sources.owners = block_on(store.owners())?;
        sources.stored = stored;
        Ok(true)
    }

    /// Scans the manifests, publishes a snapshot, and stores what the scan learnt.
    fn scan_and_publish(&self, sources: &mut Sources, operator_problem: Option<Problem>) {
        let Executor { places, store, .. } = &*self.executor;
        let old_digests = sources.loader.digests().clone();
        sources.scan = sources
            .loader
            .scan(places, &sources.operator, &self.options.sandbox);
        if let Some(mut problem) = operator_problem {
            problem
                .message
                .push_str(" (the last good version is in use)");
            sources.scan.problems.push(problem);
        }

        let mut owners = mem::take(&mut sources.owners);
        let changes = self.publish_with_owners(sources, &mut owners);
        sources.owners = owners;
        if !changes.claimed.is_empty() || !changes.released.is_empty() {
            warn_unless_stored(block_on(store.change_owners(changes)));
        }
        if *sources.loader.digests() != old_digests {
            let changes = FileDigestChanges::between(&old_digests, sources.loader.digests());
            // Losing the digests costs only the time to hash the components again.
            _ = block_on(store.change_file_digests(changes));
        }
    }

    /// Publishes a snapshot from the last scan, which may be too old to decide who owns each name.
    fn publish(&self, sources: &mut Sources) {
        let mut owners = sources.owners.clone();
        self.publish_with_owners(sources, &mut owners);
    }

    /// Publishes a snapshot. Brings `owners` into line with the scan, and says how they changed.
    fn publish_with_owners(&self, sources: &mut Sources, owners: &mut Owners) -> OwnerChanges {
        let catalog = &self.executor.catalog;
        let resolution = resolve(&self.inputs(sources), owners, &catalog.current());
        if !resolution.first_uses.is_empty() {
            note_first_uses(&mut sources.stored.settings, &resolution.first_uses);
            let stored = self.executor.store.update_settings(None, |settings| {
                note_first_uses(settings, &resolution.first_uses);
                Ok(())
            });
            warn_unless_stored(block_on(stored));
        }
        if self.options.watch {
            self.warm_up(&sources.scan, &resolution.snapshot);
        }
        catalog.publish(resolution.snapshot);
        resolution.owners
    }

    fn inputs<'a>(&'a self, sources: &'a Sources) -> SnapshotInputs<'a> {
        SnapshotInputs {
            places: &self.executor.places,
            scan: &sources.scan,
            natives: &sources.natives,
            operator: &sources.operator,
            settings: &sources.stored.settings,
            folders: &self.options.folders,
            defer: self.options.defer,
        }
    }
}

fn note_first_uses(settings: &mut Settings, first_uses: &[(Name, FirstUse)]) {
    for (plugin, first_use) in first_uses {
        settings.plugin_mut(plugin).first_use = Some(first_use.clone());
    }
}

/// What a scan could not store still holds in this process, so the failure is only a warning.
fn warn_unless_stored(stored: Result<(), Error>) {
    if let Err(error) = stored {
        tracing::warn!("{error}");
    }
}
