//! Holding a call's arguments, and the outcome that a repeat gets, to the host's memory budget.

use std::mem;

use serde_json::Value;

use super::{Executor, store_failed};
use crate::backend::Outcome;
use crate::base::budget::Reservation;
use crate::base::error::ErrorKind;
use crate::base::json::{Rejection, SHORT_TEXT, parse_output, parse_request};
use crate::catalog::Tool;
use crate::model::{Call, CallError, ErrorCode};
use crate::store::StoredOutcome;

/// Whether the arguments are text that must be weighed before it is parsed. Validation deals with text
/// that is short, blank or past the tool's limit.
pub(super) fn is_long_text(call: &Call, tool: &Tool) -> bool {
    let Value::String(text) = &call.arguments else {
        return false;
    };
    let limit = tool.policy.limits.arguments.bytes();
    text.len() > SHORT_TEXT && text.len() <= limit && !text.trim().is_empty()
}

impl Executor {
    /// Parses arguments that came as a long text, if the budget has room for them.
    pub(super) async fn parse_arguments(&self, call: &mut Call) -> Result<(), CallError> {
        let Value::String(text) = &mut call.arguments else {
            return Ok(());
        };
        let account = self.buffers.account(call.principal.name());
        let parsed = parse_request(account, mem::take(text).into(), Reservation::default()).await;
        let parsed = parsed.map_err(|rejection| match rejection {
            Rejection::Malformed(error) => ErrorCode::InvalidArguments.because(format!(
                "the arguments are not valid JSON ({error}): send one JSON object"
            )),
            Rejection::NoRoom(shortage) => CallError::no_room_for_call(&shortage),
        })?;
        // Validation would take a string for more text to parse.
        if parsed.value.is_string() {
            return Err(ErrorCode::InvalidArguments
                .because("the arguments are a string inside a string: send one JSON object"));
        }
        call.arguments = parsed.value;
        call.reservation = parsed.reservation;
        Ok(())
    }

    /// Parses the outcome of an earlier call for a repeat by `principal`, if the budget has room for it.
    pub(super) async fn parse_outcome(&self, stored: StoredOutcome, principal: &str) -> Outcome {
        let damaged = |error: serde_json::Error| {
            store_failed(ErrorKind::State.because(format_args!(
                "the outcome that is stored for an idempotency key is damaged: {error}"
            )))
        };
        let parsed = parse_output(self.buffers.account(principal), stored.0.into(), 0).await;
        let mut parsed = parsed.map_err(|rejection| match rejection {
            Rejection::Malformed(error) => damaged(error),
            Rejection::NoRoom(shortage) => CallError::no_room_for_call(&shortage),
        })?;
        // The value is moved across, since deserialising it would build a second, larger copy.
        let data = parsed.value.pointer_mut("/Ok/data").map(Value::take);
        let outcome: Outcome = serde_json::from_value(parsed.value).map_err(damaged)?;
        let mut output = outcome?;
        output.data = data.unwrap_or_default();
        output.reservation = parsed.reservation;
        Ok(output)
    }
}
