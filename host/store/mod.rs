//! The SQLite file that processes share. No other module writes SQL.

mod approvals;
mod buffer;
mod database;
mod history;
mod idempotency;
mod settings;

use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior};
use serde::de::DeserializeOwned;

pub(crate) use self::approvals::ApprovalStatus;
pub(crate) use self::buffer::LogBuffer;
use self::database::{Database, MIGRATIONS};
pub(crate) use self::idempotency::{Claim, IdempotencyKey};
pub(crate) use self::settings::{FileDigests, Stored};
use crate::base::error::{Error, ErrorKind};

pub(crate) struct State {
    database: Mutex<Database>,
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
    #[error("it has version {0}, and this Toolbay reads up to {max}", max = MIGRATIONS.len())]
    Newer(usize),
    /// The caller's own refusal, passed through.
    #[error(transparent)]
    Other(#[from] Error),
}

/// What a write must survive.
#[derive(Clone, Copy, PartialEq)]
enum Durability {
    /// A crash of the process.
    Buffered,
    /// A power cut.
    Synced,
    /// The loss of the journal, from which SQLite recovers by silently undoing what was in it.
    Checkpointed,
}

impl State {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let file = folder.join("state.db");
        let database = Database::open(&file).map_err(|failure| explain(&file, failure))?;
        Ok(Self {
            database: Mutex::new(database),
            file,
        })
    }

    /// The database that other processes see. Once it is deleted and made anew, the old one would hear of no change.
    fn current(&self) -> Result<MutexGuard<'_, Database>, Failure> {
        let mut database = self.database.lock();
        if database.is_replaced(&self.file) {
            *database = Database::open(&self.file)?;
        }
        Ok(database)
    }

    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T, Error> {
        let value = self
            .current()
            .and_then(|database| read(&database.connection));
        value.map_err(|failure| explain(&self.file, failure))
    }

    /// Runs `write` in one transaction, while no other process writes.
    fn write<T>(
        &self,
        durability: Durability,
        write: impl FnOnce(&Transaction<'_>) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let attempt = || {
            let connection = &mut self.current()?.connection;
            let level = if durability == Durability::Buffered {
                "NORMAL"
            } else {
                "FULL"
            };
            connection.pragma_update(None, "synchronous", level)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            Database::check_version(&transaction)?;
            let value = write(&transaction)?;
            transaction.commit()?;
            if durability == Durability::Checkpointed {
                // If this fails, the change still stands in the journal.
                _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            }
            Ok(value)
        };
        attempt().map_err(|failure| explain(&self.file, failure))
    }
}

fn explain(file: &Path, failure: Failure) -> Error {
    const DAMAGED: &str = "it is damaged. Restore it from a backup; or delete it to start afresh, \
                           which drops every run-time switch, grant and revocation";
    const UNWRITABLE: &str = "make it and its folder writable, or choose another `--state DIR`";
    const FULL: &str = "the disk is full: free some space";
    let remedy = match failure {
        Failure::Other(error) => return error,
        Failure::Damaged(_) | Failure::Json(_) => DAMAGED,
        Failure::Newer(_) => {
            "a newer Toolbay wrote it: upgrade this one, or choose another `--state DIR`"
        }
        Failure::Io(ref error)
            if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) =>
        {
            FULL
        }
        Failure::Io(_) => UNWRITABLE,
        Failure::Sql(ref error) => match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => FULL,
            Some(ErrorCode::SystemIoFailure) => "the disk failed, or is full: free some space",
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "another process holds it: try again"
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                UNWRITABLE
            }
            _ => DAMAGED,
        },
    };
    ErrorKind::State.because(format_args!(
        "cannot use the state {} ({failure}); {remedy}",
        file.display()
    ))
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A text column, read as the type that serde makes from a string.
struct Word<T>(T);

impl<T: DeserializeOwned> FromSql for Word<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into())
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

/// A text column that holds JSON.
struct Json<T>(T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(FromSqlError::other)
    }
}
