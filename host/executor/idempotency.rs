//! Running a call once for each idempotency key, across all the processes that share the store.
//!
//! The first call claims the key, runs the tool and stores the outcome. A repeat gets that outcome, and
//! waits for it if the first call is still running.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::{CallRecorder, Executor, Job, Outcome, aborted, store_failed};
use crate::base::offload::offload_if;
use crate::base::units::Span;
use crate::model::{CallError, ErrorCode};
use crate::store::{IdempotencyKey, KeyStatus, Store, StoredOutcome, block_on};

/// A key that has not been renewed for this long belongs to a process that has stopped.
const LEASE: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// How often a repeat asks whether the first call has ended.
const POLL_EVERY: Duration = Duration::from_millis(25);

impl Executor {
    /// Runs a call that has an idempotency key, unless an earlier call with that key has run.
    pub(super) async fn run_once(
        self: &Arc<Self>,
        mut job: Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        let key = IdempotencyKey {
            principal: job.call.principal.name().to_owned(),
            key: job.call.idempotency_key.take().unwrap_or_default(),
            fingerprint: job.key_fingerprint(),
        };
        let attempt = match self.try_claim(&key).await? {
            Some(attempt) => attempt,
            None => self.wait_for_key(&key, &mut job).await?,
        };
        let claim = match attempt {
            Attempt::First(claim) => claim,
            Attempt::Repeat(stored) => return self.parse_outcome(stored, &key.principal).await,
        };

        let mut run = KeyedRun { claim, recorder };
        let work = async {
            let mut outcome = self.approve_and_run(job, run.recorder).await;
            run.recorder.settle(&mut outcome);
            let is_large = matches!(&outcome, Ok(output) if output.reservation.is_large());
            offload_if(is_large, move || (StoredOutcome::of(&outcome), outcome)).await
        };
        let (stored, outcome) = tokio::select! {
            finished = work => finished,
            never = keep_renewing(&*self.store, &key) => match never {},
        };
        run.claim
            .finish(run.recorder.has_run.then_some(stored))
            .await;
        outcome
    }

    /// Tries once to claim `key`. Gives `None` while another call holds it.
    async fn try_claim(&self, key: &IdempotencyKey) -> Result<Option<Attempt>, CallError> {
        // The claim is a task of its own, so that a key is still freed if its caller leaves meanwhile.
        let task = tokio::spawn(claim(self.store.clone(), key.clone()));
        task.await.map_err(|_| aborted())?
    }

    /// Waits for the call that holds `key`, and takes the time that this took off the job's own timeout.
    async fn wait_for_key(
        &self,
        key: &IdempotencyKey,
        job: &mut Job<'_>,
    ) -> Result<Attempt, CallError> {
        let _place_in_queue = self.admission.queue(job.size, &job.call.principal)?;
        let poll = async {
            loop {
                tokio::time::sleep(POLL_EVERY).await;
                if let Some(attempt) = self.try_claim(key).await? {
                    return Ok(attempt);
                }
            }
        };
        let Some(timeout) = job.call.timeout else {
            return poll.await;
        };
        let started = Instant::now();
        let waited = tokio::time::timeout(timeout, poll).await;
        job.call.timeout = Some(timeout.saturating_sub(started.elapsed()));
        waited.map_err(|_| {
            ErrorCode::Timeout.because(format!(
                "the first call with this idempotency key did not finish within {}: \
                 repeat the call later to get its outcome",
                Span(timeout)
            ))
        })?
    }
}

/// Whether a call is the first with its key.
enum Attempt {
    First(KeyGuard),
    /// An earlier call ended with this outcome.
    Repeat(StoredOutcome),
}

async fn claim(store: Arc<dyn Store>, key: IdempotencyKey) -> Result<Option<Attempt>, CallError> {
    let conflict = |cause: &str| Err(ErrorCode::IdempotencyConflict.because(cause));
    match store.claim_key(&key, LEASE).await.map_err(store_failed)? {
        KeyStatus::Claimed => Ok(Some(Attempt::First(KeyGuard {
            store,
            key: Some(key),
            has_run: false,
        }))),
        KeyStatus::Running => Ok(None),
        KeyStatus::Completed(outcome) => Ok(Some(Attempt::Repeat(outcome))),
        KeyStatus::OutcomeDropped => conflict(
            "the call with this idempotency key has run, but its outcome was dropped for lack of room: \
             to run the tool again, use a new key",
        ),
        KeyStatus::TooManyKeys => Err(ErrorCode::Busy.because(
            "this principal has too many idempotency keys: try again once older keys have expired",
        )),
        KeyStatus::UsedForAnotherCall => {
            conflict("this idempotency key was used for another call: choose a new key")
        }
        KeyStatus::LeaseExpired => conflict(
            "the host stopped during the call with this idempotency key, and its outcome is lost: \
             check whether it took effect, then use a new key",
        ),
    }
}

async fn keep_renewing(store: &dyn Store, key: &IdempotencyKey) -> Infallible {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        if let Err(error) = store.renew_key(key, LEASE).await {
            tracing::warn!("{error}");
        }
    }
}

/// A call that runs under its key. If it is cancelled, it tells the guard whether the tool was reached.
struct KeyedRun<'r, 'a> {
    claim: KeyGuard,
    recorder: &'r mut CallRecorder<'a>,
}

impl Drop for KeyedRun<'_, '_> {
    fn drop(&mut self) {
        self.claim.has_run = self.recorder.has_run;
    }
}

/// A key that this call has claimed.
///
/// If the call is cancelled, dropping the guard completes the key as aborted if the tool has started,
/// and otherwise frees it.
struct KeyGuard {
    store: Arc<dyn Store>,
    /// Taken once the key is being completed or freed.
    key: Option<IdempotencyKey>,
    has_run: bool,
}

impl KeyGuard {
    /// Stores the outcome of the tool, or frees the key if the tool never started.
    async fn finish(&mut self, outcome: Option<StoredOutcome>) {
        if let Some(key) = self.key.take() {
            complete_or_release(&*self.store, &key, outcome).await;
        }
    }
}

impl Drop for KeyGuard {
    fn drop(&mut self) {
        let Some(key) = self.key.take() else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return;
        };
        let store = self.store.clone();
        let outcome = self.has_run.then(|| StoredOutcome::of(&Err(aborted())));
        // A runtime that shuts down cancels its ordinary tasks, but waits for its blocking ones.
        runtime.spawn_blocking(move || block_on(complete_or_release(&*store, &key, outcome)));
    }
}

/// A failure here does not fail the call. The lease then expires, and a repeat is refused without running.
async fn complete_or_release(
    store: &dyn Store,
    key: &IdempotencyKey,
    outcome: Option<StoredOutcome>,
) {
    let stored = match outcome {
        Some(outcome) => store.complete_key(key, outcome).await,
        None => store.release_key(key).await,
    };
    if let Err(error) = stored {
        tracing::warn!("{error}");
    }
}
