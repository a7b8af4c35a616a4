//! Running a call once for each idempotency key, across processes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::runtime::Handle;

use super::approval::fingerprint;
use super::{CallRecorder, Executor, Job, Outcome, aborted};
use crate::model::ErrorCode;
use crate::store::{Claim, IdempotencyKey};

/// A key whose process has not renewed it for this long was lost in a crash.
const LEASE: Duration = Duration::from_secs(5);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(25);

/// A claimed key. Dropped, it is settled: as aborted if the tool may have run, and otherwise as free.
struct Held {
    executor: Arc<Executor>,
    key: Option<IdempotencyKey>,
    may_have_run: bool,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let (Some(key), Ok(runtime)) = (self.key.take(), Handle::try_current()) {
            let (executor, outcome) = (
                self.executor.clone(),
                self.may_have_run.then(|| Err(aborted())),
            );
            runtime.spawn_blocking(move || executor.state.settle_key(&key, outcome.as_ref()));
        }
    }
}

impl Executor {
    pub(super) async fn run_once(
        self: &Arc<Self>,
        mut job: Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Outcome {
        let key = IdempotencyKey {
            principal: job.call.principal.name().to_owned(),
            key: job.call.idempotency_key.take().unwrap_or_default(),
            fingerprint: fingerprint(json!([job.tool.name(), job.call.arguments])),
        };
        let conflict = |cause: &str| Err(ErrorCode::IdempotencyConflict.because(cause));

        let mut place = None;
        let mut held = loop {
            // The guard is made with the claim, so that a caller who leaves just then still frees the key.
            let (executor, wanted) = (self.clone(), key.clone());
            let claimed = self.with_state(move |state| {
                let claim = state.claim_key(&wanted, LEASE)?;
                let key = matches!(claim, Claim::Won).then_some(wanted);
                Ok((
                    claim,
                    Held {
                        executor,
                        key,
                        may_have_run: false,
                    },
                ))
            });
            match claimed.await? {
                (Claim::Won, held) => break held,
                (Claim::Finished(outcome), _) => return outcome,
                (Claim::UsedForAnotherCall, _) => {
                    return conflict(
                        "this idempotency key was used for another call: choose a new key",
                    );
                }
                (Claim::Lost, _) => {
                    return conflict(
                        "the host stopped during the call with this idempotency key, and its outcome is lost: \
                         check whether it took effect, then use a new key",
                    );
                }
                (Claim::Running, _) if place.is_none() => {
                    place = Some(self.admission.queue(job.size)?)
                }
                (Claim::Running, _) => {}
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        };
        drop(place);

        held.may_have_run = true;
        let mut outcome = tokio::select! {
            outcome = self.approve_and_run(job, recorder) => outcome,
            never = self.keep_renewing(&key) => match never {},
        };
        recorder.settle(&mut outcome);
        let (kept, key) = (
            recorder.has_run.then(|| outcome.clone()),
            held.key.take().unwrap_or(key),
        );
        // The caller gets the outcome even if it cannot be kept. A repeat then finds it lost, and does not run.
        _ = self
            .with_state(move |state| state.settle_key(&key, kept.as_ref()))
            .await;
        outcome
    }

    async fn keep_renewing(self: &Arc<Self>, key: &IdempotencyKey) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let key = key.clone();
            _ = self
                .with_state(move |state| state.renew_key(&key, LEASE))
                .await;
        }
    }
}
