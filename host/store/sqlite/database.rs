//! The database file: creating it, migrating it, refusing one that cannot be trusted, and running
//! transactions on it.

use std::fs::{self, File, Metadata};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

use super::error::SqliteError;
use crate::base::error::Error;
use crate::base::paths::create_private_folder;

/// The script at index N takes the schema from version N to the next. A released script never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

/// How long an operation waits for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// What a write must survive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    /// A crash of the process.
    Buffered,
    /// A power cut.
    Synced,
    /// The loss of the journal, from which SQLite recovers by silently undoing what was in it.
    Checkpointed,
}

/// The database at one path, whichever file is there.
pub(super) struct Database {
    path: PathBuf,
    file: Mutex<OpenFile>,
}

/// A connection, and which file it is connected to.
struct OpenFile {
    connection: Connection,
    id: FileId,
}

impl Database {
    pub(super) fn open(path: PathBuf) -> Result<Self, Error> {
        let file = OpenFile::open(&path).map_err(|error| error.explain(&path))?;
        Ok(Self {
            path,
            file: Mutex::new(file),
        })
    }

    /// Runs `query`, which must not write.
    pub(super) fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, Error> {
        self.with_connection(|connection| query(connection))
    }

    /// Runs `change` in one transaction, while no other process writes.
    pub(super) fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, Error> {
        self.with_connection(|connection| {
            let synchronous = match durability {
                Durability::Buffered => "NORMAL",
                Durability::Synced | Durability::Checkpointed => "FULL",
            };
            connection.pragma_update(None, "synchronous", synchronous)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            check_version(&transaction)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            if durability == Durability::Checkpointed {
                // If the checkpoint fails, the change still stands in the journal.
                _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            }
            Ok(value)
        })
    }

    fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, SqliteError>,
    ) -> Result<T, Error> {
        let explain = |error: SqliteError| error.explain(&self.path);
        let mut file = self.file.lock();
        // If the database was deleted and created again, other processes write to the new file.
        let is_replaced = fs::metadata(&self.path).is_ok_and(|found| FileId::of(&found) != file.id);
        if is_replaced {
            *file = OpenFile::open(&self.path).map_err(explain)?;
        }
        work(&mut file.connection).map_err(explain)
    }
}

impl OpenFile {
    fn open(path: &Path) -> Result<Self, SqliteError> {
        create_private_folder(path.parent().unwrap_or(path))?;
        let mut marker = Marker::lock(path)?;
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // A running host may have kept the journal of a database that was deleted.
                for extension in ["db-wal", "db-shm"] {
                    _ = fs::remove_file(path.with_extension(extension));
                }
                marker.clear()?;
            }
            Err(error) => return Err(error.into()),
            // SQLite would delete the journal of an empty file, and with it what might yet be rescued.
            Ok(found) if found.len() == 0 && marker.is_set => {
                return Err(SqliteError::Damaged("it is empty"));
            }
            Ok(_) => {}
        }

        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        let version = check_version(&connection)?;
        if version == 0 && marker.is_set {
            return Err(SqliteError::Damaged("it has lost its tables"));
        }
        // This is set each time, since a restored backup may be in another mode.
        connection.pragma_update(None, "journal_mode", "WAL")?;
        migrate(&mut connection, version)?;
        marker.set()?;

        connection.pragma_update(None, "journal_size_limit", 8 << 20)?;
        connection.set_prepared_statement_cache_capacity(32);
        let id = FileId::of(&fs::metadata(path)?);
        Ok(Self { connection, id })
    }
}

/// Gives the version of the schema, unless a newer Toolbay has migrated it beyond what this one knows.
pub(super) fn check_version(connection: &Connection) -> Result<usize, SqliteError> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let supported = MIGRATIONS.len();
    if found > supported {
        return Err(SqliteError::TooNew { found, supported });
    }
    Ok(found)
}

/// Brings the schema from `version` to the latest, in one transaction.
fn migrate(connection: &mut Connection, version: usize) -> rusqlite::Result<()> {
    if version == MIGRATIONS.len() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
    transaction.commit()
}

/// The file `state.lock`, whose lock lets one process at a time create or migrate the database.
///
/// Its content records that a database was created. SQLite takes an emptied file for a new database,
/// which would switch every disabled tool back on.
struct Marker {
    file: File,
    is_set: bool,
}

impl Marker {
    /// Waits for the lock, which is held until the marker is dropped.
    fn lock(database: &Path) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(database.with_extension("lock"))?;
        file.lock()?;
        let is_set = file.metadata()?.len() > 0;
        Ok(Self { file, is_set })
    }

    fn set(&mut self) -> io::Result<()> {
        if !self.is_set {
            self.file.write_all(b"state.db was created\n")?;
            self.is_set = true;
        }
        Ok(())
    }

    fn clear(&mut self) -> io::Result<()> {
        self.is_set = false;
        self.file.set_len(0)
    }
}

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, Default, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt as _;
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }

    /// On other systems an open database can be neither deleted nor replaced.
    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Self {
        Self::default()
    }
}
