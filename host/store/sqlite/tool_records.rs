//! The SQL for the recorded tools of MCP servers.

use rusqlite::{Connection, OptionalExtension as _, params};

use super::columns::Json;
use super::error::SqliteError;
use crate::base::digest::Digest;
use crate::model::{ListEvent, ToolRecord};
use crate::store::time::now_ms;
use crate::store::{RECORDS_PER_PLUGIN, RecordKey};

pub(super) fn read(db: &Connection, key: Digest) -> Result<Option<ToolRecord>, SqliteError> {
    let mut query = db.prepare_cached("SELECT record FROM tool_records WHERE key = ?1")?;
    let record = query.query_one([key.to_string()], |row| row.get(0));
    Ok(record.optional()?.map(|Json(record)| record))
}

pub(super) fn change(
    db: &Connection,
    key: &RecordKey,
    event: ListEvent,
) -> Result<ToolRecord, SqliteError> {
    let before = read(db, key.server)?;
    let record = event.apply_to(before.clone());
    if before.as_ref() == Some(&record) {
        return Ok(record);
    }
    let plugin = &*key.plugin;
    let json = serde_json::to_string(&record)?;
    db.execute(
        "INSERT OR REPLACE INTO tool_records VALUES (?1, ?2, ?3, ?4)",
        params![key.server.to_string(), plugin, now_ms(), json],
    )?;
    db.execute(
        "DELETE FROM tool_records WHERE key IN (
             SELECT key FROM tool_records WHERE plugin = ?1 ORDER BY changed DESC, rowid DESC LIMIT -1 OFFSET ?2
         )",
        params![plugin, RECORDS_PER_PLUGIN],
    )?;
    db.execute("UPDATE settings SET revision = revision + 1", [])?;
    Ok(record)
}
