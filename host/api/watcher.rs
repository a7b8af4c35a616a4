//! File events. They say only that it is time to scan.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, mem};

use notify::event::ModifyKind;
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;

use crate::base::paths::resolved;
use crate::catalog::Wake;
use crate::executor::Executor;

/// As many symlinks as Linux follows in one path.
const MAX_LINKS: usize = 40;

pub(super) struct Watcher {
    /// Without it, the periodic scan still finds every change.
    events: Option<RecommendedWatcher>,
    interest: Arc<Mutex<Interest>>,
    /// The birth time tells a folder from another that came to its path with a parent.
    watched: HashSet<(PathBuf, Option<SystemTime>)>,
    has_complained: bool,
}

/// Shared with the thread that receives the events. No path has a symlink above its last part.
#[derive(Default)]
struct Interest {
    /// Everything directly in these matters.
    folders: HashSet<PathBuf>,
    /// These matter, and their neighbours do not.
    entries: HashSet<PathBuf>,
    /// Those of either kind that were removed or renamed. A watch does not survive that.
    lost: HashSet<PathBuf>,
}

impl Interest {
    /// Says whether `event` calls for a scan.
    fn note(&mut self, event: &Event) -> bool {
        let is_loss = matches!(
            event.kind,
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
        );
        let mut matters = event.need_rescan();
        for path in &event.paths {
            let is_known = self.folders.contains(path) || self.entries.contains(path);
            matters |= is_known
                || path
                    .parent()
                    .is_some_and(|parent| self.folders.contains(parent));
            if is_known && is_loss {
                self.lost.insert(path.clone());
            }
        }
        matters
    }
}

impl Watcher {
    pub(super) fn new(executor: &Arc<Executor>) -> Self {
        let interest = Arc::<Mutex<Interest>>::default();
        let (shared, executor) = (interest.clone(), Arc::downgrade(executor));
        let on_event = move |event: notify::Result<Event>| {
            let is_noise = event.is_ok_and(|event| !shared.lock().note(&event));
            if let (false, Some(executor)) = (is_noise, executor.upgrade()) {
                executor.catalog.wake(Wake::Rescan);
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let events = RecommendedWatcher::new(on_event, config)
            .inspect_err(complain)
            .ok();
        Self {
            events,
            interest,
            watched: HashSet::new(),
            has_complained: false,
        }
    }

    /// Watches what is in `folders`, each alone so that `node_modules` costs nothing, and whatever decides where
    /// `roots` lead. Says whether any watch is new.
    pub(super) fn watch(&mut self, folders: Vec<PathBuf>, roots: &[PathBuf]) -> bool {
        let Some(events) = &mut self.events else {
            return false;
        };
        let mut entries = HashSet::new();
        for root in roots {
            collect_turns(root, &mut entries, &mut { MAX_LINKS });
        }
        let parents = entries.iter().filter_map(|entry| entry.parent());
        let existing = (folders.iter().map(PathBuf::as_path).chain(parents))
            .filter_map(|folder| Some((folder.to_owned(), folder.metadata().ok()?.created().ok())));
        let wanted: HashSet<_> = existing.collect();

        let interest = Interest {
            folders: folders.into_iter().collect(),
            entries,
            lost: HashSet::new(),
        };
        let Interest {
            lost,
            entries: last_entries,
            ..
        } = mem::replace(&mut *self.interest.lock(), interest);
        let is_void = |watch: &(PathBuf, _)| !wanted.contains(watch) || lost.contains(&watch.0);
        for (folder, _) in self.watched.extract_if(is_void) {
            _ = events.unwatch(&folder);
        }

        let mut any_new = !self.interest.lock().entries.is_subset(&last_entries);
        for watch in wanted
            .into_iter()
            .filter(|watch| !self.watched.contains(watch))
            .collect::<Vec<_>>()
        {
            match events.watch(&watch.0, RecursiveMode::NonRecursive) {
                Ok(()) => any_new |= self.watched.insert(watch),
                Err(error)
                    if matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
                        && !self.has_complained =>
                {
                    complain(&error);
                    self.has_complained = true;
                }
                Err(error) => tracing::debug!("cannot watch {}: {error}", watch.0.display()),
            }
        }
        any_new
    }
}

fn complain(error: &notify::Error) {
    tracing::warn!("changes to manifests will take some seconds to show: {error}");
}

/// The entries at which `path` could come to lead elsewhere: each symlink on the way, and its last part or else
/// the first that is missing. So a swap of `current`, or of Kubernetes's `..data`, is noticed wherever it stands.
fn collect_turns(path: &Path, entries: &mut HashSet<PathBuf>, links_left: &mut usize) {
    for step in path.ancestors() {
        let (Some(parent), Some(name)) = (step.parent(), step.file_name()) else {
            continue;
        };
        let entry = || resolved(parent).join(name);
        if let (Ok(target), 1..) = (fs::read_link(step), *links_left) {
            *links_left -= 1;
            entries.insert(entry());
            collect_turns(&parent.join(target), entries, links_left);
        } else if (step == path || !step.exists()) && parent.exists() {
            entries.insert(entry());
        }
    }
}
