//! The SQL for statistics: one row for each tool, outcome and range of durations.

use rusqlite::{Connection, params};

use super::columns::Parsed;
use super::error::SqliteError;
use crate::model::{Bucket, ErrorCode, OK, Tallies, Tally};

pub(super) fn add(db: &Connection, tallies: &Tallies) -> rusqlite::Result<()> {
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

pub(super) fn read(db: &Connection, tool: Option<&str>) -> Result<Tallies, SqliteError> {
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
