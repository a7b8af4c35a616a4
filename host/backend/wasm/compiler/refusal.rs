//! A compile that failed, in the form in which the cache keeps it, so that no other process repeats it.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::model::HostLimits;

/// A compiler can also reach a limit because the machine is busy, so that is not held against a file for ever.
const LIMIT_REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Why the compiler did not accept a file.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::backend::wasm) struct Refusal {
    pub(in crate::backend::wasm) cause: String,
    /// `None` if the file would fail under any limits.
    stopped: Option<Stopped>,
}

/// When, and under which limits, the compiler was stopped.
#[derive(Debug, Serialize, Deserialize)]
struct Stopped {
    when: SystemTime,
    memory: u64,
    timeout: Duration,
}

impl Refusal {
    pub(super) fn invalid(cause: String) -> Self {
        Self {
            cause,
            stopped: None,
        }
    }

    pub(super) fn over_limits(cause: String, limits: &HostLimits) -> Self {
        let stopped = Stopped {
            when: SystemTime::now(),
            memory: limits.compile_memory.0,
            timeout: limits.compile_timeout.0,
        };
        Self {
            cause,
            stopped: Some(stopped),
        }
    }

    /// Whether a compiler with these limits would fail in the same way. `None` stands for no limits.
    pub(in crate::backend::wasm) fn holds_under(&self, limits: Option<&HostLimits>) -> bool {
        let Some(stopped) = &self.stopped else {
            return true;
        };
        let age = stopped.when.elapsed();
        let is_recent = age.is_ok_and(|age| age < LIMIT_REMEMBERED_FOR);
        let has_same_limits = limits.is_some_and(|limits| {
            limits.compile_memory.0 == stopped.memory && limits.compile_timeout.0 == stopped.timeout
        });
        is_recent && has_same_limits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_held_against_a_file_for_a_day() {
        let limits = HostLimits::default();
        let mut refusal = Refusal::over_limits(String::new(), &limits);
        assert!(refusal.holds_under(Some(&limits)));
        assert!(!refusal.holds_under(None));

        refusal.stopped.as_mut().unwrap().when -= LIMIT_REMEMBERED_FOR;
        assert!(!refusal.holds_under(Some(&limits)));
    }
}
