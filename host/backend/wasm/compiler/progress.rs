//! How the child tells its parent what part of the functions it has compiled: in lines on stderr.
//!
//! wasmtime has no callback for this, but it logs each function that it translates. The child counts those records.

use std::io::{self, Write as _};
use std::sync::atomic::{AtomicU64, Ordering};

use log::{Level, LevelFilter, Log, Metadata, Record};

const LINE_PREFIX: &str = "percent done: ";
const RECORD_TARGET: &str = "wasmtime_internal_cranelift::compiler";
const RECORD_WORDS: &str = "translated to CLIF";

/// Starts to report on a compile of this many functions. It does nothing if the program has a logger already.
pub(super) fn report(functions: u32) {
    let counter = Counter {
        done: AtomicU64::new(0),
        total: functions.max(1).into(),
    };
    if log::set_logger(Box::leak(Box::new(counter))).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// The percentage in a line of the child's stderr, if the line is a report.
pub(super) fn parse(line: &str) -> Option<u8> {
    line.strip_prefix(LINE_PREFIX)?.parse().ok()
}

struct Counter {
    done: AtomicU64,
    total: u64,
}

impl Counter {
    /// It stays below 100, since wasmtime adds functions of its own and still has to link them all.
    fn percent(&self, done: u64) -> u64 {
        (done * 100 / self.total).min(99)
    }
}

impl Log for Counter {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() == Level::Debug && metadata.target() == RECORD_TARGET
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) || !record.args().to_string().contains(RECORD_WORDS) {
            return;
        }
        let before = self.done.fetch_add(1, Ordering::Relaxed);
        let percent = self.percent(before + 1);
        if percent > self.percent(before) {
            // One write keeps the line whole if another thread reports that memory has run out.
            let line = format!("{LINE_PREFIX}{percent}\n");
            _ = io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}
