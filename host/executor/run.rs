//! Starting the tool in its turn, and stopping it at its deadline.

use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt as _;
use serde_json::Value;
use tracing::{Instrument as _, debug_span};

use super::{CallRecorder, Executor, Job, Outcome};
use crate::backend::{Body, GuestContext, Handler, Prepared, Session, Source};
use crate::base::json::json_len;
use crate::base::units::{Size, Span};
use crate::catalog::Wake;
use crate::model::{CallError, ErrorCode};

impl Executor {
    pub(super) async fn run(
        self: &Arc<Self>,
        mut job: Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        let tool = job.tool.clone();
        let prepared = match &tool.installed.plugin.body {
            Body::Component(source) => Some(match self.sandbox.prepared(source) {
                Some(prepared) => prepared,
                None => Box::pin(self.compile(&job, source, recorder)).await?,
            }),
            _ => None,
        };

        let (limits, now) = (tool.policy.limits, Instant::now());
        let timeout = job
            .call
            .timeout
            .map_or(limits.timeout.0, |asked| asked.min(limits.timeout.0));
        let deadline = job
            .parent
            .map_or(now + timeout, |parent| parent.deadline.min(now + timeout));
        let work =
            async {
                let admitted = self.admission.admit(&tool, job.size, job.parent.is_some());
                let permits = admitted.instrument(debug_span!("admit")).await?;
                self.authorise_again(&job)?;
                let arguments = mem::take(&mut job.call.arguments);
                recorder.has_run = true;
                match (
                    &tool.installed.plugin.body,
                    prepared,
                    &tool.definition.entry,
                ) {
                    (Body::Native(handler), ..) => {
                        run_native(handler, arguments, limits.output)
                            .instrument(debug_span!("run"))
                            .await
                    }
                    (_, Some(prepared), Some(entry)) => {
                        let policy = self.terms(&mut job, &recorder.id, deadline);
                        let session = recorder.session.insert(Arc::new(Session::new(policy)));
                        let run = self.sandbox.run(
                            prepared,
                            entry.clone(),
                            arguments,
                            session.clone(),
                            permits,
                        );
                        run.instrument(debug_span!("run")).await
                    }
                    _ => Err(ErrorCode::ToolUnavailable
                        .because(format!("`{}` is not loaded", tool.name()))),
                }
            };
        match tokio::time::timeout_at(deadline.into(), work).await {
            // A failure past the deadline may only echo it, as when a nested call has run out of the same time.
            Ok(outcome) if outcome.is_ok() || Instant::now() < deadline => outcome,
            _ => Err(timed_out(
                deadline.saturating_duration_since(now),
                recorder.has_run,
            )),
        }
    }

    /// Waits, outside the deadline, for the component's code.
    async fn compile(
        &self,
        job: &Job<'_>,
        source: &Arc<Source>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<Arc<Prepared>, CallError> {
        let _place = self.admission.queue(job.size)?;
        let prepared = self
            .sandbox
            .prepare(source)
            .instrument(debug_span!("compile"))
            .await;
        recorder.restart_clock();
        prepared.map_err(|cause| {
            self.catalog.wake(Wake::Rescan);
            ErrorCode::ToolUnavailable
                .because(format!("`{}` cannot be loaded: {cause}", job.tool.name()))
        })
    }

    fn terms(self: &Arc<Self>, job: &mut Job<'_>, id: &str, deadline: Instant) -> GuestContext {
        let installed = &job.tool.installed;
        let read_only =
            job.tool.policy.read_only || job.parent.is_some_and(|parent| parent.read_only);
        GuestContext {
            nested_calls: Some(self.nested_calls(job, id, deadline, read_only)),
            id: id.to_owned(),
            tool: Some(job.tool.name().clone()),
            principal: job.call.principal.clone(),
            rights: installed.rights.clone().unwrap_or_default(),
            config: installed.config.clone(),
            read_only,
            limits: job.tool.policy.limits,
            deadline,
            traceparent: job.call.traceparent.take(),
            listener: job.call.listener.take(),
            redactor: job.snapshot.redactor.clone(),
        }
    }
}

async fn run_native(handler: &Handler, arguments: Value, limit: Size) -> Outcome {
    let failed = |message: String| ErrorCode::ToolExecutionFailed.because(message);
    let finished = AssertUnwindSafe(async { handler(arguments).await })
        .catch_unwind()
        .await;
    let output = finished
        .map_err(|_| failed("the tool panicked".to_owned()))?
        .map_err(|error| failed(error.to_string()))?;
    if json_len(&output.data) + output.attachments_len() > limit.bytes() {
        return Err(CallError::over_limit("output", limit));
    }
    Ok(output)
}

fn timed_out(allowed: Duration, has_run: bool) -> CallError {
    let what = if has_run {
        "did not finish"
    } else {
        "did not get its turn"
    };
    ErrorCode::Timeout.because(format!(
        "the call {what} within {}: ask for less, or have the operator raise `limits.timeout`",
        Span(allowed)
    ))
}
