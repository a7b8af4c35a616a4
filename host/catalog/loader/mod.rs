//! From a folder to plugins. A scan gives what it could load and the problems with the rest; it never fails.

mod advice;
mod build;
mod components;
mod discovery;
mod stamp;

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use self::components::Components;
use self::discovery::{Found, Tree, discover};
use self::stamp::Stamp;
use crate::backend::{Body, Plugin, Progress, Sandbox, Source};
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::places::Places;
use crate::base::units::Size;
use crate::config::{Manifest, OperatorFile};
use crate::store::FileDigests;

const MAX_FALLBACKS: usize = 4;

/// What the manifests folder holds.
#[derive(Default)]
pub(crate) struct Scan {
    /// Sorted by path.
    pub(crate) plugins: Vec<Loaded>,
    pub(crate) problems: Vec<Problem>,
    /// Every manifest's path within the folder, the broken ones too.
    pub(crate) manifests: HashSet<String>,
    /// Whether every folder could be read, so that a manifest that is missing is really gone.
    pub(crate) is_complete: bool,
    /// The components that must describe themselves before their plugins can load.
    pub(crate) undescribed: Vec<Arc<Source>>,
    /// The folders in which a change would matter.
    pub(crate) folders: Vec<PathBuf>,
}

pub(crate) struct Loaded {
    pub(crate) plugin: Arc<Plugin>,
    /// The files are broken, and this is the last good version.
    pub(crate) stale: bool,
}

/// Remembers the last scan, so that the next does only what has changed.
pub(crate) struct Loader {
    slots: BTreeMap<String, Slot>,
    digests: FileDigests,
}

/// One manifest path.
#[derive(Default)]
struct Slot {
    /// Present once the file is old enough that any change must change it.
    stamp: Option<Stamp>,
    document: Option<Document>,
    /// Present if the document parses.
    component: Option<PathBuf>,
    /// What was known of the component when `current` was built.
    basis: Option<Result<(Digest, PathBuf, Progress), String>>,
    /// A broken plugin does not hold its component, and what is known of one that nobody holds is forgotten.
    source: Option<Arc<Source>>,
    current: Option<Arc<Plugin>>,
    problems: Vec<Problem>,
    /// Earlier versions, newest first, each with another component. One that loads may yet fail to compile.
    fallbacks: Vec<Arc<Plugin>>,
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
        sandbox: &Sandbox,
    ) -> Scan {
        let mut tree = discover(places);
        if self.misses_any_in(&tree) {
            // A walk that overlaps a save by rename, or the swap of a symlink, misses files that are there.
            tree = discover(places);
        }
        let mut components = Components::new(&tree.root, operator, sandbox, &self.digests);
        let mut scan = Scan {
            problems: mem::take(&mut tree.problems),
            is_complete: tree.is_complete(),
            ..Scan::default()
        };

        let mut slots = BTreeMap::new();
        for found in &tree.manifests {
            let mut slot = self.slots.remove(&found.path.key).unwrap_or_default();
            slot.refresh(found, operator.host.manifest, &mut components);
            slots.insert(found.path.key.clone(), slot);
        }
        // What cannot be looked at, for want of file handles or of rights, is not gone.
        slots.extend(
            mem::take(&mut self.slots)
                .into_iter()
                .filter(|(key, _)| tree.hides(key)),
        );
        for (key, slot) in &slots {
            slot.report(tree.hides(key), &mut scan);
            scan.manifests.insert(key.clone());
        }
        self.slots = slots;

        let (digests, folders) = components.finish();
        scan.folders = tree.folders.into_iter().chain(folders).collect();
        self.digests = digests;
        scan
    }

    fn misses_any_in(&self, tree: &Tree) -> bool {
        tree.manifests
            .iter()
            .filter(|found| self.slots.contains_key(&found.path.key))
            .count()
            < self.slots.len()
    }
}

impl Slot {
    fn refresh(&mut self, found: &Found, size_limit: Size, components: &mut Components<'_>) {
        let mut parsed = None;
        if self.stamp != Some(found.stamp) {
            let read = found.read(size_limit);
            self.stamp = Some(found.stamp).filter(|_| found.is_settled && read.is_ok());
            if read
                .as_ref()
                .ok()
                .is_none_or(|document| self.document.as_ref() != Some(document))
            {
                parsed = self.take_in(read);
            }
        }
        let (Some(document), Some(component)) = (&self.document, &self.component) else {
            return;
        };

        let source = components.find(&found.folder, component);
        self.source = source.clone().ok();
        let basis = source
            .as_ref()
            .map(|source| (source.digest, source.file.clone(), source.progress()));
        let basis = Some(basis.map_err(String::clone));
        if basis != self.basis
            && let Some(manifest) = parsed.or_else(|| Manifest::parse(document).ok())
        {
            let (plugin, problems) = build::plugin(manifest, &found.path, document, source);
            self.basis = basis;
            self.replace(Some(plugin), problems);
        }
    }

    fn take_in(&mut self, read: Result<Document, Problem>) -> Option<Manifest> {
        let parsed = read
            .as_ref()
            .map_err(Problem::clone)
            .and_then(Manifest::parse);
        self.document = read.ok();
        self.component = parsed
            .as_ref()
            .ok()
            .zip(self.document.as_ref())
            .map(|(m, d)| m.component_name(&d.file));
        self.basis = None;
        parsed
            .map_err(|problem| self.replace(None, vec![problem]))
            .ok()
    }

    fn replace(&mut self, mut plugin: Option<Plugin>, problems: Vec<Problem>) {
        if let Some(previous) = self.current.take().filter(|previous| can_run(previous)) {
            self.fallbacks
                .retain(|older| can_run(older) && older.digest() != previous.digest());
            self.fallbacks.insert(0, previous);
            self.fallbacks.truncate(MAX_FALLBACKS);
        }
        if let Some(plugin) = &mut plugin {
            plugin.has_fallback = self
                .fallbacks
                .iter()
                .any(|older| older.digest() != plugin.digest());
        }
        (self.current, self.problems) = (plugin.map(Arc::new), problems);
    }

    fn report(&self, is_hidden: bool, scan: &mut Scan) {
        scan.problems.extend_from_slice(&self.problems);
        let current = self.current.as_ref();
        let fallback = self.fallbacks.iter().find(|plugin| can_run(plugin));
        let (plugin, stale) = match current.map(|plugin| &plugin.body) {
            Some(Body::Component(_)) => (current, false),
            Some(Body::Loading(source)) => {
                scan.undescribed.push(source.clone());
                (fallback.or(current), false)
            }
            _ => (fallback.or(current), fallback.is_some()),
        };
        scan.plugins.extend(plugin.map(|plugin| Loaded {
            plugin: plugin.clone(),
            stale: stale || is_hidden,
        }));
    }
}

fn can_run(plugin: &Plugin) -> bool {
    matches!(&plugin.body, Body::Component(source) if source.failure().is_none())
}
