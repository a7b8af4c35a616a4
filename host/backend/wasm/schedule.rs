//! Keeping guests that compute for long, or wait for the disk, off the threads that answer everyone else.
//!
//! A call starts on its caller's task, which costs nothing. If it uses up a time slice, the rest of it
//! moves to threads of its own, and the operating system keeps the short calls ahead of it.
//!
//! A guest that has folders gets a whole thread from the start, and does its file operations there. Handing
//! each operation to another thread and back would take several times as long as the operation itself.

use std::pin::Pin;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument as _;

/// The threads for long calls, started when the first is moved. `None` if they cannot be started.
static LONG_CALLS: LazyLock<Option<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .thread_name("toolbay-guest")
        // The host's limits bound the guests. One that waited here could be waiting for its own caller.
        .max_blocking_threads(usize::from(u16::MAX))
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

/// Runs `guest` on a thread that it may block. The caller's deadline holds even if a file system hangs.
///
/// If this future is dropped, the guest stops at the end of its time slice. It gives `None` after a panic.
pub(super) async fn run_on_own_thread<F>(guest: Pin<Box<F>>) -> Option<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let runtime = LONG_CALLS.as_ref()?;
    let (mut sender, receiver) = oneshot::channel();
    let until_abandoned = async move {
        tokio::select! {
            biased;
            () = sender.closed() => {}
            output = guest => drop(sender.send(output)),
        }
    };
    let until_abandoned = until_abandoned.in_current_span();
    runtime.spawn_blocking(|| {
        #[cfg(target_os = "linux")]
        lower_thread_priority();
        runtime.block_on(until_abandoned);
    });
    receiver.await.ok()
}

/// Many guests that compute, each on a thread, would otherwise crowd out the few threads that answer requests.
#[cfg(target_os = "linux")]
fn lower_thread_priority() {
    use rustix::process::{getpid, getpriority_process, setpriority_process};

    const ADDED_NICENESS: i32 = 5;
    // On Linux, the process's id stands for its first thread, and no id stands for the calling thread.
    if let Ok(niceness) = getpriority_process(Some(getpid())) {
        _ = setpriority_process(None, niceness + ADDED_NICENESS);
    }
}
