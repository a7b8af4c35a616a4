//! A server that the operator file starts as a process. Nothing confines it but the variables that it is given.
//!
//! It starts with the first call that needs it, and again with the first call after it has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use tokio::process::Command;

use super::client::{Client, EncodedCall, Era, ToolCall};
use super::process::{Process, ProcessChannel};
use super::record::Recorder;
use crate::backend::invocation::last_words;
use crate::backend::{GuestContext, Invocation};
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::base::units::Span;
use crate::config::{LocalServer, VariableValue};
use crate::model::{CallError, ErrorCode, ServerTools};
use crate::policy::Redactor;

/// A launcher such as `uvx` may download the server first.
const START_TIMEOUT: Span = Span::seconds(120);
/// After a second early end in a row, the next start waits this long. The wait doubles with each further one.
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
/// A call waits out a back-off up to this long, and is refused during a longer one.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// An end is early if it comes before the process has run this long.
const STEADY_AFTER: Duration = Duration::from_secs(60);
const MAX_SHOWN_LINES: usize = 12;

pub(super) struct Local {
    name: Name,
    entry: LocalServer,
    running: ArcSwapOption<Running>,
    /// Held while the process starts, so that there is only one.
    restarts: tokio::sync::Mutex<Restarts>,
}

struct Running {
    process: Process,
    era: Option<Era>,
    since: Instant,
    /// Its tools have not been compared with the record since it started.
    is_unchecked: AtomicBool,
}

#[derive(Default)]
struct Restarts {
    early_ends: u32,
    /// When and why the last process ended.
    last_end: Option<(Instant, String)>,
}

impl Restarts {
    fn note_end(&mut self, ended: Instant, served_for: Duration, cause: String) {
        if served_for >= STEADY_AFTER {
            self.early_ends = 0;
        }
        self.early_ends += 1;
        self.last_end = Some((ended, cause));
    }

    /// Waits until the next start is due, unless that is too far off.
    async fn wait(&self) -> Result<(), String> {
        let (Some((ended, cause)), Some(doublings)) =
            (&self.last_end, self.early_ends.checked_sub(2))
        else {
            return Ok(());
        };
        let back_off = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(doublings));
        let left = back_off.min(MAX_BACK_OFF).saturating_sub(ended.elapsed());
        if left > MAX_WAIT {
            let seconds = left.as_secs() + 1;
            return Err(format!(
                "it keeps failing, and is not started again for {seconds}s. Last time, {cause}"
            ));
        }
        tokio::time::sleep(left).await;
        Ok(())
    }
}

impl Local {
    pub(super) fn new(name: Name, entry: LocalServer) -> Self {
        Self {
            name,
            entry,
            running: ArcSwapOption::empty(),
            restarts: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn is_running(&self) -> bool {
        let running = self.running.load();
        running
            .as_ref()
            .is_some_and(|running| running.process.ending().is_none())
    }

    /// Starts the process, unless it is running.
    pub(super) async fn start(&self) -> Result<(), String> {
        self.running().await.map(drop)
    }

    pub(super) async fn list(&self, invocation: Arc<Invocation>) -> Result<ServerTools, CallError> {
        let mut conversation = self.converse(invocation).await?;
        conversation.client.list_tools().await
    }

    pub(super) async fn call(
        &self,
        call: ToolCall,
        invocation: Arc<Invocation>,
        recorder: &Recorder,
    ) -> Result<Bytes, CallError> {
        let call = EncodedCall::new(call, &invocation).await?;
        let mut conversation = self.converse(invocation).await?;
        let Conversation { client, running } = &mut conversation;
        let result = client.call_tool(&call).await?;
        let is_unchecked = running.is_unchecked.swap(false, Ordering::Relaxed);
        client.should_check_tools = running.process.take_change_of_tools() || is_unchecked;
        recorder.check_tools(client).await;
        Ok(result)
    }

    async fn converse(&self, invocation: Arc<Invocation>) -> Result<Conversation, CallError> {
        let running = self.running().await;
        let running = running.map_err(|cause| ErrorCode::ToolUnavailable.because(cause))?;
        Ok(Conversation {
            client: Client::new(running.process.channel(), invocation, running.era.clone()),
            running,
        })
    }

    async fn running(&self) -> Result<Arc<Running>, String> {
        let mut restarts = self.restarts.lock().await;
        if let Some(running) = self.running.load_full() {
            let Some(ending) = running.process.ending() else {
                return Ok(running);
            };
            // What it printed may be about any caller's call, so only the operator's log gets that.
            let cause = format!("the server {}", ending.cause);
            tracing::warn!(
                "`{}`: {}",
                self.name,
                self.with_last_words(&cause, &running.process)
            );
            restarts.note_end(ending.time, ending.time - running.since, cause);
            self.running.store(None);
        }
        restarts.wait().await?;

        let launched = self.launch().await;
        if let Err(cause) = &launched {
            restarts.note_end(Instant::now(), Duration::ZERO, cause.clone());
        }
        let running = Arc::new(launched?);
        self.running.store(Some(running.clone()));
        Ok(running)
    }

    async fn launch(&self) -> Result<Running, String> {
        let process = Process::spawn(self.command()?).map_err(|error| {
            format!(
                "`{}` cannot be started: {error}",
                excerpt(&self.entry.command[0])
            )
        })?;
        let invocation = Invocation::new(GuestContext::for_describing(START_TIMEOUT.0));
        let mut client = Client::new(process.channel(), Arc::new(invocation), None);
        let cause = match tokio::time::timeout(START_TIMEOUT.0, client.begin_with_session()).await {
            Ok(Ok(())) => {
                return Ok(Running {
                    process,
                    era: client.era,
                    since: Instant::now(),
                    is_unchecked: true.into(),
                });
            }
            Ok(Err(error)) => error.message,
            Err(_) => format!("the server did not answer within {START_TIMEOUT}"),
        };
        Err(self.with_last_words(&cause, &process))
    }

    fn command(&self) -> Result<Command, String> {
        let LocalServer {
            command, env, cwd, ..
        } = &self.entry;
        // The child has no `PATH` unless the file gives it one, so the host's own is searched here.
        let program =
            which::which_in(&command[0], std::env::var_os("PATH"), cwd).map_err(|_| {
                format!(
                    "there is no program `{}`: install it, or give its whole path",
                    excerpt(&command[0])
                )
            })?;
        let mut child = Command::new(program);
        child.args(&command[1..]).current_dir(cwd).env_clear();
        for (name, value) in env {
            match value {
                VariableValue::Fixed(text) => child.env(name, text),
                VariableValue::From(source) => {
                    let read = source.read();
                    let value = read.map_err(|cause| {
                        format!("it lacks its variable `{name}`, since {cause}")
                    })?;
                    child.env(name, value.expose())
                }
            };
        }
        Ok(child)
    }

    /// `cause`, with the end of what the process printed and none of its secrets.
    fn with_last_words(&self, cause: &str, process: &Process) -> String {
        let mut printed = process.last_printed();
        let secrets: Vec<_> = self
            .entry
            .secrets()
            .flat_map(|source| source.read())
            .collect();
        if let Some(redactor) = Redactor::new(&secrets) {
            redactor.redact_bytes(&mut printed);
        }
        match last_words(&printed, MAX_SHOWN_LINES) {
            words if words.is_empty() => cause.to_owned(),
            words => format!("{cause}, and said: {words}"),
        }
    }
}

/// One caller's use of the process. Dropping it cancels the call that is open.
struct Conversation {
    client: Client<ProcessChannel>,
    running: Arc<Running>,
}

impl Drop for Conversation {
    fn drop(&mut self) {
        if let Some(id) = self.client.open_call {
            self.client.channel.cancel(id);
        }
    }
}
