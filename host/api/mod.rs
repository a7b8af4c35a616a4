//! The facade through which embedders and front ends reach everything else.
//!
//! [`Host`] owns the running parts and acts as the operator. [`Access`] is a host seen by one
//! principal. It and the executor check every permission, so front ends cannot disagree about who
//! may do what. Both handles give out plain data, never the catalogue itself.

mod access;
mod approvals;
mod audit;
mod authentication;
#[cfg(feature = "cli")]
pub(crate) mod authoring;
mod background;
#[cfg(feature = "cli")]
mod backup;
mod batch;
mod builder;
#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
mod compiler_process;
mod config;
mod deferred;
mod errors;
#[cfg(feature = "cli")]
mod folder_bindings;
mod grants;
mod info;
#[cfg(feature = "install")]
pub(crate) mod install;
#[cfg(feature = "http")]
mod oidc;
mod operator;
#[cfg(feature = "http")]
mod overview;
mod reloader;
mod reply;
mod scan_pace;
mod semantic_search;
#[cfg(feature = "cli")]
mod server_tools;
mod switches;
mod tools;
mod typed_secrets;
mod watcher;

use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

pub use self::access::Access;
pub(crate) use self::authentication::OperatorToken;
use self::background::BackgroundTasks;
#[cfg(feature = "cli")]
pub(crate) use self::backup::{Restoration, back_up};
pub use self::builder::HostBuilder;
#[cfg(feature = "cli")]
pub(crate) use self::check::{CheckReport, Checker};
#[cfg(feature = "cli")]
pub(crate) use self::compiler_process::run_if_compiler_process;
pub use self::grants::GrantPreview;
#[cfg(feature = "http")]
pub(crate) use self::oidc::{SignInError, SignInOffer};
use self::reloader::Reloader;
pub(crate) use self::reply::Reply;
use self::semantic_search::SemanticSearch;
pub(crate) use self::tools::{CatalogVersion, OutputShape};
#[cfg(feature = "cli")]
pub(crate) use self::typed_secrets::TypedSecret;
pub use crate::backend::NativeTool;
use crate::backend::{Compilation, Sandbox};
use crate::base::budget::MemoryBudget;
use crate::base::error::Error;
use crate::base::name::Name;
use crate::base::places::Places;
use crate::base::units::Size;
use crate::catalog::{Snapshot, Thoroughness};
use crate::executor::Executor;
use crate::model::{Call, CallResult, Limits};

/// A running tool host. Cheap to clone; the last clone to be dropped writes out the statistics.
///
/// Its methods act as the operator, who may do anything. [`Host::access`] acts for anyone else.
///
/// Methods that are not `async` may wait for the disk, or for another process that holds the state.
#[derive(Clone)]
pub struct Host(Arc<HostInner>);

/// What the clones of a [`Host`] share.
struct HostInner {
    executor: Arc<Executor>,
    reloader: Arc<Reloader>,
    sandbox: Arc<Sandbox>,
    semantic_search: Arc<SemanticSearch>,
    #[cfg(feature = "http")]
    signing_keys: Arc<oidc::KeyCache>,
    #[cfg(feature = "http")]
    code_flow: oidc::CodeFlow,
    /// Held only so that dropping the last clone stops them.
    _background_tasks: BackgroundTasks,
    /// Held only so that dropping the last clone sends the last spans.
    #[cfg(feature = "otlp")]
    _exporter: Option<crate::net::Exporter>,
}

impl Host {
    /// Starts to set up a host. With nothing chosen, it uses the same per-user places as the `toolbay` command.
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Runs a tool. Every failure is a result, and dropping the future stops the tool.
    ///
    /// It also takes `search_tools` and `call_tool`, whose result names the tool that it reached.
    pub async fn call(&self, call: Call) -> CallResult {
        let mut result = self.call_reserved(call).await;
        // The caller may keep the result for as long as it likes, so it no longer counts as the host's.
        drop(result.take_reservation());
        result
    }

    /// Like [`Self::call`], but a large output still holds its part of the memory budget. Others wait
    /// for that, so the result must be written out without waiting for any client.
    async fn call_reserved(&self, call: Call) -> CallResult {
        match self.unwrap_call_tool(call) {
            Ok(call) if call.name == Name::SEARCH_TOOLS => Box::pin(self.search_tools(call)).await,
            Ok(call) => self.0.executor.call(call).await,
            Err(refused) => *refused,
        }
    }

    /// Reads the manifests and the operator file again now, as a watching host does by itself.
    pub fn reload(&self) {
        self.0.reloader.rescan(Thoroughness::Full);
    }

    /// Waits until every plugin that must run to describe itself has done so, or has failed to.
    pub async fn loaded(&self) {
        self.0.executor.catalog.loaded().await;
    }

    /// Waits until the tool or plugin of this name has loaded, or nothing is loading any more.
    pub(crate) async fn loaded_for(&self, name: &str) {
        let has_loaded = |snapshot: &Snapshot| {
            let plugin_of_tool = snapshot.tool(name).map(|tool| &tool.resolved);
            let plugin = snapshot.plugins.get(name).or(plugin_of_tool);
            plugin.is_some_and(|plugin| !plugin.is_loading())
        };
        self.0.executor.catalog.loaded_until(has_loaded).await;
    }

    /// A receiver that is marked changed whenever tools, settings or problems change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.executor.catalog.changes()
    }

    /// Writes out the statistics and the call log now. They are also written several times a second.
    pub fn flush(&self) -> Result<(), Error> {
        self.0.executor.flush()
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.0.executor.catalog.current()
    }

    /// The budget for requests, outputs and replies.
    pub(crate) fn buffers(&self) -> &Arc<MemoryBudget> {
        &self.0.executor.buffers
    }

    /// The folders and files that this host uses.
    pub(crate) fn places(&self) -> &Places {
        &self.0.executor.places
    }

    /// Whether the state is in a database that cannot be reached just now.
    pub(crate) fn has_lost_state(&self) -> bool {
        self.0.executor.state_contact.is_lost()
    }

    /// An id that all the replicas on one database share, and that no caller knows.
    pub(crate) fn installation_id(&self) -> Option<&str> {
        self.0.executor.store.installation_id()
    }

    /// Whether the operator file is `locked`, so that grants and config are changed only there.
    pub(crate) fn is_locked(&self) -> bool {
        self.snapshot().operator.locked
    }

    /// The largest `arguments` limit of any tool, and at least the default. Front ends size their
    /// input buffers by it.
    pub(crate) fn largest_arguments_limit(&self) -> Size {
        self.snapshot()
            .tools
            .iter()
            .map(|tool| tool.policy.limits.arguments)
            .fold(Limits::DEFAULT.arguments, Size::max)
    }

    /// The most that the operator file lets any tool's `arguments` limit be.
    pub(crate) fn arguments_ceiling(&self) -> Size {
        self.snapshot().operator.ceilings().arguments
    }

    /// Compiles each component that is not in the cache yet. Failures show among the problems.
    pub(crate) async fn compile_all(&self) {
        self.0.reloader.compile_all().await;
    }

    /// Finds the components that could never run, without compiling them. They show among the problems.
    pub(crate) async fn verify_all(&self) {
        self.0.reloader.verify_all().await;
    }

    /// The components that are being compiled.
    pub(crate) fn compiling(&self) -> watch::Receiver<Vec<Compilation>> {
        self.0.sandbox.compiling()
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("manifests", &self.places().manifests)
            .finish_non_exhaustive()
    }
}
