//! The SQL for the log.
//!
//! Calls are in the table `log`, which is bounded by size and by age. Changes and answers to approvals are
//! in `changes`, which only age removes from. The two share one sequence of positions, and are read as one.
//!
//! An entry's position is the position before it plus the entry's size in bytes. The newest N bytes of
//! the log are therefore a range of positions, and trimming the log needs no sum over its rows.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Row, named_params, params};

use super::columns::{Json, Parsed};
use super::error::SqliteError;
use crate::base::digest::Digest;
use crate::model::{
    ActivityQuery, CallRecord, ErrorCode, LogEntry, LogFilter, LogPolicy, OK, ToolStep,
};
use crate::store::changes::{check_room, row_size};
use crate::store::log_sql::{self, HAS_DENIALS, IS_ERROR};
use crate::store::time::{ms_ago, now_ms};

pub(super) fn append_calls(db: &Connection, calls: &[CallRecord]) -> rusqlite::Result<()> {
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

/// Notes among the calls that some were left out.
pub(super) fn append_gap(db: &Connection, gap: &LogEntry) -> rusqlite::Result<()> {
    let detail = CallRecord::detail_json(&gap.detail);
    let position =
        last_position(db)? + row_size(&[&gap.principal, detail.as_deref().unwrap_or_default()]);
    db.execute(
        "INSERT INTO log (position, time, action, principal, tool, detail) VALUES (?1, ?2, 'dropped', ?3, '', ?4)",
        params![position, now_ms(), gap.principal, detail],
    )?;
    Ok(())
}

/// Logs a change or an answer, unless its principal has used up its room under `policy`.
pub(super) fn append_change(
    db: &Connection,
    entry: &LogEntry,
    policy: &LogPolicy,
) -> Result<(), SqliteError> {
    trim_changes(db, policy)?;
    let mut own_range = db.prepare_cached(
        "SELECT coalesce((SELECT min(running_size) FROM changes WHERE principal = ?1), 0),
                coalesce((SELECT max(running_size) FROM changes WHERE principal = ?1), 0)",
    )?;
    let (oldest, newest): (u64, u64) =
        own_range.query_one([&entry.principal], |row| row.try_into())?;
    check_room(&entry.principal, newest - oldest, policy)?;

    let action = serde_json::to_value(entry.action)?;
    let detail = CallRecord::detail_json(&entry.detail);
    let size = row_size(&[
        &entry.principal,
        &entry.tool,
        detail.as_deref().unwrap_or_default(),
    ]);
    let position = last_position(db)? + size;
    db.execute(
        "INSERT INTO changes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        params![
            position,
            now_ms(),
            action.as_str(),
            entry.principal,
            entry.tool,
            detail,
            newest + size
        ],
    )?;
    Ok(())
}

/// The position of the newest entry, even if that entry has been removed.
pub(super) fn last_position(db: &Connection) -> rusqlite::Result<u64> {
    let mut query = db.prepare_cached(
        "SELECT max(position,
                    coalesce((SELECT max(position) FROM log), 0),
                    coalesce((SELECT max(position) FROM changes), 0))
         FROM log_start",
    )?;
    query.query_one([], |row| row.get(0))
}

/// Removes the oldest calls, until the rest are within the size and the age that `policy` allows.
pub(super) fn trim_calls(db: &Connection, policy: &LogPolicy) -> rusqlite::Result<()> {
    trim(db, "log", policy.max_size.0, policy.max_age.0)
}

/// Removes the changes that have expired.
pub(super) fn trim_changes(db: &Connection, policy: &LogPolicy) -> rusqlite::Result<()> {
    trim(db, "changes", u64::MAX, policy.change_lifetime())
}

fn trim(db: &Connection, table: &str, max_size: u64, max_age: Duration) -> rusqlite::Result<()> {
    let last = last_position(db)?;
    let mut find_first_kept = db.prepare_cached(&format!(
        "SELECT min(position) FROM {table} WHERE position > ?1 AND time >= ?2"
    ))?;
    let bounds = params![last.saturating_sub(max_size), ms_ago(max_age)];
    let first_kept: Option<u64> = find_first_kept.query_one(bounds, |row| row.get(0))?;

    let mut remove = db.prepare_cached(&format!("DELETE FROM {table} WHERE position < ?1"))?;
    let removed = remove.execute([first_kept.unwrap_or(last + 1)])?;
    if removed > 0 && first_kept.is_none() {
        // The table is empty, and positions must not start again.
        db.execute("UPDATE log_start SET position = ?1", [last])?;
    }
    Ok(())
}

pub(super) fn read(
    db: &Connection,
    filter: &LogFilter,
    policy: &LogPolicy,
) -> Result<Vec<LogEntry>, SqliteError> {
    const FILTER: &str =
        "position > :after AND position < :before AND time BETWEEN :since AND :until
        AND (:among IS NULL OR tool IN (SELECT value FROM json_each(:among)))
        AND (:tool IS NULL OR tool = :tool) AND (:principal IS NULL OR principal = :principal)";
    // The limit counts from `after` if that is given, and otherwise from the end.
    let order = if filter.after.is_some() {
        "ASC"
    } else {
        "DESC"
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT * FROM log
         WHERE {FILTER} AND time >= :oldest_call
           AND (:outcome IS NULL OR outcome = :outcome COLLATE NOCASE
                OR (lower(:outcome) = 'error' AND {IS_ERROR}))
           AND (NOT :denied_only OR {HAS_DENIALS})
         UNION ALL
         SELECT position, time, action, principal, tool, NULL, NULL, NULL, NULL, NULL, detail FROM changes
         WHERE {FILTER} AND time >= :oldest_change AND :outcome IS NULL AND NOT :denied_only
         ORDER BY position {order} LIMIT :limit"
    ))?;
    let parameters = named_params! {
        ":after": i64::try_from(filter.after.unwrap_or(0)).unwrap_or(i64::MAX),
        ":before": filter.before.and_then(|before| i64::try_from(before).ok()).unwrap_or(i64::MAX),
        ":among": filter.among_tools.as_deref().map(serde_json::Value::from),
        ":denied_only": filter.denied_only,
        ":since": filter.since.map_or(i64::MIN, Timestamp::as_millisecond),
        ":until": filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
        ":oldest_call": ms_ago(policy.max_age.0),
        ":oldest_change": ms_ago(policy.change_lifetime()),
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

pub(super) fn activity(
    db: &Connection,
    query: &ActivityQuery,
) -> Result<Vec<ToolStep>, SqliteError> {
    let mut statement = db.prepare_cached(&log_sql::activity("log"))?;
    let parameters = params![query.since_ms, query.step_ms, query.until_ms(), query.tool];
    let steps = statement.query_map(parameters, |row| {
        let first_error_time: Option<i64> = row.get("first_error_time")?;
        Ok(ToolStep {
            tool: row.get("name")?,
            step: row.get("step")?,
            calls: row.get("calls")?,
            errors: row.get("errors")?,
            total_us: row.get("total_us")?,
            max_us: row.get("max_us")?,
            first_error: first_error_time.zip(row.get("first_error_position")?),
        })
    })?;
    Ok(steps.collect::<Result<_, _>>()?)
}
