//! The SQL for run-time settings, the owners of names, and the digests of components.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension as _, params};

use super::columns::Parsed;
use super::error::SqliteError;
use super::log;
use super::schema::check_version;
use crate::model::{LogEntry, LogPolicy, NameKind, Owner, OwnerChanges, Owners, Settings};
use crate::store::{FileDigestChanges, FileDigests, Replacement, Revision, StoredSettings};

pub(super) fn revision(db: &Connection) -> Result<Revision, SqliteError> {
    let mut query = db.prepare_cached("SELECT revision FROM settings")?;
    Ok(Revision(query.query_one([], |row| row.get(0))?))
}

pub(super) fn read(db: &Connection) -> Result<StoredSettings, SqliteError> {
    check_version(db)?;
    let mut query = db.prepare_cached("SELECT revision, checksum, document FROM settings")?;
    let row: Option<(u64, u32, String)> = query.query_one([], |row| row.try_into()).optional()?;
    match row {
        Some((revision, checksum, document)) if checksum == checksum_of(&document) => {
            Ok(StoredSettings {
                revision: Revision(revision),
                settings: serde_json::from_str(&document)?,
            })
        }
        _ => Err(SqliteError::Damaged("its settings fail their checksum")),
    }
}

pub(super) fn replace(
    db: &Connection,
    new: &StoredSettings,
    entry: Option<&LogEntry>,
    policy: &LogPolicy,
) -> Result<Replacement, SqliteError> {
    if revision(db)? != new.revision {
        return Ok(Replacement::Conflict);
    }
    let document = serde_json::to_string(&new.settings)?;
    // Repeating a change keeps the revision, so that it cannot make other writers start over.
    db.execute(
        "UPDATE settings SET revision = revision + 1, checksum = ?1, document = ?2 WHERE document != ?2",
        params![checksum_of(&document), document],
    )?;
    if let Some(entry) = entry {
        log::append_change(db, entry, policy)?;
    }
    Ok(Replacement::Done)
}

/// Stores `settings` whatever is there, as a restore does.
pub(super) fn overwrite(db: &Connection, settings: &Settings) -> Result<(), SqliteError> {
    let document = serde_json::to_string(settings)?;
    db.execute(
        "UPDATE settings SET revision = revision + 1, checksum = ?1, document = ?2",
        params![checksum_of(&document), document],
    )?;
    Ok(())
}

/// SQLite does not notice a changed byte in a value, and one byte can switch a tool on.
fn checksum_of(document: &str) -> u32 {
    crc32fast::hash(document.as_bytes())
}

pub(super) fn owners(db: &Connection) -> Result<Owners, SqliteError> {
    let mut query = db.prepare_cached("SELECT is_tool, name, manifest, since FROM owners")?;
    let owners = query.query_map([], |row| {
        let is_tool = row.get(0)?;
        let kind = if is_tool {
            NameKind::Tool
        } else {
            NameKind::Plugin
        };
        let Parsed(name) = row.get(1)?;
        let owner = Owner {
            manifest: row.get(2)?,
            since: Timestamp::from_millisecond(row.get(3)?).unwrap_or_default(),
        };
        Ok(((kind, name), owner))
    })?;
    Ok(owners.collect::<Result<_, _>>()?)
}

pub(super) fn change_owners(db: &Connection, changes: &OwnerChanges) -> Result<(), SqliteError> {
    let mut release =
        db.prepare_cached("DELETE FROM owners WHERE is_tool = ?1 AND name = ?2 AND manifest = ?3")?;
    for ((kind, name), owner) in &changes.released {
        let is_tool = *kind == NameKind::Tool;
        release.execute(params![is_tool, &**name, owner.manifest])?;
    }

    let mut claim = db.prepare_cached("INSERT OR IGNORE INTO owners VALUES (?1, ?2, ?3, ?4)")?;
    for ((kind, name), owner) in &changes.claimed {
        let is_tool = *kind == NameKind::Tool;
        let since = owner.since.as_millisecond();
        claim.execute(params![is_tool, &**name, owner.manifest, since])?;
    }

    db.execute("UPDATE settings SET revision = revision + 1", [])?;
    Ok(())
}

pub(super) fn file_digests(db: &Connection) -> Result<FileDigests, SqliteError> {
    let mut query = db.prepare("SELECT stamp, digest FROM file_digests")?;
    let digests = query.query_map([], |row| {
        let Parsed(digest) = row.get(1)?;
        Ok((row.get(0)?, digest))
    })?;
    Ok(digests.collect::<Result<_, _>>()?)
}

pub(super) fn change_file_digests(
    db: &Connection,
    changes: &FileDigestChanges,
) -> Result<(), SqliteError> {
    let mut remove = db.prepare_cached("DELETE FROM file_digests WHERE stamp = ?1")?;
    for stamp in &changes.removed {
        remove.execute([stamp])?;
    }
    let mut add = db.prepare_cached("INSERT OR REPLACE INTO file_digests VALUES (?1, ?2)")?;
    for (stamp, digest) in &changes.added {
        add.execute(params![stamp, digest.to_string()])?;
    }
    Ok(())
}
