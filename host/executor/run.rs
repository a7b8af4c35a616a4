//! Starting the tool in its turn, and stopping it at its deadline or when its grant is revoked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{Instrument as _, debug_span};

use super::authorize::rights_for;
use super::{CallRecorder, Executor, Job};
use crate::backend::{Backend, GuestContext, Invocation, RunRequest, StateOwner};
use crate::base::json::Parsed;
use crate::base::units::Span;
use crate::catalog::Wake;
use crate::model::{CallError, ErrorCode, Output};

/// How a job's turn ended, if it did not fail.
pub(super) enum Run {
    Finished(Output),
    /// The tool did not start, since what the job was checked against has changed. It must start over.
    Outdated,
}

impl Executor {
    pub(super) async fn run(
        self: &Arc<Self>,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<Run, CallError> {
        let tool = job.tool.clone();
        let Some(backend) = tool.resolved.plugin.backend() else {
            return Err(
                ErrorCode::ToolUnavailable.because(format!("`{}` is not loaded", tool.name()))
            );
        };
        if !backend.is_prepared() {
            Box::pin(self.prepare(&**backend, job, recorder)).await?;
        }

        let start = Instant::now();
        let deadline = job.deadline(start);
        let work = async {
            let admitted = self.admission.admit(
                &tool,
                job.size,
                job.caller,
                &job.call.principal,
                &job.snapshot.operator,
            );
            let mut permits = admitted.instrument(debug_span!("admit")).await?;
            let owner = job.state_owner();
            if let Some(owner) = &owner {
                permits = Box::new((permits, self.owner_turns.wait(owner).await));
            }
            if !self.may_start(job, &owner, recorder).await? {
                // The time that it has waited counts against its next attempt.
                job.call.timeout = Some(deadline.saturating_duration_since(Instant::now()));
                return Ok(Run::Outdated);
            }

            let invocation = Arc::new(Invocation::new(self.guest_context(
                job,
                &recorder.id,
                deadline,
            )?));
            recorder.note_start(invocation.clone());
            let arguments = Parsed {
                value: job.call.arguments.take(),
                reservation: std::mem::take(&mut job.call.reservation),
            };
            let request = RunRequest {
                tool: tool.name(),
                arguments,
                invocation,
                permits,
            };
            let running = backend.run(request).instrument(debug_span!("run"));
            let has_grant = job.tool.resolved.grant.is_some();
            tokio::select! {
                biased;
                error = self.revocation(job), if has_grant => Err(error),
                outcome = running => outcome.map(Run::Finished),
            }
        };
        match tokio::time::timeout_at(deadline.into(), work).await {
            // A failure past the deadline may only echo it, as when a nested call ran out of the same time.
            Ok(outcome) if outcome.is_ok() || Instant::now() < deadline => outcome,
            _ if recorder.has_run => Err(timed_out("did not finish", deadline - start)),
            _ => Err(timed_out("did not get its turn", deadline - start)),
        }
    }

    /// The last check before the tool starts. It gives `false` if the job must start over.
    async fn may_start(
        &self,
        job: &mut Job<'_>,
        owner: &Option<StateOwner>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<bool, CallError> {
        if !self.authorize_again(job, recorder)? || job.state_owner() != *owner {
            return Ok(false);
        }
        if !job.tool.policy.requires_approval {
            return Ok(true);
        }
        // The approval is spent only now, so that a call which never got its turn can be made again.
        let is_spent = Box::pin(self.spend_approval(job)).await?;
        // The store may have been slow, and the approval was for the folders of this snapshot.
        let approved = job.approval_fingerprint().current;
        Ok(is_spent
            && self.authorize_again(job, recorder)?
            && job.state_owner() == *owner
            && job.approval_fingerprint().current == approved)
    }

    /// Waits for the backend to be ready. That time counts neither against the deadline nor in the statistics.
    async fn prepare(
        &self,
        backend: &dyn Backend,
        job: &Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<(), CallError> {
        let _place = self.admission.queue(job.size, &job.call.principal)?;
        let prepared = backend.prepare().instrument(debug_span!("compile")).await;
        recorder.restart_clock();
        prepared.map_err(|cause| {
            // The next snapshot shows the plugin as broken.
            self.catalog.wake(Wake::Rescan);
            ErrorCode::ToolUnavailable
                .because(format!("`{}` cannot be loaded: {cause}", job.tool.name()))
        })
    }

    fn guest_context(
        self: &Arc<Self>,
        job: &mut Job<'_>,
        call_id: &str,
        deadline: Instant,
    ) -> Result<GuestContext, CallError> {
        let resolved = &job.tool.resolved;
        let mut context = GuestContext {
            call_id: call_id.to_owned(),
            principal: job.call.principal.clone(),
            owner: job.state_owner(),
            session: job.call.session.clone(),
            rights: rights_for(&job.tool, &job.call.principal)?,
            config: resolved.config.clone(),
            read_only: job.is_read_only(),
            limits: job.tool.policy.limits,
            buffers: self.buffers.clone(),
            deadline,
            traceparent: job.call.traceparent.take(),
            tracer: self.tracer.clone(),
            listener: job.call.listener.take(),
            redactor: job.snapshot.redactor.clone(),
            nested_calls: None,
            store: Some(self.store.clone()),
        };
        context.nested_calls = Some(self.nested_calls(job, &context));
        Ok(context)
    }
}

impl Job<'_> {
    fn is_read_only(&self) -> bool {
        self.tool.policy.read_only || self.caller.is_some_and(|caller| caller.read_only)
    }

    /// Whose kept state the call continues, if its plugin keeps any.
    fn state_owner(&self) -> Option<StateOwner> {
        let resolved = &self.tool.resolved;
        let lifetime = self.snapshot.state_lifetime(&resolved.plugin.name)?;
        let is_restricted = self.is_read_only() && resolved.rights.as_ref()?.can_have_effects();
        StateOwner::new(
            lifetime,
            &self.call.principal,
            self.call.session.as_ref(),
            is_restricted,
        )
    }

    /// When the call must end. Neither its own timeout nor being nested can give it more time.
    pub(super) fn deadline(&self, start: Instant) -> Instant {
        let limit = self.tool.policy.limits.timeout.0;
        let own = start + self.call.timeout.map_or(limit, |asked| asked.min(limit));
        self.caller.map_or(own, |caller| caller.deadline.min(own))
    }
}

fn timed_out(what_happened: &str, allowed: Duration) -> CallError {
    ErrorCode::Timeout.because(format!(
        "the call {what_happened} within {}: ask for less, or have the operator raise `limits.timeout`",
        Span(allowed)
    ))
}
