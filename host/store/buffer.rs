//! The buffer between calls, which must not wait, and the store.
//!
//! A call pushes its record under a lock that is never held for long. A background thread writes the
//! records several times a second, and so does anyone who is about to read the statistics or the log.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{Store, block_on};
use crate::base::error::Error;
use crate::model::{Action, CallRecord, LogEntry, LogPolicy, Principal, Tallies};

/// How much memory the queued records may take. Further calls are counted, but left out of the log.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// What one flush writes to the store.
#[derive(Default)]
pub(crate) struct CallBatch {
    pub(super) id: BatchId,
    /// The calls to log.
    pub(super) calls: Vec<CallRecord>,
    /// What to add to the statistics. It also counts the calls that are left out of the log.
    pub(super) tallies: Tallies,
    /// An entry that says how many calls were left out of the log, if any were.
    pub(super) gap: Option<LogEntry>,
}

/// Tells one batch from the others of its process.
#[derive(Clone, Copy)]
pub(super) struct BatchId(pub(super) u64);

impl Default for BatchId {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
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
    /// The batch whose write failed. It may have taken effect all the same, so it is sent again just as it is.
    failed: Option<Arc<CallBatch>>,
    /// The calls since that batch, and about how much memory they take.
    next: CallBatch,
    next_bytes: usize,
    /// How many of those were left out of the log.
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
    /// If the write fails, they are kept for the next flush, as far as there is room.
    pub(crate) fn flush(&self, store: &dyn Store, policy: LogPolicy) -> Result<(), Error> {
        let counters = &mut *self.counters.lock();
        counters.take_over(mem::take(&mut *self.queue.lock()));
        if let Some(failed) = &counters.failed {
            block_on(store.record_calls(failed.clone(), policy))?;
            counters.failed = None;
        }
        if counters.next.calls.is_empty() && counters.unlogged_calls == 0 {
            return Ok(());
        }

        counters.next.gap = gap_entry(mem::take(&mut counters.unlogged_calls));
        counters.next_bytes = 0;
        let batch = Arc::new(mem::take(&mut counters.next));
        block_on(store.record_calls(batch.clone(), policy))
            .inspect_err(|_| counters.failed = Some(batch))
    }

    /// The statistics of this process's calls, up to the last flush.
    pub(crate) fn totals(&self) -> Tallies {
        self.counters.lock().totals.clone()
    }
}

impl Counters {
    /// Counts the calls of `queue`, and adds them to the next batch.
    fn take_over(&mut self, mut queue: Queue) {
        let mut tallies = queue.overflow_tallies;
        for record in &queue.records {
            record.count(&mut tallies);
        }
        self.totals.add(&tallies);
        self.next.tallies.add(&tallies);
        self.unlogged_calls += queue.overflow;
        if self.next_bytes > MAX_QUEUED_BYTES {
            self.unlogged_calls += queue.records.len() as u64;
        } else {
            self.next_bytes += queue.bytes;
            self.next.calls.append(&mut queue.records);
        }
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
        let store = crate::store::open_folder(folder.path()).unwrap();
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
