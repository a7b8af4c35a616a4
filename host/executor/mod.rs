//! The only way to run a tool: look up, authorise, validate, approve, admit, run, validate the output, record.

mod admission;
mod approval;
mod idempotency;
mod lookup;
mod nested;
mod recorder;
mod run;
mod validate;

use std::sync::Arc;

use tracing::{Instrument as _, debug_span};

use self::admission::Admission;
use self::nested::Parent;
use self::recorder::CallRecorder;
pub(crate) use self::validate::invalid_arguments;
use crate::backend::Sandbox;
use crate::base::error::Error;
use crate::base::places::Places;
use crate::catalog::{Catalog, Snapshot, Tool};
use crate::model::{Call, CallError, CallResult, ErrorCode, HostLimits, Output};
use crate::store::{LogBuffer, Store};

type Outcome = Result<Output, CallError>;

pub(crate) struct Executor {
    pub(crate) places: Places,
    pub(crate) catalog: Catalog,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) log_buffer: LogBuffer,
    admission: Admission,
}

/// A call whose tool is known and whose arguments are valid. It keeps the version that it began with.
struct Job<'a> {
    call: Call,
    tool: Arc<Tool>,
    snapshot: Arc<Snapshot>,
    parent: Option<&'a Parent>,
    /// The length of the arguments as JSON.
    size: usize,
}

impl Executor {
    pub(crate) fn new(
        places: Places,
        catalog: Catalog,
        store: Arc<dyn Store>,
        sandbox: Arc<Sandbox>,
        limits: &HostLimits,
    ) -> Self {
        Self {
            places,
            catalog,
            store,
            sandbox,
            log_buffer: LogBuffer::default(),
            admission: Admission::new(limits),
        }
    }

    pub(crate) async fn call(self: &Arc<Self>, call: Call) -> CallResult {
        self.call_from(None, call).await
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.log_buffer
            .flush(&*self.store, self.catalog.current().operator.log)
    }

    /// How many calls are running, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.admission.load()
    }

    async fn call_from(self: &Arc<Self>, parent: Option<&Parent>, mut call: Call) -> CallResult {
        let mut recorder = CallRecorder::new(self, &mut call, parent);
        let span = debug_span!(
            "call",
            id = recorder.id,
            tool = recorder.name,
            principal = call.principal.name()
        );
        let cancel = call.cancel.take();
        let outcome = {
            let attempt = self.attempt(call, parent, &mut recorder).instrument(span);
            match cancel {
                Some(cancel) => cancel
                    .run_until_cancelled(attempt)
                    .await
                    .unwrap_or_else(|| Err(aborted())),
                None => attempt.await,
            }
        };
        recorder.finish(outcome)
    }

    async fn attempt(
        self: &Arc<Self>,
        mut call: Call,
        parent: Option<&Parent>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        let snapshot = self
            .snapshot_for(&call)
            .instrument(debug_span!("look_up"))
            .await?;
        let tool = self.look_up(&snapshot, &call, parent)?;
        recorder.note_tool(&tool, &snapshot);
        debug_span!("authorise").in_scope(|| self.authorise(&tool, &call.principal, parent))?;
        let size = debug_span!("validate").in_scope(|| validate::call(&tool, &mut call, recorder));
        recorder.note_arguments(&call.arguments);

        let job = Job {
            size: size?,
            call,
            tool,
            snapshot,
            parent,
        };
        match job.call.idempotency_key {
            // Boxed, so that the common call does not carry its state.
            Some(_) => Box::pin(self.run_once(job, recorder)).await,
            None => self.approve_and_run(job, recorder).await,
        }
    }

    async fn approve_and_run(
        self: &Arc<Self>,
        mut job: Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        if job.tool.policy.requires_approval {
            Box::pin(
                self.approve(&mut job, recorder)
                    .instrument(debug_span!("approve")),
            )
            .await?;
        }
        let tool = job.tool.clone();
        let output = self.run(job, recorder).await?;
        debug_span!("validate_output").in_scope(|| validate::output(&tool, output))
    }
}

/// The error of a call that needs the store and cannot use it. Only the operator is told the cause.
fn store_failed(error: Error) -> CallError {
    tracing::warn!("{error}");
    ErrorCode::ToolUnavailable
        .because("the host cannot use its state: the operator should look at its messages")
}

fn aborted() -> CallError {
    ErrorCode::Aborted.because("the call was cancelled")
}
