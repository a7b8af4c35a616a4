//! Turning a call's arguments into text for a guest, and a guest's text into an output, within the
//! host's memory budget.

use bytes::Bytes;

use super::{Invocation, Outcome};
use crate::base::budget::{Account, Reservation, Shortage, UNCOUNTED};
use crate::base::json::{Parsed, Rejection, parse_output};
use crate::base::offload::offload_if;
use crate::model::{CallError, ErrorCode, Output};

impl Invocation {
    /// The calling principal's part of the memory budget.
    pub(super) fn account(&self) -> Account<'_> {
        self.context.buffers.account(self.context.principal.name())
    }

    /// The arguments as text. The parsed form is freed, since it is many times larger and the guest
    /// may run for long.
    pub(super) async fn encode_arguments(
        &self,
        arguments: Parsed,
    ) -> Result<(String, Reservation), CallError> {
        let is_large = arguments.reservation.is_large();
        let encoded = offload_if(is_large, move || {
            let Parsed { value, reservation } = arguments;
            serde_json::to_string(&value).map(|text| (text, reservation))
        });
        let (text, parsed_reservation) = encoded
            .await
            .map_err(|error| ErrorCode::InvalidArguments.because(error.to_string()))?;
        // Arguments that came with no reservation are small, or are an embedder's own.
        let reservation = if parsed_reservation.bytes() > 0 && text.len() > UNCOUNTED {
            self.account().count(text.len())
        } else {
            Reservation::default()
        };
        Ok((text, reservation))
    }

    /// Completes `output`, which has its messages and media, with the value in `json`.
    ///
    /// A large value waits for its turn, so the guest's own memory should be freed first.
    pub(super) async fn parse_output(&self, json: Bytes, mut output: Output) -> Outcome {
        let parsed = parse_output(self.account(), json, output.attachments_len()).await;
        let parsed = parsed.map_err(|rejection| match rejection {
            Rejection::Malformed(error) => {
                ErrorCode::InvalidOutput.because(format!("the tool's output is not JSON: {error}"))
            }
            Rejection::NoRoom(shortage) => output_dropped(&shortage),
        })?;
        output.data = parsed.value;
        output.reservation = parsed.reservation;
        Ok(output)
    }
}

/// The error of a call whose output does not fit. It is not `BUSY`, which would invite a second run.
pub(super) fn output_dropped(shortage: &Shortage) -> CallError {
    CallError::over_buffers("the tool ran, but its output was dropped", shortage)
}
