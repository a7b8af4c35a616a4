//! What an install is doing, for whoever waits for it.

use std::fmt;

use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Progress(Mutex<Step>);

#[derive(Default)]
struct Step {
    activity: String,
    done: usize,
    /// How many items the step has, if that is known.
    total: Option<usize>,
    bytes: u64,
}

impl Progress {
    pub(crate) fn begin(&self, activity: impl fmt::Display) {
        *self.0.lock() = Step {
            activity: activity.to_string(),
            ..Step::default()
        };
    }

    pub(super) fn expect_items(&self, total: usize) {
        self.0.lock().total = Some(total);
    }

    pub(super) fn count_item(&self) {
        self.0.lock().done += 1;
    }

    pub(super) fn count_bytes(&self, bytes: usize) {
        self.0.lock().bytes += bytes as u64;
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.0.lock();
        f.write_str(&step.activity)?;
        if let Some(total) = step.total {
            write!(f, ", {} of {total}", step.done)?;
        }
        if step.bytes > 0 {
            write!(f, " ({:.1} MB)", step.bytes as f64 / 1e6)?;
        }
        Ok(())
    }
}
