//! MCP servers: an npm package in the sandbox, a remote server, or a process that the operator file names.
//!
//! `client` speaks the protocol, over a channel that each of the three supplies. `server` keeps the record of a
//! server's tools, which is all that the catalogue needs, so listing them starts nothing.

mod client;
mod header_parameters;
mod local;
mod package;
mod process;
mod record;
mod remote;
mod server;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::ToolCall;
pub(crate) use self::server::{ListState, ListTerms, McpServer, ServerSpec};
use super::mcp_format::export_of;
use super::{Backend, Export, Exports, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{FolderAccess, InstanceMode, PluginKind, ServerTools};

pub(super) struct McpBackend {
    server: Arc<McpServer>,
    /// The recorded tools, as they were when the plugin was loaded.
    tools: Option<ServerTools>,
    /// For each tool, the position of the server's own among `tools`.
    positions: BTreeMap<Name, usize>,
}

impl McpBackend {
    pub(super) fn new(server: Arc<McpServer>, tools: Option<ServerTools>) -> Self {
        Self {
            server,
            tools,
            positions: BTreeMap::new(),
        }
    }
}

impl Backend for McpBackend {
    fn kind(&self) -> PluginKind {
        self.server.kind()
    }

    fn exports(&self, manifest: &Manifest) -> Result<Option<Exports>, String> {
        let Some(tools) = &self.tools else {
            return Ok(None);
        };
        // Servers are written to take calls side by side, but not for two copies to share a file.
        let mut folders = manifest.capabilities.folders.values();
        let shares_files = folders.any(|access| *access == FolderAccess::Write);
        let to_export = |tool| {
            let mut export = export_of(tool);
            export.hints = tool.annotations.clone().unwrap_or_default();
            export.keys.concurrency_safe = (!shares_files).then_some(true);
            export
        };
        Ok(Some(Exports::of_server(tools.iter().map(to_export))))
    }

    fn set_instance_mode(&mut self, mode: Option<InstanceMode>) -> Result<bool, String> {
        Ok(self.server.is_sandboxed() && mode != Some(InstanceMode::Fresh))
    }

    fn bind(
        &mut self,
        tool: &Name,
        export: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        RefusedKey::check_not_a_command(written)?;
        let mut tools = self.tools.iter().flat_map(|tools| tools.iter());
        let position = tools.position(|tool| tool.name == export.name);
        self.positions
            .extend(position.map(|position| (tool.clone(), position)));
        Ok(Some(format!(
            "Mcp({}, {:?})",
            self.server.identity(),
            export.name
        )))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let call = ToolCall {
            tools: self.tools.clone().unwrap_or_default(),
            position: self.positions[request.tool],
            arguments: request.arguments,
        };
        Box::pin(self.server.call(call, request.invocation, request.permits))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        None
    }

    fn digest(&self) -> Option<Digest> {
        self.server.digest()
    }

    fn is_prepared(&self) -> bool {
        self.server.is_prepared()
    }

    fn prepare(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.server.prepare())
    }

    fn prepare_ahead(&self) -> Option<BoxFuture<'static, Result<(), String>>> {
        self.server.prepare_ahead()
    }
}
