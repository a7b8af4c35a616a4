//! A thread that runs blocking jobs for asynchronous callers.
//!
//! Tokio's blocking pool would tie the store to a runtime. Replies come through the channel of
//! `futures` for the same reason: Tokio's can yield to the scheduler, and would then never wake a
//! caller that is blocking that scheduler's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use futures_channel::oneshot;

use crate::base::error::{Error, ErrorKind};

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs one at a time, in the order given. Once it is dropped, its thread finishes them and ends.
pub(super) struct Worker {
    jobs: mpsc::Sender<Job>,
}

impl Worker {
    pub(super) fn start(name: &str) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            for job in queue {
                // A job that panics drops its reply, which fails that one operation.
                _ = catch_unwind(AssertUnwindSafe(job));
            }
        };
        let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
        spawned.map_err(|error| {
            ErrorKind::Setup.because(format_args!("cannot start a thread: {error}"))
        })?;
        Ok(Self { jobs })
    }

    /// Runs `job` on the thread, and gives its result.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, result) = oneshot::channel();
        // Neither send needs a check: a job that cannot be sent drops its reply, and a caller may leave.
        _ = self.jobs.send(Box::new(move || _ = reply.send(job())));
        result
            .await
            .map_err(|_| ErrorKind::State.because("an operation on the state panicked"))?
    }
}
