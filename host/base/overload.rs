//! Telling the operator that load is being shed, without flooding the log.
//!
//! A client that is refused tends to be refused thousands of times. So each principal and limit gets one
//! warning in a period, and the next warning counts the refusals in between. Like the log, this belongs
//! to the process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::text::excerpt;

/// How long after a warning the same principal and limit get no other.
const QUIET_PERIOD: Duration = Duration::from_secs(10);
/// The most warnings in one period, however many principals an embedder makes up.
const MAX_WARNINGS: usize = 256;

static WARNINGS: Mutex<Warnings> = Mutex::new(Warnings(BTreeMap::new()));

/// Notes that `limit` has cost `principal` a call, a connection or a session.
pub(crate) fn report(principal: &str, limit: &str) {
    let principal = excerpt(principal);
    let message = format!("shedding load: `{principal}` has reached the limit on {limit}");
    let due = WARNINGS.lock().count(&message, Instant::now());
    if let Some(times) = due {
        tracing::warn!(times, "{message}");
    }
}

/// The last warning with each message.
struct Warnings(BTreeMap<String, Warning>);

struct Warning {
    given_at: Instant,
    /// How often it has been held back since.
    repeats: u64,
}

impl Warnings {
    /// Counts one refusal. If a warning is due, this gives the number of refusals that it stands for.
    fn count(&mut self, message: &str, now: Instant) -> Option<u64> {
        let is_recent = |warning: &Warning| now - warning.given_at < QUIET_PERIOD;
        if let Some(last) = self.0.get_mut(message) {
            last.repeats += 1;
            if is_recent(last) {
                return None;
            }
            last.given_at = now;
            return Some(std::mem::take(&mut last.repeats));
        }

        if self.0.len() >= MAX_WARNINGS {
            self.0.retain(|_, warning| is_recent(warning));
        }
        if self.0.len() >= MAX_WARNINGS {
            return None;
        }
        let first = Warning {
            given_at: now,
            repeats: 0,
        };
        self.0.insert(message.to_owned(), first);
        Some(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_given_once_in_a_period_and_the_next_counts_the_rest() {
        let mut warnings = Warnings(BTreeMap::new());
        let start = Instant::now();
        assert_eq!(warnings.count("a", start), Some(1));
        assert_eq!(warnings.count("a", start), None);
        assert_eq!(warnings.count("b", start), Some(1));
        assert_eq!(warnings.count("a", start + QUIET_PERIOD), Some(2));
    }

    #[test]
    fn many_principals_cannot_flood_the_log() {
        let mut warnings = Warnings(BTreeMap::new());
        let start = Instant::now();
        let given = (0..1000).filter_map(|n| warnings.count(&n.to_string(), start));
        assert_eq!(given.count(), MAX_WARNINGS);
        assert_eq!(warnings.count("later", start + QUIET_PERIOD), Some(1));
    }
}
