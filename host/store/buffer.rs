//! The buffer between calls, which must not wait, and the store.
//!
//! A call pushes its record under a lock that is never held for long. A background thread writes the
//! records several times a second, and so does anyone who is about to read the statistics or the log.

use std::mem;

use parking_lot::Mutex;

use super::{Store, block_on};
use crate::base::error::Error;
use crate::model::{Action, CallRecord, LogEntry, LogPolicy, Principal, Tallies};

/// How much memory the queued records may take. Further calls are counted, but left out of the log.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// What one flush writes to the store.
#[derive(Default)]
pub(crate) struct CallBatch {
    /// The calls to log.
    pub(super) calls: Vec<CallRecord>,
    /// What to add to the statistics. It also counts the calls that are left out of the log.
    pub(super) tallies: Tallies,
    /// An entry that says how many calls were left out of the log, if any were.
    pub(super) gap: Option<LogEntry>,
}

/// Holds the records of finished calls until they are written.
#[derive(Default)]
pub(crate) struct LogBuffer {
    queue: Mutex<Queue>,
    /// Locked for the whole of a flush, so that whoever has flushed finds every earlier call in the store.
    counters: Mutex<Counters>,
}

/// The calls that have finished since the last flush.
#[derive(Default)]
struct Queue {
    records: Vec<CallRecord>,
    bytes: usize,
    /// How many calls found the queue full.
    overflow: u64,
    /// The statistics of the calls that found the queue full.
    overflow_tallies: Tallies,
}

/// What is carried from one flush to the next.
#[derive(Default)]
struct Counters {
    /// The statistics of every call of this process.
    totals: Tallies,
    /// The statistics that the store does not have yet, because a write failed.
    unwritten: Tallies,
    /// How many calls were left out of the log without an entry that says so.
    unlogged_calls: u64,
}

impl LogBuffer {
    /// Queues the record of a finished call.
    pub(crate) fn record(&self, record: CallRecord) {
        let detail_len = record.detail.as_ref().map_or(0, String::len);
        let bytes = size_of::<CallRecord>() + record.id.len() + detail_len;
        let mut queue = self.queue.lock();
        if queue.bytes > MAX_QUEUED_BYTES {
            queue.overflow += 1;
            record.count(&mut queue.overflow_tallies);
        } else {
            queue.bytes += bytes;
            queue.records.push(record);
        }
    }

    /// Writes the queued records, and waits for that.
    ///
    /// If the write fails, the next flush adds their statistics and notes the gap in the log.
    pub(crate) fn flush(&self, store: &dyn Store, policy: LogPolicy) -> Result<(), Error> {
        let mut counters = self.counters.lock();
        let queue = mem::take(&mut *self.queue.lock());

        let mut tallies = queue.overflow_tallies;
        for record in &queue.records {
            record.count(&mut tallies);
        }
        counters.totals.add(&tallies);
        counters.unwritten.add(&tallies);
        counters.unlogged_calls += queue.overflow;
        if queue.records.is_empty() && counters.unlogged_calls == 0 {
            return Ok(());
        }

        let call_count = queue.records.len() as u64;
        let batch = CallBatch {
            calls: queue.records,
            tallies: counters.unwritten.clone(),
            gap: gap_entry(counters.unlogged_calls),
        };
        if let Err(error) = block_on(store.record_calls(batch, policy)) {
            counters.unlogged_calls += call_count;
            return Err(error);
        }
        counters.unwritten = Tallies::default();
        counters.unlogged_calls = 0;
        Ok(())
    }

    /// The statistics of this process's calls, up to the last flush.
    pub(crate) fn totals(&self) -> Tallies {
        self.counters.lock().totals.clone()
    }
}

fn gap_entry(unlogged_calls: u64) -> Option<LogEntry> {
    if unlogged_calls == 0 {
        return None;
    }
    let message =
        format!("{unlogged_calls} calls were counted but not logged: the log fell behind");
    Some(LogEntry::change(
        Action::Dropped,
        &Principal::operator(),
        "",
        Some(message),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LogFilter;
    use crate::store::tests::call_record;

    #[test]
    fn calls_that_outrun_the_log_are_counted_and_their_number_is_logged() {
        let folder = tempfile::tempdir().unwrap();
        let store = crate::store::open(folder.path()).unwrap();
        let buffer = LogBuffer::default();
        let policy = LogPolicy::default();
        for _ in 0..40 {
            buffer.record(CallRecord {
                detail: Some(" ".repeat(MAX_QUEUED_BYTES / 32) + "{}"),
                ..call_record("tool", "1")
            });
        }
        buffer.flush(&*store, policy).unwrap();

        let tallies = block_on(store.tallies(None)).unwrap();
        assert_eq!(tallies.by_tool()["tool"].call_count, 40);
        let newest = LogFilter {
            limit: 1,
            ..LogFilter::default()
        };
        let last = block_on(store.log(&newest, policy)).unwrap().remove(0);
        let note = "8 calls were counted but not logged: the log fell behind";
        assert_eq!(
            (last.action, last.detail.message.as_deref()),
            (Action::Dropped, Some(note))
        );
    }
}
