//! From a trap to an error that a model can act on. The stack goes to the trace alone.

use wasmtime::component::ResourceTableError;
use wasmtime::{PoolConcurrencyLimitError, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::Session;
use crate::base::text::clip;
use crate::model::{CallError, ErrorCode};

/// What wasmtime says when a transfer is too large. It has no type that we could match.
const TRANSFER_TOO_LARGE: &str = "too much data is being copied";

pub(super) fn failed(message: impl Into<String>) -> CallError {
    ErrorCode::ToolExecutionFailed.because(message)
}

pub(super) fn crashed(session: &Session, error: &wasmtime::Error) -> CallError {
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return exited(session, *status);
    }
    let (limits, cause) = (&session.context.limits, error.root_cause().to_string());
    let mut journal = session.journal.lock();
    let backtrace = error
        .downcast_ref::<WasmBacktrace>()
        .map(ToString::to_string)
        .unwrap_or_default();
    journal.backtrace = clip(&format!("{cause}\n{backtrace}"), 8 << 10).into_owned();

    match (error.downcast_ref::<Trap>(), journal.last_error.take()) {
        (Some(Trap::Interrupt), _) => ErrorCode::Timeout.because("the deadline passed"),
        (Some(Trap::StackOverflow), _) => failed("the tool crashed: it overflowed its stack"),
        (Some(Trap::UnreachableCodeReached), Some(message)) => {
            failed(format!("the tool crashed: {message}"))
        }
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            CallError::over_limit("handles", limits.handles)
        }
        _ if cause.contains(TRANSFER_TOO_LARGE) => CallError::over_limit("output", limits.output),
        _ if error.is::<PoolConcurrencyLimitError>() => {
            ErrorCode::Busy.because("every sandbox is in use: try again shortly")
        }
        _ => failed(format!(
            "the tool crashed: {}",
            clip(cause.lines().next().unwrap_or_default(), 300)
        )),
    }
}

/// A program says why it fails at the end of what it prints. More than that could be a stack.
pub(super) fn exited(session: &Session, status: i32) -> CallError {
    let journal = session.journal.lock();
    let printed = String::from_utf8_lossy(&journal.printed);
    let is_frame = |line: &&str| line.starts_with([' ', '\t']) || line.starts_with("Traceback");
    let mut last: Vec<&str> = printed
        .lines()
        .filter(|line| !line.is_empty() && !is_frame(line))
        .rev()
        .take(3)
        .collect();
    last.reverse();
    let reason = if last.is_empty() {
        String::new()
    } else {
        format!(": {}", clip(&last.join("\n"), 2 << 10))
    };
    failed(format!("the tool exited with status {status}{reason}"))
}
