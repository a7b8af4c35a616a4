//! One call, as both the guest and its caller see it. It outlives the instance, so a stopped guest's logs remain.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;

use super::Denial;
use crate::base::name::Name;
use crate::base::text::clip;
use crate::model::{
    CallError, CallResult, Config, Diagnostics, ErrorCode, Event, FolderAccess, Limits, Listener,
    LogLevel, LogLine, Mount, Principal, Rights,
};
use crate::policy::Redactor;

const MAX_DENIALS: usize = 8;
/// Each is recorded, and needs no grant. Without a bound, any guest could push the history out of the call log.
const MAX_REFUSED_CALLS: usize = 64;
/// What an event costs of the `logs` limit besides its text.
const EVENT_BYTES: usize = 32;

/// Takes a tool's name and its arguments as JSON.
pub(crate) type NestedCalls =
    Box<dyn Fn(String, String) -> BoxFuture<'static, CallResult> + Send + Sync>;

/// Everything that a guest is given.
pub(crate) struct GuestContext {
    pub(crate) id: String,
    /// `None` while a plugin describes itself.
    pub(crate) tool: Option<Name>,
    pub(crate) principal: Principal,
    pub(crate) rights: Arc<Rights>,
    pub(crate) config: Arc<Config>,
    pub(crate) read_only: bool,
    pub(crate) limits: Limits,
    pub(crate) deadline: Instant,
    pub(crate) traceparent: Option<String>,
    pub(crate) listener: Option<Listener>,
    pub(crate) redactor: Option<Arc<Redactor>>,
    pub(crate) nested_calls: Option<NestedCalls>,
}

pub(crate) struct Session {
    pub(super) context: GuestContext,
    /// The guest has used up a time slice.
    pub(super) preempted: AtomicBool,
    written: AtomicU64,
    transferred: AtomicU64,
    pub(super) journal: Mutex<Journal>,
}

#[derive(Default)]
pub(super) struct Journal {
    logs: Vec<LogLine>,
    /// What the guest printed, apart from a command's output.
    pub(super) printed: Vec<u8>,
    pub(super) backtrace: String,
    /// An SDK logs a panic's message just before it traps.
    pub(super) last_error: Option<String>,
    denials: Vec<Denial>,
    /// The first limit that the guest ran into.
    pub(super) exceeded: Option<CallError>,
    refused_calls: usize,
    spent: usize,
    is_cut: bool,
}

impl Journal {
    /// Takes up to `wanted` bytes of the `logs` limit.
    fn spend(&mut self, wanted: usize, limits: &Limits) -> usize {
        let given = wanted.min(limits.logs.bytes().saturating_sub(self.spent));
        self.spent += given;
        self.is_cut |= given < wanted;
        given
    }
}

impl Session {
    pub(crate) fn new(context: GuestContext) -> Self {
        let (preempted, written, transferred, journal) = Default::default();
        Self {
            context,
            preempted,
            written,
            transferred,
            journal,
        }
    }

    /// What the guest left behind.
    pub(crate) fn close(&self) -> (Diagnostics, Vec<Denial>) {
        let Journal {
            mut logs,
            printed,
            backtrace,
            denials,
            is_cut,
            ..
        } = mem::take(&mut *self.journal.lock());
        if is_cut {
            let message = format!(
                "the rest was dropped, at the `logs` limit of {}",
                self.context.limits.logs
            );
            logs.push(LogLine {
                level: LogLevel::Warn,
                message,
            });
        }
        let trace = self.redacted(String::from_utf8_lossy(&printed).into_owned() + &backtrace);
        let denied = denials
            .iter()
            .map(|denial| self.redacted(denial.to_string()))
            .collect();
        (
            Diagnostics {
                logs,
                denied,
                trace,
            },
            denials,
        )
    }

    fn redacted(&self, mut text: String) -> String {
        self.context
            .redactor
            .iter()
            .for_each(|redactor| redactor.redact(&mut text));
        text
    }

    pub(super) fn access(&self, mount: &Mount) -> FolderAccess {
        if self.context.read_only {
            FolderAccess::Read
        } else {
            mount.access
        }
    }

    pub(super) fn context_json(&self) -> String {
        let GuestContext {
            id,
            principal,
            config,
            rights,
            deadline,
            ..
        } = &self.context;
        let folders = rights.folders.iter();
        let folders = folders.map(
            |mount| json!({ "name": mount.name, "path": mount.guest_paths[0], "access": self.access(mount) }),
        );
        let context = json!({
            "callId": id,
            "principal": principal.name(),
            "config": config,
            "folders": folders.collect::<Vec<_>>(),
            "cwd": rights.folders.first().map(|mount| &mount.guest_paths[0]),
            "remainingMs": deadline.saturating_duration_since(Instant::now()).as_millis() as u64,
        });
        context.to_string()
    }

    /// Calls another tool, and gives its result as JSON.
    pub(super) async fn call(&self, tool: String, arguments: String) -> wasmtime::Result<String> {
        let Some(call) = &self.context.nested_calls else {
            wasmtime::bail!("a plugin cannot call tools while it describes itself");
        };
        let result = call(tool, arguments).await;
        let is_refusal = |error: &CallError| {
            matches!(
                error.code,
                ErrorCode::PermissionDenied | ErrorCode::ToolNotFound
            )
        };
        if result.outcome.as_ref().is_err_and(is_refusal) {
            let mut journal = self.journal.lock();
            journal.refused_calls += 1;
            wasmtime::ensure!(
                journal.refused_calls < MAX_REFUSED_CALLS,
                "{MAX_REFUSED_CALLS} of its calls to other tools were refused"
            );
        }
        Ok(serde_json::to_string(&result)?)
    }

    pub(super) fn log(&self, level: LogLevel, message: String) {
        let message = self.redacted(message);
        let mut journal = self.journal.lock();
        if level == LogLevel::Error {
            journal.last_error = Some(clip(&message, 2 << 10).into_owned());
        }
        let Some(room) = journal
            .spend(EVENT_BYTES + message.len(), &self.context.limits)
            .checked_sub(EVENT_BYTES)
        else {
            return;
        };
        let message = clip(&message, room).into_owned();
        journal.logs.push(LogLine {
            level,
            message: message.clone(),
        });
        drop(journal);
        self.tell(Event::Log { level, message });
    }

    pub(super) fn progress(&self, done: f64, total: Option<f64>, message: Option<String>) {
        let cost = EVENT_BYTES + message.as_ref().map_or(0, String::len);
        if self.context.listener.is_some()
            && done.is_finite()
            && self.journal.lock().spend(cost, &self.context.limits) == cost
        {
            let (total, message) = (
                total.filter(|total| total.is_finite()),
                message.map(|text| self.redacted(text)),
            );
            self.tell(Event::Progress {
                done,
                total,
                message,
            });
        }
    }

    fn tell(&self, event: Event) {
        if let Some(listener) = &self.context.listener {
            listener(event);
        }
    }

    pub(super) fn print(&self, bytes: &[u8]) {
        let mut journal = self.journal.lock();
        let room = journal.spend(bytes.len(), &self.context.limits);
        journal.printed.extend_from_slice(&bytes[..room]);
    }

    pub(super) fn deny(&self, denial: Denial) {
        let denials = &mut self.journal.lock().denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// Notes a limit, which is then the cause if the call fails. Gives an error to trap with.
    pub(super) fn exceed(&self, limit: CallError) -> wasmtime::Error {
        self.journal.lock().exceeded.get_or_insert(limit);
        wasmtime::format_err!("a limit was exceeded")
    }

    pub(super) fn count_writes(&self, bytes: u64) -> wasmtime::Result<()> {
        self.count(&self.written, bytes, "writes", self.context.limits.writes)
    }

    pub(super) fn count_transfer(&self, bytes: u64) -> wasmtime::Result<()> {
        self.count(
            &self.transferred,
            bytes,
            "transfer",
            self.context.limits.transfer,
        )
    }

    fn count(
        &self,
        used: &AtomicU64,
        bytes: u64,
        key: &str,
        limit: crate::base::units::Size,
    ) -> wasmtime::Result<()> {
        let within = |used: u64| used.checked_add(bytes).filter(|total| *total <= limit.0);
        let counted = used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within);
        counted
            .map(drop)
            .map_err(|_| self.exceed(CallError::over_limit(key, limit)))
    }
}
