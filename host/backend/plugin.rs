//! A plugin as it was loaded, before any setting or grant applies.

use std::sync::Arc;

use super::{Backend, McpServer};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::model::{
    Config, Dependency, FileLayout, LimitChanges, ManifestPath, PluginKind, PluginMetadata,
    PluginRequest, ToolDefinition,
};
use crate::schema::Schema;

/// One version of a plugin: what its manifest and its code say between them.
pub(crate) struct Plugin {
    pub(crate) name: Name,
    /// A native tool has no manifest.
    pub(crate) manifest: Option<ManifestPath>,
    pub(crate) about: PluginMetadata,
    /// Whether its tools start switched on.
    pub(crate) enabled: bool,
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) request: PluginRequest,
    pub(crate) layout: FileLayout,
    pub(crate) config: Config,
    pub(crate) config_schema: Option<Schema>,
    pub(crate) limits: LimitChanges,
    pub(crate) state: LoadState,
    /// The MCP server whose tools it offers, if it is of that kind.
    pub(crate) server: Option<Arc<McpServer>>,
    /// Its tools are those that its server listed without the grant.
    pub(crate) is_provisional: bool,
    /// Whether one call can leave state in memory for the next.
    pub(crate) keeps_state: bool,
    /// Whether an earlier version will serve in its place if its code turns out not to compile.
    pub(crate) has_fallback: bool,
    /// Until the plugin is loaded, these are placeholders for the tools that the manifest names.
    pub(crate) tools: Vec<Arc<ToolDefinition>>,
}

/// How far loading a plugin has come.
pub(crate) enum LoadState {
    /// Its tools are known, and can be run.
    Loaded(Arc<dyn Backend>),
    /// Its code has yet to run and describe itself.
    Loading(Arc<dyn Backend>),
    /// It cannot be loaded, for this reason.
    Broken(String),
}

impl Plugin {
    /// The backend that runs its tools, once it is loaded.
    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        match &self.state {
            LoadState::Loaded(backend) => Some(backend),
            LoadState::Loading(_) | LoadState::Broken(_) => None,
        }
    }

    /// Identifies its code together with its assets.
    pub(crate) fn digest(&self) -> Option<Digest> {
        let code = match &self.state {
            LoadState::Loaded(backend) | LoadState::Loading(backend) => backend.digest(),
            LoadState::Broken(_) => None,
        };
        code.map(|code| self.layout.digest(code))
    }

    /// What its code is, if that could be read.
    pub(crate) fn kind(&self) -> Option<PluginKind> {
        match &self.state {
            LoadState::Loaded(backend) | LoadState::Loading(backend) => Some(backend.kind()),
            LoadState::Broken(_) => self.server.as_ref().map(|server| server.kind()),
        }
    }

    /// A local server and an embedder's closure are not.
    pub(crate) fn is_sandboxed(&self) -> bool {
        self.manifest.is_some() && !self.is_local_server()
    }

    /// Whether it is a process that the operator file starts, outside the sandbox.
    pub(crate) fn is_local_server(&self) -> bool {
        self.server
            .as_ref()
            .is_some_and(|server| !server.is_sandboxed())
    }

    pub(crate) fn is_loading(&self) -> bool {
        matches!(self.state, LoadState::Loading(_))
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.backend().is_some()
    }
}
