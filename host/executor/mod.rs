//! The one way from a call to its result.
//!
//! Every call takes the same steps: look up, authorise, validate, approve, admit, run, validate the
//! output, record. Each step has a file here. None of them knows a protocol or a kind of plugin.
//!
//! A call may wait long between those steps, so it is authorised again just before it runs, and starts
//! with the rights in force then. If its tool has changed meanwhile, it starts over.

mod admission;
mod approval;
mod authorize;
mod buffers;
mod fingerprint;
mod idempotency;
mod lookup;
mod nested;
mod owner_turns;
mod recorder;
mod run;
mod slow_checks;
mod state_contact;
mod validate;

use std::pin::pin;
use std::sync::Arc;

use tracing::{Instrument as _, debug_span};

use self::admission::Admission;
use self::owner_turns::OwnerTurns;
use self::recorder::CallRecorder;
use self::run::Run;
use self::slow_checks::SlowChecks;
use self::state_contact::StateContact;
pub(crate) use self::validate::Subject;
use crate::backend::{Caller, Outcome};
use crate::base::budget::MemoryBudget;
use crate::base::error::{Error, ErrorKind};
use crate::base::places::Places;
use crate::catalog::{Catalog, Snapshot, Tool};
use crate::model::{Call, CallError, CallResult, ErrorCode, HostLimits, Sharing, Tracer};
use crate::store::{LogBuffer, Store};

/// Runs calls, and holds what they share.
pub(crate) struct Executor {
    pub(crate) places: Places,
    pub(crate) catalog: Catalog,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) log_buffer: LogBuffer,
    pub(crate) buffers: Arc<MemoryBudget>,
    pub(crate) state_contact: StateContact,
    tracer: Option<Tracer>,
    admission: Admission,
    slow_checks: SlowChecks,
    owner_turns: OwnerTurns,
}

/// A call whose tool is known.
struct Job<'a> {
    call: Call,
    tool: Arc<Tool>,
    /// The snapshot that `tool` is from.
    snapshot: Arc<Snapshot>,
    /// The running call that made this one, if it is a nested call.
    caller: Option<&'a Caller>,
    /// The length of the arguments as JSON, once they have been validated.
    size: usize,
}

impl Executor {
    pub(crate) fn new(
        places: Places,
        catalog: Catalog,
        store: Arc<dyn Store>,
        limits: &HostLimits,
        sharing: Sharing,
        tracer: Option<Tracer>,
    ) -> Self {
        let buffers = MemoryBudget::new(limits.buffers);
        Self {
            places,
            catalog,
            store,
            log_buffer: LogBuffer::default(),
            state_contact: StateContact::new(),
            tracer,
            admission: Admission::new(limits, sharing, buffers.clone()),
            buffers,
            slow_checks: SlowChecks::new(),
            owner_turns: OwnerTurns::default(),
        }
    }

    /// Runs a call. Every failure is a result, and dropping the future stops the tool.
    pub(crate) fn call(self: &Arc<Self>, call: Call) -> impl Future<Output = CallResult> {
        self.call_from(None, call)
    }

    /// Writes the finished calls to the store.
    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.log_buffer
            .flush(&*self.store, self.catalog.current().operator.log)
    }

    /// How many calls are running, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.admission.load()
    }

    async fn call_from(self: &Arc<Self>, caller: Option<&Caller>, mut call: Call) -> CallResult {
        let mut recorder = CallRecorder::new(self, &mut call, caller);
        let span = debug_span!(
            "call",
            id = recorder.id,
            tool = recorder.name,
            principal = call.principal.name()
        );
        let cancel = call.cancel.take();
        let outcome = {
            // Pinned in place, this large future is not copied again by what wraps it.
            let attempt = pin!(self.attempt(call, caller, &mut recorder).instrument(span));
            match cancel {
                Some(cancel) => cancel.run_until_cancelled(attempt).await,
                None => Some(attempt.await),
            }
        };
        recorder.finish(outcome.unwrap_or_else(|| Err(aborted())))
    }

    async fn attempt(
        self: &Arc<Self>,
        call: Call,
        caller: Option<&Caller>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        let job = self.new_job(call, caller, recorder).await?;
        // The rarer steps are boxed, so that the future of a plain call does not carry their state.
        if job.call.idempotency_key.is_some() {
            Box::pin(self.run_once(job, recorder)).await
        } else {
            self.approve_and_run(job, recorder).await
        }
    }

    /// Looks up, authorises and validates a call.
    async fn new_job<'a>(
        &self,
        mut call: Call,
        caller: Option<&'a Caller>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<Job<'a>, CallError> {
        let snapshot = self
            .snapshot_for(&call)
            .instrument(debug_span!("look_up"))
            .await?;
        authorize::refresh_principal(&mut call, &snapshot)?;
        let tool = self.look_up(&snapshot, &call, caller)?;
        recorder.note_tool(&tool, &snapshot);
        debug_span!("authorise")
            .in_scope(|| self.authorize(&tool, &snapshot, &call.principal, caller))?;
        if buffers::is_long_text(&call, &tool) {
            Box::pin(self.parse_arguments(&mut call)).await?;
        }

        let mut job = Job {
            size: 0,
            call,
            tool,
            snapshot,
            caller,
        };
        self.validate(&mut job, recorder)
            .instrument(debug_span!("validate"))
            .await?;
        Ok(job)
    }

    async fn approve_and_run(
        self: &Arc<Self>,
        mut job: Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        loop {
            if job.tool.policy.requires_approval {
                let approving = self.approve(&mut job, recorder);
                Box::pin(approving.instrument(debug_span!("approve"))).await?;
            }
            match self.run(&mut job, recorder).await? {
                Run::Finished(output) => {
                    let validating = self.validate_output(&job, output);
                    return validating.instrument(debug_span!("validate_output")).await;
                }
                Run::Outdated => {
                    job = Box::pin(self.new_job(job.call, job.caller, recorder)).await?;
                }
            }
        }
    }
}

/// The error of a call that needs the store and cannot use it. Only the operator is told the cause.
fn store_failed(error: Error) -> CallError {
    if error.kind() == ErrorKind::Unavailable {
        // The operator has been told once.
        return ErrorCode::ToolUnavailable
            .because("this call needs the host's state, which cannot be reached: try again later");
    }
    tracing::warn!("{error}");
    ErrorCode::ToolUnavailable
        .because("the host cannot use its state: the operator should look at its messages")
}

fn aborted() -> CallError {
    ErrorCode::Aborted.because("the call was cancelled")
}
