//! The record of one call, which is made however the call ends.

use std::mem;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::Value;

use super::{Executor, Outcome, Parent};
use crate::backend::{Denial, Session};
use crate::base::json::json_len;
use crate::base::text::{clip, excerpt};
use crate::catalog::{Snapshot, Tool};
use crate::model::{
    Call, CallRecord, CallResult, Detail, Diagnostics, ErrorCode, Principal, new_id,
};
use crate::policy::Redactor;

/// The most of an error's message that the caller gets, and that the log keeps.
const MAX_MESSAGE_LEN: usize = 16 << 10;
const MAX_LOGGED_MESSAGE_LEN: usize = 1 << 10;
/// Larger arguments and outputs are cut short in the log.
const MAX_LOGGED_PAYLOAD_LEN: usize = 64 << 10;

/// Dropped unfinished, as when a client disconnects, it records the call as aborted.
pub(super) struct CallRecorder<'a> {
    executor: &'a Executor,
    pub(super) id: String,
    pub(super) name: String,
    principal: Principal,
    started: Instant,
    tool: Option<Arc<Tool>>,
    redactor: Option<Arc<Redactor>>,
    keeps_payloads: bool,
    detail: Detail,
    /// Present once the guest has started.
    pub(super) session: Option<Arc<Session>>,
    /// Whether the tool itself has been reached, and so may have had its effect.
    pub(super) has_run: bool,
    /// Cleared once the record is made, or if none is wanted.
    pub(super) is_unrecorded: bool,
}

impl<'a> CallRecorder<'a> {
    pub(super) fn new(executor: &'a Executor, call: &mut Call, parent: Option<&Parent>) -> Self {
        let parent_id = parent.map(|parent| parent.id.clone());
        Self {
            executor,
            id: call.id.take().unwrap_or_else(new_id),
            name: clip(&call.name, 256).into_owned(),
            principal: call.principal.clone(),
            started: Instant::now(),
            tool: None,
            redactor: None,
            keeps_payloads: false,
            detail: Detail {
                traceparent: call.traceparent.clone(),
                parent_id,
                ..Detail::default()
            },
            session: None,
            has_run: false,
            is_unrecorded: true,
        }
    }

    pub(super) fn note_tool(&mut self, tool: &Arc<Tool>, snapshot: &Snapshot) {
        self.tool = Some(tool.clone());
        self.redactor = snapshot.redactor.clone();
        self.keeps_payloads = snapshot.operator.log.payloads;
    }

    pub(super) fn note_arguments(&mut self, arguments: &Value) {
        self.detail.arguments = self.payload(arguments);
    }

    /// Time spent waiting for a person or for the compiler is not the tool's.
    pub(super) fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    /// Takes in what the guest left behind, and makes `outcome` fit to be seen.
    pub(super) fn settle(&mut self, outcome: &mut Outcome) {
        if let Err(error) = outcome
            && error.message.len() > MAX_MESSAGE_LEN
        {
            self.redactor
                .iter()
                .for_each(|redactor| redactor.redact(&mut error.message));
            error.message = clip(&error.message, MAX_MESSAGE_LEN).into_owned();
        }
        let denials = self.close_session();
        if let (Err(error), Some(tool)) = (&mut *outcome, &self.tool) {
            for denial in denials {
                let command = denial.remedy(tool.installed.grant_command()).map(|words| {
                    let is_nested = self.detail.parent_id.is_some();
                    self.executor
                        .command_for(&self.principal, is_nested, &words.to_string())
                });
                error.message += &format!("\nThe sandbox denied {denial}.");
                error
                    .message
                    .extend(command.map(|command| format!(" The operator can run: {command}")));
            }
        }

        let Some(redactor) = &self.redactor else {
            return;
        };
        match outcome {
            Ok(output) => {
                redactor.redact_json(&mut output.data);
                output
                    .messages
                    .iter_mut()
                    .for_each(|message| redactor.redact(message));
                for media in &mut output.media {
                    redactor.redact_bytes(&mut media.bytes);
                    media
                        .uri
                        .iter_mut()
                        .chain([&mut media.mime_type])
                        .for_each(|text| redactor.redact(text));
                }
            }
            Err(error) => {
                redactor.redact(&mut error.message);
                error
                    .details
                    .iter_mut()
                    .for_each(|details| redactor.redact_json(details));
            }
        }
    }

    pub(super) fn finish(mut self, mut outcome: Outcome) -> CallResult {
        self.settle(&mut outcome);
        match &outcome {
            Ok(output) => self.detail.output = self.payload(&output.data),
            // Such a message quotes the arguments or the output, which the operator has not asked to keep.
            Err(error)
                if !self.keeps_payloads
                    && matches!(
                        error.code,
                        ErrorCode::InvalidArguments | ErrorCode::InvalidOutput
                    ) => {}
            Err(error) => {
                self.detail.message =
                    Some(clip(&error.message, MAX_LOGGED_MESSAGE_LEN).into_owned())
            }
        }
        self.record(outcome.as_ref().err().map(|error| error.code));
        let diagnostics = mem::take(&mut self.detail.diagnostics);
        CallResult {
            tool_call_id: mem::take(&mut self.id),
            tool_name: mem::take(&mut self.name),
            outcome,
            diagnostics: (diagnostics != Diagnostics::default()).then(|| Box::new(diagnostics)),
        }
    }

    fn close_session(&mut self) -> Vec<Denial> {
        let Some(session) = self.session.take() else {
            return Vec::new();
        };
        let (diagnostics, denials) = session.close();
        self.detail.diagnostics = diagnostics;
        denials
    }

    fn payload(&self, value: &Value) -> Option<Value> {
        let mut value = self.keeps_payloads.then(|| value.clone())?;
        self.redactor
            .iter()
            .for_each(|redactor| redactor.redact_json(&mut value));
        let is_small = json_len(&value) <= MAX_LOGGED_PAYLOAD_LEN;
        Some(if is_small {
            value
        } else {
            clip(&value.to_string(), MAX_LOGGED_PAYLOAD_LEN).into()
        })
    }

    fn record(&mut self, error: Option<ErrorCode>) {
        if !mem::take(&mut self.is_unrecorded) {
            return;
        }
        let duration = self.started.elapsed();
        tracing::debug!(
            id = self.id,
            tool = self.name,
            ?duration,
            error = error.map(ErrorCode::as_str),
            "call finished"
        );
        let plugin = self.tool.as_ref().map(|tool| &tool.installed.plugin);
        self.executor.log_buffer.record(CallRecord {
            finished: SystemTime::now(),
            id: clip(&self.id, 256).into_owned(),
            principal: self.principal.clone(),
            tool: self
                .tool
                .as_ref()
                .map(|tool| tool.name().clone())
                .ok_or_else(|| excerpt(&self.name)),
            version: plugin.and_then(|plugin| plugin.about.version.clone()),
            digest: plugin.and_then(|plugin| plugin.digest()),
            duration,
            error,
            detail: CallRecord::detail_json(&self.detail),
        });
    }
}

impl Drop for CallRecorder<'_> {
    fn drop(&mut self) {
        self.close_session();
        self.record(Some(ErrorCode::Aborted));
    }
}
