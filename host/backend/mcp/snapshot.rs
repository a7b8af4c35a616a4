//! The snapshot from which a package's server starts, since loading one from its files takes seconds.
//!
//! The server is first started as a rehearsal, with placeholders for its secrets and with no granted folder,
//! variable or network. What is kept of that depends on the plugin's `instance`:
//!
//! - A `kept` server must start as under Node. Its snapshot has its files compiled, and none of them run.
//! - A `fresh` one starts with each call, so its snapshot is of the rehearsal itself. That is right only if it
//!   looked for nothing that a real start would have had. Otherwise it gets the first kind.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::client::{Client, Era};
use super::package::{PackageSpec, Purpose, Server, Stdio};
use crate::backend::javascript::{Event, Program, booted_engine, image_key};
use crate::backend::wasm::{Image, Instance, Memory, failed};
use crate::backend::{GuestContext, Invocation, Sandbox};
use crate::base::digest::Digest;
use crate::base::tree::Tree;
use crate::model::{AssetFolder, CallError, FolderAccess, Limits, ListEvent, Mount, Rights};

/// How far the server in a snapshot has come.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Stage {
    /// None of it has run.
    Compiled,
    /// It has begun its conversation, and answered the requests up to `last_id`.
    Started { era: Era, last_id: u64 },
}

/// What a server's instances are made from.
pub(super) struct Start {
    pub(super) image: Arc<Image>,
    pub(super) stage: Stage,
}

/// Finds or makes the snapshot of one package.
pub(super) struct Snapshots {
    pub(super) spec: Arc<PackageSpec>,
    pub(super) sandbox: Arc<Sandbox>,
    assets: Vec<AssetFolder>,
    /// Of the package and any other assets.
    digest: Digest,
    start: OnceCell<Arc<Start>>,
    is_made_ahead: AtomicBool,
}

/// What came of a rehearsal.
struct Rehearsal {
    /// The tools that it listed.
    listed: Result<ListEvent, CallError>,
    trace: Option<Vec<u8>>,
    /// Its whole state, if that was asked for and can stand for any start.
    started: Option<(Memory, Stage)>,
}

impl Snapshots {
    pub(super) fn new(
        spec: PackageSpec,
        assets: Vec<AssetFolder>,
        digest: Digest,
        sandbox: Arc<Sandbox>,
    ) -> Self {
        Self {
            spec: Arc::new(spec),
            sandbox,
            assets,
            digest,
            start: OnceCell::new(),
            is_made_ahead: AtomicBool::new(false),
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.start.initialized()
    }

    /// The work goes on if the caller leaves, since others may wait for it.
    pub(super) async fn get(self: &Arc<Self>) -> Result<Arc<Start>, String> {
        if let Some(start) = self.start.get() {
            return Ok(start.clone());
        }
        let snapshots = self.clone();
        let work = tokio::spawn(async move {
            let start = snapshots.start.get_or_try_init(|| snapshots.find_or_make());
            start.await.cloned()
        });
        work.await
            .unwrap_or_else(|_| Err("the host is stopping".to_owned()))
    }

    /// The work of filling the cache before any call needs the snapshot. Only the first to ask is given it.
    pub(super) fn make_ahead(self: &Arc<Self>) -> Option<BoxFuture<'static, Result<(), String>>> {
        if self.is_made_ahead.swap(true, Ordering::Relaxed) {
            return None;
        }
        let snapshots = self.clone();
        Some(Box::pin(async move {
            let _turn = snapshots.sandbox.turn_in_background().await;
            if !snapshots.sandbox.engine_code()?.has_image(snapshots.key()) {
                snapshots.get().await?;
            }
            Ok(())
        }))
    }

    /// The tools that the server lists without its grant.
    pub(super) async fn list_in_rehearsal(self: &Arc<Self>) -> Result<ListEvent, CallError> {
        let start = self.get().await.map_err(failed)?;
        self.rehearse(&start.image, start.stage.clone(), false)
            .await?
            .listed
    }

    fn key(&self) -> Digest {
        image_key((self.digest, &self.spec))
    }

    async fn find_or_make(&self) -> Result<Arc<Start>, String> {
        let engine = self.sandbox.engine_code()?;
        let key = self.key();
        let ready = |image, stage| {
            Arc::new(Start {
                image: Arc::new(image),
                stage,
            })
        };
        if let Some(stage) = self.sandbox.read_note(key)
            && let Some(image) = engine.cached_image(key).await?
        {
            return Ok(ready(image, stage));
        }

        let booted = booted_engine(&self.sandbox).await?;
        match self.take(&booted).await {
            Ok((memory, stage)) => {
                self.check_unchanged().await?;
                let image = engine.new_image(memory, Some(key)).await?;
                self.sandbox.write_note(key, &stage);
                Ok(ready(image, stage))
            }
            // The real start has other limits, and says what is wrong if it fails too.
            Err(error) => {
                tracing::debug!("a package starts without a snapshot: {}", error.message);
                Ok(Arc::new(Start {
                    image: booted,
                    stage: Stage::Compiled,
                }))
            }
        }
    }

    /// The snapshot will be known by the package's digest, so it must have been made from those very files.
    async fn check_unchanged(&self) -> Result<(), String> {
        let assets = self.assets.clone();
        let is_as_hashed = |folder: &AssetFolder| {
            let tree = Tree::list(&folder.root, AssetFolder::MAX_PACKAGE_ENTRIES, |_| true);
            tree.and_then(|tree| tree.digest())
                .is_ok_and(|digest| digest == folder.digest)
        };
        match tokio::task::spawn_blocking(move || assets.iter().all(is_as_hashed)).await {
            Ok(true) => Ok(()),
            _ => Err("its package changed while it was being loaded: try again".to_owned()),
        }
    }

    async fn take(&self, booted: &Image) -> Result<(Memory, Stage), CallError> {
        let rehearsal = self
            .rehearse(booted, Stage::Compiled, self.spec.is_fresh)
            .await?;
        if let Some(started) = rehearsal.started {
            return Ok(started);
        }
        let trace = rehearsal
            .trace
            .ok_or_else(|| failed("its rehearsal crashed"))?;
        let compiling = async move |mut instance: Instance| {
            let mut program = Program::instantiate(&mut instance).await?;
            program.tell(&Event::Preload, trace);
            program.take_turn(&mut instance).await?;
            program.freeze(&mut instance).await
        };
        Ok((
            self.run_without_grant(booted, compiling).await?,
            Stage::Compiled,
        ))
    }

    async fn rehearse(
        &self,
        image: &Image,
        stage: Stage,
        wants_state: bool,
    ) -> Result<Rehearsal, CallError> {
        let spec = self.spec.clone();
        let rehearsing = async move |instance| {
            let server = Server::start(instance, &spec, stage, Purpose::Rehearse).await?;
            observe(server.into_client(), wants_state).await
        };
        self.run_without_grant(image, rehearsing).await
    }

    /// Runs `job` with the package's own files, and with an empty folder in place of each that it asks for.
    async fn run_without_grant<T, F>(
        &self,
        image: &Image,
        job: impl FnOnce(Instance) -> F,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        let _turn = self.sandbox.turn_outside_calls().await;
        let empty = TempDir::new()
            .map_err(|error| failed(format!("cannot make a temporary folder: {error}")))?;
        let stand_in = |(name, guest_paths): &(_, Vec<String>)| Mount {
            name: Clone::clone(name),
            given: empty.path().to_owned(),
            root: empty.path().to_owned(),
            guest_paths: guest_paths.clone(),
            access: FolderAccess::Read,
        };
        let rights = Rights {
            folders: self.spec.asked_folders.iter().map(stand_in).collect(),
            assets: self.assets.clone(),
            ..Rights::default()
        };
        let timeout = self.spec.timeout.unwrap_or(Limits::DEFAULT.timeout);
        let timeout = timeout.min(Limits::CEILINGS.timeout);
        let context = GuestContext {
            rights: Arc::new(rights),
            ..GuestContext::for_describing(timeout.0)
        };
        let running = image.run(Arc::new(Invocation::new(context)), Box::new(()), job);
        let finished = tokio::time::timeout(timeout.0, running).await;
        finished
            .unwrap_or_else(|_| Err(failed(format!("the server did not start within {timeout}"))))
    }
}

/// Has the server list its tools, and then asks the engine what it has done.
async fn observe(mut client: Client<Stdio>, wants_state: bool) -> Result<Rehearsal, CallError> {
    let listing = async {
        if client.era.is_none() {
            client.begin_with_session().await?;
        }
        client.list_tools().await
    };
    let tools = listing.await;

    let Stdio {
        mut instance,
        mut program,
        last_id,
        ..
    } = client.channel;
    let report = program.report(&mut instance).await;
    let is_repeatable = report.as_ref().is_some_and(|report| report.is_repeatable);

    let mut started = None;
    if let Some(era) = client
        .era
        .filter(|_| wants_state && is_repeatable && tools.is_ok())
    {
        started = Some((
            program.freeze(&mut instance).await?,
            Stage::Started { era, last_id },
        ));
    }
    let as_event = if is_repeatable {
        ListEvent::Listed
    } else {
        ListEvent::Rehearsed
    };
    Ok(Rehearsal {
        listed: tools.map(as_event),
        trace: report.map(|report| report.trace),
        started,
    })
}
