//! Statistics and the call log, gathered in memory and written off the call's path.

mod entry;
mod recorder;
mod tally;

pub(crate) use self::entry::{Action, Detail, LogEntry, LogFilter, OK};
pub(crate) use self::recorder::{CallRecord, Recorder};
pub(crate) use self::tally::{Bucket, Tallies, Tally};
pub use self::tally::{Stats, ToolStats};
