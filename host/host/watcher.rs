//! File events. They say only that it is time to scan.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::executor::Executor;
use crate::registry::Wake;

pub(super) struct Watcher {
    /// Without it, the periodic scan still finds every change.
    events: Option<RecommendedWatcher>,
    /// The folders that hold the manifests folder and the operator file, either of which may be swapped whole.
    parents: Vec<PathBuf>,
    /// A folder that is made anew under its old name has another birth time, and needs another watch.
    watched: HashSet<(PathBuf, Option<SystemTime>)>,
}

impl Watcher {
    pub(super) fn new(executor: &Arc<Executor>) -> Self {
        let places = &executor.places;
        let targets: Vec<PathBuf> = places.config.iter().chain([&places.manifests]).cloned().collect();
        let parents = targets.iter().filter_map(|target| target.parent());
        let parents: Vec<_> =
            parents.filter(|parent| !parent.starts_with(&places.manifests)).map(Path::to_owned).collect();

        let (neighbourhoods, executor) = (parents.clone(), Arc::downgrade(executor));
        let matters = move |path: &PathBuf| {
            // Kubernetes swaps `..data`, and touches nothing else.
            let swaps_all = path.file_name().is_some_and(|name| name == "..data");
            swaps_all
                || targets.contains(path)
                || !neighbourhoods.iter().any(|folder| path.parent() == Some(folder))
        };
        let on_event = move |event: notify::Result<Event>| {
            let is_noise = event.is_ok_and(|event| !event.need_rescan() && !event.paths.iter().any(&matters));
            if let (false, Some(executor)) = (is_noise, executor.upgrade()) {
                executor.catalogue.wake(Wake::Rescan);
            }
        };
        let events = RecommendedWatcher::new(
            on_event,
            notify::Config::default().with_event_kinds(EventKindMask::CORE),
        )
        .inspect_err(|error| tracing::warn!("changes to manifests will take some seconds to show: {error}"));
        Self { events: events.ok(), parents, watched: HashSet::new() }
    }

    /// Watches exactly `folders`, each alone so that `node_modules` costs nothing. Says whether any is new.
    pub(super) fn watch(&mut self, folders: Vec<PathBuf>) -> bool {
        let Some(events) = &mut self.events else { return false };
        let existing = folders.into_iter().chain(self.parents.iter().cloned()).filter_map(|folder| {
            let born = folder.metadata().ok()?.created().ok();
            Some((folder, born))
        });
        let wanted: HashSet<_> = existing.collect();
        for (gone, _) in self.watched.difference(&wanted) {
            _ = events.unwatch(gone);
        }
        let mut any_new = false;
        for (folder, _) in wanted.difference(&self.watched) {
            match events.watch(folder, RecursiveMode::NonRecursive) {
                Ok(()) => any_new = true,
                Err(error) => tracing::debug!("cannot watch {}: {error}", folder.display()),
            }
        }
        self.watched = wanted;
        any_new
    }
}
