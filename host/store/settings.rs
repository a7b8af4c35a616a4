//! Run-time settings, owners of names, and remembered digests.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension as _, params};

use super::{Database, Durability, Failure, State, Word, history};
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::model::{LogEntry, NameKind, Owner, OwnerChanges, Owners, Settings};

/// What the registry takes from the state.
pub(crate) struct Stored {
    pub(crate) revision: u64,
    pub(crate) settings: Settings,
    pub(crate) owners: Owners,
}

/// Components' digests, by the stamps of their files.
pub(crate) type FileDigests = HashMap<String, Digest>;

impl State {
    /// A number that changes whenever [`Stored`] changes.
    pub(crate) fn revision(&self) -> Result<u64, Error> {
        self.read(|db| {
            Ok(db
                .prepare_cached("SELECT revision FROM settings")?
                .query_one([], |row| row.get(0))?)
        })
    }

    pub(crate) fn stored(&self) -> Result<Stored, Error> {
        self.read(|db| {
            Database::check_version(db)?;
            // The revision is read first, so a change in between is seen again at the next poll.
            let (revision, settings) = read_settings(db)?;
            let mut query =
                db.prepare_cached("SELECT is_tool, name, manifest, since FROM owners")?;
            let owners = query.query_map([], |row| {
                let kind = if row.get(0)? {
                    NameKind::Tool
                } else {
                    NameKind::Plugin
                };
                let since = Timestamp::from_millisecond(row.get(3)?).unwrap_or_default();
                Ok((
                    (kind, row.get::<_, Word<_>>(1)?.0),
                    Owner {
                        manifest: row.get(2)?,
                        since,
                    },
                ))
            })?;
            Ok(Stored {
                revision,
                settings,
                owners: owners.collect::<Result<_, _>>()?,
            })
        })
    }

    /// Applies `change` to the latest settings and logs `entry`, both or neither.
    pub(crate) fn change_settings(
        &self,
        entry: Option<&LogEntry>,
        change: impl FnOnce(&mut Settings) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.write(Durability::Checkpointed, |db| {
            let (_, mut settings) = read_settings(db)?;
            change(&mut settings)?;
            let document = serde_json::to_string(&settings)?;
            // What could not be read back would lock everyone out.
            serde_json::from_str::<Settings>(&document).map_err(|error| {
                crate::ErrorKind::Invalid
                    .because(format_args!("the change cannot be stored: {error}"))
            })?;
            db.execute(
                "UPDATE settings SET revision = revision + 1, checksum = ?1, document = ?2",
                params![crc32fast::hash(document.as_bytes()), document],
            )?;
            entry.map_or(Ok(()), |entry| history::append(db, entry))
        })
    }

    /// Where two processes claim one name, the first to write keeps it.
    pub(crate) fn change_owners(&self, changes: &OwnerChanges) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| {
            let mut release = db.prepare_cached(
                "DELETE FROM owners WHERE is_tool = ?1 AND name = ?2 AND manifest = ?3",
            )?;
            for ((kind, name), owner) in &changes.released {
                release.execute(params![*kind == NameKind::Tool, &**name, owner.manifest])?;
            }
            let mut claim =
                db.prepare_cached("INSERT OR IGNORE INTO owners VALUES (?1, ?2, ?3, ?4)")?;
            for ((kind, name), owner) in &changes.claimed {
                claim.execute(params![
                    *kind == NameKind::Tool,
                    &**name,
                    owner.manifest,
                    owner.since.as_millisecond()
                ])?;
            }
            db.execute("UPDATE settings SET revision = revision + 1", [])?;
            Ok(())
        })
    }

    pub(crate) fn file_digests(&self) -> Result<FileDigests, Error> {
        self.read(|db| {
            let mut query = db.prepare("SELECT stamp, digest FROM file_digests")?;
            let rows = query.query_map([], |row| Ok((row.get(0)?, row.get::<_, Word<_>>(1)?.0)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    pub(crate) fn change_file_digests(
        &self,
        old: &FileDigests,
        new: &FileDigests,
    ) -> Result<(), Error> {
        self.write(Durability::Buffered, |db| {
            for stamp in old.keys().filter(|stamp| !new.contains_key(*stamp)) {
                db.prepare_cached("DELETE FROM file_digests WHERE stamp = ?1")?
                    .execute([stamp])?;
            }
            for (stamp, digest) in new
                .iter()
                .filter(|(stamp, digest)| old.get(*stamp) != Some(digest))
            {
                let mut insert =
                    db.prepare_cached("INSERT OR REPLACE INTO file_digests VALUES (?1, ?2)")?;
                insert.execute([stamp, &digest.to_string()])?;
            }
            Ok(())
        })
    }
}

fn read_settings(db: &Connection) -> Result<(u64, Settings), Failure> {
    let mut query = db.prepare_cached("SELECT revision, checksum, document FROM settings")?;
    let row: Option<(u64, u32, String)> = query.query_one([], |row| row.try_into()).optional()?;
    match row {
        Some((revision, checksum, document))
            if checksum == crc32fast::hash(document.as_bytes()) =>
        {
            Ok((revision, serde_json::from_str(&document)?))
        }
        _ => Err(Failure::Damaged("its settings fail their checksum")),
    }
}
