//! Scanning the manifests folder into plugins.
//!
//! A scan never fails: it gives what it could load, and the problems with the rest. It compares each
//! file's stamp with the last scan's, and loads again only what has changed.

mod alias_memory;
mod assets;
mod components;
mod discovery;
mod local_servers;
mod packages;
mod scripts;
mod slot;

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use self::alias_memory::AliasMemory;
use self::components::ComponentFinder;
use self::discovery::{Listing, discover};
use self::local_servers::LocalServers;
pub(crate) use self::packages::PackageCheck;
use self::packages::PackageChecks;
use self::slot::Slot;
use crate::backend::{Backend, Plugin, Sandbox};
use crate::base::error::Problem;
use crate::base::places::Places;
use crate::config::OperatorFile;
use crate::store::{FileDigests, Store};

/// What the manifests folder holds.
#[derive(Default)]
pub(crate) struct Scan {
    /// The operator file's servers, and then the rest by their manifests' paths.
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
    /// The check that its package must pass before it runs, if a quick scan only assumed its digest.
    pub(crate) pending_check: Option<Arc<PackageCheck>>,
}

impl ScannedPlugin {
    fn current(plugin: Arc<Plugin>) -> Self {
        Self {
            plugin,
            stale: false,
            pending_check: None,
        }
    }
}

/// How much of each npm package a scan looks at.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thoroughness {
    /// What an edit or an install would have touched.
    Quick,
    Full,
}

/// Scans a manifests folder again and again, remembering the last scan.
pub(crate) struct Loader {
    /// By the manifest's path within the folder.
    slots: BTreeMap<String, Slot>,
    local_servers: LocalServers,
    digests: FileDigests,
    package_checks: PackageChecks,
    /// Inspects the components that a scan finds.
    sandbox: Arc<Sandbox>,
    /// Has the recorded tools of the servers that it finds.
    store: Arc<dyn Store>,
    /// Where scripts may lie, besides their manifests' own folders.
    script_folders: Vec<PathBuf>,
}

impl Loader {
    /// `digests` spares hashing the components that have not changed since they were last hashed.
    pub(crate) fn new(
        digests: FileDigests,
        sandbox: Arc<Sandbox>,
        store: Arc<dyn Store>,
        script_folders: Vec<PathBuf>,
    ) -> Self {
        Self {
            slots: BTreeMap::new(),
            local_servers: LocalServers::default(),
            digests,
            package_checks: PackageChecks::new(),
            sandbox,
            store,
            script_folders,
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
        thoroughness: Thoroughness,
    ) -> Scan {
        let mut listing = discover(places);
        if self.has_lost_any(&listing) {
            // A walk that overlaps a save by rename, or the swap of a symlink, misses files that are there.
            listing = discover(places);
        }

        let mut previous = mem::take(&mut self.slots);
        let mut local_servers = mem::take(&mut self.local_servers);
        let mut slots = BTreeMap::new();
        let mut components = ComponentFinder::new(&listing.root, operator, self, thoroughness);
        let mut alias_memory = AliasMemory::beside(previous.values().map(Slot::alias_share));
        // A manifest comes before its subfolders, since what it names as assets holds no manifests.
        // It also comes before any lone script, which it may name as its own.
        let mut files: Vec<_> = listing.manifests.iter().collect();
        files.sort_by_cached_key(|file| {
            (
                file.as_lone_script().is_some(),
                file.folder.components().count(),
            )
        });
        let mut named_scripts = HashSet::new();
        let mut asset_roots: HashSet<PathBuf> = HashSet::new();
        for file in files {
            let mut above = file.folder.ancestors();
            if !asset_roots.is_empty() && above.any(|folder| asset_roots.contains(folder)) {
                continue;
            }
            if file
                .as_lone_script()
                .is_some_and(|script| named_scripts.contains(&script))
            {
                continue;
            }
            let mut slot = previous.remove(&file.path.key).unwrap_or_default();
            slot.refresh(file, &mut components, &mut alias_memory);
            asset_roots.extend(slot.asset_roots().cloned());
            named_scripts.extend(slot.script_file().cloned());
            slots.insert(file.path.key.clone(), slot);
        }
        // A manifest that cannot be looked at, for want of file handles or of permission, is not gone.
        previous.retain(|key, _| listing.may_hide(key));
        slots.extend(previous);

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
        // The operator's own servers come first, so that they win a name that is free.
        if let Some(file) = &places.config {
            local_servers.refresh(&operator.servers, file, &components, &mut scan);
        }
        for (key, slot) in &slots {
            scan.manifests.insert(key.clone());
            scan.problems.extend_from_slice(slot.problems());
            scan.undescribed.extend(slot.undescribed().cloned());
            scan.retries.extend(slot.to_retry());
            if let Some(mut serving) = slot.serving() {
                serving.stale |= listing.may_hide(key);
                let mut assets = serving.plugin.layout.assets.iter();
                let check = assets.find_map(|folder| components.package_checks.get(&folder.root));
                serving.pending_check = check.filter(|check| !check.has_passed()).cloned();
                scan.plugins.push(serving);
            }
        }
        scan.folders.extend(components.folders);
        (self.digests, self.package_checks) = (components.digests, components.package_checks);
        self.slots = slots;
        self.local_servers = local_servers;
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
