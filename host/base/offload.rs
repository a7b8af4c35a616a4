//! Keeping work on large values off the threads that answer everyone else.

use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::thread::available_parallelism;

use tokio::sync::Semaphore;

/// JSON text longer than this can take more than a millisecond to parse or to write.
pub(crate) const LARGE: usize = 64 << 10;

/// More threads than processors would finish no sooner, and would each need working memory.
static THREADS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, NonZeroUsize::get)));

/// Runs `work` on another thread if its input `is_large`, and otherwise at once.
///
/// Work that has begun goes on when the future is dropped, so it must own its reservations.
pub(crate) async fn offload_if<T: Send + 'static>(
    is_large: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if !is_large {
        return work();
    }
    let thread = THREADS.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _thread = thread;
        work()
    });
    match task.await {
        Ok(output) => output,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task too.
        Err(_) => std::future::pending().await,
    }
}
