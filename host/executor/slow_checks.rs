//! Keeping slow schema checks off the threads that serve requests.
//!
//! Each check is first tried at once, for a fraction of a millisecond. One that needs more starts again on
//! a blocking thread, under the call's deadline. A principal's checks take turns there, so however many
//! arrive, they hold one thread for arguments and one for outputs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::validate::Subject;
use super::{Job, aborted};
use crate::base::budget::SharedReservation;
use crate::base::units::Span;
use crate::catalog::Tool;
use crate::model::{CallError, ErrorCode};
use crate::schema::{CheckError, Effort};

/// One more than a principal can hold. It is no more, since each check may need tens of megabytes.
const THREADS: usize = 3;

/// The name of a principal, and what of its call is checked.
type TurnKey = (String, Subject);

/// Shares the blocking threads among slow checks.
pub(super) struct SlowChecks {
    threads: Arc<Semaphore>,
    /// The lock that gives the turn, for each principal and subject with a check running or waiting.
    turns: parking_lot::Mutex<HashMap<TurnKey, Weak<AsyncMutex<()>>>>,
}

impl SlowChecks {
    pub(super) fn new() -> Self {
        Self {
            threads: Arc::new(Semaphore::new(THREADS)),
            turns: parking_lot::Mutex::default(),
        }
    }

    /// The way to check the arguments or the output of `job`, whose memory `reservation` holds.
    pub(super) fn checker<'a>(
        &'a self,
        job: &'a Job<'_>,
        subject: Subject,
        reservation: SharedReservation,
    ) -> Checker<'a> {
        Checker {
            slow_checks: self,
            job,
            subject,
            reservation,
            slow_since: None,
        }
    }

    fn turn_of(&self, principal: &str, subject: Subject) -> Arc<AsyncMutex<()>> {
        let key = (principal.to_owned(), subject);
        let mut turns = self.turns.lock();
        if let Some(turn) = turns.get(&key).and_then(Weak::upgrade) {
            return turn;
        }
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = Arc::default();
        turns.insert(key, Arc::downgrade(&turn));
        turn
    }
}

/// Runs the checks of one value, which share one deadline.
pub(super) struct Checker<'a> {
    slow_checks: &'a SlowChecks,
    job: &'a Job<'a>,
    subject: Subject,
    /// The memory of the value. A blocking thread keeps a clone for as long as it has the value.
    pub(super) reservation: SharedReservation,
    /// When the first check went to a blocking thread.
    slow_since: Option<Instant>,
}

impl Checker<'_> {
    /// Runs `check` on `value`. An interrupted check is run again, so it must be safe to repeat.
    ///
    /// If the deadline passes, the value is lost.
    pub(super) async fn run<T, F>(&mut self, value: &mut Value, check: F) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Fn(&Tool, &mut Value, Effort<'_>) -> Result<T, CheckError> + Send + 'static,
    {
        let tool = &self.job.tool;
        let verdict = match check(tool, value, Effort::Quick) {
            Err(CheckError::Interrupted) => Box::pin(self.run_slowly(value, check)).await?,
            verdict => verdict,
        };
        verdict.map_err(|error| match error {
            CheckError::Invalid(violations) => self.subject.error(tool.name(), &violations),
            CheckError::Interrupted => aborted(),
        })
    }

    /// What is left of the call's time, if slow checks have used any of it.
    pub(super) fn time_left(&self) -> Option<Duration> {
        let deadline = self.job.deadline(self.slow_since?);
        Some(deadline.saturating_duration_since(Instant::now()))
    }

    async fn run_slowly<T, F>(&mut self, value: &mut Value, check: F) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: FnOnce(&Tool, &mut Value, Effort<'_>) -> T + Send + 'static,
    {
        let start = *self.slow_since.get_or_insert_with(Instant::now);
        let deadline = self.job.deadline(start);
        let principal = self.job.call.principal.name();
        let turn = self.slow_checks.turn_of(principal, self.subject);
        let stop = StopOnDrop(Arc::default());
        let work = async {
            let turn = turn.lock_owned().await;
            let thread = self.slow_checks.threads.clone().acquire_owned().await;
            let held = (turn, thread, self.reservation.clone());
            let stop = stop.0.clone();
            let tool = self.job.tool.clone();
            let mut taken = value.take();
            let running = tokio::task::spawn_blocking(move || {
                // An interrupted check keeps its place until it has really stopped.
                let _held = held;
                let verdict = check(&tool, &mut taken, Effort::Full(&stop));
                (taken, verdict)
            });
            running.await
        };
        let Ok(finished) = tokio::time::timeout_at(deadline.into(), work).await else {
            return Err(ErrorCode::Timeout.because(format!(
                "{} could not be checked within {}: use smaller values, or allow more time",
                self.subject,
                Span(deadline.saturating_duration_since(start))
            )));
        };
        let (checked, verdict) = finished.map_err(|_| aborted())?;
        *value = checked;
        Ok(verdict)
    }
}

/// The flag that interrupts a check once nobody waits for it.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
