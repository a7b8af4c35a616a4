//! A thread that runs blocking jobs for asynchronous callers.
//!
//! Tokio's blocking pool would tie the store to a runtime. Replies come through the channel of
//! `futures` for the same reason: Tokio's can yield to the scheduler, and would then never wake a
//! caller that is blocking that scheduler's thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread;

use futures_channel::oneshot;

use crate::base::error::{Error, ErrorKind};

/// Where a job joins the queue.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    Normal,
    /// It runs before the jobs that are waiting.
    Urgent,
}

struct Job {
    priority: Priority,
    work: Box<dyn FnOnce() + Send>,
}

/// Runs jobs one at a time. Once it is dropped, its thread finishes them and ends.
pub(super) struct Worker {
    jobs: mpsc::Sender<Job>,
}

impl Worker {
    pub(super) fn start(name: &str) -> Result<Self, Error> {
        let (jobs, incoming) = mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned());
        thread.spawn(move || run_jobs(&incoming)).map_err(|error| {
            ErrorKind::Setup.because(format_args!("cannot start a thread: {error}"))
        })?;
        Ok(Self { jobs })
    }

    /// Runs `work` on the thread, and gives its result.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, result) = oneshot::channel();
        // Neither send needs a check: a job that cannot be sent drops its reply, and a caller may leave.
        let work = Box::new(move || _ = reply.send(work()));
        _ = self.jobs.send(Job { priority, work });
        result
            .await
            .map_err(|_| ErrorKind::State.because("an operation on the state panicked"))?
    }
}

fn run_jobs(incoming: &mpsc::Receiver<Job>) {
    let mut queue = VecDeque::new();
    loop {
        for job in incoming.try_iter() {
            match job.priority {
                Priority::Normal => queue.push_back(job),
                Priority::Urgent => queue.push_front(job),
            }
        }
        let Some(job) = queue.pop_front().or_else(|| incoming.recv().ok()) else {
            return;
        };
        // A job that panics drops its reply, which fails that one operation.
        _ = catch_unwind(AssertUnwindSafe(job.work));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join3;

    use super::*;
    use crate::store::block_on;

    #[test]
    fn an_urgent_job_runs_before_those_that_wait() {
        let worker = Worker::start("test").unwrap();
        let (finished, order) = mpsc::channel();
        let job = |priority, name| {
            let finished = finished.clone();
            worker.run(priority, move || Ok(finished.send(name).is_ok()))
        };
        let (release, gate) = mpsc::channel();
        let blocker = worker.run(Priority::Normal, move || Ok(gate.recv().is_ok()));
        let queued = join3(
            job(Priority::Normal, "first"),
            job(Priority::Normal, "second"),
            job(Priority::Urgent, "urgent"),
        );
        _ = block_on(join3(blocker, queued, async { release.send(()) }));
        assert_eq!(
            Vec::from_iter(order.try_iter()),
            ["urgent", "first", "second"]
        );
    }
}
