//! Many calls, answered in order.

use std::sync::Arc;

use futures_util::{Stream, StreamExt as _, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{Host, deferred};
use crate::model::{Call, CallResult, ErrorCode, Status};

/// The calls of one batch that may have begun and not yet been answered.
const WINDOW: u32 = 32;

impl Host {
    /// Runs the calls, and gives their results in the same order.
    ///
    /// Concurrency-safe calls run side by side. Any other starts when those before it have ended, and runs
    /// alone. No failure stops the rest, and dropping the future stops them all.
    pub async fn batch(&self, calls: Vec<Call>) -> Vec<CallResult> {
        self.batch_stream(stream::iter(calls.into_iter().map(Ok)))
            .collect()
            .await
    }

    /// As [`Self::batch`], answering while calls still arrive. A result among them keeps its place.
    pub(crate) fn batch_stream<S>(&self, calls: S) -> impl Stream<Item = CallResult> + Send + use<S>
    where
        S: Stream<Item = Result<Call, Box<CallResult>>> + Send,
    {
        let (host, lanes) = (self.clone(), Arc::new(Semaphore::new(WINDOW as usize)));
        let started = calls.then(move |call| {
            let (host, lanes) = (host.clone(), lanes.clone());
            async move {
                Ok::<_, Box<CallResult>>(
                    host.start_in_turn(deferred::unwrap_call_tool(call?)?, lanes)
                        .await,
                )
            }
        });
        let results = started.map(|started| async {
            match started {
                Ok(running) => running.result().await,
                Err(refused) => *refused,
            }
        });
        results.buffered(WINDOW as usize)
    }

    /// A safe call takes one of the lanes, and any other takes them all.
    async fn start_in_turn(self, call: Call, lanes: Arc<Semaphore>) -> Running {
        let take = async |count| -> Option<OwnedSemaphorePermit> {
            lanes.clone().acquire_many_owned(count).await.ok()
        };
        // Asking only once a lane is free lets an earlier call finish loading the plugin.
        let own = take(1).await;
        let others = if self.runs_alone(&call.name) {
            take(WINDOW - 1).await
        } else {
            None
        };

        let (id, name) = (call.id.clone(), call.name.clone());
        // As a task it has a core of its own, and goes on while the reader is busy with earlier results.
        let task = tokio::spawn(async move {
            let _turn = (own, others);
            self.call(call).await
        });
        Running {
            id,
            name,
            task: AbortOnDropHandle::new(task),
        }
    }

    /// A tool that may yet turn out not to be concurrency-safe counts as one that is not.
    fn runs_alone(&self, name: &str) -> bool {
        let snapshot = self.snapshot();
        match snapshot.tool(name) {
            Some(tool) => !tool.policy.concurrency_safe || tool.status() == Status::Loading,
            None => snapshot.is_loading(),
        }
    }
}

struct Running {
    id: Option<String>,
    name: String,
    task: AbortOnDropHandle<CallResult>,
}

impl Running {
    async fn result(self) -> CallResult {
        self.task.await.unwrap_or_else(|_| {
            CallResult::new(
                self.id,
                self.name,
                Err(ErrorCode::Aborted.because("the host stopped the call")),
            )
        })
    }
}
