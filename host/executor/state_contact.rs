//! How long the host has been without its shared state.
//!
//! Meanwhile another replica may withdraw a right, and this one would not hear of it. So calls go on under the last
//! known settings only for a time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::{CallError, ErrorCode};

pub(crate) struct StateContact {
    last_read: Mutex<Instant>,
    /// Lets a call skip the clock while all is well.
    is_lost: AtomicBool,
}

impl StateContact {
    pub(super) fn new() -> Self {
        Self {
            last_read: Mutex::new(Instant::now()),
            is_lost: AtomicBool::new(false),
        }
    }

    /// Notes whether the settings could be read just now.
    pub(crate) fn note(&self, has_read: bool) {
        if has_read {
            *self.last_read.lock() = Instant::now();
        }
        if self.is_lost.swap(!has_read, Ordering::Relaxed) && has_read {
            tracing::info!("the state can be reached again");
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    /// Refuses a call once the settings have been out of reach for longer than `grace`.
    pub(super) fn check(&self, grace: Duration) -> Result<(), CallError> {
        if self.is_lost() && self.last_read.lock().elapsed() > grace {
            return Err(ErrorCode::ToolUnavailable.because(
                "the host has lost its state for longer than `host.state_grace`, and cannot know what is still allowed: try again later",
            ));
        }
        Ok(())
    }
}
