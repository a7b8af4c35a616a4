//! Times as every store keeps them: in milliseconds since 1970.

use std::time::Duration;

use jiff::Timestamp;

pub(super) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// The time that lies `duration` in the future.
pub(super) fn ms_from_now(duration: Duration) -> i64 {
    now_ms().saturating_add(whole_ms(duration))
}

/// The time that lies `duration` in the past.
pub(super) fn ms_ago(duration: Duration) -> i64 {
    now_ms().saturating_sub(whole_ms(duration))
}

pub(super) fn whole_ms(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
