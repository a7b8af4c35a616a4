//! Running a call once for each idempotency key, across all the processes that share the store.
//!
//! The first call claims the key, runs the tool and stores the outcome. A repeat gets that outcome, and
//! waits for it if the first call is still running.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::runtime::Handle;

use super::approval::fingerprint;
use super::{CallRecorder, Executor, Job, Outcome, aborted, store_failed};
use crate::base::digest::Digest;
use crate::model::{CallError, ErrorCode};
use crate::store::{IdempotencyKey, KeyStatus, Store, block_on};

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
            fingerprint: key_fingerprint(&job),
        };
        let mut guard = match self.claim_or_wait(&key, &job).await? {
            Attempt::First(guard) => guard,
            Attempt::Repeat(outcome) => return outcome,
        };

        guard.may_have_run = true;
        let mut outcome = tokio::select! {
            outcome = self.approve_and_run(job, recorder) => outcome,
            never = keep_renewing(&*self.store, &key) => match never {},
        };
        recorder.settle(&mut outcome);
        guard
            .finish(recorder.has_run.then(|| outcome.clone()))
            .await;
        outcome
    }

    /// Claims `key`, waiting for as long as another call holds it.
    async fn claim_or_wait(
        &self,
        key: &IdempotencyKey,
        job: &Job<'_>,
    ) -> Result<Attempt, CallError> {
        let mut place_in_queue = None;
        loop {
            // The claim is a task of its own, so that a key is still freed if its caller leaves meanwhile.
            let claim = tokio::spawn(try_claim(self.store.clone(), key.clone()));
            if let Some(attempt) = claim.await.map_err(|_| aborted())?? {
                return Ok(attempt);
            }
            if place_in_queue.is_none() {
                place_in_queue = Some(self.admission.queue(job.size)?);
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

/// What must be the same for a call to count as a repeat of an earlier call with its key.
fn key_fingerprint(job: &Job<'_>) -> Digest {
    fingerprint(json!([job.tool.name(), job.call.arguments]))
}

/// Whether a call is the first with its key.
enum Attempt {
    First(KeyGuard),
    /// An earlier call ended with this outcome.
    Repeat(Outcome),
}

/// Tries once to claim `key`. Gives `None` while another call holds it.
async fn try_claim(
    store: Arc<dyn Store>,
    key: IdempotencyKey,
) -> Result<Option<Attempt>, CallError> {
    let conflict = |cause: &str| Err(ErrorCode::IdempotencyConflict.because(cause));
    match store.claim_key(&key, LEASE).await.map_err(store_failed)? {
        KeyStatus::Claimed => Ok(Some(Attempt::First(KeyGuard {
            store,
            key: Some(key),
            may_have_run: false,
        }))),
        KeyStatus::Running => Ok(None),
        KeyStatus::Completed(outcome) => Ok(Some(Attempt::Repeat(outcome))),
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

/// A key that this call has claimed.
///
/// If the call is cancelled, dropping the guard completes the key as aborted if the tool may have run,
/// and otherwise frees it.
struct KeyGuard {
    store: Arc<dyn Store>,
    /// Taken once the key is being completed or freed.
    key: Option<IdempotencyKey>,
    may_have_run: bool,
}

impl KeyGuard {
    /// Stores the outcome of the tool, or frees the key if the tool never started.
    async fn finish(mut self, outcome: Option<Outcome>) {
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
        let outcome = self.may_have_run.then(|| Err(aborted()));
        // A runtime that shuts down cancels its ordinary tasks, but waits for its blocking ones.
        runtime.spawn_blocking(move || block_on(complete_or_release(&*store, &key, outcome)));
    }
}

/// A failure here does not fail the call. The lease then expires, and a repeat is refused without running.
async fn complete_or_release(store: &dyn Store, key: &IdempotencyKey, outcome: Option<Outcome>) {
    let stored = match outcome {
        Some(outcome) => store.complete_key(key, outcome).await,
        None => store.release_key(key).await,
    };
    if let Err(error) = stored {
        tracing::warn!("{error}");
    }
}
