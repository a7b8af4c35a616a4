//! One running process of a local server, whose stdio all callers share.
//!
//! Each request has a number of its own, and its answer and its progress go only to the caller that sent it.
//! What the server logs cannot be tied to a caller, so no caller is shown it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt as _;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::client::{Channel, Incoming, Outgoing, RequestError, cancellation, reply_to};
use crate::backend::wasm::failed;
use crate::base::units::{MIB, Size};
use crate::model::CallError;

/// A longer line ends the process, since nothing says whose answer it was.
const MAX_LINE: Size = Size(64 * MIB);
/// How many messages may wait for the process to read them, and how many reports of progress for a caller to.
const MAX_QUEUED: usize = 64;
/// How much of the end of its stderr and its stray output is kept.
const LAST_PRINTED_LEN: usize = 8 << 10;
/// How long it has to exit when asked, and how long its last output may take to arrive.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// Dropping this stops the process.
pub(super) struct Process {
    shared: Arc<Shared>,
    _stop: DropGuard,
}

/// What the callers and the task that serves the process both use.
struct Shared {
    stdin: mpsc::Sender<String>,
    /// Where the messages about each open request go.
    callers: Mutex<HashMap<u64, mpsc::Sender<Bytes>>>,
    last_id: AtomicU64,
    last_printed: Mutex<VecDeque<u8>>,
    has_changed_tools: AtomicBool,
    ending: OnceLock<Ending>,
}

/// How a process ended.
pub(super) struct Ending {
    /// In words that follow "the server".
    pub(super) cause: String,
    pub(super) time: Instant,
}

impl Process {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // Launchers such as `uvx` run the server as a child of their own, which must end with them.
        #[cfg(unix)]
        command.process_group(0);
        let child = command.spawn()?;

        let (stdin, queued) = mpsc::channel(MAX_QUEUED);
        let shared = Arc::new(Shared {
            stdin,
            callers: Mutex::default(),
            last_id: AtomicU64::new(0),
            last_printed: Mutex::default(),
            has_changed_tools: AtomicBool::new(false),
            ending: OnceLock::new(),
        });
        let stop = CancellationToken::new();
        tokio::spawn(
            shared
                .clone()
                .serve(Family::of(child), queued, stop.clone()),
        );
        Ok(Self {
            shared,
            _stop: stop.drop_guard(),
        })
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        self.shared.ending.get()
    }

    /// The end of its stderr.
    pub(super) fn last_printed(&self) -> Vec<u8> {
        self.shared.last_printed.lock().clone().into()
    }

    /// Whether it has said that its tools have changed, since this was last asked.
    pub(super) fn take_change_of_tools(&self) -> bool {
        self.shared.has_changed_tools.swap(false, Ordering::Relaxed)
    }

    pub(super) fn channel(&self) -> ProcessChannel {
        ProcessChannel {
            shared: self.shared.clone(),
            open: None,
        }
    }
}

impl Shared {
    async fn serve(
        self: Arc<Self>,
        mut family: Family,
        queued: mpsc::Receiver<String>,
        stop: CancellationToken,
    ) {
        let child = &mut family.leader;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return;
        };
        let keeping = tokio::spawn(self.clone().keep_stderr(stderr));
        let exit = async {
            _ = child.wait().await;
            // Its own child may hold stdout open, so the end of that is not waited for.
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        let fault = tokio::select! {
            routed = self.route(stdout) => routed.err(),
            never = write_all(stdin, queued) => match never {},
            () = exit => None,
            () = stop.cancelled() => Some("was stopped".to_owned()),
        };
        let status = family.end().await;
        _ = tokio::time::timeout(DRAIN_TIMEOUT, keeping).await;
        _ = self.ending.set(Ending {
            cause: fault.unwrap_or(status),
            time: Instant::now(),
        });
        self.callers.lock().clear();
    }

    /// Hands each message on stdout to its caller, until stdout ends.
    async fn route(&self, stdout: ChildStdout) -> Result<(), String> {
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_LINE.bytes());
        let mut lines = FramedRead::new(stdout, codec);
        while let Some(line) = lines.next().await {
            let line = line.map_err(|_| format!("wrote a line of more than {MAX_LINE}"))?;
            let Some(message) = Incoming::parse(&line) else {
                self.keep_printed(&line);
                self.keep_printed(b"\n");
                continue;
            };
            if message.is_change_of_tools() {
                self.has_changed_tools.store(true, Ordering::Relaxed);
            } else if let (Some(method), Some(id)) = (&message.method, message.id) {
                _ = self.stdin.try_send(reply_to(id, method));
            } else if let Some(caller) = message
                .request_id()
                .and_then(|id| self.callers.lock().get(&id).cloned())
            {
                // No caller may hold up the others. Progress is dropped before it takes the answer's place.
                if message.method.is_none() || caller.capacity() > 1 {
                    _ = caller.try_send(line.clone());
                }
            }
        }
        Ok(())
    }

    async fn keep_stderr(self: Arc<Self>, mut stderr: ChildStderr) {
        let mut buffer = [0; 4096];
        while let Ok(len @ 1..) = stderr.read(&mut buffer).await {
            self.keep_printed(&buffer[..len]);
        }
    }

    fn keep_printed(&self, bytes: &[u8]) {
        let mut last = self.last_printed.lock();
        last.extend(&bytes[bytes.len().saturating_sub(LAST_PRINTED_LEN)..]);
        let excess = last.len().saturating_sub(LAST_PRINTED_LEN);
        last.drain(..excess);
    }

    fn ended(&self) -> CallError {
        let cause = self
            .ending
            .get()
            .map_or("was stopped", |ending| &ending.cause);
        failed(format!("the server {cause}"))
    }
}

/// Writes each queued message as a line. A process that no longer reads is noticed by its output.
async fn write_all(
    mut stdin: ChildStdin,
    mut queued: mpsc::Receiver<String>,
) -> std::convert::Infallible {
    while let Some(mut message) = queued.recv().await {
        message.push('\n');
        _ = stdin.write_all(message.as_bytes()).await;
    }
    std::future::pending().await
}

/// A process with all that it has started.
struct Family {
    leader: Child,
    /// The id of their group, until they have been ended.
    group: Option<u32>,
}

impl Family {
    fn of(leader: Child) -> Self {
        Self {
            group: leader.id(),
            leader,
        }
    }

    /// Ends them all, and says how the leader ended.
    async fn end(&mut self) -> String {
        // Its stdin is closed by now, which is how MCP asks a server to stop.
        let exited = tokio::time::timeout(DRAIN_TIMEOUT, self.leader.wait()).await;
        if exited.is_err() {
            self.signal(false);
            _ = tokio::time::timeout(EXIT_TIMEOUT, self.leader.wait()).await;
        }
        self.signal(true);
        self.group = None;
        match self.leader.wait().await {
            Ok(status) => match status.code() {
                Some(code) => format!("exited with status {code}"),
                None => format!("was killed ({status})"),
            },
            Err(error) => format!("was lost ({error})"),
        }
    }

    #[cfg(unix)]
    fn signal(&mut self, is_forced: bool) {
        use rustix::process::{Pid, Signal, kill_process_group};
        let signal = if is_forced {
            Signal::KILL
        } else {
            Signal::TERM
        };
        if let Some(group) = self.group.and_then(|id| Pid::from_raw(id.cast_signed())) {
            _ = kill_process_group(group, signal);
        }
    }

    #[cfg(not(unix))]
    fn signal(&mut self, _is_forced: bool) {
        if self.group.is_some() {
            _ = self.leader.start_kill();
        }
    }
}

impl Drop for Family {
    /// The host is exiting, and cannot wait.
    fn drop(&mut self) {
        self.signal(false);
    }
}

/// One caller's way to the process.
pub(super) struct ProcessChannel {
    shared: Arc<Shared>,
    open: Option<(u64, mpsc::Receiver<Bytes>)>,
}

impl ProcessChannel {
    pub(super) fn cancel(&self, id: u64) {
        _ = self.shared.stdin.try_send(cancellation(id));
    }

    fn close(&mut self) {
        if let Some((id, _)) = self.open.take() {
            self.shared.callers.lock().remove(&id);
        }
    }
}

impl Channel for ProcessChannel {
    fn next_id(&mut self) -> u64 {
        self.shared.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    async fn send(&mut self, message: Outgoing<'_>) -> Result<(), RequestError> {
        if let Some(id) = message.id {
            self.close();
            let (sender, receiver) = mpsc::channel(MAX_QUEUED);
            self.shared.callers.lock().insert(id, sender);
            self.open = Some((id, receiver));
        }
        let is_sent = self.shared.stdin.send(message.json).await.is_ok();
        // While a process is ending, its callers are let go only once the cause is known.
        if self.shared.ending.get().is_some() || (!is_sent && message.id.is_none()) {
            return Err(self.shared.ended().into());
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<Bytes, CallError> {
        let received = match &mut self.open {
            Some((_, messages)) => messages.recv().await,
            None => None,
        };
        received.ok_or_else(|| self.shared.ended())
    }
}

impl Drop for ProcessChannel {
    fn drop(&mut self) {
        self.close();
    }
}
