//! Turning files and settings into the next snapshot.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt as _, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::backend::{Body, Plugin, Source};
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::catalog::{Loader, Resolution, Scan, Snapshot, SnapshotInputs, Wake, resolve};
use crate::config::OperatorFile;
use crate::executor::Executor;
use crate::model::{BoundFolders, LogEntry, OwnerChanges, Owners, Settings, Status};
use crate::store::Stored;

pub(super) struct Reloader {
    executor: Arc<Executor>,
    folders: BoundFolders,
    defer: Option<bool>,
    /// Whether to compile ahead of need.
    eager: bool,
    runtime: Handle,
    /// One lock for all that a snapshot is made from, so that snapshots follow one another in order.
    sources: Mutex<Sources>,
}

struct Sources {
    loader: Loader,
    scan: Scan,
    operator: Arc<OperatorFile>,
    stored: Stored,
    natives: BTreeMap<Name, (Arc<Plugin>, Timestamp)>,
}

impl Reloader {
    /// Publishes the first snapshot.
    pub(super) fn new(
        executor: Arc<Executor>,
        operator: OperatorFile,
        folders: BoundFolders,
        defer: Option<bool>,
        eager: bool,
    ) -> Result<Self, Error> {
        let stored = executor.state.stored()?;
        let mut loader = Loader::new(&executor.state);
        let scan = loader.scan(
            &executor.places,
            &operator,
            &executor.sandbox,
            &executor.state,
        );
        let sources = Sources {
            loader,
            scan,
            operator: Arc::new(operator),
            stored,
            natives: BTreeMap::new(),
        };
        let reloader = Self {
            executor,
            folders,
            defer,
            eager,
            runtime: Handle::current(),
            sources: sources.into(),
        };
        reloader.publish_scanned(&mut reloader.sources.lock());
        Ok(reloader)
    }

    /// Reads the files and the state again.
    pub(super) fn rescan(&self) {
        let Executor {
            places,
            sandbox,
            state,
            ..
        } = &*self.executor;
        let sources = &mut *self.sources.lock();
        let broken = match self.reread_operator_file(&sources.operator) {
            Ok(operator) if operator == *sources.operator => None,
            Ok(operator) => {
                sources.operator = Arc::new(operator);
                None
            }
            Err(problem) => Some(Problem {
                message: format!("{} (the last good version is in use)", problem.message),
                ..problem
            }),
        };
        // The owners are read first, so that none is newer than the scan that judges whether its file has gone.
        // If the state cannot be read, the last settings hold, and the next poll says why.
        _ = self.reread_state(sources);
        sources.scan = sources
            .loader
            .scan(places, &sources.operator, sandbox, state);
        sources.scan.problems.extend(broken);
        self.publish_scanned(sources);
    }

    /// Takes up what other processes have changed.
    pub(super) fn follow_state(&self) -> Result<(), Error> {
        let sources = &mut *self.sources.lock();
        if self.reread_state(sources)? {
            self.publish(sources);
        }
        Ok(())
    }

    /// Changes the settings for every process. When it returns, this one's calls see the change.
    pub(super) fn change(
        &self,
        entry: &LogEntry,
        change: impl FnOnce(&mut Settings, &SnapshotInputs<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Earlier calls belong before the change in the log.
        _ = self.executor.flush();
        self.with_inputs(|inputs| {
            self.executor
                .state
                .change_settings(Some(entry), |settings| change(settings, inputs))
        })?;
        self.follow_state()
    }

    pub(super) fn with_inputs<T>(&self, read: impl FnOnce(&SnapshotInputs<'_>) -> T) -> T {
        read(&self.inputs(&self.sources.lock()))
    }

    pub(super) fn register(&self, plugin: Plugin) -> Result<(), Error> {
        let sources = &mut *self.sources.lock();
        let (snapshot, name) = (self.executor.catalog.current(), plugin.name.clone());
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
        let (places, snapshot) = (&self.executor.places, self.executor.catalog.current());
        [&places.manifests]
            .into_iter()
            .chain(&places.config)
            .chain(&snapshot.operator.components)
            .cloned()
            .collect()
    }

    /// Has each component that must describe itself do so, in the background.
    pub(super) fn start_loading(&self) {
        self.describe_pending(&self.sources.lock().scan);
    }

    pub(super) async fn compile_all(self: &Arc<Self>) {
        self.executor.catalog.loaded().await;
        let snapshot = self.executor.catalog.current();
        let sources: Vec<_> = snapshot
            .plugins
            .values()
            .filter_map(|installed| source_of(&installed.plugin))
            .collect();
        let sandbox = &self.executor.sandbox;
        stream::iter(sources)
            .for_each_concurrent(
                2,
                |source| async move { _ = sandbox.prepare(&source).await },
            )
            .await;
        let reloader = self.clone();
        _ = tokio::task::spawn_blocking(move || reloader.rescan()).await;
    }

    /// A file that is gone or empty is most likely being saved, and must not lift its restrictions meanwhile.
    fn reread_operator_file(&self, last: &OperatorFile) -> Result<OperatorFile, Problem> {
        let (places, unset) = (&self.executor.places, OperatorFile::default());
        let operator = OperatorFile::load(places)?;
        match &places.config {
            Some(file)
                if operator == unset
                    && *last != unset
                    && !file.metadata().is_ok_and(|found| found.len() > 0) =>
            {
                Err(Problem::error(
                    file,
                    "the file is gone or empty: to drop all its settings, write `{}` in it",
                ))
            }
            _ => Ok(operator),
        }
    }

    fn reread_state(&self, sources: &mut Sources) -> Result<bool, Error> {
        let changed = self.executor.state.revision()? != sources.stored.revision;
        if changed {
            sources.stored = self.executor.state.stored()?;
        }
        Ok(changed)
    }

    fn inputs<'a>(&'a self, sources: &'a Sources) -> SnapshotInputs<'a> {
        let Sources {
            scan,
            operator,
            stored,
            natives,
            ..
        } = sources;
        let (places, folders, settings) = (&self.executor.places, &self.folders, &stored.settings);
        SnapshotInputs {
            places,
            scan,
            natives,
            operator,
            settings,
            folders,
            defer: self.defer,
        }
    }

    /// Publishes, and records who owns each name. Only a scan that was just made may decide that for other processes.
    fn publish_scanned(&self, sources: &mut Sources) {
        let mut owners = std::mem::take(&mut sources.stored.owners);
        let (snapshot, changes) = self.resolve(sources, &mut owners);
        sources.stored.owners = owners;
        if !changes.claimed.is_empty() || !changes.released.is_empty() {
            warn_unless_stored(self.executor.state.change_owners(&changes));
        }
        self.swap_in(snapshot, sources);
    }

    fn publish(&self, sources: &mut Sources) {
        let (snapshot, _) = self.resolve(sources, &mut sources.stored.owners.clone());
        self.swap_in(snapshot, sources);
    }

    fn resolve(&self, sources: &mut Sources, owners: &mut Owners) -> (Snapshot, OwnerChanges) {
        let Resolution {
            snapshot,
            owners: changes,
            first_uses,
        } = resolve(
            &self.inputs(sources),
            owners,
            &self.executor.catalog.current(),
        );
        let note_first_uses = |settings: &mut Settings| {
            for (name, first) in &first_uses {
                settings.plugin_mut(name).first_use = Some(first.clone());
            }
        };
        note_first_uses(&mut sources.stored.settings);
        if !first_uses.is_empty() {
            warn_unless_stored(self.executor.state.change_settings(None, |settings| {
                note_first_uses(settings);
                Ok(())
            }));
        }
        (snapshot, changes)
    }

    fn swap_in(&self, snapshot: Snapshot, sources: &Sources) {
        if self.eager {
            self.describe_pending(&sources.scan);
            let listed = snapshot
                .tools
                .iter()
                .filter(|tool| tool.status() == Status::Ready && !tool.policy.deferred);
            self.compile_ahead(listed.filter_map(|tool| source_of(&tool.installed.plugin)));
        }
        self.executor.catalog.publish(snapshot);
    }

    fn describe_pending(&self, scan: &Scan) {
        for source in scan
            .undescribed
            .iter()
            .filter(|source| source.claim_describing())
        {
            let (executor, source) = (self.executor.clone(), source.clone());
            self.runtime.spawn(async move {
                executor.sandbox.describe(&source).await;
                executor.catalog.wake(Wake::Rescan);
            });
        }
    }

    fn compile_ahead(&self, sources: impl Iterator<Item = Arc<Source>>) {
        for source in sources.filter(|source| source.claim_compiling()) {
            let executor = Arc::downgrade(&self.executor);
            let turn = self.executor.sandbox.background_turn();
            self.runtime.spawn(async move {
                let _turn = turn.await;
                let Some(executor) = executor.upgrade() else {
                    return;
                };
                if executor.sandbox.fill_cache(&source).await.is_err() {
                    executor.catalog.wake(Wake::Rescan);
                }
            });
        }
    }
}

/// What cannot be stored still holds in this process, which is the best that is left.
fn warn_unless_stored(stored: Result<(), Error>) {
    if let Err(error) = stored {
        tracing::warn!("{error}");
    }
}

fn source_of(plugin: &Plugin) -> Option<Arc<Source>> {
    match &plugin.body {
        Body::Component(source) => Some(source.clone()),
        _ => None,
    }
}
