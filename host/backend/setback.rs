//! A failure to learn a plugin's tools. It may come of a busy host or of the time of day, so it is not final.

use std::time::{Duration, Instant};

/// How long to wait before asking again. The wait doubles with each failure.
const FIRST_RETRY_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Setback {
    pub(super) cause: String,
    when: Instant,
    retry_after: Duration,
}

impl Setback {
    /// The failure that has just followed `last`. The next try waits no longer than `max_wait`.
    pub(super) fn after(last: Option<&Self>, cause: String, max_wait: Duration) -> Self {
        Self {
            cause,
            when: Instant::now(),
            retry_after: last.map_or(FIRST_RETRY_AFTER, |last| max_wait.min(last.retry_after * 2)),
        }
    }

    pub(super) fn retry_at(&self) -> Instant {
        self.when + self.retry_after
    }
}
