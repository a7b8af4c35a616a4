//! One run of a tool, as both the guest and the executor see it.
//!
//! An invocation outlives the guest's instance, so that what a stopped guest logged is not lost.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Denial, NestedCalls, StateOwner};
use crate::base::budget::MemoryBudget;
use crate::base::text::clip;
use crate::base::units::Size;
use crate::model::{
    CallError, Config, Diagnostics, Event, Lifetime, Limits, Listener, LogLevel, LogLine,
    Principal, Rights, Tracer, Ungranted,
};
use crate::policy::{Purpose, Redactor};
use crate::store::Store;

const MAX_DENIALS: usize = 8;
/// What a log line or a progress report costs of the `logs` limit, besides its text.
const EVENT_COST: usize = 32;
/// How much of a guest's last error is kept to explain a crash.
const MAX_LAST_ERROR_LEN: usize = 2 << 10;
/// How much of the end of what a guest printed is kept to explain its exit, whatever the `logs` limit.
const LAST_PRINTED_LEN: usize = 8 << 10;

/// How many lines of that go into the error of a server, and how long they may be together.
const MAX_SERVER_LINES: usize = 12;
const MAX_LAST_WORDS_LEN: usize = 2 << 10;

/// The last lines of `printed`, which is where programs say why they fail.
///
/// The frames of a stack are left out.
pub(super) fn last_words(printed: &[u8], max_lines: usize) -> String {
    let printed = String::from_utf8_lossy(printed);
    let printed = anstream::adapter::strip_str(&printed).to_string();
    let is_stack = |line: &str| line.starts_with([' ', '\t']) || line.starts_with("Traceback");
    let lines: Vec<&str> = printed
        .lines()
        .filter(|line| !line.is_empty() && !is_stack(line))
        .collect();
    let last = lines[lines.len().saturating_sub(max_lines)..].join("\n");
    clip(&last, MAX_LAST_WORDS_LEN).into_owned()
}

/// Everything that a guest is given for one call.
pub(crate) struct GuestContext {
    pub(crate) call_id: String,
    pub(crate) principal: Principal,
    /// The client's session, if it has one.
    pub(crate) session: Option<Lifetime>,
    /// Whose state the call continues, and leaves for the next. Without an owner, it starts afresh and leaves nothing.
    pub(crate) owner: Option<StateOwner>,
    pub(crate) rights: Arc<Rights>,
    pub(crate) config: Arc<Config>,
    /// The call may change nothing, whatever its rights allow.
    pub(crate) read_only: bool,
    pub(crate) limits: Limits,
    /// The budget for the host's copies of the arguments and the output.
    pub(crate) buffers: Arc<MemoryBudget>,
    pub(crate) deadline: Instant,
    pub(crate) traceparent: Option<String>,
    /// Starts the spans of its requests, if traces are exported.
    pub(crate) tracer: Option<Tracer>,
    /// Hears the guest's log lines and progress as they happen.
    pub(crate) listener: Option<Listener>,
    pub(crate) redactor: Option<Arc<Redactor>>,
    /// `None` while a plugin describes itself.
    pub(crate) nested_calls: Option<NestedCalls>,
    /// Holds the plugin's keys and values. `None` outside a call.
    pub(crate) store: Option<Arc<dyn Store>>,
}

impl GuestContext {
    /// The context in which a plugin describes itself: no rights, no config, and default limits.
    pub(super) fn for_describing(timeout: Duration) -> Self {
        Self {
            call_id: "describe".to_owned(),
            principal: Principal::anonymous(),
            session: None,
            owner: None,
            rights: Arc::default(),
            config: Arc::default(),
            read_only: true,
            limits: Limits::DEFAULT,
            buffers: MemoryBudget::new(Size(0)),
            deadline: Instant::now() + timeout,
            traceparent: None,
            tracer: None,
            listener: None,
            redactor: None,
            nested_calls: None,
            store: None,
        }
    }

    /// The context of a kept instance between calls. It has no rights, and may send and write nothing.
    pub(super) fn idle(principal: Principal) -> Self {
        let limits = Limits {
            writes: Size(0),
            transfer: Size(0),
            logs: Size(0),
            ..Limits::DEFAULT
        };
        Self {
            call_id: String::new(),
            principal,
            limits,
            ..Self::for_describing(Duration::ZERO)
        }
    }
}

/// A guest's context, with what it has used and what it has left behind so far.
pub(crate) struct Invocation {
    pub(super) context: GuestContext,
    /// Set once the guest has used up a time slice.
    pub(super) preempted: AtomicBool,
    bytes_written: AtomicU64,
    bytes_transferred: AtomicU64,
    pub(super) journal: Mutex<Journal>,
}

/// The invocation that an instance is serving now.
///
/// A guest can hold a stream or a body from one call to the next. What it does with them must count
/// against the call that is running, so they hold this and not an [`Invocation`].
#[derive(Clone)]
pub(super) struct CurrentInvocation(Arc<Mutex<Arc<Invocation>>>);

impl CurrentInvocation {
    pub(super) fn new(invocation: Arc<Invocation>) -> Self {
        Self(Arc::new(Mutex::new(invocation)))
    }

    pub(super) fn get(&self) -> Arc<Invocation> {
        self.0.lock().clone()
    }

    pub(super) fn set(&self, invocation: Arc<Invocation>) {
        *self.0.lock() = invocation;
    }
}

/// What a guest has said and tried.
#[derive(Default)]
pub(super) struct Journal {
    logs: Vec<LogLine>,
    /// What the guest wrote to stdout and stderr, apart from a command's output.
    printed: Vec<u8>,
    /// The end of that, which `printed` lacks once the `logs` limit is reached.
    last_printed: VecDeque<u8>,
    pub(super) backtrace: String,
    /// The last line logged as an error. An SDK logs a panic's message just before it traps.
    pub(super) last_error: Option<String>,
    denials: Vec<Denial>,
    /// The first limit that the guest ran into.
    pub(super) exceeded: Option<CallError>,
    /// How many of its calls to other tools were refused.
    pub(super) refused_calls: usize,
    /// How much of the `logs` limit is used.
    log_bytes: usize,
    is_truncated: bool,
}

impl Journal {
    /// Takes up to `wanted` bytes of the `logs` limit, and says how many it got.
    fn reserve(&mut self, wanted: usize, limit: Size) -> usize {
        let granted = wanted.min(limit.bytes().saturating_sub(self.log_bytes));
        self.log_bytes += granted;
        self.is_truncated |= granted < wanted;
        granted
    }
}

impl Invocation {
    pub(crate) fn new(context: GuestContext) -> Self {
        Self {
            context,
            preempted: AtomicBool::new(false),
            bytes_written: AtomicU64::new(0),
            bytes_transferred: AtomicU64::new(0),
            journal: Mutex::default(),
        }
    }

    /// Takes what the guest left behind.
    pub(crate) fn close(&self) -> (Diagnostics, Vec<Denial>) {
        let mut journal = mem::take(&mut *self.journal.lock());
        if journal.is_truncated {
            let limit = self.context.limits.logs;
            journal.logs.push(LogLine {
                level: LogLevel::Warn,
                message: format!("the rest was dropped, at the `logs` limit of {limit}"),
            });
        }
        let printed = String::from_utf8_lossy(&journal.printed).into_owned();
        let denied = journal
            .denials
            .iter()
            .map(|denial| self.redacted(denial.to_string()));
        let unasked_origins = journal.denials.iter().filter_map(|denial| match denial {
            Denial::UnaskedOrigin(origin) => Some(self.redacted(origin.to_string())),
            _ => None,
        });
        let remedies = journal.denials.iter().filter_map(Denial::remedy);
        let ungranted = remedies.filter_map(|remedy| match remedy {
            Purpose::AllowOrigin(origin) => {
                Some(Ungranted::Origin(self.redacted(origin.to_string())))
            }
            Purpose::AllowPrivate(origin) => {
                Some(Ungranted::PrivateAddress(self.redacted(origin.to_string())))
            }
            Purpose::AllowWrites => Some(Ungranted::Writes),
            _ => None,
        });
        let diagnostics = Diagnostics {
            ungranted: ungranted.collect(),
            logs: journal.logs,
            denied: denied.collect(),
            unasked_origins: unasked_origins.collect(),
            trace: self.redacted(printed + &journal.backtrace),
        };
        (diagnostics, journal.denials)
    }

    /// Keeps as much of a log line as the `logs` limit has room for.
    pub(super) fn log(&self, level: LogLevel, message: String) {
        let message = self.redacted(message);
        let mut journal = self.journal.lock();
        if level == LogLevel::Error {
            journal.last_error = Some(clip(&message, MAX_LAST_ERROR_LEN).into_owned());
        }
        let reserved = journal.reserve(EVENT_COST + message.len(), self.context.limits.logs);
        let Some(room) = reserved.checked_sub(EVENT_COST) else {
            return;
        };
        let message = clip(&message, room).into_owned();
        journal.logs.push(LogLine {
            level,
            message: message.clone(),
        });
        drop(journal);

        if let Some(listener) = &self.context.listener {
            listener(Event::Log { level, message });
        }
    }

    /// Passes a progress report on, if anyone listens and the `logs` limit has room for all of it.
    pub(super) fn progress(&self, done: f64, total: Option<f64>, message: Option<String>) {
        let Some(listener) = self.context.listener.as_ref().filter(|_| done.is_finite()) else {
            return;
        };
        let cost = EVENT_COST + message.as_ref().map_or(0, String::len);
        let reserved = self.journal.lock().reserve(cost, self.context.limits.logs);
        if reserved == cost {
            listener(Event::Progress {
                done,
                total: total.filter(|total| total.is_finite()),
                message: message.map(|text| self.redacted(text)),
            });
        }
    }

    /// Keeps as much of what the guest printed as the `logs` limit has room for.
    pub(super) fn print(&self, bytes: &[u8]) {
        let mut journal = self.journal.lock();
        let room = journal.reserve(bytes.len(), self.context.limits.logs);
        journal.printed.extend_from_slice(&bytes[..room]);

        let last = &mut journal.last_printed;
        last.extend(&bytes[bytes.len().saturating_sub(LAST_PRINTED_LEN)..]);
        last.drain(..last.len().saturating_sub(LAST_PRINTED_LEN));
    }

    /// The end of what the guest printed, which is where programs say why they fail.
    pub(super) fn last_printed(&self) -> Vec<u8> {
        self.journal.lock().last_printed.clone().into()
    }

    /// Adds the end of what a server printed to `error`. Servers say why they fail at some length.
    pub(super) fn with_last_words(&self, mut error: CallError) -> CallError {
        let words = last_words(&self.last_printed(), MAX_SERVER_LINES);
        if !words.is_empty() {
            error.message += &format!(", and said: {words}");
        }
        error
    }

    /// The message of `error` with all that was denied, as the executor would give it for a call.
    pub(super) fn explain_outside_call(&self, error: &CallError) -> String {
        let mut message = self.redacted(error.message.clone());
        message = clip(&message, 2 * MAX_LAST_WORDS_LEN).into_owned();
        for denial in self.close().0.denied {
            message += &format!("\nThe sandbox denied {denial}.");
        }
        message
    }

    /// Notes a denial, so that the call's error and the log can explain it.
    pub(super) fn deny(&self, denial: Denial) {
        let denials = &mut self.journal.lock().denials;
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }

    /// Notes that the guest ran into a limit, which becomes the call's error if the call fails.
    ///
    /// It gives an error with which to trap the guest.
    pub(super) fn exceed(&self, limit: CallError) -> wasmtime::Error {
        self.journal.lock().exceeded.get_or_insert(limit);
        wasmtime::format_err!("a limit was exceeded")
    }

    /// A guest that is refused memory fails in words of its own, but the limit is the real cause.
    pub(super) fn real_cause(&self, error: CallError) -> CallError {
        self.journal.lock().exceeded.take().unwrap_or(error)
    }

    pub(super) fn check_output_size(&self, len: usize) -> Result<(), CallError> {
        let limit = self.context.limits.output;
        if len > limit.bytes() {
            return Err(CallError::over_limit("output", limit));
        }
        Ok(())
    }

    /// Counts bytes against the `writes` limit.
    pub(super) fn count_writes(&self, bytes: u64) -> wasmtime::Result<()> {
        self.count(
            &self.bytes_written,
            bytes,
            "writes",
            self.context.limits.writes,
        )
    }

    /// Counts bytes against the `transfer` limit.
    pub(super) fn count_transfer(&self, bytes: u64) -> wasmtime::Result<()> {
        self.count(
            &self.bytes_transferred,
            bytes,
            "transfer",
            self.context.limits.transfer,
        )
    }

    fn count(&self, used: &AtomicU64, bytes: u64, key: &str, limit: Size) -> wasmtime::Result<()> {
        let add = |used: u64| used.checked_add(bytes).filter(|total| *total <= limit.0);
        match used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add) {
            Ok(_) => Ok(()),
            Err(_) => Err(self.exceed(CallError::over_limit(key, limit))),
        }
    }

    fn redacted(&self, mut text: String) -> String {
        if let Some(redactor) = &self.context.redactor {
            redactor.redact(&mut text);
        }
        text
    }
}
