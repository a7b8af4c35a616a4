//! The hand-over between calls, which must not wait, and the database.

use std::mem;

use parking_lot::Mutex;

use crate::base::error::Error;
use crate::model::{Action, CallRecord, LogEntry, LogPolicy, Principal, Tallies};
use crate::store::State;

/// What may wait to be written. Past it, calls are still counted, but left out of the log.
const MAX_WAITING_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct LogBuffer {
    inbox: Mutex<Inbox>,
    /// Held for a whole flush, so that whoever has flushed can read all that came before.
    books: Mutex<Books>,
}

#[derive(Default)]
struct Inbox {
    records: Vec<CallRecord>,
    bytes: usize,
    dropped: u64,
    dropped_tallies: Tallies,
}

#[derive(Default)]
struct Books {
    /// Every call of this process.
    totals: Tallies,
    /// What a failed write left over.
    unwritten: Tallies,
    unreported_drops: u64,
}

impl LogBuffer {
    pub(crate) fn record(&self, record: CallRecord) {
        let bytes = size_of::<CallRecord>()
            + record.id.len()
            + record.detail.as_ref().map_or(0, String::len);
        let mut inbox = self.inbox.lock();
        if inbox.bytes > MAX_WAITING_BYTES {
            inbox.dropped += 1;
            record.count(&mut inbox.dropped_tallies);
        } else {
            inbox.bytes += bytes;
            inbox.records.push(record);
        }
    }

    /// Writes what has gathered. If that fails, the counts are kept for next time, and the log notes the gap.
    pub(crate) fn flush(&self, state: &State, policy: &LogPolicy) -> Result<(), Error> {
        let mut books = self.books.lock();
        let Inbox {
            records,
            dropped,
            dropped_tallies: mut tallies,
            ..
        } = mem::take(&mut *self.inbox.lock());
        records.iter().for_each(|record| record.count(&mut tallies));
        books.totals.add(&tallies);
        books.unwritten.add(&tallies);
        books.unreported_drops += dropped;
        if records.is_empty() && books.unreported_drops == 0 {
            return Ok(());
        }

        let gap = (books.unreported_drops > 0).then(|| {
            let message = format!(
                "{} calls were counted but not logged: the log fell behind",
                books.unreported_drops
            );
            LogEntry::change(Action::Dropped, &Principal::operator(), "", Some(message))
        });
        let written = state.record_calls(&records, &books.unwritten, gap.as_ref(), policy);
        match written {
            Ok(()) => (books.unwritten, books.unreported_drops) = Default::default(),
            Err(_) => books.unreported_drops += records.len() as u64,
        }
        written
    }

    /// The calls of this process, up to the last flush.
    pub(crate) fn totals(&self) -> Tallies {
        self.books.lock().totals.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::model::LogFilter;

    #[test]
    fn calls_that_outrun_the_log_are_counted_and_their_number_is_logged() {
        let folder = tempfile::tempdir().unwrap();
        let (state, recorder, policy) = (
            State::open(folder.path()).unwrap(),
            LogBuffer::default(),
            LogPolicy::default(),
        );
        for _ in 0..40 {
            recorder.record(CallRecord {
                finished: SystemTime::now(),
                id: "1".to_owned(),
                principal: Principal::operator(),
                tool: Ok("tool".parse().unwrap()),
                version: None,
                digest: None,
                duration: Duration::ZERO,
                error: None,
                detail: Some(" ".repeat(MAX_WAITING_BYTES / 32) + "{}"),
            });
        }
        recorder.flush(&state, &policy).unwrap();

        assert_eq!(
            state.tallies(None).unwrap().by_tool()["tool"].call_count,
            40
        );
        let last = state
            .log(
                &LogFilter {
                    limit: 1,
                    ..LogFilter::default()
                },
                &policy,
            )
            .unwrap()
            .remove(0);
        let note = "8 calls were counted but not logged: the log fell behind";
        assert_eq!(
            (last.action, last.detail.message.as_deref()),
            (Action::Dropped, Some(note))
        );
    }
}
