//! Spacing out the scans that file events ask for, so that a stream of writes costs little of a processor.
//!
//! Each scan earns a rest in proportion to its length. A change to some other file waits for that rest. A
//! change to a plugin's file is scanned at once, until too much rest is owed.

use std::time::{Duration, Instant};

/// A steady stream of events then takes about a twentieth of a core.
const REST_FACTOR: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(3);
/// This allows one second of scans without any rest, which is more than a person's edits ask for.
const MAX_OWED_REST: Duration = Duration::from_secs(20);

/// Decides when the next scan starts.
pub(super) struct ScanPace {
    /// When the scan that has been asked for may start.
    asked_for: Option<Instant>,
    last_length: Duration,
    last_end: Instant,
    /// The rest that the last scan has earned.
    rest: Duration,
    /// The rest that all scans had earned and not had, when the last one ended.
    owed_rest: Duration,
}

impl ScanPace {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            asked_for: None,
            last_length: Duration::ZERO,
            last_end: now,
            rest: Duration::ZERO,
            owed_rest: Duration::ZERO,
        }
    }

    pub(super) fn ask_at_once(&mut self, now: Instant) {
        self.ask_for(now);
    }

    pub(super) fn ask_soon(&mut self) {
        self.ask_for(self.last_end + self.owed_rest.saturating_sub(MAX_OWED_REST));
    }

    pub(super) fn ask_after_rest(&mut self) {
        self.ask_for(self.last_end + self.rest);
    }

    fn ask_for(&mut self, time: Instant) {
        self.asked_for = Some(self.asked_for.map_or(time, |earlier| earlier.min(time)));
    }

    /// How long until a scan should start, if one has been asked for.
    pub(super) fn time_to_wait(&self, now: Instant) -> Option<Duration> {
        Some(self.asked_for?.saturating_duration_since(now))
    }

    pub(super) fn note_scan(&mut self, start: Instant, end: Instant) {
        // One scan that had much to load says nothing about the next.
        let usual_length = self.last_length.min(end - start);
        self.rest = (usual_length * REST_FACTOR).min(MAX_REST);
        let still_owed = self.owed_rest.saturating_sub(start - self.last_end);
        self.owed_rest = still_owed.min(MAX_OWED_REST) + self.rest;
        self.last_length = end - start;
        self.last_end = end;
        self.asked_for = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCAN: Duration = Duration::from_millis(100);

    /// The waits before each of 30 scans, when the next is asked for as soon as one ends.
    fn waits(ask: fn(&mut ScanPace)) -> Vec<u128> {
        let mut now = Instant::now();
        let mut pace = ScanPace::new(now);
        let scan = |_| {
            assert_eq!(pace.time_to_wait(now), None);
            ask(&mut pace);
            let wait = pace.time_to_wait(now).unwrap();
            pace.note_scan(now + wait, now + wait + SCAN);
            now += wait + SCAN;
            wait.as_millis()
        };
        (0..30).map(scan).collect()
    }

    #[test]
    fn edits_of_plugins_are_scanned_at_once_until_they_become_a_stream() {
        let waits = waits(ScanPace::ask_soon);
        assert_eq!(waits[..12], [0; 12]);
        assert_eq!(waits[12..], [2000; 18]);
    }

    #[test]
    fn writes_to_other_files_wait_for_a_rest() {
        assert_eq!(waits(ScanPace::ask_after_rest)[2..], [2000; 28]);
    }

    #[test]
    fn an_edit_does_not_wait_behind_writes_to_other_files() {
        let waits = waits(|pace| {
            pace.ask_after_rest();
            pace.ask_soon();
            pace.ask_after_rest();
        });
        assert_eq!(waits[..12], [0; 12]);
    }
}
