//! Making a plugin from its manifest and its backend, in the same way for every kind.
//!
//! The code says what it exports, and the manifest says which of that to offer, and how. Where both
//! give a key, the manifest wins.

mod advice;
mod export;
mod server_tools;
mod tools;

use std::mem;
use std::sync::Arc;

pub(crate) use self::export::{Export, Exports};
pub(crate) use self::tools::RefusedKey;
use self::tools::{ToolLoader, placeholders};
use super::mcp::McpBackend;
use super::script::ScriptBackend;
use super::{Backend, LoadState, McpServer, Plugin, Script, WasmSource, backend_for};
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::config::{LocalServer, Manifest};
use crate::model::{
    AssetFolder, FileLayout, ManifestPath, PluginMetadata, PluginRequest, ToolDefinition,
    ToolRecord,
};
use crate::schema::{Budget, Schema};

const MAX_WARNINGS: usize = 20;

/// The parts of a plugin that depend on its code.
struct Contents {
    state: LoadState,
    keeps_state: bool,
    tools: Vec<ToolDefinition>,
    warnings: Vec<KeyError>,
}

/// What runs a plugin's tools.
#[derive(Clone)]
pub(crate) enum Code {
    Wasm(Arc<WasmSource>),
    Script(Arc<Script>),
    /// A server, with the record of its tools that the plugin is to be made from.
    Server(Arc<McpServer>, Option<Arc<ToolRecord>>),
}

impl Code {
    /// A backend that asks the code again to describe itself, if that has failed and it is time for another try.
    pub(crate) fn backend_to_retry(&self) -> Option<Arc<dyn Backend>> {
        let is_due = match self {
            Self::Wasm(source) => source.is_due_for_retry(),
            Self::Script(script) => script.is_due_for_retry(),
            // A server is asked with its rights, which only a snapshot has.
            Self::Server(..) => false,
        };
        is_due.then(|| self.clone().into_backend().into())
    }

    fn into_backend(self) -> Box<dyn Backend> {
        match self {
            Self::Wasm(source) => backend_for(source),
            Self::Script(script) => Box::new(ScriptBackend::new(script)),
            Self::Server(server, record) => {
                let tools = record.map(|record| record.accepted.clone());
                Box::new(McpBackend::new(server, tools))
            }
        }
    }
}

/// Makes the plugin of a manifest file, and says what is wrong with it.
///
/// `code` and `assets` are what the manifest names, or why that cannot be had. A plugin that cannot
/// be loaded is still given, as broken, so that listings can show it.
pub(crate) fn load_plugin(
    manifest: Manifest,
    path: &ManifestPath,
    document: &Document,
    code: Result<Code, KeyError>,
    assets: Result<Vec<AssetFolder>, KeyError>,
) -> (Plugin, Vec<Problem>) {
    let (plugin, faults) = load(manifest, path, code, assets);
    let error = faults.error.iter().map(|error| document.error(error));
    let warnings = faults
        .warnings
        .iter()
        .map(|warning| document.warning(warning));
    (plugin, error.chain(warnings).collect())
}

/// Makes the plugin of the server that the operator file, which is at `path`, starts under this name.
pub(crate) fn load_local_server(
    name: &Name,
    entry: &LocalServer,
    path: &ManifestPath,
    code: Code,
) -> (Plugin, Vec<Problem>) {
    let manifest = Manifest {
        prefix: entry.prefix.clone(),
        ..Manifest::named(name.clone())
    };
    let (plugin, faults) = load(manifest, path, Ok(code), Ok(Vec::new()));
    let about_server = |fault: &KeyError| format!("`servers.{name}`: {}", fault.message);
    let error = faults
        .error
        .iter()
        .map(|error| Problem::error(&path.file, about_server(error)));
    let warnings = faults
        .warnings
        .iter()
        .map(|warning| Problem::warning(&path.file, about_server(warning)));
    (plugin, error.chain(warnings).collect())
}

/// What is wrong with a plugin.
struct Faults {
    /// Why it is broken.
    error: Option<KeyError>,
    warnings: Vec<KeyError>,
}

fn load(
    manifest: Manifest,
    path: &ManifestPath,
    code: Result<Code, KeyError>,
    assets: Result<Vec<AssetFolder>, KeyError>,
) -> (Plugin, Faults) {
    let layout = FileLayout {
        mounts: manifest.mounts.clone(),
        assets: assets.clone().unwrap_or_default(),
    };
    let (server, record) = match code.clone() {
        Ok(Code::Server(server, record)) => (Some(server), record),
        Ok(Code::Wasm(_) | Code::Script(_)) | Err(_) => (None, None),
    };
    let mut budget = Budget::new();
    let config_schema = manifest
        .config_schema
        .clone()
        .map(|schema| Schema::compile_within(schema, &mut budget))
        .transpose();
    let loaded = match (&config_schema, code, assets) {
        (Err(error), ..) => Err(KeyPath::of("config_schema").error(error)),
        (_, Err(error), _) | (.., Err(error)) => Err(error),
        (_, Ok(code), Ok(_)) => {
            let backend = code.into_backend();
            check_pin(&manifest, &*backend, &layout)
                .and_then(|()| load_contents(&manifest, backend, &mut budget))
        }
    };

    let error = loaded.as_ref().err().cloned();
    let mut contents = loaded.unwrap_or_else(|error| {
        Contents::without_tools(&manifest, LoadState::Broken(error.to_string()))
    });
    let mut warnings = mem::take(&mut contents.warnings);
    if let Ok(Some(schema)) = &config_schema {
        for violation in &schema.bad_defaults {
            let message = advice::bad_default(&manifest.name, violation);
            warnings.push(KeyPath::of("config_schema").error(message));
        }
    }
    warnings.truncate(MAX_WARNINGS);

    let plugin = Plugin {
        manifest: Some(path.clone()),
        config_schema: config_schema.ok().flatten(),
        layout,
        server,
        is_provisional: record.is_some_and(|record| record.is_provisional),
        ..assemble(manifest, contents)
    };
    (plugin, Faults { error, warnings })
}

/// Makes a plugin that has no files, from a manifest that was built in memory.
pub(super) fn load_in_memory(
    manifest: Manifest,
    backend: Box<dyn Backend>,
) -> Result<Plugin, KeyError> {
    let contents = load_contents(&manifest, backend, &mut Budget::new())?;
    Ok(assemble(manifest, contents))
}

fn check_pin(
    manifest: &Manifest,
    backend: &dyn Backend,
    layout: &FileLayout,
) -> Result<(), KeyError> {
    let Some(digest) = backend.digest().map(|code| layout.digest(code)) else {
        return Ok(());
    };
    if manifest.sha256.is_none_or(|pinned| pinned == digest) {
        return Ok(());
    }
    let message = if manifest.script.is_some() {
        format!(
            "the digest of the script and all that it imports is {digest}: restore the pinned files, or update the pin"
        )
    } else if layout.assets.is_empty() {
        format!("the component's digest is {digest}: restore the pinned file, or update the pin")
    } else if manifest.mcp.is_some() {
        format!("the package's digest is {digest}: restore the pinned files, or update the pin")
    } else {
        format!(
            "the digest of the component and its assets is {digest}: restore the pinned files, or update the pin"
        )
    };
    Err(KeyPath::of("sha256").error(message))
}

fn load_contents(
    manifest: &Manifest,
    mut backend: Box<dyn Backend>,
    budget: &mut Budget,
) -> Result<Contents, KeyError> {
    if let Some(failure) = backend.failure() {
        return Err(manifest.code_key().error(failure));
    }
    let keeps_state = backend
        .set_instance_mode(manifest.instance)
        .map_err(|error| KeyPath::of("instance").error(error))?;
    let exports = backend
        .exports(manifest)
        .map_err(|error| manifest.code_key().error(error))?;
    let Some(exports) = exports else {
        return Ok(Contents::without_tools(
            manifest,
            LoadState::Loading(backend.into()),
        ));
    };

    let mut warnings = Vec::new();
    let offers_everything = manifest.tools.is_none() && manifest.defaults.export.is_none();
    if offers_everything {
        for reason in &exports.skipped {
            warnings.push(manifest.code_key().error(reason));
        }
    }
    let mut loader = ToolLoader {
        manifest,
        exports: &exports,
        backend: &mut *backend,
        budget,
    };
    let tools = loader.load_all(&mut warnings)?;
    Ok(Contents {
        state: LoadState::Loaded(backend.into()),
        keeps_state,
        tools,
        warnings,
    })
}

impl Contents {
    /// The contents of a plugin whose real tools are not known.
    fn without_tools(manifest: &Manifest, state: LoadState) -> Self {
        Self {
            state,
            keeps_state: false,
            tools: placeholders(manifest),
            warnings: Vec::new(),
        }
    }
}

fn assemble(manifest: Manifest, contents: Contents) -> Plugin {
    let dependencies = manifest.dependencies.iter();
    let tools = contents.tools.iter();
    let request = PluginRequest {
        capabilities: manifest.capabilities,
        dependencies: dependencies
            .map(|dependency| dependency.name.clone())
            .collect(),
        tools: tools
            .map(|tool| (tool.name.clone(), tool.restrictions()))
            .collect(),
    };
    Plugin {
        name: manifest.name,
        manifest: None,
        about: PluginMetadata {
            display_name: manifest.display_name,
            description: manifest.description,
            version: manifest.version,
            author: manifest.author,
            category: manifest.category,
            runtime: manifest.runtime,
        },
        enabled: manifest.enabled.unwrap_or(true),
        dependencies: manifest.dependencies,
        request,
        layout: FileLayout::default(),
        config: manifest.config,
        config_schema: None,
        limits: manifest.limits,
        state: contents.state,
        keeps_state: contents.keeps_state,
        server: None,
        is_provisional: false,
        has_fallback: false,
        tools: contents.tools.into_iter().map(Arc::new).collect(),
    }
}
