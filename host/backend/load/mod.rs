//! Making a plugin from its manifest and its backend, in the same way for every kind.
//!
//! The code says what it exports, and the manifest says which of that to offer, and how. Where both
//! give a key, the manifest wins.

mod advice;
mod export;
mod tools;

use std::sync::Arc;

pub(crate) use self::export::{Export, Exports};
pub(crate) use self::tools::RefusedKey;
use self::tools::{ToolLoader, placeholders};
use super::{Backend, LoadState, Plugin, WasmSource, backend_for};
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::config::Manifest;
use crate::model::{
    AssetFolder, FileLayout, ManifestPath, PluginMetadata, PluginRequest, ToolDefinition,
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

/// Makes the plugin of a manifest file, and says what is wrong with it.
///
/// `source` and `assets` are what the manifest names, or why that cannot be had. A plugin that cannot
/// be loaded is still given, as broken, so that listings can show it.
pub(crate) fn load_plugin(
    manifest: Manifest,
    path: &ManifestPath,
    document: &Document,
    source: Result<Arc<WasmSource>, String>,
    assets: Result<Vec<AssetFolder>, String>,
) -> (Plugin, Vec<Problem>) {
    let layout = FileLayout {
        mounts: manifest.mounts.clone(),
        assets: assets.clone().unwrap_or_default(),
    };
    let mut budget = Budget::new();
    let config_schema = manifest
        .config_schema
        .clone()
        .map(|schema| Schema::compile_within(schema, &mut budget))
        .transpose();
    let loaded = match (&config_schema, source, assets) {
        (Err(error), ..) => Err(KeyPath::of("config_schema").error(error)),
        (_, Err(error), _) => Err(component_key(&manifest).error(error)),
        (.., Err(error)) => Err(KeyPath::of("assets").error(error)),
        (_, Ok(source), Ok(_)) => check_pin(&manifest, &source, &layout)
            .and_then(|()| load_contents(&manifest, backend_for(source), &mut budget)),
    };

    let mut problems = Vec::new();
    let mut contents = loaded.unwrap_or_else(|error| {
        problems.push(document.error(&error));
        Contents::without_tools(&manifest, LoadState::Broken(error.to_string()))
    });
    if let Ok(Some(schema)) = &config_schema {
        for violation in &schema.bad_defaults {
            let message = advice::bad_default(&manifest.name, violation);
            contents
                .warnings
                .push(KeyPath::of("config_schema").error(message));
        }
    }
    let warnings = contents.warnings.iter().take(MAX_WARNINGS);
    problems.extend(warnings.map(|warning| document.warning(warning)));

    let plugin = Plugin {
        manifest: Some(path.clone()),
        config_schema: config_schema.ok().flatten(),
        layout,
        ..assemble(manifest, contents)
    };
    (plugin, problems)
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
    source: &WasmSource,
    layout: &FileLayout,
) -> Result<(), KeyError> {
    let digest = layout.digest(source.digest);
    if manifest.sha256.is_none_or(|pinned| pinned == digest) {
        return Ok(());
    }
    let message = if layout.assets.is_empty() {
        format!("the component's digest is {digest}: restore the pinned file, or update the pin")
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
        return Err(component_key(manifest).error(failure));
    }
    let keeps_state = backend
        .set_instance_mode(manifest.instance)
        .map_err(|error| KeyPath::of("instance").error(error))?;
    let exports = backend
        .exports(manifest)
        .map_err(|error| component_key(manifest).error(error))?;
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
            warnings.push(component_key(manifest).error(reason));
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

/// Where a problem with the code is reported: at `component` if the manifest has that key.
fn component_key(manifest: &Manifest) -> KeyPath {
    match manifest.component {
        Some(_) => KeyPath::of("component"),
        None => KeyPath::default(),
    }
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
        has_fallback: false,
        tools: contents.tools.into_iter().map(Arc::new).collect(),
    }
}
