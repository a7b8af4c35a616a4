//! Making the record of one call, however the call ends.

use std::mem;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::Value;

use super::Executor;
use crate::backend::{Caller, Denial, Invocation, Outcome};
use crate::base::json::write_within;
use crate::base::text::{clip, excerpt};
use crate::catalog::{Snapshot, Tool};
use crate::model::{
    Call, CallError, CallRecord, CallResult, Detail, Diagnostics, ErrorCode, OpenSpan, Principal,
    SpanKind, new_id,
};
use crate::policy::Redactor;

/// How much of an error's message the caller gets.
const MAX_MESSAGE_LEN: usize = 16 << 10;
/// How much of an error's message the log keeps.
const MAX_LOGGED_MESSAGE_LEN: usize = 1 << 10;
/// Larger arguments and outputs are cut short in the log.
const MAX_LOGGED_PAYLOAD_LEN: usize = 64 << 10;
/// How much is kept of an id or a name that has not been validated.
const MAX_LABEL_LEN: usize = 256;

/// Gathers what the log and the statistics need while a call takes its steps.
///
/// If it is dropped unfinished, as when a client disconnects, it records the call as aborted.
pub(super) struct CallRecorder<'a> {
    executor: &'a Executor,
    caller: Option<&'a Caller>,
    pub(super) id: String,
    /// The name that was called, which may be no tool's.
    pub(super) name: String,
    principal: Principal,
    started: Instant,
    tool: Option<Arc<Tool>>,
    redactor: Option<Arc<Redactor>>,
    /// Whether the operator has asked for arguments and outputs in the log.
    keeps_payloads: bool,
    detail: Detail,
    /// Present from the tool's start until what it left behind has been taken.
    invocation: Option<Arc<Invocation>>,
    /// Whether the tool itself has been reached, and so may have had its effect.
    pub(super) has_run: bool,
    span: Option<Box<OpenSpan>>,
    /// Whether the record has yet to be made.
    is_pending: bool,
}

impl<'a> CallRecorder<'a> {
    pub(super) fn new(executor: &'a Executor, call: &mut Call, caller: Option<&'a Caller>) -> Self {
        let mut traceparent = call.traceparent.clone();
        let tracer = executor.tracer.as_ref();
        let span =
            tracer.map(|tracer| Box::new(tracer.start(SpanKind::Internal, traceparent.as_deref())));
        if let Some(span) = &span {
            // The log keeps the caller's own if there is one. Either leads to the trace.
            let own = call.traceparent.insert(span.traceparent().to_owned());
            traceparent.get_or_insert_with(|| own.clone());
        }
        Self {
            executor,
            caller,
            span,
            id: call.id.take().unwrap_or_else(new_id),
            name: clip(&call.name, MAX_LABEL_LEN).into_owned(),
            principal: call.principal.clone(),
            started: Instant::now(),
            tool: None,
            redactor: None,
            keeps_payloads: false,
            detail: Detail {
                person: call.principal.person().map(str::to_owned),
                traceparent,
                parent_id: caller.map(|caller| caller.call_id.clone()),
                ..Detail::default()
            },
            invocation: None,
            has_run: false,
            is_pending: true,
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

    pub(super) fn note_dropped_keys(&mut self, keys: Vec<String>) {
        self.detail.dropped_keys.extend(keys);
    }

    /// Notes that the tool is about to run.
    pub(super) fn note_start(&mut self, invocation: Arc<Invocation>) {
        self.invocation = Some(invocation);
        self.has_run = true;
    }

    /// Time spent waiting for a person or for the compiler is not the tool's.
    pub(super) fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    /// Leaves this call out of the log and the statistics.
    pub(super) fn discard(&mut self) {
        self.is_pending = false;
    }

    /// Makes `outcome` fit to be seen: an error says what the sandbox denied, and no secret is left.
    pub(super) fn settle(&mut self, outcome: &mut Outcome) {
        let denials = self.close_invocation();
        if let Err(error) = outcome {
            self.shorten(error);
            for denial in &denials {
                error.message += &self.explain(denial);
            }
        }
        if let Some(redactor) = &self.redactor {
            redact(outcome, redactor);
        }
    }

    /// Records the call, and gives its result.
    pub(super) fn finish(mut self, mut outcome: Outcome) -> CallResult {
        self.settle(&mut outcome);
        match &outcome {
            Ok(output) => self.detail.output = self.payload(&output.data),
            Err(error) => {
                let quotes_payload = matches!(
                    error.code,
                    ErrorCode::InvalidArguments | ErrorCode::InvalidOutput
                );
                if self.keeps_payloads || !quotes_payload {
                    self.detail.message =
                        Some(clip(&error.message, MAX_LOGGED_MESSAGE_LEN).into_owned());
                }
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

    fn shorten(&self, error: &mut CallError) {
        if error.message.len() <= MAX_MESSAGE_LEN {
            return;
        }
        // Cutting first could leave half of a secret, which would no longer be recognised.
        if let Some(redactor) = &self.redactor {
            redactor.redact(&mut error.message);
        }
        error.message = clip(&error.message, MAX_MESSAGE_LEN).into_owned();
    }

    /// The line that a denial adds to the call's error.
    fn explain(&self, denial: &Denial) -> String {
        let line = format!("\nThe sandbox denied {denial}.");
        let Some((tool, purpose)) = self.tool.as_ref().zip(denial.remedy()) else {
            return line;
        };
        let command = tool.resolved.grant_command(purpose);
        format!(
            "{line} {}",
            self.executor.remedy(&self.principal, self.caller, &command)
        )
    }

    /// Takes the guest's logs into the record, and gives what it was denied.
    fn close_invocation(&mut self) -> Vec<Denial> {
        let Some(invocation) = self.invocation.take() else {
            return Vec::new();
        };
        let (diagnostics, denials) = invocation.close();
        self.detail.diagnostics = diagnostics;
        denials
    }

    /// Arguments or an output as the log keeps them, if it does.
    fn payload(&self, value: &Value) -> Option<Value> {
        if !self.keeps_payloads {
            return None;
        }
        // Only the start of a large value is copied. It is long enough to hold the whole of any secret
        // that begins in the part which is kept.
        let mut text = Vec::new();
        let is_whole = write_within(&mut text, value, 3 * MAX_LOGGED_PAYLOAD_LEN).is_ok();
        let mut payload = if is_whole && text.len() <= MAX_LOGGED_PAYLOAD_LEN {
            value.clone()
        } else {
            String::from_utf8_lossy(&text).into()
        };
        if let Some(redactor) = &self.redactor {
            redactor.redact_json(&mut payload);
        }
        if let Value::String(text) = &mut payload {
            *text = clip(text, MAX_LOGGED_PAYLOAD_LEN).into_owned();
        }
        Some(payload)
    }

    /// Names the span and its attributes as OpenTelemetry's conventions for generative AI do.
    fn end_span(&mut self, error: Option<ErrorCode>) {
        const OPERATION: &str = "execute_tool";

        let Some(mut span) = self.span.take() else {
            return;
        };
        span.set_name(OPERATION);
        span.set_text("gen_ai.operation.name", OPERATION);
        span.set_text("gen_ai.tool.call.id", clip(&self.id, MAX_LABEL_LEN));
        span.set_text("user.id", self.principal.name());
        // A name that is no tool's is only the caller's text.
        if let Some(tool) = &self.tool {
            span.set_name(format!("{OPERATION} {}", tool.name()));
            span.set_text("gen_ai.tool.name", &**tool.name());
            span.set_text("toolbay.plugin.name", &*tool.resolved.plugin.name);
        }
        if let Some(error) = error {
            span.fail(error.as_str());
        }
    }

    fn record(&mut self, error: Option<ErrorCode>) {
        self.end_span(error);
        if !mem::take(&mut self.is_pending) {
            return;
        }
        let duration = self.started.elapsed();
        let code = error.map(ErrorCode::as_str);
        tracing::debug!(
            id = self.id,
            tool = self.name,
            ?duration,
            error = code,
            "call finished"
        );

        let plugin = self.tool.as_ref().map(|tool| &tool.resolved.plugin);
        self.executor.log_buffer.record(CallRecord {
            finished: SystemTime::now(),
            id: clip(&self.id, MAX_LABEL_LEN).into_owned(),
            principal: self.principal.clone(),
            tool: match &self.tool {
                Some(tool) => Ok(tool.name().clone()),
                None => Err(excerpt(&self.name)),
            },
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
        self.close_invocation();
        self.record(Some(ErrorCode::Aborted));
    }
}

fn redact(outcome: &mut Outcome, redactor: &Redactor) {
    match outcome {
        Ok(output) => {
            redactor.redact_json(&mut output.data);
            for message in &mut output.messages {
                redactor.redact(message);
            }
            if let Some(original) = &mut output.original {
                redactor.redact_json(&mut original.blocks);
            }
            for media in &mut output.media {
                // The original has these bytes in Base64, where a secret cannot be told.
                if redactor.redact_bytes(&mut media.bytes) {
                    output.original = None;
                }
                redactor.redact(&mut media.mime_type);
                if let Some(uri) = &mut media.uri {
                    redactor.redact(uri);
                }
            }
        }
        Err(error) => {
            redactor.redact(&mut error.message);
            if let Some(details) = &mut error.details {
                redactor.redact_json(details);
            }
        }
    }
}
