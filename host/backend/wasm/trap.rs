//! Turning a trap into an error that a model can act on. The stack goes only to the call log.

use wasmtime::component::ResourceTableError;
use wasmtime::{PoolConcurrencyLimitError, ThrownException, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::backend::Invocation;
use crate::backend::invocation::last_words;
use crate::base::text::clip;
use crate::model::{CallError, ErrorCode};

/// What wasmtime says when a guest passes it too much at once. That error has no type to match on.
const TRANSFER_TOO_LARGE: &str = "too much data is being copied";
const MAX_BACKTRACE_LEN: usize = 8 << 10;
const MAX_CAUSE_LEN: usize = 300;
/// How much of what a failed program printed goes into its error.
const MAX_REASON_LINES: usize = 3;

pub(in crate::backend) fn failed(message: impl Into<String>) -> CallError {
    ErrorCode::ToolExecutionFailed.because(message)
}

pub(super) fn explain(invocation: &Invocation, error: &wasmtime::Error) -> CallError {
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return exited(invocation, *status);
    }
    let cause = error.root_cause().to_string();
    let backtrace = error
        .downcast_ref()
        .map(WasmBacktrace::to_string)
        .unwrap_or_default();
    let mut journal = invocation.journal.lock();
    journal.backtrace = clip(&format!("{cause}\n{backtrace}"), MAX_BACKTRACE_LEN).into_owned();

    match error.downcast_ref() {
        Some(Trap::Interrupt) => return ErrorCode::Timeout.because("the deadline passed"),
        Some(Trap::StackOverflow) => return crashed("it overflowed its stack"),
        Some(Trap::AllocationTooLarge) => {
            return CallError::over_limit("memory", invocation.context.limits.memory);
        }
        Some(Trap::UnreachableCodeReached) => {
            if let Some(panic_message) = journal.last_error.take() {
                return crashed(&panic_message);
            }
        }
        _ => {}
    }
    let limits = &invocation.context.limits;
    if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) {
        CallError::over_limit("handles", limits.handles)
    } else if cause.contains(TRANSFER_TOO_LARGE) {
        CallError::over_limit("output", limits.output)
    } else if error.is::<ThrownException>() {
        crashed("it threw an exception that nothing caught")
    } else if error.is::<PoolConcurrencyLimitError>() {
        ErrorCode::Busy.because("every sandbox is in use: try again shortly")
    } else {
        let first_line = cause.lines().next().unwrap_or_default();
        crashed(&clip(first_line, MAX_CAUSE_LEN))
    }
}

fn crashed(cause: &str) -> CallError {
    failed(format!("the tool crashed: {cause}"))
}

/// The error for a guest that exited with `status` in the middle of a function.
fn exited(invocation: &Invocation, status: i32) -> CallError {
    let reason = last_words(&invocation.last_printed(), MAX_REASON_LINES);
    let mut message = format!("the tool exited with status {status}");
    if !reason.is_empty() {
        message += &format!(": {reason}");
    }
    failed(message)
}
