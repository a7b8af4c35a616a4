//! The SQLite file that processes share. No other module writes SQL.

mod approvals;
mod history;
mod idempotency;
mod settings;

use std::fs::{self, File};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use serde::de::DeserializeOwned;

pub(crate) use self::approvals::Standing;
pub(crate) use self::idempotency::{Claim, IdempotencyKey};
pub(crate) use self::settings::{FileDigests, Stored};
use crate::error::{Error, ErrorKind};
use crate::places::create_private_folder;

/// Each brings the schema from its index to the next version. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("schema-1.sql")];

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct State {
    connection: Mutex<Connection>,
    file: PathBuf,
}

/// Why an operation did not happen.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(&'static str),
    /// The caller's own refusal, passed through.
    #[error(transparent)]
    Other(#[from] Error),
}

/// Whether a write must survive a power cut, or only a crash of the process.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Synced,
    Buffered,
}

impl State {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let file = folder.join("state.db");
        let connection = connect(folder, &file).map_err(|failure| explain(&file, failure))?;
        Ok(Self { connection: Mutex::new(connection), file })
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T, Error> {
        read(&self.connection.lock()).map_err(|failure| explain(&self.file, failure))
    }

    /// Runs `write` in one transaction, while no other process writes.
    fn write<T>(
        &self,
        durability: Durability,
        write: impl FnOnce(&Transaction<'_>) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let mut connection = self.connection.lock();
        let attempt = || {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            connection.pragma_update(None, "synchronous", level)?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = write(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        attempt().map_err(|failure| explain(&self.file, failure))
    }
}

fn connect(folder: &Path, file: &Path) -> Result<Connection, Failure> {
    create_private_folder(folder)?;
    // The lock lets one process at a time create or migrate. Its content says that a database was made, since
    // SQLite takes an emptied file for a new one, and that would switch every tool back on.
    let mut marker = File::options().append(true).create(true).open(folder.join("state.lock"))?;
    marker.lock()?;
    match fs::metadata(file) {
        Ok(found) if found.len() == 0 && marker.metadata()?.len() > 0 => {
            return Err(Failure::Damaged("it is empty"));
        }
        Ok(_) => {}
        Err(_) => marker.set_len(0)?,
    }

    let mut connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    if connection.is_readonly(rusqlite::MAIN_DB)? {
        return Err(std::io::Error::from(std::io::ErrorKind::PermissionDenied).into());
    }
    let version: usize = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(version..) else {
        return Err(ErrorKind::State
            .because(format_args!(
                "the state {} has version {version}, from a newer Toolbay, and this one reads up to {}: \
                 upgrade Toolbay, or choose another `--state DIR`",
                file.display(),
                MIGRATIONS.len()
            ))
            .into());
    };
    if !pending.is_empty() {
        if version == 0 && marker.metadata()?.len() > 0 {
            return Err(Failure::Damaged("it has lost its tables"));
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        transaction.commit()?;
    }
    if marker.metadata()?.len() == 0 {
        marker.write_all(b"state.db was created\n")?;
    }
    connection.pragma_update(None, "journal_size_limit", 8 << 20)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

fn explain(file: &Path, failure: Failure) -> Error {
    const DAMAGED: &str = "it is damaged. Restore it from a backup; or delete it to start afresh, \
                           which drops every run-time switch, grant and revocation";
    let remedy = match failure {
        Failure::Other(error) => return error,
        Failure::Damaged(_) | Failure::Json(_) => DAMAGED,
        Failure::Io(ref error) if error.kind() == std::io::ErrorKind::StorageFull => {
            "the disk is full: free some space"
        }
        Failure::Io(_) => "make it and its folder writable, or choose another `--state DIR`",
        Failure::Sql(ref error) => match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "the disk is full: free some space",
            Some(ErrorCode::SystemIoFailure) => "the disk failed, or is full: free some space",
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another process holds it: try again"
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                "make it and its folder writable, or choose another `--state DIR`"
            }
            _ => DAMAGED,
        },
    };
    ErrorKind::State.because(format_args!("cannot use the state {} ({failure}); {remedy}", file.display()))
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A text column, read as the type that serde makes from a string.
struct Word<T>(T);

impl<T: DeserializeOwned> FromSql for Word<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map(Self).map_err(FromSqlError::other)
    }
}

/// A text column that holds JSON.
struct Json<T>(T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
