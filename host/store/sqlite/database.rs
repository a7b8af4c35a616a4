//! Reads and transactions on the database at one path, whichever files are there.
//!
//! Before each operation it checks that the open files are still those that other processes see, and
//! opens the database again if they are not.

use std::path::PathBuf;

use parking_lot::{RwLock, RwLockWriteGuard};
use rusqlite::{Connection, TransactionBehavior};

use super::error::SqliteError;
use super::files::FileStatus;
use super::pool::Pool;
use super::schema::check_version;
use super::upkeep::{Progress, checkpoint};
use crate::base::error::Error;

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

/// The database at one path. Any number of threads may use it at once.
pub(super) struct Database {
    path: PathBuf,
    /// Locked for writing only to open the database again. It is `None` if that has failed.
    pool: RwLock<Option<Pool>>,
}

impl Database {
    pub(super) fn open(path: PathBuf) -> Result<Self, Error> {
        let pool = Pool::open(&path).map_err(|error| error.explain(&path))?;
        Ok(Self {
            path,
            pool: RwLock::new(Some(pool)),
        })
    }

    /// Runs `work` outside any transaction.
    pub(super) fn run<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, Error> {
        self.with_connection(|connection| work(connection))
            .map_err(|error| error.explain(&self.path))
    }

    /// Runs `change` in one transaction, while no other process writes.
    pub(super) fn write<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, Error> {
        let written = self.with_connection(|connection| {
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
                // If the checkpoint fails, the change stands in the journal until a later one.
                _ = checkpoint(connection);
            }
            Ok(value)
        });
        written.map_err(|error| error.explain(&self.path))
    }

    fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        if let Some(pool) = &*self.pool.read()
            && repair_for(pool).is_none()
        {
            return pool.with_connection(&self.path, work);
        }

        let mut slot = self.pool.write();
        if let Some(pool) = slot.take_if(|pool| self.prepare_to_reopen(pool)) {
            pool.abandon();
        }
        if slot.is_none() {
            *slot = Some(Pool::open(&self.path)?);
        }
        let slot = RwLockWriteGuard::downgrade(slot);
        let pool = slot.as_ref().expect("the pool was just opened");
        pool.with_connection(&self.path, work)
    }

    /// Saves what can be saved from `pool`, and says whether it is time to close it.
    fn prepare_to_reopen(&self, pool: &Pool) -> bool {
        match repair_for(pool) {
            // Another thread has opened the database again meanwhile.
            None => false,
            Some(Repair::Reopen) => true,
            // While the checkpoint is held up, the pool stays in use and newcomers go on waiting.
            Some(Repair::CheckpointAndReopen) => {
                let saved = pool.with_connection(&self.path, |db| Ok(checkpoint(db)?));
                matches!(saved, Ok(Progress::Finished))
            }
        }
    }
}

/// What must be done about a pool whose files have changed.
enum Repair {
    /// Other processes write to other files already.
    Reopen,
    /// The journal was deleted, but can still be read through the open connections.
    CheckpointAndReopen,
}

fn repair_for(pool: &Pool) -> Option<Repair> {
    match pool.files.database_status() {
        FileStatus::Replaced => Some(Repair::Reopen),
        // Creating a database in its place would switch every disabled tool back on.
        FileStatus::Deleted => None,
        FileStatus::Same => match pool.files.journal_status() {
            FileStatus::Same => None,
            FileStatus::Deleted => Some(Repair::CheckpointAndReopen),
            FileStatus::Replaced => Some(Repair::Reopen),
        },
    }
}
