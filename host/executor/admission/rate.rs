//! Holding calls to a rate.

use std::time::Instant;

use serde_json::json;

use crate::base::units::Rate;
use crate::model::{CallError, ErrorCode};

/// A rate limit. It holds at most one period's calls, and refills steadily.
pub(super) struct TokenBucket {
    tokens: f64,
    refilled_at: Instant,
}

impl TokenBucket {
    pub(super) fn full(rate: Rate) -> Self {
        Self {
            tokens: rate.calls.into(),
            refilled_at: Instant::now(),
        }
    }

    /// Takes the token for one call, or says how long it will be until there is one.
    pub(super) fn take(&mut self, rate: Rate) -> Result<(), CallError> {
        let now = Instant::now();
        let refill = (now - self.refilled_at).as_secs_f64() * rate.per_second();
        self.tokens = (self.tokens + refill).min(rate.calls.into());
        self.refilled_at = now;
        if self.tokens < 1.0 {
            let wait_ms = ((1.0 - self.tokens) / rate.per_second() * 1000.0).ceil() as u64;
            let message = format!("the rate of {rate} is exceeded: try again in {wait_ms} ms");
            return Err(ErrorCode::Busy
                .because(message)
                .with_details(json!({ "retryAfterMs": wait_ms })));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}
