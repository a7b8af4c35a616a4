//! Opening the database file: making it, migrating it, and refusing one that cannot be trusted.

use std::fs::{self, File, Metadata};
use std::io::{self, Write as _};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::Failure;
use crate::base::paths::create_private_folder;

/// Each brings the schema from its index to the next version. A released one never changes.
pub(super) const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Database {
    pub(super) connection: Connection,
    identity: (u64, u64),
}

impl Database {
    pub(super) fn open(file: &Path) -> Result<Self, Failure> {
        create_private_folder(file.parent().unwrap_or(file))?;
        // The lock lets one process at a time create or migrate. Its content says that a database was made, since
        // SQLite takes an emptied file for a new one, and that would switch every tool back on.
        let mut marker = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(file.with_extension("lock"))?;
        marker.lock()?;
        let was_made = match fs::metadata(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // A running host may still hold these for the database that was deleted.
                ["db-wal", "db-shm"]
                    .into_iter()
                    .for_each(|side| _ = fs::remove_file(file.with_extension(side)));
                marker.set_len(0)?;
                false
            }
            // SQLite would delete the journal of an empty file, and with it what might yet be rescued.
            Ok(found) if found.len() == 0 && marker.metadata()?.len() > 0 => {
                return Err(Failure::Damaged("it is empty"));
            }
            found => found.and(marker.metadata())?.len() > 0,
        };

        let mut connection = Connection::open(file)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        let pending = pending_migrations(&connection)?;
        if was_made && pending.len() == MIGRATIONS.len() {
            return Err(Failure::Damaged("it has lost its tables"));
        }
        // A backup that was restored may be in another mode.
        connection.pragma_update(None, "journal_mode", "WAL")?;
        if !pending.is_empty() {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            pending
                .iter()
                .try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
            transaction.commit()?;
        }
        if !was_made {
            marker.write_all(b"state.db was created\n")?;
        }
        connection.pragma_update(None, "journal_size_limit", 8 << 20)?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Self {
            connection,
            identity: identity(&fs::metadata(file)?),
        })
    }

    /// Whether another file now has this one's name.
    pub(super) fn is_replaced(&self, file: &Path) -> bool {
        fs::metadata(file).is_ok_and(|found| identity(&found) != self.identity)
    }

    /// Fails if a newer Toolbay has migrated the file since it was opened.
    pub(super) fn check_version(connection: &Connection) -> Result<(), Failure> {
        pending_migrations(connection).map(drop)
    }
}

fn pending_migrations(connection: &Connection) -> Result<&'static [&'static str], Failure> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    MIGRATIONS.get(version..).ok_or(Failure::Newer(version))
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt as _;
    (metadata.dev(), metadata.ino())
}

/// Elsewhere an open database can be neither deleted nor replaced.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> (u64, u64) {
    (0, 0)
}
