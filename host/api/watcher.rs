//! Listening for file events, which only ever mean that it is time to scan.
//!
//! The scan finds out what has changed, so an event that is lost or repeated does no harm. Each folder
//! is watched by itself and not recursively, so that a `node_modules` among the manifests costs nothing.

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
const PLUGIN_EXTENSIONS: [&str; 9] = [
    "yaml", "yml", "json", "wasm", "js", "mjs", "cjs", "ts", "mts",
];

/// Asks for a scan whenever a file that matters changes.
pub(super) struct Watcher {
    /// `None` if the system gives no events. The periodic scan then still finds every change.
    events: Option<RecommendedWatcher>,
    filter: Arc<Mutex<EventFilter>>,
    watched: HashSet<WatchedFolder>,
    has_warned_of_limit: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct WatchedFolder {
    path: PathBuf,
    /// Tells this folder from another that gets the same path when a parent is swapped.
    created: Option<SystemTime>,
}

impl WatchedFolder {
    /// The folder at `path`, if there is one.
    fn at(path: &Path) -> Option<Self> {
        Some(Self {
            path: path.to_owned(),
            created: path.metadata().ok()?.created().ok(),
        })
    }
}

/// The paths whose events matter. It is shared with the thread that receives the events.
///
/// No path here has a symlink above its last part.
struct EventFilter {
    /// Folders in which every entry matters.
    folders: HashSet<PathBuf>,
    /// Single entries that matter, although their neighbours do not.
    entries: HashSet<PathBuf>,
    /// The folders and entries that have been removed or renamed, which a watch does not survive.
    removed: HashSet<PathBuf>,
}

impl EventFilter {
    fn new(folders: HashSet<PathBuf>, entries: HashSet<PathBuf>) -> Self {
        Self {
            folders,
            entries,
            removed: HashSet::new(),
        }
    }

    /// Notes what `event` has removed, and gives the scan that it calls for, if any.
    fn accept(&mut self, event: &Event) -> Option<Wake> {
        let is_removal = matches!(
            event.kind,
            EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))
        );
        let mut wake = event.need_rescan().then_some(Wake::PluginFileChanged);
        for path in &event.paths {
            let is_listed = self.folders.contains(path) || self.entries.contains(path);
            let is_in_listed_folder = path
                .parent()
                .is_some_and(|parent| self.folders.contains(parent));
            if is_listed || (is_in_listed_folder && has_name_of_plugin_file(path)) {
                wake = Some(Wake::PluginFileChanged);
            } else if is_in_listed_folder {
                wake.get_or_insert(Wake::OtherFileChanged);
            }
            if is_listed && is_removal {
                self.removed.insert(path.clone());
            }
        }
        wake
    }
}

/// A name without an extension may be a folder's. A wrong guess only delays the scan a little.
fn has_name_of_plugin_file(path: &Path) -> bool {
    path.extension().is_none_or(|extension| {
        PLUGIN_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

impl Watcher {
    /// A watcher that watches nothing yet.
    pub(super) fn new(executor: &Arc<Executor>) -> Self {
        let filter = Arc::new(Mutex::new(EventFilter::new(HashSet::new(), HashSet::new())));
        let on_event = {
            let filter = filter.clone();
            let executor = Arc::downgrade(executor);
            move |event: notify::Result<Event>| {
                let wake = match event {
                    Ok(event) => filter.lock().accept(&event),
                    // An error may stand for events that were lost.
                    Err(_) => Some(Wake::PluginFileChanged),
                };
                if let Some((wake, executor)) = wake.zip(executor.upgrade()) {
                    executor.catalog.wake(wake);
                }
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let events = RecommendedWatcher::new(on_event, config).inspect_err(warn_of_delay);
        Self {
            events: events.ok(),
            filter,
            watched: HashSet::new(),
            has_warned_of_limit: false,
        }
    }

    /// Watches the contents of `folders`, and every entry that decides where one of `roots` leads.
    ///
    /// Says whether it watches anything that it did not watch before.
    pub(super) fn watch(&mut self, folders: Vec<PathBuf>, roots: &[PathBuf]) -> bool {
        let Some(events) = &mut self.events else {
            return false;
        };
        let mut entries = HashSet::new();
        for root in roots {
            let mut links_left = MAX_LINKS;
            collect_swappable_entries(root, &mut entries, &mut links_left);
        }
        // An entry is watched through the folder that holds it.
        let parents = entries.iter().filter_map(|entry| entry.parent());
        let paths = folders.iter().map(PathBuf::as_path).chain(parents);
        let wanted: HashSet<_> = paths.filter_map(WatchedFolder::at).collect();

        let filter = EventFilter::new(folders.into_iter().collect(), entries.clone());
        let old_filter = mem::replace(&mut *self.filter.lock(), filter);
        let is_obsolete = |folder: &WatchedFolder| {
            !wanted.contains(folder) || old_filter.removed.contains(&folder.path)
        };
        for folder in self.watched.extract_if(is_obsolete) {
            _ = events.unwatch(&folder.path);
        }

        let mut has_new_watches = !entries.is_subset(&old_filter.entries);
        for folder in wanted {
            if self.watched.contains(&folder) {
                continue;
            }
            match events.watch(&folder.path, RecursiveMode::NonRecursive) {
                Ok(()) => {
                    self.watched.insert(folder);
                    has_new_watches = true;
                }
                Err(error)
                    if matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
                        && !self.has_warned_of_limit =>
                {
                    warn_of_delay(&error);
                    self.has_warned_of_limit = true;
                }
                Err(error) => tracing::debug!("cannot watch {}: {error}", folder.path.display()),
            }
        }
        has_new_watches
    }
}

fn warn_of_delay(error: &notify::Error) {
    tracing::warn!("changes to manifests will take some seconds to show: {error}");
}

/// Collects the directory entries whose replacement would make `path` lead somewhere else.
///
/// They are each symlink on the way, and the last part of the path or else its first missing part. So the
/// swap of a `current` link, or of Kubernetes's `..data`, is noticed wherever in the path it stands.
fn collect_swappable_entries(path: &Path, entries: &mut HashSet<PathBuf>, links_left: &mut usize) {
    for ancestor in path.ancestors() {
        let (Some(parent), Some(name)) = (ancestor.parent(), ancestor.file_name()) else {
            continue;
        };
        if *links_left > 0
            && let Ok(target) = fs::read_link(ancestor)
        {
            *links_left -= 1;
            entries.insert(resolved(parent).join(name));
            collect_swappable_entries(&parent.join(target), entries, links_left);
        } else if (ancestor == path || !ancestor.exists()) && parent.exists() {
            entries.insert(resolved(parent).join(name));
        }
    }
}
