//! One MCP server with the record of its tools. It outlasts edits to its manifest that leave it the same server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use super::client::ToolCall;
use super::local::Local;
use super::package::{Package, PackageSpec};
use super::record::Recorder;
use super::remote::Remote;
use crate::backend::mcp_format::unwrap_server_result;
use crate::backend::setback::Setback;
use crate::backend::{GuestContext, Invocation, Outcome, Permits, Sandbox};
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::base::name::Name;
use crate::config::{LocalServer, Manifest, McpKeys, ServerUrl};
use crate::model::{
    AssetFolder, CallError, ErrorCode, FileLayout, Limits, ListEvent, LogEntry, LogPolicy, Output,
    PluginKind, Rights, ToolRecord,
};
use crate::policy::Redactor;
use crate::store::{RecordKey, Store};

/// A remote that is down is usually back before long, so it is asked again at least this often.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Which server a plugin has. Two that are equal are the same server.
#[derive(Clone, PartialEq)]
pub(crate) enum ServerSpec {
    Package(PackageSpec),
    Remote(ServerUrl),
    Local(LocalServer),
}

impl ServerSpec {
    /// The server that `keys`, the `mcp` of `manifest`, name.
    pub(crate) fn of(manifest: &Manifest, keys: &McpKeys) -> Self {
        match &keys.url {
            Some(url) => Self::Remote(url.clone()),
            None => Self::Package(PackageSpec::new(manifest, keys)),
        }
    }
}

enum Transport {
    Package(Package),
    Remote(Remote),
    Local(Local),
}

/// Whether a server's tools are known.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ListState {
    /// They are on record, from a listing that had the grant.
    Recorded,
    /// The server should be asked now.
    Wanted,
    /// Nothing more can be learnt without the grant.
    AwaitsGrant,
    /// The last listing failed, for this reason.
    Failed(String),
}

/// What a server is given while it lists its tools.
pub(crate) struct ListTerms {
    /// `None` while its plugin waits for a grant.
    pub(crate) rights: Option<Arc<Rights>>,
    pub(crate) limits: Limits,
    pub(crate) read_only: bool,
    pub(crate) redactor: Option<Arc<Redactor>>,
}

pub(crate) struct McpServer {
    plugin: Name,
    spec: ServerSpec,
    assets: Vec<AssetFolder>,
    transport: Transport,
    recorder: Arc<Recorder>,
    listing: Mutex<Listing>,
}

/// The attempts to list the tools for the first time.
#[derive(Default)]
struct Listing {
    is_running: bool,
    /// The last one failed, with these rights.
    failure: Option<(Setback, Option<Arc<Rights>>)>,
}

impl McpServer {
    /// The server of `plugin`, whose package is among `assets`. This reads its record, and so may block.
    pub(crate) fn new(
        plugin: Name,
        spec: ServerSpec,
        assets: Vec<AssetFolder>,
        sandbox: &Arc<Sandbox>,
        store: &Arc<dyn Store>,
    ) -> Arc<Self> {
        let sandbox = sandbox.clone();
        let (identity, transport) = match spec.clone() {
            ServerSpec::Package(package) => {
                let digest = FileLayout::digest_with(package_code(), &assets);
                let identity = json!([plugin, digest, package.keys, package.asked_variables]);
                (
                    identity,
                    Transport::Package(Package::new(package, &assets, digest, sandbox)),
                )
            }
            ServerSpec::Remote(address) => (
                json!([plugin, address]),
                Transport::Remote(Remote { address, sandbox }),
            ),
            ServerSpec::Local(entry) => {
                let identity = json!([plugin, entry.command, entry.env]);
                (
                    identity,
                    Transport::Local(Local::new(plugin.clone(), entry)),
                )
            }
        };
        let key = RecordKey {
            plugin: plugin.clone(),
            server: Digest::of(identity.to_string()),
        };
        Arc::new(Self {
            plugin,
            spec,
            assets,
            transport,
            recorder: Arc::new(Recorder::new(key, store.clone())),
            listing: Mutex::default(),
        })
    }

    /// Whether [`Self::new`] would make the same server of these.
    pub(crate) fn is_for(&self, plugin: &Name, spec: &ServerSpec, assets: &[AssetFolder]) -> bool {
        self.plugin == *plugin && self.spec == *spec && self.assets == assets
    }

    pub(in crate::backend) fn kind(&self) -> PluginKind {
        match self.transport {
            Transport::Package(_) => PluginKind::NpmServer,
            Transport::Remote(_) => PluginKind::RemoteServer,
            Transport::Local(_) => PluginKind::LocalServer,
        }
    }

    /// Whether nothing of it runs on this machine outside the sandbox.
    pub(crate) fn is_sandboxed(&self) -> bool {
        !matches!(self.transport, Transport::Local(_))
    }

    pub(crate) fn record(&self) -> Option<Arc<ToolRecord>> {
        self.recorder.record()
    }

    /// Reads the record again, since another process may have changed it. This blocks.
    pub(crate) fn refresh_record(&self) {
        self.recorder.refresh();
    }

    /// How things stand for a plugin that has `rights`.
    pub(crate) fn list_state(&self, rights: Option<&Arc<Rights>>) -> ListState {
        let record = self.record();
        if record.as_ref().is_some_and(|record| !record.is_provisional) {
            return ListState::Recorded;
        }
        let listing = self.listing.lock();
        let failure = listing.failure.as_ref();
        let setback = failure.filter(|(_, tried)| tried.as_ref() == rights);
        let can_rehearse = matches!(self.transport, Transport::Package(_)) && record.is_none();
        match (rights, setback) {
            (Some(_), Some((setback, _))) => ListState::Failed(setback.cause.clone()),
            (Some(_), None) => ListState::Wanted,
            (None, None) if can_rehearse => ListState::Wanted,
            (None, _) => ListState::AwaitsGrant,
        }
    }

    /// When to list again, if the last listing with a grant failed.
    pub(crate) fn retry_at(&self) -> Option<Instant> {
        let listing = self.listing.lock();
        let (setback, _) = listing
            .failure
            .as_ref()
            .filter(|(_, rights)| rights.is_some())?;
        Some(setback.retry_at())
    }

    /// The work of recording the tools, if that is wanted or due again. Only the first to ask is given it.
    pub(crate) fn list_for_record(
        self: &Arc<Self>,
        terms: ListTerms,
    ) -> Option<BoxFuture<'static, ()>> {
        let is_due = match self.list_state(terms.rights.as_ref()) {
            ListState::Wanted => true,
            ListState::Failed(_) => self.retry_at().is_some_and(|time| time <= Instant::now()),
            ListState::Recorded | ListState::AwaitsGrant => false,
        };
        if !is_due || std::mem::replace(&mut self.listing.lock().is_running, true) {
            return None;
        }
        let server = self.clone();
        Some(Box::pin(async move {
            let rights = terms.rights.clone();
            let outcome = server.list_and_record(terms).await;
            let mut listing = server.listing.lock();
            let last = listing.failure.take().map(|(setback, _)| setback);
            let after_last = |cause| Setback::after(last.as_ref(), cause, MAX_RETRY_AFTER);
            listing.failure = outcome.err().map(|cause| (after_last(cause), rights));
            listing.is_running = false;
        }))
    }

    /// Asks the server for its tools now. If they differ from the record, they are held back in it.
    pub(crate) async fn list_and_record(
        &self,
        terms: ListTerms,
    ) -> Result<Arc<ToolRecord>, String> {
        let event = match (&self.transport, terms.rights.is_some()) {
            (Transport::Package(package), false) => {
                let rehearsed = package.snapshots.list_in_rehearsal().await;
                rehearsed.map_err(|error| error.message)?
            }
            _ => self.list(terms).await?,
        };
        let recorded = self.recorder.note(event, None).await;
        recorded.map_err(|error| {
            tracing::warn!("{error}");
            "its tools cannot be recorded: the operator should look at the host's messages"
                .to_owned()
        })
    }

    /// Makes the tools of `event` the ones on offer, and logs `entry` for that.
    pub(crate) async fn accept(
        &self,
        event: ListEvent,
        entry: (LogEntry, LogPolicy),
    ) -> Result<(), Error> {
        self.recorder.note(event, Some(entry)).await.map(drop)
    }

    async fn list(&self, terms: ListTerms) -> Result<ListEvent, String> {
        self.prepare().await?;
        let timeout = terms.limits.timeout;
        let invocation = Arc::new(Invocation::new(GuestContext {
            rights: terms.rights.unwrap_or_default(),
            limits: terms.limits,
            read_only: terms.read_only,
            redactor: terms.redactor,
            ..GuestContext::for_describing(timeout.0)
        }));
        let listing = async {
            match &self.transport {
                Transport::Package(package) => package.list(invocation.clone()).await,
                Transport::Remote(remote) => remote.list(invocation.clone()).await,
                Transport::Local(local) => local.list(invocation.clone()).await,
            }
        };
        let error = match tokio::time::timeout(timeout.0, listing).await {
            Ok(Ok(tools)) => return Ok(ListEvent::Listed(tools)),
            Ok(Err(error)) if Instant::now() < invocation.context.deadline => error,
            _ => {
                let late = format!(
                    "the server did not list its tools within the {timeout} of `limits.timeout`"
                );
                invocation.with_last_words(ErrorCode::Timeout.because(late))
            }
        };
        Err(invocation.explain_outside_call(&error))
    }

    /// Identifies the server, for approvals.
    pub(super) fn identity(&self) -> Digest {
        self.recorder.key.server
    }

    /// Identifies the code apart from the assets. A package is all assets, and the others have no code here.
    pub(super) fn digest(&self) -> Option<Digest> {
        matches!(self.transport, Transport::Package(_)).then(package_code)
    }

    pub(super) fn is_prepared(&self) -> bool {
        match &self.transport {
            Transport::Package(package) => package.snapshots.is_ready(),
            Transport::Remote(_) => true,
            Transport::Local(local) => local.is_running(),
        }
    }

    pub(super) async fn prepare(&self) -> Result<(), String> {
        match &self.transport {
            Transport::Package(package) => package.snapshots.get().await.map(drop),
            Transport::Remote(_) => Ok(()),
            Transport::Local(local) => local.start().await,
        }
    }

    pub(super) fn prepare_ahead(&self) -> Option<BoxFuture<'static, Result<(), String>>> {
        match &self.transport {
            Transport::Package(package) => package.snapshots.make_ahead(),
            Transport::Remote(_) | Transport::Local(_) => None,
        }
    }

    pub(super) async fn call(
        &self,
        call: ToolCall,
        invocation: Arc<Invocation>,
        permits: Permits,
    ) -> Outcome {
        let (result, _permits) = self.send(call, invocation.clone(), permits).await?;
        let output = invocation.parse_output(result, Output::default()).await?;
        unwrap_server_result(output).map_err(|error| invocation.real_cause(error))
    }

    /// Gives the result as JSON, with the call's turn.
    async fn send(
        &self,
        call: ToolCall,
        invocation: Arc<Invocation>,
        permits: Permits,
    ) -> Result<(Bytes, Permits), CallError> {
        let recorder = &self.recorder;
        match &self.transport {
            Transport::Package(package) => {
                package
                    .call(call, invocation, permits, recorder.clone())
                    .await
            }
            Transport::Remote(remote) => {
                Ok((remote.call(call, invocation, recorder).await?, permits))
            }
            Transport::Local(local) => Ok((local.call(call, invocation, recorder).await?, permits)),
        }
    }
}

/// The engine is the host's, so a new release of Toolbay leaves a package's digest and its pins as they are.
fn package_code() -> Digest {
    Digest::of("mcp.package")
}
