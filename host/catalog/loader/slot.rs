//! Following one manifest path from scan to scan, and keeping its last good version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ScannedPlugin;
use super::alias_memory::{AliasMemory, AliasShare};
use super::components::ComponentFinder;
use super::discovery::ManifestFile;
use super::scripts::advise_script;
use crate::backend::{
    Backend, Code, LoadState, Plugin, Progress, ScriptProgress, ScriptSpec, ServerSpec, load_plugin,
};
use crate::base::digest::Digest;
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::paths::absolute_from;
use crate::base::stamp::Stamp;
use crate::base::units::Size;
use crate::config::{Assets, Manifest};
use crate::model::{AssetFolder, Capabilities, ServerTools};

const MAX_FALLBACKS: usize = 4;

/// What is known of one manifest path.
#[derive(Default)]
pub(super) struct Slot {
    /// The file's stamp when it was last read. It is absent while a change might not alter it.
    stamp: Option<Stamp>,
    document: Option<Document>,
    /// What the document names, if it parses.
    named: Option<Named>,
    /// What was known of that when `current` was loaded.
    loaded_with: Option<FileState>,
    /// The sandbox forgets a component that nobody holds, and a broken plugin does not hold its own.
    code: Option<Code>,
    /// The script that the manifest named when it last parsed.
    script_file: Option<PathBuf>,
    /// The plugin of the files as they are now.
    current: Option<Arc<Plugin>>,
    problems: Vec<Problem>,
    /// Earlier versions, newest first, each with another component. Several are kept, since a version
    /// that loads may yet fail to compile.
    fallbacks: Vec<Arc<Plugin>>,
    alias_share: AliasShare,
}

/// What a manifest names outside itself.
struct Named {
    code: NamedCode,
    /// Where a problem with the code is reported.
    code_key: KeyPath,
    assets: Assets,
}

enum NamedCode {
    Component(PathBuf),
    /// A script, with what its plugin asks for.
    Script(PathBuf, Box<Capabilities>),
    /// The server of the plugin with this name.
    Server(Name, Box<ServerSpec>),
}

impl Named {
    fn by(manifest: &Manifest, file: &Path) -> Self {
        let code = if let Some(keys) = &manifest.mcp {
            NamedCode::Server(
                manifest.name.clone(),
                Box::new(ServerSpec::of(manifest, keys)),
            )
        } else if let Some(name) = manifest.script_name(file) {
            NamedCode::Script(name, Box::new(manifest.capabilities.clone()))
        } else {
            NamedCode::Component(manifest.component_name(file))
        };
        Self {
            code,
            code_key: manifest.code_key(),
            assets: manifest.own_folders(),
        }
    }

    /// Finds the code for a manifest in `folder`. It is `last` if nothing has made it another.
    fn find_code(
        &self,
        folder: &Path,
        assets: &Result<Vec<AssetFolder>, KeyError>,
        last: Option<&Code>,
        components: &mut ComponentFinder<'_>,
    ) -> Result<Code, KeyError> {
        let at_key = |cause| self.code_key.clone().error(cause);
        Ok(match &self.code {
            NamedCode::Component(name) => {
                let found = components.find(folder, name);
                let with_advice = |cause| advise_script(folder, name).unwrap_or(cause);
                Code::Wasm(found.map_err(with_advice).map_err(at_key)?)
            }
            NamedCode::Script(name, asked) => {
                let entry = components.locate_script(folder, name).map_err(at_key)?;
                let spec = ScriptSpec::new(entry, assets.clone()?, asked);
                let last = match last {
                    Some(Code::Script(script)) => Some(script),
                    _ => None,
                };
                Code::Script(components.find_script(last, spec))
            }
            NamedCode::Server(plugin, spec) => {
                let last = match last {
                    Some(Code::Server(server, _)) => Some(server),
                    _ => None,
                };
                let server = components.find_server(last, plugin, spec, &assets.clone()?);
                Code::Server(server.clone(), server.record())
            }
        })
    }
}

/// The state of what a manifest names, or why each part was not found.
#[derive(PartialEq)]
struct FileState {
    code: Result<CodeState, KeyError>,
    assets: Result<Vec<AssetFolder>, KeyError>,
}

/// All about a plugin's code that loading it depends on.
#[derive(PartialEq)]
enum CodeState {
    Component {
        digest: Digest,
        file: PathBuf,
        progress: Progress,
    },
    Script(ScriptProgress),
    /// The recorded tools, and whether they are provisional.
    Server(Option<(ServerTools, bool)>),
}

impl CodeState {
    fn of(code: Code) -> Self {
        match code {
            Code::Wasm(source) => Self::Component {
                digest: source.digest,
                file: source.file.clone(),
                progress: source.progress(),
            },
            Code::Script(script) => Self::Script(script.progress()),
            Code::Server(_, record) => {
                Self::Server(record.map(|record| (record.accepted.clone(), record.is_provisional)))
            }
        }
    }
}

impl Slot {
    /// Loads the plugin again if its manifest, its code or its assets have changed.
    pub(super) fn refresh(
        &mut self,
        file: &ManifestFile,
        components: &mut ComponentFinder<'_>,
        alias_memory: &mut AliasMemory,
    ) {
        self.refresh_current(file, components, alias_memory);
        // Assets are read from the disk, so an earlier version can serve only while its own are there.
        self.fallbacks.retain(|plugin| {
            let mut assets = plugin.layout.assets.iter();
            assets.all(|folder| {
                components.digest_of_assets(&folder.root, &folder.guest_path) == Ok(folder.digest)
            })
        });
    }

    fn refresh_current(
        &mut self,
        file: &ManifestFile,
        components: &mut ComponentFinder<'_>,
        alias_memory: &mut AliasMemory,
    ) {
        let changed_manifest = self.reread(file, components.limits.manifest);
        let Some((document, named)) = self.document.as_ref().zip(self.named.as_ref()) else {
            return;
        };

        let assets = components.find_assets(&file.folder, &named.assets);
        let code = named.find_code(&file.folder, &assets, self.code.as_ref(), components);
        self.code = code.clone().ok();
        let state = FileState {
            code: code.clone().map(CodeState::of),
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
            let (plugin, mut problems) = load_plugin(manifest, &file.path, document, code, assets);
            if file.as_lone_script().is_some() {
                // These lines are of the manifest that the script stands for, which nobody sees.
                problems.iter_mut().for_each(|problem| problem.line = None);
            }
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

    pub(super) fn script_file(&self) -> Option<&PathBuf> {
        self.script_file.as_ref()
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
        self.code.as_ref()?.backend_to_retry()
    }

    /// The version that is to serve: the current one if it is loaded, and otherwise the last that works.
    pub(super) fn serving(&self) -> Option<ScannedPlugin> {
        let current = self.current.as_ref();
        // A server that is loading may need a grant to go on, and only the version that serves can get one.
        let serves = |plugin: &Arc<Plugin>| {
            plugin.is_loaded() || plugin.is_loading() && plugin.server.is_some()
        };
        if !current.is_some_and(serves)
            && let Some(fallback) = self.fallbacks.iter().find(|plugin| can_run(plugin))
        {
            // While the next version is only loading, nothing is wrong with the files.
            let stale = !current.is_some_and(|plugin| plugin.is_loading());
            return Some(ScannedPlugin {
                stale,
                ..ScannedPlugin::current(fallback.clone())
            });
        }
        current.cloned().map(ScannedPlugin::current)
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
                self.named = Some(Named::by(&manifest, &file.path.file));
                let script = manifest.script.as_ref();
                self.script_file = script.map(|name| absolute_from(&file.folder, name.as_ref()));
                self.alias_share.want(manifest.alias_weight);
                Some(manifest)
            }
            Err(problem) => {
                self.named = None;
                let problems = Vec::from_iter((!file.belongs_to_npm()).then_some(problem));
                self.replace(None, problems);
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
