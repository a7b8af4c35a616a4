//! The SQL for plugins' keys and values.

use rusqlite::{Connection, OptionalExtension as _, params};

use super::error::SqliteError;
use crate::model::KeySpace;
use crate::store::key_values::KEYS_PER_PAGE;
use crate::store::{Bucket, ChangeOutcome, KeyPage, ValueChange, Writes};

/// A row of `key_spaces`.
struct Usage {
    space_id: i64,
    bytes: u64,
}

pub(super) fn read(
    db: &Connection,
    bucket: &Bucket,
    key: &str,
) -> Result<Option<Vec<u8>>, SqliteError> {
    let mut query = db.prepare_cached(
        "SELECT value FROM key_values JOIN key_spaces ON key_spaces.id = space
         WHERE plugin = ?1 AND manifest = ?2 AND principal = ?3 AND bucket = ?4 AND key = ?5",
    )?;
    let Bucket { space, name } = bucket;
    let value = query.query_one(
        params![&*space.plugin, space.manifest, space.principal, name, key],
        |row| row.get(0),
    );
    Ok(value.optional()?)
}

pub(super) fn list(db: &Connection, bucket: &Bucket, cursor: u64) -> Result<KeyPage, SqliteError> {
    let mut query = db.prepare_cached(
        "SELECT key_values.id, key FROM key_values JOIN key_spaces ON key_spaces.id = space
         WHERE plugin = ?1 AND manifest = ?2 AND principal = ?3 AND bucket = ?4 AND key_values.id > ?5
         ORDER BY key_values.id LIMIT ?6",
    )?;
    let Bucket { space, name } = bucket;
    let after = i64::try_from(cursor).unwrap_or(i64::MAX);
    let rows = query.query_map(
        params![
            &*space.plugin,
            space.manifest,
            space.principal,
            name,
            after,
            KEYS_PER_PAGE
        ],
        |row| Ok((row.get::<_, u64>(0)?, row.get::<_, String>(1)?)),
    )?;
    let (ids, keys): (Vec<u64>, Vec<String>) = rows.collect::<Result<_, _>>()?;
    Ok(KeyPage {
        keys,
        cursor: ids.get(KEYS_PER_PAGE - 1).copied(),
    })
}

pub(super) fn change(
    db: &Connection,
    bucket: &Bucket,
    change: ValueChange,
) -> Result<ChangeOutcome, SqliteError> {
    let current = match change.depends_on() {
        Some(key) => read(db, bucket, key)?,
        None => None,
    };
    let (writes, outcome) = change.plan(current);

    let usage = usage(db, &bucket.space)?;
    let bytes = usage_after(db, bucket, &usage, &writes)?;
    // A plugin whose quota was lowered must still be able to make room.
    if bytes > bucket.space.quota.0.max(usage.bytes) {
        return Ok(ChangeOutcome::OverQuota);
    }
    write(db, usage.space_id, &bucket.name, &writes)?;
    db.prepare_cached("UPDATE key_spaces SET used = ?2 WHERE id = ?1")?
        .execute(params![usage.space_id, bytes])?;
    Ok(outcome)
}

pub(super) fn delete_all(db: &Connection, plugin: &str, manifest: &str) -> Result<(), SqliteError> {
    db.execute(
        "DELETE FROM key_values WHERE space IN (SELECT id FROM key_spaces WHERE plugin = ?1 AND manifest = ?2)",
        [plugin, manifest],
    )?;
    db.execute(
        "DELETE FROM key_spaces WHERE plugin = ?1 AND manifest = ?2",
        [plugin, manifest],
    )?;
    Ok(())
}

/// The row of `space`, which is added if there is none.
fn usage(db: &Connection, space: &KeySpace) -> rusqlite::Result<Usage> {
    let owner = params![&*space.plugin, space.manifest, space.principal];
    db.prepare_cached(
        "INSERT OR IGNORE INTO key_spaces (plugin, manifest, principal, used) VALUES (?1, ?2, ?3, 0)",
    )?
    .execute(owner)?;
    let mut query = db.prepare_cached(
        "SELECT id, used FROM key_spaces WHERE plugin = ?1 AND manifest = ?2 AND principal = ?3",
    )?;
    query.query_one(owner, |row| {
        Ok(Usage {
            space_id: row.get(0)?,
            bytes: row.get(1)?,
        })
    })
}

fn usage_after(
    db: &Connection,
    bucket: &Bucket,
    usage: &Usage,
    writes: &Writes,
) -> rusqlite::Result<u64> {
    let mut query = db.prepare_cached(
        "SELECT length(value) FROM key_values WHERE space = ?1 AND bucket = ?2 AND key = ?3",
    )?;
    let mut bytes = usage.bytes;
    for (key, value) in writes {
        let old_len = query.query_one(params![usage.space_id, bucket.name, key], |row| row.get(0));
        bytes = bytes.saturating_sub(bucket.cost(key, old_len.optional()?));
        bytes += bucket.cost(key, value.as_ref().map(Vec::len));
    }
    Ok(bytes)
}

fn write(db: &Connection, space_id: i64, bucket: &str, writes: &Writes) -> rusqlite::Result<()> {
    let mut set = db.prepare_cached(
        "INSERT INTO key_values (space, bucket, key, value) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET value = excluded.value",
    )?;
    let mut delete =
        db.prepare_cached("DELETE FROM key_values WHERE space = ?1 AND bucket = ?2 AND key = ?3")?;
    for (key, value) in writes {
        match value {
            Some(value) => set.execute(params![space_id, bucket, key, value])?,
            None => delete.execute(params![space_id, bucket, key])?,
        };
    }
    Ok(())
}
