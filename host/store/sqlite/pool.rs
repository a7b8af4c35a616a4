//! The connections to one database file.
//!
//! Opening makes one connection, which is all that a short command needs. Another is added whenever two
//! threads want one at once, so a read never waits for a write.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use parking_lot::{Condvar, Mutex};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::error::SqliteError;
use super::files::{FileStatus, FolderLock, Marker, OpenedFiles, journal_paths};
use super::{schema, upkeep};
use crate::base::paths::create_private_folder;

/// How long an operation waits for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// The open connections to a database, and to the journal that it had when they were opened.
pub(super) struct Pool {
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
    pub(super) files: OpenedFiles,
    /// Declared after the connections, so that it is released once they have closed.
    _folder_lock: FolderLock,
}

impl Pool {
    /// Opens the database at `path`, creating or migrating it as needed. Refuses one that cannot be trusted.
    pub(super) fn open(path: &Path) -> Result<Self, SqliteError> {
        let folder = path.parent().unwrap_or(path);
        create_private_folder(folder)?;
        let mut marker = Marker::lock(path)?;
        let folder_lock = FolderLock::new(folder);
        let journal = journal_paths(path);
        match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // A running host may have kept the journal of a database that was deleted.
                for file in &journal {
                    _ = fs::remove_file(file);
                }
                marker.clear()?;
            }
            Err(error) => return Err(error.into()),
            // SQLite would delete the journal of an empty file, and with it what might yet be rescued.
            Ok(found) if found.len() == 0 && marker.is_set() => {
                return Err(SqliteError::Damaged("it is empty"));
            }
            Ok(_) if journal.iter().all(|file| file.exists()) => {}
            Ok(_) => folder_lock.wait_for_others(BUSY_TIMEOUT)?,
        }
        folder_lock.hold();

        let mut connection = connect(path, OpenFlags::default())?;
        let version = schema::check_version(&connection)?;
        if version == 0 {
            if marker.is_set() {
                return Err(SqliteError::Damaged("it has lost its tables"));
            }
            upkeep::enable_shrinking(&connection)?;
        }
        // This is set each time, since a restored backup may be in another mode.
        connection.pragma_update(None, "journal_mode", "WAL")?;
        schema::migrate(&mut connection, version)?;
        marker.set()?;

        // After a change of mode, the journal exists only once something has been read.
        schema::check_version(&connection)?;
        Ok(Self {
            idle: Mutex::new(vec![connection]),
            returned: Condvar::new(),
            files: OpenedFiles::at(path),
            _folder_lock: folder_lock,
        })
    }

    /// Runs `work` on a connection that no other thread is using.
    pub(super) fn with_connection<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut Connection) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        let mut loan = Loan {
            pool: self,
            connection: None,
        };
        let connection = loan.connection.insert(self.take(path));
        connection.busy_timeout(BUSY_TIMEOUT)?;
        work(connection)
    }

    fn take(&self, path: &Path) -> Connection {
        if let Some(connection) = self.idle.lock().pop() {
            return connection;
        }
        let is_intact = self.files.database_status() == FileStatus::Same
            && self.files.journal_status() == FileStatus::Same;
        if is_intact
            && let Ok(connection) =
                connect(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)
        {
            return connection;
        }
        // The files are gone or the process is out of file handles, so the existing connections must do.
        let mut idle = self.idle.lock();
        loop {
            match idle.pop() {
                Some(connection) => return connection,
                None => self.returned.wait(&mut idle),
            }
        }
    }

    /// Closes the connections and leaves the files alone, since other processes may have new ones there.
    ///
    /// An ordinary close may copy the journal into the database, and then delete the journal by name.
    pub(super) fn abandon(self) {
        for connection in self.idle.lock().iter() {
            _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

/// Returns a connection to its pool, even if its user panics.
struct Loan<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.pool.idle.lock().push(connection);
            self.pool.returned.notify_one();
        }
    }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, SqliteError> {
    let connection = Connection::open_with_flags(path, flags)?;
    if connection.is_readonly(rusqlite::MAIN_DB)? {
        return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
    }
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "journal_size_limit", 8 << 20)?;
    connection.set_prepared_statement_cache_capacity(48);
    // The first read opens the journal, which must happen while the journal is known to be the right one.
    connection.pragma_query_value(None, "user_version", |_| Ok(()))?;
    Ok(connection)
}
