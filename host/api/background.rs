//! The threads that keep a host up to date while nobody calls it.
//!
//! One writes the statistics and the log. The other scans the manifests when files change, and polls the
//! store for the changes of other processes.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::reloader::Reloader;
use super::watcher::Watcher;
use crate::base::error::{Error, ErrorKind};
use crate::catalog::Wake;
use crate::executor::Executor;
use crate::store::block_on;

const FLUSH_EVERY: Duration = Duration::from_millis(250);
const TRIM_EVERY: Duration = Duration::from_secs(60);
const POLL_STORE_EVERY: Duration = Duration::from_millis(200);
/// Editors save in several steps, so wait until events stop for this long before scanning.
const DEBOUNCE: Duration = Duration::from_millis(15);
/// A steady stream of events delays a scan by no more than this.
const MAX_DEBOUNCE: Duration = Duration::from_millis(100);
/// Some file systems send no events, so the manifests are also scanned from time to time. The pause
/// after a scan is this many times as long as the scan took, within the two bounds below.
const RESCAN_PAUSE_FACTOR: u32 = 1000;
const MIN_RESCAN_PAUSE: Duration = Duration::from_secs(2);
const MAX_RESCAN_PAUSE: Duration = Duration::from_secs(60);

/// The background threads. Dropping this stops them, and waits for a last flush of the log.
pub(super) struct BackgroundTasks {
    executor: Arc<Executor>,
    stop_flushing: mpsc::Sender<()>,
    flushing: Option<JoinHandle<()>>,
}

impl BackgroundTasks {
    pub(super) fn start(
        executor: &Arc<Executor>,
        reloader: &Arc<Reloader>,
        wakes: Receiver<Wake>,
    ) -> Result<Self, Error> {
        let (stop_flushing, stop) = mpsc::channel();
        let flushing = spawn("toolbay-record", {
            let executor = executor.clone();
            move || keep_flushing(&executor, &stop)
        })?;
        let tasks = Self {
            executor: executor.clone(),
            stop_flushing,
            flushing: Some(flushing),
        };

        let executor = executor.clone();
        let reloader = reloader.clone();
        spawn("toolbay-reload", move || {
            let watcher = reloader.watches_files().then(|| Watcher::new(&executor));
            keep_reloading(&reloader, watcher, &wakes);
        })?;
        Ok(tasks)
    }
}

impl Drop for BackgroundTasks {
    fn drop(&mut self) {
        self.executor.catalog.wake(Wake::Stop);
        _ = self.stop_flushing.send(());
        if let Some(thread) = self.flushing.take() {
            _ = thread.join();
        }
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned
        .map_err(|error| ErrorKind::Setup.because(format_args!("cannot start a thread: {error}")))
}

/// Warns when a repeated task starts to fail, and not again until it has worked.
#[derive(Default)]
struct WarnOnce {
    is_failing: bool,
}

impl WarnOnce {
    fn report(&mut self, result: Result<(), Error>) {
        if let Err(error) = &result
            && !self.is_failing
        {
            tracing::warn!("{error}");
        }
        self.is_failing = result.is_err();
    }
}

/// Writes the records of finished calls until told to stop, and then once more.
fn keep_flushing(executor: &Executor, stop: &Receiver<()>) {
    let mut failures = WarnOnce::default();
    let mut next_trim = Instant::now();
    while stop.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
        failures.report(executor.flush());
        if Instant::now() >= next_trim {
            let policy = executor.catalog.current().operator.log;
            _ = block_on(executor.store.trim_log(policy));
            next_trim = Instant::now() + TRIM_EVERY;
        }
    }
    failures.report(executor.flush());
}

/// Polls the store, and scans when asked to, until told to stop. With a `watcher`, it also scans when
/// files change and from time to time.
fn keep_reloading(reloader: &Reloader, mut watcher: Option<Watcher>, wakes: &Receiver<Wake>) {
    let mut failures = WarnOnce::default();
    let mut next_scan = None;
    if let Some(watcher) = &mut watcher {
        watcher.watch(reloader.folders(), &reloader.roots());
        // A file that arrived before its folder was watched has sent no event.
        next_scan = Some(Instant::now());
    }
    loop {
        let is_due = next_scan.is_some_and(|time| Instant::now() >= time);
        let timeout = if is_due { DEBOUNCE } else { POLL_STORE_EVERY };
        let request = wait_for_request(reloader, wakes, timeout);
        if request == Request::Stop {
            return;
        }
        if request == Request::Scan || is_due {
            let started = Instant::now();
            reloader.rescan();
            let pause =
                (started.elapsed() * RESCAN_PAUSE_FACTOR).clamp(MIN_RESCAN_PAUSE, MAX_RESCAN_PAUSE);
            if let Some(watcher) = &mut watcher {
                let has_new_watches = watcher.watch(reloader.folders(), &reloader.roots());
                let pause = if has_new_watches {
                    Duration::ZERO
                } else {
                    pause
                };
                next_scan = Some(Instant::now() + pause);
            }
        }
        failures.report(reloader.poll_store());
    }
}

/// What a burst of wake-ups asks for.
#[derive(PartialEq)]
enum Request {
    Nothing,
    Scan,
    Stop,
}

/// Waits up to `timeout` for a wake-up, and then for the rest of its burst.
fn wait_for_request(reloader: &Reloader, wakes: &Receiver<Wake>, mut timeout: Duration) -> Request {
    let mut request = Request::Nothing;
    let mut burst_start = None;
    loop {
        match wakes.recv_timeout(timeout) {
            Ok(Wake::Stop) | Err(RecvTimeoutError::Disconnected) => return Request::Stop,
            Err(RecvTimeoutError::Timeout) => return request,
            Ok(Wake::Load) => reloader.start_loading(),
            Ok(Wake::Rescan) => request = Request::Scan,
        }
        if burst_start.get_or_insert_with(Instant::now).elapsed() >= MAX_DEBOUNCE {
            return request;
        }
        timeout = DEBOUNCE;
    }
}
