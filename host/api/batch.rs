//! Running many calls, with their results in the order of the calls.
//!
//! A batch has a semaphore with one permit for each call that may be in progress. A concurrency-safe
//! call takes one permit, and any other call takes them all, and so runs alone.

use std::sync::Arc;

use futures_util::{Stream, StreamExt as _, stream};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::Host;
use crate::model::{Call, CallResult, ErrorCode, Status};

/// The calls of one batch that may have begun and not yet been answered.
const WINDOW: u32 = 32;

impl Host {
    /// Runs the calls, and gives their results in the same order.
    ///
    /// Concurrency-safe calls run side by side. Any other starts when those before it have ended, and runs
    /// alone. No failure stops the rest, and dropping the future stops them all.
    pub async fn batch(&self, calls: Vec<Call>) -> Vec<CallResult> {
        let calls = stream::iter(calls.into_iter().map(Ok));
        let hand_over = |mut result: CallResult| {
            drop(result.take_reservation());
            std::future::ready(result)
        };
        self.run_batch(calls, hand_over).collect().await
    }

    /// Like [`Self::batch`], but gives results while calls are still arriving. An `Err` is the result
    /// of a call that could not be read, and keeps its place in the order.
    ///
    /// Each result goes through `finish` as soon as it is made. That must release its reservation, for
    /// which an earlier call of the batch may be waiting.
    pub(super) fn run_batch<S, F, R>(
        &self,
        calls: S,
        finish: F,
    ) -> impl Stream<Item = R::Output> + Send + use<S, F, R>
    where
        S: Stream<Item = Result<Call, Box<CallResult>>> + Send,
        F: Fn(CallResult) -> R + Send + Sync + 'static,
        R: Future<Output: Send + 'static> + Send + 'static,
    {
        let host = self.clone();
        let permits = Arc::new(Semaphore::new(WINDOW as usize));
        let finish = Arc::new(finish);
        let started = calls.then({
            let finish = finish.clone();
            move |call| {
                host.clone()
                    .start_in_turn(call, permits.clone(), finish.clone())
            }
        });
        let results = started.map(move |started| {
            let finish = finish.clone();
            async move {
                let unfinished = match started {
                    Ok(running) => match running.result().await {
                        Ok(finished) => return finished,
                        Err(stopped) => stopped,
                    },
                    Err(refused) => refused,
                };
                finish(*unfinished).await
            }
        });
        results.buffered(WINDOW as usize)
    }

    /// Waits for the permits that `call` needs, and starts it.
    async fn start_in_turn<F, R>(
        self,
        call: Result<Call, Box<CallResult>>,
        permits: Arc<Semaphore>,
        finish: Arc<F>,
    ) -> Result<RunningCall<R::Output>, Box<CallResult>>
    where
        F: Fn(CallResult) -> R + Send + Sync + 'static,
        R: Future<Output: Send + 'static> + Send + 'static,
    {
        let call = self.unwrap_call_tool(call?)?;
        // The first permit is taken before the tool is looked at, which gives an earlier call time to
        // finish loading the plugin.
        let first_permit = permits.clone().acquire_owned().await;
        let other_permits = if self.runs_alone(&call.name) {
            Some(permits.acquire_many_owned(WINDOW - 1).await)
        } else {
            None
        };

        let id = call.id.clone();
        let name = call.name.clone();
        // As a task, the call can use another core, and goes on while the caller handles earlier results.
        let task = tokio::spawn(async move {
            let _permits = (first_permit, other_permits);
            finish(self.call_reserved(call).await).await
        });
        Ok(RunningCall {
            id,
            name,
            task: AbortOnDropHandle::new(task),
        })
    }

    /// Whether a call of `name` must run alone. While a tool is loading that is not known, so it does.
    fn runs_alone(&self, name: &str) -> bool {
        let snapshot = self.snapshot();
        match snapshot.tool(name) {
            Some(tool) => {
                // Calls that build on each other's state must run in their order.
                let keeps_state = tool.resolved.plugin.keeps_state;
                !tool.policy.concurrency_safe || keeps_state || tool.status() == Status::Loading
            }
            None => snapshot.is_loading(),
        }
    }
}

/// A call that has started. Dropping it stops the call.
struct RunningCall<T> {
    id: Option<String>,
    name: String,
    task: AbortOnDropHandle<T>,
}

impl<T> RunningCall<T> {
    async fn result(self) -> Result<T, Box<CallResult>> {
        self.task.await.map_err(|_| {
            let error = ErrorCode::Aborted.because("the host stopped the call");
            Box::new(CallResult::new(self.id, self.name, Err(error)))
        })
    }
}
