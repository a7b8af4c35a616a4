//! The two background threads: one follows files and state, one writes statistics.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::reloader::Reloader;
use super::watcher::Watcher;
use crate::base::error::{Error, ErrorKind};
use crate::catalog::Wake;
use crate::executor::Executor;

const FLUSH_EVERY: Duration = Duration::from_millis(250);
const TRIM_EVERY: Duration = Duration::from_secs(60);
const POLL_STATE_EVERY: Duration = Duration::from_millis(200);
/// A save is often several events. A scan waits for this much quiet, but no longer than the second.
const QUIET: Duration = Duration::from_millis(15);
const MAX_DELAY: Duration = Duration::from_millis(100);
/// Silent file systems are scanned this often, unless that would take more than a share of one core.
const RESCAN_EVERY: Duration = Duration::from_secs(2);
const RESCAN_SHARE: u32 = 1000;

/// Stops the threads when dropped, after a last flush.
pub(super) struct BackgroundTasks {
    executor: Arc<Executor>,
    recording: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl BackgroundTasks {
    pub(super) fn start(
        executor: &Arc<Executor>,
        reloader: &Arc<Reloader>,
        wakes: Receiver<Wake>,
        watch: bool,
    ) -> Result<Self, Error> {
        let mut keeper = Self {
            executor: executor.clone(),
            recording: None,
        };
        let (stop, stopped) = mpsc::channel();
        let recorded = executor.clone();
        keeper.recording = Some((
            stop,
            spawn("toolbay-record", move || record(&recorded, &stopped))?,
        ));

        let (executor, reloader) = (executor.clone(), reloader.clone());
        spawn("toolbay-reload", move || {
            follow(&reloader, watch.then(|| Watcher::new(&executor)), &wakes)
        })?;
        Ok(keeper)
    }
}

impl Drop for BackgroundTasks {
    fn drop(&mut self) {
        self.executor.catalog.wake(Wake::Stop);
        if let Some((stop, thread)) = self.recording.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    let spawned = thread::Builder::new().name(name.to_owned()).spawn(work);
    spawned
        .map_err(|error| ErrorKind::Setup.because(format_args!("cannot start a thread: {error}")))
}

/// Says when something starts to fail, and not again until it has worked.
#[derive(Default)]
struct WarnOnce(bool);

impl WarnOnce {
    fn about(&mut self, result: Result<(), Error>) {
        if let (Err(error), false) = (&result, self.0) {
            tracing::warn!("{error}");
        }
        self.0 = result.is_err();
    }
}

fn record(executor: &Executor, stop: &Receiver<()>) {
    let (mut complaint, mut trimmed) = (WarnOnce::default(), None::<Instant>);
    while stop.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
        complaint.about(executor.flush());
        if trimmed.is_none_or(|last| last.elapsed() > TRIM_EVERY) {
            _ = executor
                .state
                .trim_log(&executor.catalog.current().operator.log);
            trimmed = Some(Instant::now());
        }
    }
    complaint.about(executor.flush());
}

fn follow(reloader: &Reloader, mut watcher: Option<Watcher>, wakes: &Receiver<Wake>) {
    let mut complaint = WarnOnce::default();
    let mut next_scan = Instant::now() + RESCAN_EVERY;
    // What arrives in a folder before its watch does makes no event, so a new watch calls for a scan.
    let mut watch_more = || {
        watcher
            .as_mut()
            .map(|watcher| watcher.watch(reloader.folders(), &reloader.roots()))
    };
    let is_watching = watch_more().is_some();
    let mut unseen = is_watching;
    loop {
        let mut rescan = unseen || (is_watching && Instant::now() >= next_scan);
        let mut first_event: Option<Instant> = None;
        let mut patience = if rescan { QUIET } else { POLL_STATE_EVERY };
        while first_event.is_none_or(|first| first.elapsed() < MAX_DELAY) {
            match wakes.recv_timeout(patience) {
                Ok(Wake::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => break,
                Ok(Wake::Load) => reloader.start_loading(),
                Ok(Wake::Rescan) => rescan = true,
            }
            first_event.get_or_insert_with(Instant::now);
            patience = QUIET;
        }
        if rescan {
            let started = Instant::now();
            reloader.rescan();
            next_scan = Instant::now()
                + (started.elapsed() * RESCAN_SHARE).clamp(RESCAN_EVERY, 30 * RESCAN_EVERY);
            unseen = watch_more() == Some(true);
        }
        complaint.about(reloader.follow_state());
    }
}
