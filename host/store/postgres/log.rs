//! The SQL for the log and the statistics. Positions are sums of sizes, as in SQLite.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_postgres::Row;

use super::error::PostgresError;
use super::session::{Session, parsed, storable, unsigned};
use crate::base::digest::Digest;
use crate::model::{
    ActivityQuery, Bucket, CallRecord, ErrorCode, LogEntry, LogFilter, LogPolicy, OK, Tallies,
    Tally, ToolStep,
};
use crate::store::CallBatch;
use crate::store::changes::{check_room, row_size};
use crate::store::log_sql::{self, HAS_DENIALS, IS_ERROR};
use crate::store::time::{ms_ago, now_ms};

/// A process that has written nothing for this long will not send its last batch again.
const WRITER_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// Takes `size` more bytes of the log, and gives its new end. Other writers wait from here until the commit.
async fn extend(db: &Session, size: i64) -> Result<i64, PostgresError> {
    let row = db
        .one(
            "UPDATE toolbay_log_end SET position = position + $1 RETURNING position",
            &[&size],
        )
        .await?;
    Ok(row.try_get(0)?)
}

/// A batch of calls, a column at a time. Each offset is counted from the start of the batch.
#[derive(Default)]
struct CallColumns<'a> {
    offsets: Vec<i64>,
    times: Vec<i64>,
    principals: Vec<Cow<'a, str>>,
    tools: Vec<Cow<'a, str>>,
    ids: Vec<Cow<'a, str>>,
    versions: Vec<Option<&'a str>>,
    digests: Vec<Option<&'a [u8]>>,
    durations: Vec<i64>,
    outcomes: Vec<&'static str>,
    details: Vec<Option<&'a str>>,
}

impl<'a> CallColumns<'a> {
    fn of(calls: &'a [CallRecord]) -> Self {
        let mut columns = Self::default();
        for call in calls {
            let principal = call.principal.name();
            let tool = call.tool.as_deref().unwrap_or_else(|unknown| unknown);
            let detail = call.detail.as_deref();
            let size = row_size(&[principal, tool, &call.id, detail.unwrap_or_default()]);
            columns.offsets.push(columns.size() + size as i64);
            columns.times.push(
                Timestamp::try_from(call.finished)
                    .unwrap_or_default()
                    .as_millisecond(),
            );
            columns.principals.push(storable(principal));
            columns.tools.push(storable(tool));
            columns.ids.push(storable(&call.id));
            columns
                .versions
                .push(call.version.as_ref().map(|version| version.as_str()));
            columns
                .digests
                .push(call.digest.as_ref().map(|digest| &digest.as_bytes()[..]));
            columns.durations.push(call.duration.as_micros() as i64);
            columns
                .outcomes
                .push(call.error.map_or(OK, ErrorCode::as_str));
            columns.details.push(detail);
        }
        columns
    }

    fn size(&self) -> i64 {
        self.offsets.last().copied().unwrap_or(0)
    }
}

/// Adds the batch that `writer` sends, unless it has that batch already.
pub(super) async fn record(
    db: Session,
    writer: String,
    batch: Arc<CallBatch>,
    policy: LogPolicy,
) -> Result<(), PostgresError> {
    let is_new = db
        .execute(
            "INSERT INTO toolbay_batches AS last VALUES ($1, $2, toolbay_now())
             ON CONFLICT (writer) DO UPDATE SET number = $2, time = excluded.time WHERE last.number != $2",
            &[&writer, &batch.id.0.cast_signed()],
        )
        .await?;
    if is_new == 0 {
        return Ok(());
    }

    let calls = CallColumns::of(&batch.calls);
    let mut end = extend(&db, calls.size()).await?;
    db.execute(
        "INSERT INTO toolbay_log
         SELECT $1 + distance, time, 'call', principal, tool, id, version, digest, duration, outcome, detail FROM unnest(
             $2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::text[],
             $7::text[], $8::bytea[], $9::bigint[], $10::text[], $11::text[]
         ) AS calls (distance, time, principal, tool, id, version, digest, duration, outcome, detail)",
        &[
            &(end - calls.size()),
            &calls.offsets,
            &calls.times,
            &calls.principals,
            &calls.tools,
            &calls.ids,
            &calls.versions,
            &calls.digests,
            &calls.durations,
            &calls.outcomes,
            &calls.details,
        ],
    )
    .await?;
    if let Some(gap) = &batch.gap {
        let detail = CallRecord::detail_json(&gap.detail);
        end = extend(
            &db,
            row_size(&[&gap.principal, detail.as_deref().unwrap_or_default()]) as i64,
        )
        .await?;
        db.execute(
            "INSERT INTO toolbay_log (position, time, action, principal, tool, detail) VALUES ($1, $2, 'dropped', $3, '', $4)",
            &[&end, &now_ms(), &gap.principal, &detail],
        )
        .await?;
    }
    add_tallies(&db, &batch.tallies).await?;
    trim(&db, "toolbay_log", end, policy.max_size.0, policy.max_age.0).await
}

async fn add_tallies(db: &Session, tallies: &Tallies) -> Result<(), PostgresError> {
    let rows = tallies.0.iter().map(|(bucket, tally)| {
        (
            &*bucket.tool,
            bucket.outcome(),
            bucket.bound_us as i64,
            tally.calls as i64,
            tally.total_us as i64,
        )
    });
    let (tools, outcomes, bounds, calls, totals): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        rows.collect();
    db.execute(
        "INSERT INTO toolbay_tallies AS old SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
         ON CONFLICT (tool, outcome, bound_us)
         DO UPDATE SET calls = old.calls + excluded.calls, total_us = old.total_us + excluded.total_us",
        &[&tools, &outcomes, &bounds, &calls, &totals],
    )
    .await
    .map(drop)
}

/// Logs a change or an answer, unless its principal has used up its room under `policy`.
pub(super) async fn append_change(
    db: &Session,
    entry: &LogEntry,
    policy: &LogPolicy,
) -> Result<(), PostgresError> {
    let principal = storable(&entry.principal);
    let detail = CallRecord::detail_json(&entry.detail);
    let size = row_size(&[
        &entry.principal,
        &entry.tool,
        detail.as_deref().unwrap_or_default(),
    ]) as i64;
    let position = extend(db, size).await?;
    trim(
        db,
        "toolbay_changes",
        position,
        u64::MAX,
        policy.change_lifetime(),
    )
    .await?;

    let own = db
        .one(
            "SELECT coalesce(min(running_size), 0) AS oldest, coalesce(max(running_size), 0) AS newest
             FROM toolbay_changes WHERE principal = $1",
            &[&principal],
        )
        .await?;
    let newest = unsigned(&own, "newest")?;
    check_room(&entry.principal, newest - unsigned(&own, "oldest")?, policy)?;
    let action = serde_json::to_value(entry.action)?;
    db.execute(
        "INSERT INTO toolbay_changes VALUES ($1, $2, $3, $4, $5, $6, $7)",
        &[
            &position,
            &now_ms(),
            &action.as_str(),
            &principal,
            &storable(&entry.tool),
            &detail,
            &(newest as i64 + size),
        ],
    )
    .await
    .map(drop)
}

/// Removes whatever `policy` no longer keeps.
pub(super) async fn prune(db: &Session, policy: &LogPolicy) -> Result<(), PostgresError> {
    db.execute(
        "DELETE FROM toolbay_batches WHERE time < $1",
        &[&ms_ago(WRITER_LIFETIME)],
    )
    .await?;
    let end = extend(db, 0).await?;
    trim(db, "toolbay_log", end, policy.max_size.0, policy.max_age.0).await?;
    trim(
        db,
        "toolbay_changes",
        end,
        u64::MAX,
        policy.change_lifetime(),
    )
    .await
}

/// Removes the oldest entries of a log that ends at `end`, until the rest are within `max_size` and `max_age`.
async fn trim(
    db: &Session,
    table: &str,
    end: i64,
    max_size: u64,
    max_age: Duration,
) -> Result<(), PostgresError> {
    let start = end.saturating_sub_unsigned(max_size).max(0);
    let remove = format!(
        "DELETE FROM {table} WHERE position BETWEEN 0 AND
             coalesce((SELECT position - 1 FROM {table} WHERE position > $1 AND time >= $2 ORDER BY position LIMIT 1), $3)"
    );
    db.execute(&remove, &[&start, &ms_ago(max_age), &end])
        .await
        .map(drop)
}

pub(super) async fn read(
    db: Session,
    filter: LogFilter,
    policy: LogPolicy,
) -> Result<Vec<LogEntry>, PostgresError> {
    const FILTER: &str = "position > $1 AND position < $10 AND time BETWEEN $2 AND $3
        AND ($11::text[] IS NULL OR tool = ANY($11))
        AND ($4::text IS NULL OR tool = $4) AND ($5::text IS NULL OR principal = $5)";
    // The limit counts from `after` if that is given, and otherwise from the end.
    let order = if filter.after.is_some() {
        "ASC"
    } else {
        "DESC"
    };
    let sql = format!(
        "(SELECT * FROM toolbay_log WHERE {FILTER} AND time >= $7
            AND ($6::text IS NULL OR lower(outcome) = lower($6) OR (lower($6) = 'error' AND {IS_ERROR}))
            AND (NOT $12 OR {HAS_DENIALS})
          ORDER BY position {order} LIMIT $9)
         UNION ALL
         (SELECT position, time, action, principal, tool, NULL, NULL, NULL, NULL, NULL, detail FROM toolbay_changes
          WHERE {FILTER} AND time >= $8 AND $6 IS NULL AND NOT $12 ORDER BY position {order} LIMIT $9)
         ORDER BY position {order} LIMIT $9"
    );
    let rows = db
        .all(
            &sql,
            &[
                &i64::try_from(filter.after.unwrap_or(0)).unwrap_or(i64::MAX),
                &filter.since.map_or(i64::MIN, Timestamp::as_millisecond),
                &filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
                &filter.tool.as_deref().map(storable),
                &filter.principal.as_deref().map(storable),
                &filter.outcome.as_deref().map(storable),
                &ms_ago(policy.max_age.0),
                &ms_ago(policy.change_lifetime()),
                &i64::try_from(filter.limit).unwrap_or(i64::MAX),
                &filter
                    .before
                    .and_then(|before| i64::try_from(before).ok())
                    .unwrap_or(i64::MAX),
                &filter.among_tools,
                &filter.denied_only,
            ],
        )
        .await?;
    let mut entries = rows.iter().map(read_entry).collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|entry| entry.position);
    Ok(entries)
}

fn read_entry(row: &Row) -> Result<LogEntry, PostgresError> {
    let digest: Option<&[u8]> = row.try_get("digest")?;
    let digest = digest.and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    let duration_us: Option<i64> = row.try_get("duration_us")?;
    let detail: Option<&str> = row.try_get("detail")?;
    Ok(LogEntry {
        position: unsigned(row, "position")?,
        time: Timestamp::from_millisecond(row.try_get("time")?).unwrap_or_default(),
        action: parsed(row, "action")?,
        principal: row.try_get("principal")?,
        tool: row.try_get("tool")?,
        call_id: row.try_get("call_id")?,
        version: row.try_get("version")?,
        digest: digest.map(|bytes| Digest::from(bytes).to_string()),
        duration_ms: duration_us.map(|micros| micros as f64 / 1000.0),
        outcome: row.try_get("outcome")?,
        detail: detail
            .map(serde_json::from_str)
            .transpose()?
            .unwrap_or_default(),
    })
}

pub(super) async fn activity(
    db: Session,
    query: ActivityQuery,
) -> Result<Vec<ToolStep>, PostgresError> {
    let tool = query.tool.as_deref().map(storable);
    let sql = log_sql::activity("toolbay_log");
    let rows = db
        .all(
            &sql,
            &[&query.since_ms, &query.step_ms, &query.until_ms(), &tool],
        )
        .await?;
    let read_step = |row: &Row| {
        let first_error_time: Option<i64> = row.try_get("first_error_time")?;
        let first_error_position: Option<i64> = row.try_get("first_error_position")?;
        Ok(ToolStep {
            tool: row.try_get("name")?,
            step: unsigned(row, "step")? as usize,
            calls: unsigned(row, "calls")?,
            errors: unsigned(row, "errors")?,
            total_us: unsigned(row, "total_us")?,
            max_us: unsigned(row, "max_us")?,
            first_error: first_error_time.zip(first_error_position.map(i64::unsigned_abs)),
        })
    };
    rows.iter().map(read_step).collect()
}

pub(super) async fn tallies(db: Session, tool: Option<String>) -> Result<Tallies, PostgresError> {
    // One statement for both cases would not use the index on `tool`.
    let condition = if tool.is_some() {
        "tool = $1"
    } else {
        "$1::text IS NULL"
    };
    let sql = format!("SELECT * FROM toolbay_tallies WHERE {condition}");
    let mut tallies = Tallies::default();
    for row in db.all(&sql, &[&tool.as_deref().map(storable)]).await? {
        let has_failed = row.try_get::<_, &str>("outcome")? != OK;
        let bucket = Bucket {
            tool: parsed(&row, "tool")?,
            error: has_failed.then(|| parsed(&row, "outcome")).transpose()?,
            bound_us: unsigned(&row, "bound_us")?,
        };
        let tally = Tally {
            calls: unsigned(&row, "calls")?,
            total_us: unsigned(&row, "total_us")?,
        };
        tallies.0.insert(bucket, tally);
    }
    Ok(tallies)
}
