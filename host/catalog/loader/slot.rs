//! Following one manifest path from scan to scan, and keeping its last good version.

use std::path::PathBuf;
use std::sync::Arc;

use super::ScannedPlugin;
use super::alias_memory::{AliasMemory, AliasShare};
use super::components::ComponentFinder;
use super::discovery::ManifestFile;
use crate::backend::{
    Backend, LoadState, Plugin, Progress, WasmSource, backend_to_retry, load_plugin,
};
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::stamp::Stamp;
use crate::base::units::Size;
use crate::config::{Assets, Manifest};
use crate::model::AssetFolder;

const MAX_FALLBACKS: usize = 4;

/// What is known of one manifest path.
#[derive(Default)]
pub(super) struct Slot {
    /// The file's stamp when it was last read. It is absent while a change might not alter it.
    stamp: Option<Stamp>,
    document: Option<Document>,
    /// The path of the component that the document names, if the document parses.
    component: Option<PathBuf>,
    /// The assets that the document names.
    assets: Assets,
    /// What was known of those files when `current` was loaded.
    loaded_with: Option<FileState>,
    /// The sandbox forgets a component that nobody holds, and a broken plugin does not hold its own.
    source: Option<Arc<WasmSource>>,
    /// The plugin of the files as they are now.
    current: Option<Arc<Plugin>>,
    problems: Vec<Problem>,
    /// Earlier versions, newest first, each with another component. Several are kept, since a version
    /// that loads may yet fail to compile.
    fallbacks: Vec<Arc<Plugin>>,
    alias_share: AliasShare,
}

/// The files that a manifest names, or why each was not found.
#[derive(PartialEq)]
struct FileState {
    component: Result<ComponentState, String>,
    assets: Result<Vec<AssetFolder>, String>,
}

/// All about a component that loading its plugin depends on.
#[derive(PartialEq)]
struct ComponentState {
    digest: Digest,
    file: PathBuf,
    progress: Progress,
}

impl Slot {
    /// Loads the plugin again if its manifest, its component or its assets have changed.
    pub(super) fn refresh(
        &mut self,
        file: &ManifestFile,
        size_limit: Size,
        components: &mut ComponentFinder<'_>,
        alias_memory: &mut AliasMemory,
    ) {
        self.refresh_current(file, size_limit, components, alias_memory);
        // Assets are read from the disk, so an earlier version can serve only while its own are there.
        self.fallbacks.retain(|plugin| {
            let mut assets = plugin.layout.assets.iter();
            assets.all(|folder| components.digest_of_assets(&folder.root) == Ok(folder.digest))
        });
    }

    fn refresh_current(
        &mut self,
        file: &ManifestFile,
        size_limit: Size,
        components: &mut ComponentFinder<'_>,
        alias_memory: &mut AliasMemory,
    ) {
        let changed_manifest = self.reread(file, size_limit);
        let Some((document, component)) = self.document.as_ref().zip(self.component.as_ref())
        else {
            return;
        };

        let source = components.find(&file.folder, component);
        self.source = source.clone().ok();
        let assets = components.find_assets(&file.folder, &self.assets);
        let component = source.clone().map(|source| ComponentState {
            digest: source.digest,
            file: source.file.clone(),
            progress: source.progress(),
        });
        let state = FileState {
            component,
            assets: assets.clone(),
        };
        if self.loaded_with.as_ref() == Some(&state) {
            return;
        }
        if let Err(reason) = alias_memory.grant(&mut self.alias_share) {
            let problem = Problem::error(&document.file, reason);
            return self.replace(None, vec![problem]);
        }
        // Only the text is kept between scans, since it is far smaller than the parsed manifest.
        if let Some(manifest) = changed_manifest.or_else(|| Manifest::parse(document).ok()) {
            let (plugin, problems) = load_plugin(manifest, &file.path, document, source, assets);
            self.loaded_with = Some(state);
            self.replace(Some(plugin), problems);
        }
    }

    pub(super) fn alias_share(&self) -> &AliasShare {
        &self.alias_share
    }

    /// The folders that hold the assets of any version that may serve.
    pub(super) fn asset_roots(&self) -> impl Iterator<Item = &PathBuf> {
        let versions = self.current.iter().chain(&self.fallbacks);
        versions
            .flat_map(|plugin| &plugin.layout.assets)
            .map(|folder| &folder.root)
    }

    pub(super) fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The current version's backend, if that must describe its tools.
    pub(super) fn undescribed(&self) -> Option<&Arc<dyn Backend>> {
        match &self.current.as_ref()?.state {
            LoadState::Loading(backend) => Some(backend),
            LoadState::Loaded(_) | LoadState::Broken(_) => None,
        }
    }

    /// A backend for the current version, if that failed to describe its tools and it is time to ask again.
    ///
    /// The plugin stays broken meanwhile, so that no call waits for an attempt that will probably fail too.
    pub(super) fn to_retry(&self) -> Option<Arc<dyn Backend>> {
        backend_to_retry(self.source.as_ref()?)
    }

    /// The version that is to serve: the current one if it is loaded, and otherwise the last that works.
    pub(super) fn serving(&self) -> Option<ScannedPlugin> {
        let current = self.current.as_ref();
        let is_loaded = current.is_some_and(|plugin| plugin.is_loaded());
        if !is_loaded && let Some(fallback) = self.fallbacks.iter().find(|plugin| can_run(plugin)) {
            // While the next version is only loading, nothing is wrong with the files.
            let stale = !current.is_some_and(|plugin| plugin.is_loading());
            return Some(ScannedPlugin {
                plugin: fallback.clone(),
                stale,
            });
        }
        Some(ScannedPlugin {
            plugin: current?.clone(),
            stale: false,
        })
    }

    /// Reads the manifest if its stamp has changed, and gives it if its text is new and parses.
    fn reread(&mut self, file: &ManifestFile, size_limit: Size) -> Option<Manifest> {
        if self.stamp == Some(file.stamp) {
            return None;
        }
        let read = file.read(size_limit);
        self.stamp = (file.is_settled && read.is_ok()).then_some(file.stamp);
        if read.is_ok() && read.as_ref().ok() == self.document.as_ref() {
            return None;
        }

        let parsed = read
            .as_ref()
            .map_err(Problem::clone)
            .and_then(Manifest::parse);
        self.document = read.ok();
        self.loaded_with = None;
        match parsed {
            Ok(manifest) => {
                self.component = Some(manifest.component_name(&file.path.file));
                self.assets.clone_from(&manifest.assets);
                self.alias_share.want(manifest.alias_weight);
                Some(manifest)
            }
            Err(problem) => {
                self.component = None;
                self.replace(None, vec![problem]);
                None
            }
        }
    }

    /// Makes `plugin` the current version, and keeps the one that it replaces as a fallback.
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
        self.current = plugin.map(Arc::new);
        self.problems = problems;
    }
}

fn can_run(plugin: &Plugin) -> bool {
    plugin
        .backend()
        .is_some_and(|backend| backend.failure().is_none())
}
