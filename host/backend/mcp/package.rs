//! An npm package whose program is a server on stdio. It runs on the JavaScript engine, in the sandbox.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::client::{
    Channel, Client, EncodedCall, Era, Outgoing, RequestError, ToolCall, cancellation,
};
use super::record::Recorder;
use super::snapshot::{Snapshots, Stage};
use crate::backend::javascript::{Event, Program, Surroundings, Withheld};
use crate::backend::wasm::{Instance, failed};
use crate::backend::{Invocation, Permits, Sandbox};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::units::Span;
use crate::config::{Manifest, McpKeys, PACKAGE_PATH};
use crate::model::{AssetFolder, CallError, InstanceMode, ServerTools};

/// A rehearsal has no network to wait for, so a server that sleeps for longer than this in all is given up.
const REHEARSAL_PATIENCE: Duration = Duration::from_secs(2);

/// All that a manifest says about how its package starts.
#[derive(Clone, PartialEq, serde::Serialize)]
pub(crate) struct PackageSpec {
    pub(super) keys: McpKeys,
    pub(super) is_fresh: bool,
    /// The variables that hold a placeholder for a secret, with that placeholder.
    pub(super) placeholders: Vec<(String, String)>,
    /// The host's variables that it asks for.
    pub(super) asked_variables: Vec<String>,
    /// The name of each folder that it asks for, with the paths at which it will look for that.
    pub(super) asked_folders: Vec<(Name, Vec<String>)>,
    /// How long a rehearsal may compute, if the manifest says.
    #[serde(skip)]
    pub(super) timeout: Option<Span>,
}

impl PackageSpec {
    pub(super) fn new(manifest: &Manifest, keys: &McpKeys) -> Self {
        let asked = &manifest.capabilities;
        let with_paths = |folder: &Name| {
            let mounts = manifest.mounts.iter().filter(|(_, name)| *name == folder);
            let mut paths: Vec<String> = mounts.map(|(path, _)| path.to_string()).collect();
            if paths.is_empty() {
                paths.push(format!("/{folder}"));
                // A granted folder is seen at its own path too, and a server may not start without that.
                let own_paths = keys.args.iter().filter(|arg| is_path_of(arg, folder));
                paths.extend(own_paths.cloned());
                paths.dedup();
            }
            (folder.clone(), paths)
        };
        Self {
            keys: keys.clone(),
            is_fresh: manifest.instance == Some(InstanceMode::Fresh),
            placeholders: asked.placeholder_variables().collect(),
            asked_variables: asked.env.clone(),
            asked_folders: asked.folders.keys().map(with_paths).collect(),
            timeout: manifest.limits.timeout,
        }
    }

    /// The variables and the working folder of a program that has the rights of `invocation`.
    fn surroundings(&self, invocation: &Arc<Invocation>) -> Surroundings {
        // A fixed value can give a placeholder the form that a server checks for.
        let fixed = self.keys.env.clone();
        Surroundings::of(invocation, self.placeholders.iter().cloned().chain(fixed))
    }
}

/// Whether `arg` is an absolute path whose last part gives the name `folder`, as `toolbay import` names folders.
fn is_path_of(arg: &str, folder: &Name) -> bool {
    let last_part = arg.trim_end_matches('/').rsplit('/').next();
    arg.starts_with('/') && last_part.and_then(Name::nearest).as_ref() == Some(folder)
}

pub(super) struct Package {
    pub(super) snapshots: Arc<Snapshots>,
}

impl Package {
    pub(super) fn new(
        spec: PackageSpec,
        assets: &[AssetFolder],
        digest: Digest,
        sandbox: Arc<Sandbox>,
    ) -> Self {
        Self {
            snapshots: Arc::new(Snapshots::new(spec, assets.to_vec(), digest, sandbox)),
        }
    }

    pub(super) async fn list(&self, invocation: Arc<Invocation>) -> Result<ServerTools, CallError> {
        let start = self.snapshots.get().await.map_err(failed)?;
        let _turn = self.snapshots.sandbox.turn_outside_calls().await;
        let spec = self.snapshots.spec.clone();
        let stage = start.stage.clone();
        let listing = async move |instance| {
            let mut server = Server::start(instance, &spec, stage, Purpose::Serve).await?;
            server.client().list_tools().await
        };
        start.image.run(invocation, Box::new(()), listing).await
    }

    pub(super) async fn call(
        &self,
        call: ToolCall,
        invocation: Arc<Invocation>,
        permits: Permits,
        recorder: Arc<Recorder>,
    ) -> Result<(Bytes, Permits), CallError> {
        let call = EncodedCall::new(call, &invocation).await?;
        let start = self.snapshots.get().await.map_err(failed)?;
        let spec = self.snapshots.spec.clone();
        let stage = start.stage.clone();
        let calling = async move |instance| {
            let mut server = Server::start(instance, &spec, stage, Purpose::Serve).await?;
            let client = server.client();
            let result = client.call_tool(&call).await;
            if result.is_ok() {
                recorder.check_tools(client).await;
            }
            let returned = server.finish().await;
            Ok((result?, returned))
        };
        start.image.run(invocation, permits, calling).await
    }
}

/// Why a server is started.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Serve,
    /// To see what it loads and looks for, with no grant.
    Rehearse,
}

/// What is kept between a caller's calls, beside the instance.
struct KeptServer {
    program: Program,
    era: Option<Era>,
    last_id: u64,
}

/// A server that is serving one call. It is kept if the call ends, or is cancelled while the server only waits.
pub(super) struct Server(Option<Client<Stdio>>);

impl Server {
    /// The owner's kept server, or else a new one from the image of `instance`, which is at `stage`.
    pub(super) async fn start(
        mut instance: Instance,
        spec: &PackageSpec,
        stage: Stage,
        purpose: Purpose,
    ) -> Result<Self, CallError> {
        let kept = match instance.resume::<KeptServer>() {
            Some(kept) => kept,
            None => launch(&mut instance, spec, stage, purpose).await?,
        };
        let invocation = instance.invocation.clone();
        let stdio = Stdio {
            instance,
            program: kept.program,
            last_id: kept.last_id,
            purpose,
        };
        let mut client = Client::new(stdio, invocation, kept.era);
        // A rehearsal goes on by itself, since it learns something from a start that fails.
        if client.era.is_none() && purpose == Purpose::Serve {
            client.begin_with_session().await?;
        }
        Ok(Self(Some(client)))
    }

    pub(super) fn client(&mut self) -> &mut Client<Stdio> {
        self.0
            .as_mut()
            .expect("only `finish` and `drop` take the client")
    }

    /// Takes the server apart, so that it is never kept.
    pub(super) fn into_client(mut self) -> Client<Stdio> {
        self.0
            .take()
            .expect("only `finish` and `drop` take the client")
    }

    /// Ends the call, and gives its turn. The server is kept if it is alive and the call has an owner.
    async fn finish(mut self) -> Permits {
        let Stdio {
            instance, program, ..
        } = &mut self.client().channel;
        program.settle(instance).await;
        put_aside(self.into_client())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(mut client) = self.0.take() else {
            return;
        };
        // After a timeout the server is as likely stuck as slow.
        if Instant::now() >= client.invocation().context.deadline {
            return;
        }
        // Nothing may run once a call is cancelled, so the server hears of it first thing in the next.
        if let Some(id) = client.open_call {
            client.channel.write_line(cancellation(id));
        }
        client.channel.program.abort_requests();
        put_aside(client);
    }
}

fn put_aside(client: Client<Stdio>) -> Permits {
    let Stdio {
        mut instance,
        program,
        last_id,
        ..
    } = client.channel;
    if !program.is_alive() {
        instance.lease = None;
    }
    let kept = KeptServer {
        program,
        era: client.era,
        last_id,
    };
    Box::new(instance.finish(kept))
}

async fn launch(
    instance: &mut Instance,
    spec: &PackageSpec,
    stage: Stage,
    purpose: Purpose,
) -> Result<KeptServer, CallError> {
    let mut program = Program::instantiate(instance).await?;
    let surroundings = spec.surroundings(&instance.invocation);
    let (event, era, last_id) = match stage {
        Stage::Started { era, last_id } => (Event::Resume(surroundings), Some(era), last_id),
        Stage::Compiled => {
            let withheld = Withheld {
                has_folders: !spec.asked_folders.is_empty(),
                variables: &spec.asked_variables,
            };
            let launch = Event::Launch {
                folder: PACKAGE_PATH,
                bin: spec.keys.bin.as_deref(),
                args: &spec.keys.args,
                surroundings,
                withheld: (purpose != Purpose::Serve).then_some(withheld),
            };
            (launch, None, 0)
        }
    };
    program.tell(&event, Vec::new());
    Ok(KeptServer {
        program,
        era,
        last_id,
    })
}

/// A program's stdin and stdout.
pub(super) struct Stdio {
    pub(super) instance: Instance,
    pub(super) program: Program,
    pub(super) last_id: u64,
    purpose: Purpose,
}

impl Stdio {
    fn write_line(&mut self, mut line: String) {
        line.push('\n');
        self.program.tell(&Event::Input, line.into_bytes());
    }
}

impl Channel for Stdio {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    async fn send(&mut self, message: Outgoing<'_>) -> Result<(), RequestError> {
        self.write_line(message.json);
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, CallError> {
        let patience = (self.purpose == Purpose::Rehearse).then_some(REHEARSAL_PATIENCE);
        if let Some(line) = self.program.next_line(&mut self.instance, patience).await? {
            return Ok(line);
        }
        let error = failed("the server has nothing left to do, but has not answered on stdio");
        let error = self.instance.invocation.with_last_words(error);
        // A rehearsal is still to be asked what it has loaded.
        match self.purpose {
            Purpose::Serve => Err(self.program.give_up(error)),
            Purpose::Rehearse => Err(error),
        }
    }
}
