//! The threads that keep a host up to date while nobody calls it.
//!
//! One writes the statistics and the log, one scans the manifests, one polls the stored settings, and in a
//! watching host one polls the operator file. Each can be held up for seconds, by a large folder or by
//! another process's lock. They share no thread, so that none delays a withdrawal that another would see.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::reloader::Reloader;
use super::scan_pace::ScanPace;
use super::semantic_search::SemanticSearch;
use super::watcher::Watcher;
use crate::base::error::{Error, ErrorKind};
use crate::catalog::{Thoroughness, Wake};
use crate::executor::Executor;
use crate::store::block_on;

const FLUSH_EVERY: Duration = Duration::from_millis(250);
const PRUNE_EVERY: Duration = Duration::from_secs(60);
/// How often the settings and the operator file are polled. A withdrawal must take effect within 250 ms,
/// which must also hold the time to build two snapshots: one that is under way, and its own.
const POLL_RIGHTS_EVERY: Duration = Duration::from_millis(50);
const POLL_OWNERS_EVERY: Duration = Duration::from_millis(200);
/// Editors save in several steps, so wait until changes stop for this long before reading.
const DEBOUNCE: Duration = Duration::from_millis(15);
/// A steady stream of changes delays reading by no more than this.
const MAX_DEBOUNCE: Duration = Duration::from_millis(100);
/// Some file systems send no events, so the manifests are also scanned from time to time. The pause
/// after a scan is this many times as long as the scan took, within the two bounds below.
const RESCAN_PAUSE_FACTOR: u32 = 1000;
const MIN_RESCAN_PAUSE: Duration = Duration::from_secs(2);
const MAX_RESCAN_PAUSE: Duration = Duration::from_secs(60);
/// A search model is loaded this long after the start, so that it does not hold up the first calls.
const SEARCH_MODEL_DELAY: Duration = Duration::from_secs(1);

/// The background threads. Dropping this stops them, and waits for a last flush of the log.
pub(super) struct BackgroundTasks {
    executor: Arc<Executor>,
    /// Each stops one thread when it is dropped.
    stop_signals: Vec<mpsc::Sender<()>>,
    flushing: Option<JoinHandle<()>>,
}

impl BackgroundTasks {
    pub(super) fn start(
        executor: &Arc<Executor>,
        reloader: &Arc<Reloader>,
        semantic_search: &Arc<SemanticSearch>,
        wakes: Receiver<Wake>,
    ) -> Result<Self, Error> {
        let mut tasks = Self {
            executor: executor.clone(),
            stop_signals: Vec::new(),
            flushing: None,
        };
        tasks.flushing = Some(tasks.start_polling("toolbay-record", executor, keep_flushing)?);
        tasks.start_polling("toolbay-settings", reloader, keep_polling_settings)?;
        if reloader.watches_files() {
            tasks.start_polling("toolbay-operator", reloader, keep_polling_operator_file)?;
        }

        let executor = executor.clone();
        let reloader = reloader.clone();
        let semantic_search = semantic_search.clone();
        spawn("toolbay-scan", move || {
            let watcher = reloader.watches_files().then(|| Watcher::new(&executor));
            keep_scanning(&reloader, watcher, &semantic_search, &wakes);
        })?;
        Ok(tasks)
    }

    /// Starts a thread that runs `work` on `subject`, with a timer that stops when `self` is dropped.
    fn start_polling<T: Send + Sync + 'static>(
        &mut self,
        name: &str,
        subject: &Arc<T>,
        work: fn(&T, &Timer),
    ) -> Result<JoinHandle<()>, Error> {
        let (stop_signal, stop) = mpsc::channel();
        self.stop_signals.push(stop_signal);
        let subject = subject.clone();
        spawn(name, move || work(&subject, &Timer { stop }))
    }
}

impl Drop for BackgroundTasks {
    fn drop(&mut self) {
        self.executor.catalog.wake(Wake::Stop);
        self.stop_signals.clear();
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

/// A sleep that the end of the host cuts short.
struct Timer {
    stop: Receiver<()>,
}

impl Timer {
    /// Waits for `duration`, and says whether the host is still running.
    fn wait(&self, duration: Duration) -> bool {
        self.stop.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
    }
}

/// Writes the records of finished calls until told to stop, and then once more.
fn keep_flushing(executor: &Executor, timer: &Timer) {
    let mut failures = WarnOnce::default();
    let mut next_prune = Instant::now();
    while timer.wait(FLUSH_EVERY) {
        failures.report(executor.flush());
        if Instant::now() >= next_prune {
            let policy = executor.catalog.current().operator.log;
            if let Err(error) = block_on(executor.store.prune(policy)) {
                tracing::debug!("{error}");
            }
            next_prune = Instant::now() + PRUNE_EVERY;
        }
    }
    failures.report(executor.flush());
}

fn keep_polling_settings(reloader: &Reloader, timer: &Timer) {
    let mut failures = WarnOnce::default();
    while timer.wait(POLL_RIGHTS_EVERY) {
        failures.report(reloader.poll_settings());
    }
}

fn keep_polling_operator_file(reloader: &Reloader, timer: &Timer) {
    // The files may have changed since the host first read them, so the first poll reads them again.
    let mut known = Vec::new();
    while timer.wait(POLL_RIGHTS_EVERY) {
        if reloader.operator_stamps() == known {
            continue;
        }
        let started = Instant::now();
        loop {
            known = reloader.operator_stamps();
            thread::sleep(DEBOUNCE);
            if reloader.operator_stamps() == known || started.elapsed() >= MAX_DEBOUNCE {
                break;
            }
        }
        reloader.reload_operator_file();
    }
}

/// Polls the owners of names, ends stale instances, and scans when asked to, until told to stop. With a
/// `watcher`, it also scans when files change and from time to time, and keeps the search model up to date.
fn keep_scanning(
    reloader: &Reloader,
    mut watcher: Option<Watcher>,
    semantic_search: &Arc<SemanticSearch>,
    wakes: &Receiver<Wake>,
) {
    let mut failures = WarnOnce::default();
    let mut pace = ScanPace::new(Instant::now());
    let mut next_full_scan = None;
    if let Some(watcher) = &mut watcher {
        watcher.watch(reloader.folders(), &reloader.roots());
        // A file that arrived before its folder was watched has sent no event.
        next_full_scan = Some(Instant::now());
    }
    let opened = Instant::now();
    loop {
        let is_due = next_full_scan.is_some_and(|time| Instant::now() >= time);
        let timeout = if is_due { DEBOUNCE } else { POLL_OWNERS_EVERY };
        if gather_wakes(reloader, wakes, &mut pace, timeout).is_break() {
            return;
        }
        let started = Instant::now();
        if is_due || pace.time_to_wait(started) == Some(Duration::ZERO) {
            reloader.rescan(if is_due {
                Thoroughness::Full
            } else {
                Thoroughness::Quick
            });
            pace.note_scan(started, Instant::now());
            let pause = started.elapsed() * RESCAN_PAUSE_FACTOR;
            if let Some(watcher) = &mut watcher {
                if watcher.watch(reloader.folders(), &reloader.roots()) {
                    next_full_scan = Some(Instant::now());
                } else if is_due {
                    next_full_scan =
                        Some(Instant::now() + pause.clamp(MIN_RESCAN_PAUSE, MAX_RESCAN_PAUSE));
                }
            }
        }
        failures.report(reloader.poll_owners());
        reloader.end_stale_instances();
        if watcher.is_some() && opened.elapsed() >= SEARCH_MODEL_DELAY {
            semantic_search.catch_up();
        }
    }
}

/// Waits up to `timeout` for a wake-up, and then for the rest of its burst. It tells `pace` of the scans that
/// are asked for, and breaks when the host closes.
fn gather_wakes(
    reloader: &Reloader,
    wakes: &Receiver<Wake>,
    pace: &mut ScanPace,
    timeout: Duration,
) -> ControlFlow<()> {
    let until_scan = pace.time_to_wait(Instant::now());
    let mut timeout = until_scan.map_or(timeout, |wait| wait.min(timeout));
    let mut burst_start = None;
    loop {
        match wakes.recv_timeout(timeout) {
            Ok(Wake::Stop) | Err(RecvTimeoutError::Disconnected) => return ControlFlow::Break(()),
            Err(RecvTimeoutError::Timeout) => return ControlFlow::Continue(()),
            Ok(Wake::Load) => reloader.start_loading(),
            Ok(Wake::Rescan) => pace.ask_at_once(Instant::now()),
            Ok(Wake::PluginFileChanged) => pace.ask_soon(),
            Ok(Wake::OtherFileChanged) => pace.ask_after_rest(),
        }
        if burst_start.get_or_insert_with(Instant::now).elapsed() >= MAX_DEBOUNCE {
            return ControlFlow::Continue(());
        }
        timeout = DEBOUNCE;
    }
}
