//! The only way to run a tool: look up, authorise, validate, approve, admit, run, validate the output, record.

mod admission;
mod approval;
mod idempotency;
mod lookup;
mod nested;
mod run;
mod ticket;
mod validate;

use std::sync::Arc;

use tracing::{Instrument as _, debug_span};

use self::admission::Admission;
use self::nested::Parent;
use self::ticket::Ticket;
pub(crate) use self::validate::invalid_arguments;
use crate::call::Call;
use crate::error::Error;
use crate::limits::HostLimits;
use crate::outcome::{CallError, CallResult, ErrorCode, Output};
use crate::places::Places;
use crate::registry::{Catalogue, Snapshot, Tool};
use crate::sandbox::Sandbox;
use crate::state::State;
use crate::telemetry::Recorder;

type Outcome = Result<Output, CallError>;

pub(crate) struct Executor {
    pub(crate) places: Places,
    pub(crate) catalogue: Catalogue,
    pub(crate) state: State,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) recorder: Recorder,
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
        catalogue: Catalogue,
        state: State,
        sandbox: Arc<Sandbox>,
        limits: &HostLimits,
    ) -> Self {
        Self {
            places,
            catalogue,
            state,
            sandbox,
            recorder: Recorder::default(),
            admission: Admission::new(limits),
        }
    }

    pub(crate) async fn call(self: &Arc<Self>, call: Call) -> CallResult {
        self.call_from(None, call).await
    }

    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.recorder.flush(&self.state, &self.catalogue.current().operator.log)
    }

    /// How many calls are running, and how many wait.
    pub(crate) fn load(&self) -> (usize, usize) {
        self.admission.load()
    }

    async fn call_from(self: &Arc<Self>, parent: Option<&Parent>, mut call: Call) -> CallResult {
        let mut ticket = Ticket::new(self, &mut call, parent);
        let span = debug_span!("call", id = ticket.id, tool = ticket.name, principal = call.principal.name());
        let cancel = call.cancel.take();
        let outcome = {
            let attempt = self.attempt(call, parent, &mut ticket).instrument(span);
            match cancel {
                Some(cancel) => cancel.run_until_cancelled(attempt).await.unwrap_or_else(|| Err(aborted())),
                None => attempt.await,
            }
        };
        ticket.finish(outcome)
    }

    async fn attempt(
        self: &Arc<Self>,
        mut call: Call,
        parent: Option<&Parent>,
        ticket: &mut Ticket<'_>,
    ) -> Outcome {
        let snapshot = self.snapshot_for(&call).instrument(debug_span!("look_up")).await?;
        let tool = self.look_up(&snapshot, &call, parent)?;
        ticket.note_tool(&tool, &snapshot);
        debug_span!("authorise").in_scope(|| self.authorise(&tool, &call.principal, parent))?;
        let size = debug_span!("validate").in_scope(|| validate::call(&tool, &mut call, ticket));
        ticket.note_arguments(&call.arguments);

        let job = Job { size: size?, call, tool, snapshot, parent };
        match job.call.idempotency_key {
            // Boxed, so that the common call does not carry its state.
            Some(_) => Box::pin(self.run_once(job, ticket)).await,
            None => self.approve_and_run(job, ticket).await,
        }
    }

    async fn approve_and_run(self: &Arc<Self>, mut job: Job<'_>, ticket: &mut Ticket<'_>) -> Outcome {
        if job.tool.terms.requires_approval {
            Box::pin(self.approve(&mut job, ticket).instrument(debug_span!("approve"))).await?;
        }
        let tool = job.tool.clone();
        let output = self.run(job, ticket).await?;
        debug_span!("validate_output").in_scope(|| validate::output(&tool, output))
    }

    /// Uses the state from a blocking thread. If it fails, so does the call.
    async fn with_state<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&State) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, CallError> {
        let executor = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&executor.state)).await;
        done.map_err(|_| aborted())?.map_err(|error| {
            tracing::warn!("{error}");
            ErrorCode::ToolUnavailable
                .because("the host cannot use its state: the operator should look at its messages")
        })
    }
}

fn aborted() -> CallError {
    ErrorCode::Aborted.because("the call was cancelled")
}
