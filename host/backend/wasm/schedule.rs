//! Keeping guests that compute for long off the threads that answer everyone else.
//!
//! A call starts on its caller's task, which costs nothing. If it uses up a time slice, the rest of it
//! moves to threads of its own, and the operating system keeps the short calls ahead of it.

use std::pin::Pin;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument as _;

/// The threads for long calls, started when the first is moved. `None` if they cannot be started.
static LONG_CALLS: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .thread_name("toolbay-guest")
        .enable_all()
        .build()
        .ok()
});

/// Runs `guest`, which sets `preempted` when it yields at the end of a time slice.
///
/// It gives `None` if the guest's task panicked on the other threads.
pub(super) async fn run<F>(mut guest: Pin<Box<F>>, preempted: &AtomicBool) -> Option<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let until_preempted = std::future::poll_fn(|context| match guest.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending if preempted.load(Ordering::Relaxed) => Poll::Ready(None),
        Poll::Pending => Poll::Pending,
    });
    if let Some(output) = until_preempted.await {
        return Some(output);
    }
    let Some(runtime) = &*LONG_CALLS else {
        return Some(guest.await);
    };
    let task = AbortOnDropHandle::new(runtime.spawn(guest.in_current_span()));
    task.await.ok()
}
