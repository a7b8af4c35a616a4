//! Keeping the database file small, and checking that it is sound.

use std::time::Duration;

use rusqlite::Connection;

use super::error::SqliteError;

/// Free pages up to this many, or up to a quarter of the file, are kept for later writes to reuse.
const SPARE_PAGES: u64 = 256;
/// How many pages one transaction gives back, which bounds how long it holds up other writers.
const PAGES_PER_STEP: u64 = 2048;
/// A checkpoint holds up other writers while it waits for readers, so it does not wait long.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(50);

/// Whether a step that can be repeated has anything left to do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    Finished,
    Unfinished,
}

/// Makes a new database able to give pages back. It has no effect on one that has tables.
pub(super) fn enable_shrinking(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "auto_vacuum", "INCREMENTAL")
}

/// Rewrites a database that was created without [`enable_shrinking`], as those of schema 1 were.
pub(super) fn make_shrinkable(db: &Connection) -> rusqlite::Result<()> {
    if number(db, "auto_vacuum")? == 0 {
        enable_shrinking(db)?;
        db.execute_batch("VACUUM")?;
    }
    Ok(())
}

/// Gives some free pages back to the file system. The file gets shorter at the next checkpoint.
pub(super) fn shrink(db: &Connection) -> rusqlite::Result<Progress> {
    let free = number(db, "freelist_count")?;
    if free <= SPARE_PAGES || free <= number(db, "page_count")? / 4 {
        return Ok(Progress::Finished);
    }
    db.pragma(None, "incremental_vacuum", PAGES_PER_STEP, |_| Ok(()))?;
    let has_shrunk = number(db, "freelist_count")? < free;
    Ok(if has_shrunk {
        Progress::Unfinished
    } else {
        Progress::Finished
    })
}

/// Copies the journal into the database file and empties it. A reader in another process can hold that up.
///
/// It shortens the connection's busy timeout, so it must be the last step of an operation.
pub(super) fn checkpoint(db: &Connection) -> rusqlite::Result<Progress> {
    db.busy_timeout(CHECKPOINT_TIMEOUT)?;
    let was_blocked = db.query_one("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    Ok(if was_blocked {
        Progress::Unfinished
    } else {
        Progress::Finished
    })
}

/// Reads every page that is in use, and fails if one is damaged.
pub(super) fn check_integrity(db: &Connection) -> Result<(), SqliteError> {
    // Pages in the cache may have been read before the damage was done.
    db.execute_batch("PRAGMA shrink_memory")?;
    let verdict: String = db.query_one("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(SqliteError::Damaged("it fails SQLite's integrity check"));
    }
    Ok(())
}

fn number(db: &Connection, pragma: &str) -> rusqlite::Result<u64> {
    db.pragma_query_value(None, pragma, |row| row.get(0))
}
