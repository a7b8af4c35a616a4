//! Why the database could not be used, and what the operator can do about it.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;

use crate::base::error::{Error, ErrorKind};

const DAMAGED: &str = "it is damaged. Restore it from a backup, after deleting it; or delete it to start afresh, \
                       which drops every run-time switch, grant and revocation";
const TOO_NEW: &str = "a newer Toolbay wrote it: upgrade this one, or choose another `--state DIR`";
const UNWRITABLE: &str = "make it and its folder writable, or choose another `--state DIR`";
const DISK_FULL: &str = "the disk is full: free some space";
const DISK_FAILED: &str = "the disk failed, or is full: free some space";
const JOURNAL_HELD: &str =
    "stop the programs that are reading it, or resume the Toolbay that is suspended, and try again";
const LOCKED: &str = "another process holds it: try again";

/// Why an operation on the database failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum SqliteError {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Damaged(&'static str),
    #[error("it has version {found}, and this Toolbay reads up to {supported}")]
    TooNew { found: usize, supported: usize },
    #[error("its journal was deleted, and another process has not saved what was in it")]
    JournalDeleted,
    /// The database works, and a rule of the store forbids the operation.
    #[error(transparent)]
    Refused(#[from] Error),
}

impl SqliteError {
    /// The error for the host's user, which names the database's `file` and a remedy.
    pub(super) fn explain(self, file: &Path) -> Error {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let remedy = match self {
            Self::Refused(refusal) => return refusal,
            Self::JournalDeleted => JOURNAL_HELD,
            Self::Damaged(_) | Self::Json(_) => DAMAGED,
            Self::TooNew { .. } => TOO_NEW,
            Self::Io(ref error) => match error.kind() {
                StorageFull | QuotaExceeded | FileTooLarge => DISK_FULL,
                _ => UNWRITABLE,
            },
            Self::Sql(ref error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => DISK_FULL,
                Some(ErrorCode::SystemIoFailure) => DISK_FAILED,
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => LOCKED,
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                    UNWRITABLE
                }
                _ => DAMAGED,
            },
        };
        let file = file.display();
        ErrorKind::State.because(format_args!(
            "cannot use the state {file} ({self}); {remedy}"
        ))
    }
}
