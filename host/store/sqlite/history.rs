//! The SQL for statistics and the log.
//!
//! An entry's position is the position before it plus the entry's size in bytes. The newest N bytes of
//! the log are therefore a range of positions, and trimming the log needs no sum over its rows.

use jiff::Timestamp;
use rusqlite::{Connection, Row, named_params, params};

use super::columns::{Json, Parsed, ms_ago, now_ms};
use super::error::SqliteError;
use crate::base::digest::Digest;
use crate::model::{
    Bucket, CallRecord, ErrorCode, LogEntry, LogFilter, LogPolicy, OK, Tallies, Tally,
};
use crate::store::CallBatch;

/// About how many bytes a row of the log takes besides its texts.
const ROW_OVERHEAD: usize = 96;

pub(super) fn record_calls(
    db: &Connection,
    batch: &CallBatch,
    policy: &LogPolicy,
) -> Result<(), SqliteError> {
    add_tallies(db, &batch.tallies)?;
    append_calls(db, &batch.calls)?;
    if let Some(gap) = &batch.gap {
        append(db, gap)?;
    }
    trim(db, policy)
}

fn add_tallies(db: &Connection, tallies: &Tallies) -> rusqlite::Result<()> {
    let mut add = db.prepare_cached(
        "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO UPDATE SET calls = calls + ?4, total_us = total_us + ?5",
    )?;
    for (bucket, tally) in &tallies.0 {
        let tool = &*bucket.tool;
        add.execute(params![
            tool,
            bucket.outcome(),
            bucket.bound_us,
            tally.calls,
            tally.total_us
        ])?;
    }
    Ok(())
}

pub(super) fn tallies(db: &Connection, tool: Option<&str>) -> Result<Tallies, SqliteError> {
    // One statement for both cases would not use the index on `tool`.
    let condition = if tool.is_some() {
        "tool = ?1"
    } else {
        "?1 IS NULL"
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT tool, nullif(outcome, '{OK}'), bound_us, calls, total_us FROM tallies WHERE {condition}"
    ))?;
    let rows = query.query_map([tool], |row| {
        let Parsed(tool) = row.get(0)?;
        let error: Option<Parsed<ErrorCode>> = row.get(1)?;
        let bucket = Bucket {
            tool,
            error: error.map(|Parsed(code)| code),
            bound_us: row.get(2)?,
        };
        let tally = Tally {
            calls: row.get(3)?,
            total_us: row.get(4)?,
        };
        Ok((bucket, tally))
    })?;
    Ok(Tallies(rows.collect::<Result<_, _>>()?))
}

fn append_calls(db: &Connection, calls: &[CallRecord]) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached(
        "INSERT INTO log VALUES (?1, ?2, 'call', ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
    )?;
    let mut position = last_position(db)?;
    for call in calls {
        let finished = Timestamp::try_from(call.finished).unwrap_or_default();
        let principal = call.principal.name();
        let tool = call.tool.as_deref().unwrap_or_else(|unknown| unknown);
        let detail = call.detail.as_deref();
        position += row_size(&[principal, tool, &call.id, detail.unwrap_or_default()]);
        insert.execute(params![
            position,
            finished.as_millisecond(),
            principal,
            tool,
            call.id,
            call.version.as_ref().map(|version| version.as_str()),
            call.digest.as_ref().map(Digest::as_bytes),
            call.duration.as_micros() as u64,
            call.error.map_or(OK, ErrorCode::as_str),
            detail,
        ])?;
    }
    Ok(())
}

/// Logs an entry that is not a call.
pub(super) fn append(db: &Connection, entry: &LogEntry) -> Result<(), SqliteError> {
    let action = serde_json::to_value(entry.action)?;
    let detail = CallRecord::detail_json(&entry.detail);
    let size = row_size(&[
        &entry.principal,
        &entry.tool,
        detail.as_deref().unwrap_or_default(),
    ]);
    let position = last_position(db)? + size;
    db.execute(
        "INSERT INTO log (position, time, action, principal, tool, detail) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![position, now_ms(), action.as_str(), entry.principal, entry.tool, detail],
    )?;
    Ok(())
}

fn row_size(texts: &[&str]) -> u64 {
    let text_len: usize = texts.iter().map(|text| text.len()).sum();
    (ROW_OVERHEAD + text_len) as u64
}

/// The position of the newest entry, even if that entry has been removed.
fn last_position(db: &Connection) -> rusqlite::Result<u64> {
    let mut query = db.prepare_cached(
        "SELECT coalesce((SELECT max(position) FROM log), position) FROM log_start",
    )?;
    query.query_one([], |row| row.get(0))
}

/// Removes the oldest entries, until the rest are within the size and the age that `policy` allows.
pub(super) fn trim(db: &Connection, policy: &LogPolicy) -> Result<(), SqliteError> {
    let last = last_position(db)?;
    let last_too_far_back = last.saturating_sub(policy.max_size.0);
    let oldest_time = ms_ago(policy.max_age.0);
    let first_kept: Option<u64> = db
        .prepare_cached("SELECT min(position) FROM log WHERE position > ?1 AND time >= ?2")?
        .query_one(params![last_too_far_back, oldest_time], |row| row.get(0))?;

    let mut remove = db.prepare_cached("DELETE FROM log WHERE position < ?1")?;
    let removed = remove.execute([first_kept.unwrap_or(last + 1)])?;
    if removed > 0 && first_kept.is_none() {
        // The log is empty, and positions must not start again.
        db.execute("UPDATE log_start SET position = ?1", [last])?;
    }
    Ok(())
}

pub(super) fn log(
    db: &Connection,
    filter: &LogFilter,
    policy: &LogPolicy,
) -> Result<Vec<LogEntry>, SqliteError> {
    // The limit counts from `after` if that is given, and otherwise from the end.
    let order = if filter.after.is_some() {
        "ASC"
    } else {
        "DESC"
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT * FROM log
         WHERE position > :after AND time BETWEEN :since AND :until
           AND (:tool IS NULL OR tool = :tool)
           AND (:principal IS NULL OR principal = :principal)
           AND (:outcome IS NULL OR outcome = :outcome COLLATE NOCASE
                OR (lower(:outcome) = 'error' AND outcome != '{OK}'))
         ORDER BY position {order} LIMIT :limit"
    ))?;
    let since = filter.since.map_or(i64::MIN, Timestamp::as_millisecond);
    let parameters = named_params! {
        ":after": i64::try_from(filter.after.unwrap_or(0)).unwrap_or(i64::MAX),
        ":since": since.max(ms_ago(policy.max_age.0)),
        ":until": filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
        ":tool": filter.tool,
        ":principal": filter.principal,
        ":outcome": filter.outcome,
        ":limit": i64::try_from(filter.limit).unwrap_or(i64::MAX),
    };
    let entries = query.query_map(parameters, read_entry)?;
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|entry| entry.position);
    Ok(entries)
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<LogEntry> {
    let Parsed(action) = row.get("action")?;
    let digest: Option<[u8; 32]> = row.get("digest")?;
    let duration_us: Option<u64> = row.get("duration_us")?;
    let detail: Option<Json<_>> = row.get("detail")?;
    Ok(LogEntry {
        position: row.get("position")?,
        time: Timestamp::from_millisecond(row.get("time")?).unwrap_or_default(),
        action,
        principal: row.get("principal")?,
        tool: row.get("tool")?,
        call_id: row.get("call_id")?,
        version: row.get("version")?,
        digest: digest.map(|bytes| Digest::from(bytes).to_string()),
        duration_ms: duration_us.map(|micros| micros as f64 / 1000.0),
        outcome: row.get("outcome")?,
        detail: detail.map(|Json(detail)| detail).unwrap_or_default(),
    })
}
