//! Running the checks that take too long for a thread that serves requests.
//!
//! They run on a few blocking threads. One principal's checks for one tool take turns, so however many
//! of them arrive, they hold one thread and one place in the line for it.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Instant;

use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::Job;
use crate::base::name::Name;
use crate::base::units::Span;
use crate::model::{CallError, ErrorCode};
use crate::schema::Effort;

/// With two threads, one caller's slow check never keeps another caller's waiting.
const MIN_THREADS: usize = 2;

/// Shares the blocking threads among slow checks.
pub(super) struct SlowChecks {
    threads: Arc<Semaphore>,
    /// Whose turn it is, for each principal and tool that have a check running or waiting.
    turns: parking_lot::Mutex<HashMap<(String, Name), Weak<AsyncMutex<()>>>>,
}

impl SlowChecks {
    pub(super) fn new() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            threads: Arc::new(Semaphore::new(MIN_THREADS.max(cores / 2))),
            turns: parking_lot::Mutex::default(),
        }
    }

    /// Runs `check` in its turn. It is interrupted when the job's time is up, or when the future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: &Job<'_>,
        subject: &str,
        check: impl FnOnce(Effort<'_>) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let start = Instant::now();
        let deadline = job.deadline(start);
        let stop = StopOnDrop(Arc::default());
        let work = async {
            let turn = self.turn_of(job).lock_owned().await;
            let thread = self.threads.clone().acquire_owned().await;
            let stop = stop.0.clone();
            let running = tokio::task::spawn_blocking(move || {
                // An interrupted check keeps its place until it has really stopped.
                let _held = (turn, thread);
                check(Effort::Full(&stop))
            });
            running.await
        };
        match tokio::time::timeout_at(deadline.into(), work).await {
            Ok(Ok(verdict)) => Ok(verdict),
            Ok(Err(_)) => Err(super::aborted()),
            Err(_) => Err(ErrorCode::Timeout.because(format!(
                "{subject} could not be checked within {}: make the value smaller, or allow more time",
                Span(deadline.saturating_duration_since(start))
            ))),
        }
    }

    fn turn_of(&self, job: &Job<'_>) -> Arc<AsyncMutex<()>> {
        let key = (job.call.principal.name().to_owned(), job.tool.name().clone());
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

/// The flag that interrupts a check once nobody waits for it.
struct StopOnDrop(Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
