//! Statistics and the call log.

use jiff::Timestamp;
use rusqlite::{Connection, Row, named_params, params};

use super::{Durability, Failure, Json, State, Word, now_ms};
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::model::{
    Bucket, CallRecord, ErrorCode, LogEntry, LogFilter, LogPolicy, OK, Tallies, Tally,
};

/// What a row takes besides its texts.
const ROW_OVERHEAD: usize = 96;

const INSERT: &str = "INSERT INTO log VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";

impl State {
    /// Adds `tallies` to the statistics and `calls` to the log, and trims the log.
    pub(crate) fn record_calls(
        &self,
        calls: &[CallRecord],
        tallies: &Tallies,
        gap: Option<&LogEntry>,
        policy: &LogPolicy,
    ) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| {
            let mut add = db.prepare_cached(
                "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET calls = calls + ?4, total_us = total_us + ?5",
            )?;
            for (bucket, tally) in &tallies.0 {
                add.execute(params![
                    &*bucket.tool,
                    bucket.outcome(),
                    bucket.bound_us,
                    tally.calls,
                    tally.total_us
                ])?;
            }

            let (mut position, mut insert) = (last_position(db)?, db.prepare_cached(INSERT)?);
            for call in calls {
                let (principal, detail) = (call.principal.name(), call.detail.as_deref());
                let tool = call.tool.as_deref().unwrap_or_else(|unknown| unknown);
                position += (ROW_OVERHEAD + principal.len() + tool.len() + call.id.len()) as u64;
                position += detail.map_or(0, str::len) as u64;
                insert.execute(params![
                    position,
                    Timestamp::try_from(call.finished)
                        .unwrap_or_default()
                        .as_millisecond(),
                    "call",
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
            gap.map_or(Ok(()), |gap| append(db, gap))?;
            trim(db, policy)
        })
    }

    /// Removes what has grown too old while nothing was written.
    pub(crate) fn trim_log(&self, policy: &LogPolicy) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| trim(db, policy))
    }

    /// The statistics of one tool, or of all.
    pub(crate) fn tallies(&self, tool: Option<&str>) -> Result<Tallies, Error> {
        self.read(|db| {
            let condition = if tool.is_some() { "tool = ?1" } else { "?1 IS NULL" };
            let mut query = db.prepare_cached(&format!(
                "SELECT tool, nullif(outcome, '{OK}'), bound_us, calls, total_us FROM tallies WHERE {condition}"
            ))?;
            let rows = query.query_map([tool], |row| {
                let error = row.get::<_, Option<Word<_>>>(1)?.map(|code| code.0);
                let bucket = Bucket { tool: row.get::<_, Word<_>>(0)?.0, error, bound_us: row.get(2)? };
                Ok((bucket, Tally { calls: row.get(3)?, total_us: row.get(4)? }))
            })?;
            Ok(Tallies(rows.collect::<Result<_, _>>()?))
        })
    }

    /// Entries of the log, oldest first, without those that have expired since it was last trimmed.
    pub(crate) fn log(
        &self,
        filter: &LogFilter,
        policy: &LogPolicy,
    ) -> Result<Vec<LogEntry>, Error> {
        self.read(|db| {
            let order = if filter.after.is_some() { "ASC" } else { "DESC" };
            let mut query = db.prepare_cached(&format!(
                "SELECT * FROM log
                 WHERE position > :after AND time BETWEEN :since AND :until
                   AND (:tool IS NULL OR tool = :tool)
                   AND (:principal IS NULL OR principal = :principal)
                   AND (:outcome IS NULL OR outcome = :outcome COLLATE NOCASE
                        OR (lower(:outcome) = 'error' AND outcome != '{OK}'))
                 ORDER BY position {order} LIMIT :limit"
            ))?;
            let parameters = named_params! {
                ":after": i64::try_from(filter.after.unwrap_or(0)).unwrap_or(i64::MAX),
                ":since": filter.since.map_or(i64::MIN, Timestamp::as_millisecond).max(horizon(policy)),
                ":until": filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
                ":tool": filter.tool,
                ":principal": filter.principal,
                ":outcome": filter.outcome,
                ":limit": i64::try_from(filter.limit).unwrap_or(i64::MAX),
            };
            let mut entries = query.query_map(parameters, entry)?.collect::<Result<Vec<_>, _>>()?;
            entries.sort_by_key(|entry| entry.position);
            Ok(entries)
        })
    }
}

/// Logs a change.
pub(super) fn append(db: &Connection, entry: &LogEntry) -> Result<(), Failure> {
    let (action, detail) = (
        serde_json::to_value(entry.action)?,
        CallRecord::detail_json(&entry.detail),
    );
    let size = ROW_OVERHEAD
        + entry.principal.len()
        + entry.tool.len()
        + detail.as_ref().map_or(0, String::len);
    db.execute(
        "INSERT INTO log (position, time, action, principal, tool, detail) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![
            last_position(db)? + size as u64,
            now_ms(),
            action.as_str(),
            entry.principal,
            entry.tool,
            detail
        ],
    )?;
    Ok(())
}

fn last_position(db: &Connection) -> rusqlite::Result<u64> {
    let last = "SELECT coalesce((SELECT max(position) FROM log), position) FROM log_start";
    db.prepare_cached(last)?.query_one([], |row| row.get(0))
}

/// The time of the oldest entry that `policy` keeps.
fn horizon(policy: &LogPolicy) -> i64 {
    now_ms().saturating_sub(policy.max_age.0.as_millis().try_into().unwrap_or(i64::MAX))
}

fn trim(db: &Connection, policy: &LogPolicy) -> Result<(), Failure> {
    let last = last_position(db)?;
    let first_kept: Option<u64> = db
        .prepare_cached("SELECT min(position) FROM log WHERE position > ?1 AND time >= ?2")?
        .query_one(
            params![last.saturating_sub(policy.max_size.0), horizon(policy)],
            |row| row.get(0),
        )?;
    let removed = db
        .prepare_cached("DELETE FROM log WHERE position < ?1")?
        .execute([first_kept.unwrap_or(last + 1)])?;
    if removed > 0 && first_kept.is_none() {
        db.execute("UPDATE log_start SET position = ?1", [last])?;
    }
    Ok(())
}

fn entry(row: &Row<'_>) -> rusqlite::Result<LogEntry> {
    Ok(LogEntry {
        position: row.get("position")?,
        time: Timestamp::from_millisecond(row.get("time")?).unwrap_or_default(),
        action: row.get::<_, Word<_>>("action")?.0,
        principal: row.get("principal")?,
        tool: row.get("tool")?,
        call_id: row.get("call_id")?,
        version: row.get("version")?,
        digest: row
            .get::<_, Option<[u8; 32]>>("digest")?
            .map(|bytes| Digest::from(bytes).to_string()),
        duration_ms: row
            .get::<_, Option<u64>>("duration_us")?
            .map(|micros| micros as f64 / 1000.0),
        outcome: row.get("outcome")?,
        detail: row
            .get::<_, Option<Json<_>>>("detail")?
            .map(|detail| detail.0)
            .unwrap_or_default(),
    })
}
