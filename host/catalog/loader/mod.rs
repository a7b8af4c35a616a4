//! Scanning the manifests folder into plugins.
//!
//! A scan never fails: it gives what it could load, and the problems with the rest. It compares each
//! file's stamp with the last scan's, and loads again only what has changed.

mod alias_memory;
mod assets;
mod components;
mod discovery;
mod slot;

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use self::alias_memory::AliasMemory;
use self::components::ComponentFinder;
use self::discovery::{Listing, discover};
use self::slot::Slot;
use crate::backend::{Backend, Plugin, Sandbox};
use crate::base::error::Problem;
use crate::base::places::Places;
use crate::config::OperatorFile;
use crate::store::FileDigests;

/// What the manifests folder holds.
#[derive(Default)]
pub(crate) struct Scan {
    /// Sorted by their manifests' paths.
    pub(crate) plugins: Vec<ScannedPlugin>,
    pub(crate) problems: Vec<Problem>,
    /// Every manifest's path within the folder, the broken ones too.
    pub(crate) manifests: HashSet<String>,
    /// Whether every folder could be read, so that a manifest that is missing is really gone.
    pub(crate) is_complete: bool,
    /// The backends that must describe their tools before their plugins can load.
    pub(crate) undescribed: Vec<Arc<dyn Backend>>,
    /// The backends that failed to describe their tools, and are due for another try.
    pub(crate) retries: Vec<Arc<dyn Backend>>,
    /// The folders in which a change would matter.
    pub(crate) folders: Vec<PathBuf>,
}

/// The version of a plugin that is to serve.
pub(crate) struct ScannedPlugin {
    pub(crate) plugin: Arc<Plugin>,
    /// Its files are broken or unreadable, and this is the last good version.
    pub(crate) stale: bool,
}

/// Scans a manifests folder again and again, remembering the last scan.
pub(crate) struct Loader {
    /// By the manifest's path within the folder.
    slots: BTreeMap<String, Slot>,
    digests: FileDigests,
}

impl Loader {
    /// `digests` spares hashing the components that have not changed since they were last hashed.
    pub(crate) fn new(digests: FileDigests) -> Self {
        Self {
            slots: BTreeMap::new(),
            digests,
        }
    }

    /// The digests of the components that the last scan found.
    pub(crate) fn digests(&self) -> &FileDigests {
        &self.digests
    }

    pub(crate) fn scan(
        &mut self,
        places: &Places,
        operator: &OperatorFile,
        sandbox: &Arc<Sandbox>,
    ) -> Scan {
        let mut listing = discover(places);
        if self.has_lost_any(&listing) {
            // A walk that overlaps a save by rename, or the swap of a symlink, misses files that are there.
            listing = discover(places);
        }

        let mut components = ComponentFinder::new(&listing.root, operator, sandbox, &self.digests);
        let mut previous = mem::take(&mut self.slots);
        let mut alias_memory = AliasMemory::beside(previous.values().map(Slot::alias_share));
        // A manifest comes before its subfolders, since what it names as assets holds no manifests.
        let mut files: Vec<_> = listing.manifests.iter().collect();
        files.sort_by_cached_key(|file| file.folder.components().count());
        let mut asset_roots: HashSet<PathBuf> = HashSet::new();
        for file in files {
            let mut above = file.folder.ancestors();
            if !asset_roots.is_empty() && above.any(|folder| asset_roots.contains(folder)) {
                continue;
            }
            let mut slot = previous.remove(&file.path.key).unwrap_or_default();
            slot.refresh(
                file,
                operator.host.manifest,
                &mut components,
                &mut alias_memory,
            );
            asset_roots.extend(slot.asset_roots().cloned());
            self.slots.insert(file.path.key.clone(), slot);
        }
        // A manifest that cannot be looked at, for want of file handles or of permission, is not gone.
        previous.retain(|key, _| listing.may_hide(key));
        self.slots.extend(previous);

        listing.problems.retain(|problem| {
            let within = problem.file.strip_prefix(&places.manifests);
            let file = listing.root.join(within.unwrap_or(&problem.file));
            !file.ancestors().any(|folder| asset_roots.contains(folder))
        });

        let mut scan = Scan {
            problems: mem::take(&mut listing.problems),
            is_complete: listing.is_complete(),
            folders: mem::take(&mut listing.folders),
            ..Scan::default()
        };
        for (key, slot) in &self.slots {
            scan.manifests.insert(key.clone());
            scan.problems.extend_from_slice(slot.problems());
            scan.undescribed.extend(slot.undescribed().cloned());
            scan.retries.extend(slot.to_retry());
            if let Some(mut serving) = slot.serving() {
                serving.stale |= listing.may_hide(key);
                scan.plugins.push(serving);
            }
        }
        scan.folders.extend(components.folders);
        self.digests = components.digests;
        scan
    }

    /// Whether some manifest of the last scan is not in `listing`.
    fn has_lost_any(&self, listing: &Listing) -> bool {
        let still_there = listing
            .manifests
            .iter()
            .filter(|file| self.slots.contains_key(&file.path.key));
        still_there.count() < self.slots.len()
    }
}
