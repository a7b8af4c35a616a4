//! Loading and running each kind of plugin.
//!
//! A kind of plugin is a folder here with an implementation of [`Backend`]. The later layers use only
//! that trait. `load` turns what a backend exports into tools, `wasm` is the sandbox that the
//! WebAssembly kinds share, and `capability` enforces rights inside that sandbox.

mod capability;
mod command;
mod component;
mod denial;
mod description;
mod extism;
mod hyper_mcp;
mod invocation;
mod javascript;
mod kept;
mod load;
mod mcp;
mod mcp_format;
mod native;
mod payload;
mod plugin;
mod script;
mod setback;
mod stdio;
mod toolbay;
mod wasm;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

pub(crate) use self::capability::{Callee, Caller, NestedCalls};
pub(crate) use self::denial::Denial;
use self::invocation::CurrentInvocation;
pub(crate) use self::invocation::{GuestContext, Invocation};
pub(crate) use self::kept::StateOwner;
pub(crate) use self::load::{Code, load_local_server, load_plugin};
use self::load::{Export, Exports, RefusedKey};
pub(crate) use self::mcp::{ListState, ListTerms, McpServer, ServerSpec};
pub use self::native::NativeTool;
pub(crate) use self::plugin::{LoadState, Plugin};
pub(crate) use self::script::{Script, ScriptEntry, ScriptProgress, ScriptSpec};
pub(crate) use self::wasm::{
    Compilation, Interface, Kind, Progress, Sandbox, WasmSource, inspect, own_program,
    run_as_compiler,
};
use crate::base::digest::Digest;
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{CallError, InstanceMode, Output, PluginKind};

/// The backend for a plugin whose code is a WebAssembly file. Each such kind has a line here.
fn backend_for(source: Arc<WasmSource>) -> Box<dyn Backend> {
    match source.interface().kind {
        Kind::Plugin => Box::new(toolbay::ToolbayPlugin::new(source)),
        Kind::Plain => Box::new(component::PlainComponent::new(source)),
        Kind::Command => Box::new(command::Command::new(source)),
        Kind::Extism => Box::new(extism::ExtismPlugin::new(source)),
        Kind::HyperMcp(version) => Box::new(hyper_mcp::HyperMcpPlugin::new(source, version)),
    }
}

/// What running a tool gives.
pub(crate) type Outcome = Result<Output, CallError>;

/// The code of one version of one plugin, and the way to run it.
///
/// Loading calls [`Self::exports`], and then [`Self::bind`] for each tool that the manifest makes of
/// them. From then on the backend is shared, and [`Self::run`] is called for each call.
pub(crate) trait Backend: Send + Sync {
    fn kind(&self) -> PluginKind;

    /// What the code offers as tools, or `None` if it must first run to [describe](Self::describe) itself.
    fn exports(&self, manifest: &Manifest) -> Result<Option<Exports>, String>;

    /// Takes note of the manifest's `instance`, and says whether one call can then leave state for the next.
    ///
    /// Only a backend that can call an instance twice overrides this.
    fn set_instance_mode(&mut self, mode: Option<InstanceMode>) -> Result<bool, String> {
        if mode == Some(InstanceMode::Kept) {
            return Err(
                "a WASI command ends with each call, so it has no instance to keep: remove the key"
                    .to_owned(),
            );
        }
        Ok(false)
    }

    /// Notes that calls of `tool` go to `export`. `written` has the keys that the manifest gives the tool.
    ///
    /// The text that this gives identifies what the tool runs within the code. Stored approvals are
    /// tied to it, so its form must not change.
    fn bind(
        &mut self,
        tool: &Name,
        export: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey>;

    /// Runs one call, with the rights and the deadline of its invocation. Dropping the future stops the tool.
    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome>;

    /// The WebAssembly that must be compiled before a call can start, if there is any.
    fn source(&self) -> Option<&Arc<WasmSource>>;

    /// The work after which [`Self::exports`] has an answer. Only the first to ask is given it.
    fn describe(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Rewrites other accepted spellings of `arguments` to those of the tool's schema, before validation.
    fn normalize(&self, _tool: &Name, _arguments: &mut Value) {}

    /// Identifies the code, for pins, approvals and the log.
    fn digest(&self) -> Option<Digest> {
        self.source().map(|source| source.digest)
    }

    /// The files that its code was read from, if only loading it can tell which those are.
    fn source_files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// Whether a call can start without waiting for [`Self::prepare`].
    fn is_prepared(&self) -> bool {
        self.source().is_none_or(|source| source.is_prepared())
    }

    /// Does the slow work that no call's deadline should pay for, such as compiling.
    fn prepare(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async {
            if let Some(source) = self.source() {
                source.prepare().await?;
            }
            Ok(())
        })
    }

    /// The work of filling the cache before any call needs it. Only the first to ask is given it.
    fn prepare_ahead(&self) -> Option<BoxFuture<'static, Result<(), String>>> {
        self.source()?.compile_ahead()
    }

    /// Why the code will never run, once that is known.
    fn failure(&self) -> Option<&str> {
        self.source()?.failure()
    }
}

/// A call that has been admitted, with valid arguments.
pub(crate) struct RunRequest<'a> {
    pub(crate) tool: &'a Name,
    pub(crate) arguments: Parsed,
    pub(crate) invocation: Arc<Invocation>,
    /// The call's turn. A backend holds these until the tool has really stopped, which can be a
    /// moment after its future is dropped.
    pub(crate) permits: Permits,
}

/// What the executor has set aside for a call. Dropping it lets another call start.
pub(crate) type Permits = Box<dyn Send + Sync>;
