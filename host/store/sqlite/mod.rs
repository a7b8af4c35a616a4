//! The store as one SQLite file, `state.db`, which the processes of one machine share.
//!
//! SQLite's calls block, so each operation is sent to a [`Worker`] thread. This file says which worker
//! takes each operation and how durable it must be. The SQL is in the modules named after what it stores.

mod approvals;
mod backup;
mod columns;
mod database;
mod error;
mod files;
mod idempotency;
mod key_values;
mod log;
mod pool;
mod schema;
mod settings;
mod statistics;
#[cfg(test)]
mod tests;
mod tool_records;
mod upkeep;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::Connection;

pub(crate) use self::backup::Backup;
use self::database::{Database, Durability};
use self::error::SqliteError;
use self::upkeep::Progress;
use self::worker::{Priority, Worker};
use super::approvals::not_waiting;
use super::{
    ApprovalStatus, Bucket, CallBatch, ChangeOutcome, FileDigestChanges, FileDigests, Fingerprint,
    IdempotencyKey, KeyPage, KeyStatus, RecordKey, Replacement, Revision, Store, StoredOutcome,
    StoredSettings, ValueChange, Verdict,
};
use crate::base::digest::Digest;
use crate::base::error::Error;
use crate::model::{
    ActivityQuery, Approval, ListEvent, LogEntry, LogFilter, LogPolicy, OwnerChanges, Owners,
    Principal, Tallies, ToolRecord, ToolStep,
};

/// The [`Store`] in a SQLite file.
pub(super) struct SqliteStore {
    database: Arc<Database>,
    /// Reads the settings and nothing else, so that no other work can delay a withdrawal.
    settings_reader: Worker,
    /// Takes the other reads, some of which go through the whole log.
    reader: Worker,
    writer: Worker,
}

impl SqliteStore {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            database: Arc::new(Database::open(folder.join("state.db"))?),
            settings_reader: Worker::start("toolbay-db-poll")?,
            reader: Worker::start("toolbay-db-read")?,
            writer: Worker::start("toolbay-db-write")?,
        })
    }

    /// Runs `work` on `worker`, outside any transaction.
    async fn run_on<T: Send + 'static>(
        &self,
        worker: &Worker,
        work: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, Error> {
        let database = self.database.clone();
        worker
            .run(Priority::Normal, move || database.run(work))
            .await
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, Error> {
        self.run_on(&self.reader, query).await
    }

    async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, Error> {
        self.write_with(Priority::Normal, durability, change).await
    }

    async fn write_with<T: Send + 'static>(
        &self,
        priority: Priority,
        durability: Durability,
        change: impl FnOnce(&Connection) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, Error> {
        let database = self.database.clone();
        self.writer
            .run(priority, move || database.write(durability, change))
            .await
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn installation_id(&self) -> Option<&str> {
        None
    }

    async fn revision(&self) -> Result<Revision, Error> {
        self.run_on(&self.settings_reader, settings::revision).await
    }

    async fn settings(&self) -> Result<StoredSettings, Error> {
        self.run_on(&self.settings_reader, settings::read).await
    }

    async fn replace_settings(
        &self,
        new: StoredSettings,
        entry: Option<LogEntry>,
        policy: LogPolicy,
    ) -> Result<Replacement, Error> {
        let replace = move |db: &_| settings::replace(db, &new, entry.as_ref(), &policy);
        self.write_with(Priority::Urgent, Durability::Checkpointed, replace)
            .await
    }

    async fn owners(&self) -> Result<Owners, Error> {
        self.read(settings::owners).await
    }

    async fn change_owners(&self, changes: OwnerChanges) -> Result<(), Error> {
        let change = move |db: &_| settings::change_owners(db, &changes);
        self.write(Durability::Buffered, change).await
    }

    async fn file_digests(&self) -> Result<FileDigests, Error> {
        self.read(settings::file_digests).await
    }

    async fn change_file_digests(&self, changes: FileDigestChanges) -> Result<(), Error> {
        let change = move |db: &_| settings::change_file_digests(db, &changes);
        self.write(Durability::Buffered, change).await
    }

    async fn tool_record(&self, server: Digest) -> Result<Option<ToolRecord>, Error> {
        self.read(move |db| tool_records::read(db, server)).await
    }

    async fn change_tool_record(
        &self,
        key: &RecordKey,
        event: ListEvent,
        entry: Option<(LogEntry, LogPolicy)>,
    ) -> Result<ToolRecord, Error> {
        let key = key.clone();
        let change = move |db: &_| {
            if let Some((entry, policy)) = &entry {
                log::append_change(db, entry, policy)?;
            }
            tool_records::change(db, &key, event)
        };
        self.write(Durability::Synced, change).await
    }

    async fn value(&self, bucket: &Bucket, key: &str) -> Result<Option<Vec<u8>>, Error> {
        let (bucket, key) = (bucket.clone(), key.to_owned());
        self.read(move |db| key_values::read(db, &bucket, &key))
            .await
    }

    async fn keys(&self, bucket: &Bucket, cursor: u64) -> Result<KeyPage, Error> {
        let bucket = bucket.clone();
        self.read(move |db| key_values::list(db, &bucket, cursor))
            .await
    }

    async fn change_values(
        &self,
        bucket: &Bucket,
        change: ValueChange,
    ) -> Result<ChangeOutcome, Error> {
        let bucket = bucket.clone();
        let change = move |db: &_| key_values::change(db, &bucket, change);
        self.write(Durability::Buffered, change).await
    }

    async fn delete_values(&self, plugin: &str, manifest: &str) -> Result<(), Error> {
        let (plugin, manifest) = (plugin.to_owned(), manifest.to_owned());
        let delete = move |db: &_| key_values::delete_all(db, &plugin, &manifest);
        self.write(Durability::Synced, delete).await
    }

    async fn check_or_request_approval(
        &self,
        fingerprint: Fingerprint,
        request: Approval,
    ) -> Result<ApprovalStatus, Error> {
        let check = move |db: &_| approvals::check_or_request(db, fingerprint, request);
        self.write(Durability::Synced, check).await
    }

    async fn spend_approval(&self, fingerprint: Fingerprint) -> Result<bool, Error> {
        let spend = move |db: &_| approvals::spend(db, fingerprint);
        self.write(Durability::Synced, spend).await
    }

    async fn waiting_approvals(&self) -> Result<Vec<Approval>, Error> {
        self.read(approvals::waiting).await
    }

    async fn answer_approval(
        &self,
        id: &str,
        verdict: Verdict,
        by: &Principal,
        policy: LogPolicy,
    ) -> Result<Approval, Error> {
        let answer = {
            let id = id.to_owned();
            let by = by.clone();
            move |db: &_| approvals::answer(db, &id, verdict, &by, &policy)
        };
        let answered = self.write(Durability::Synced, answer).await?;
        answered.ok_or_else(|| not_waiting(id))
    }

    async fn claim_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<KeyStatus, Error> {
        let key = key.clone();
        let claim = move |db: &_| idempotency::claim(db, &key, lease);
        self.write(Durability::Synced, claim).await
    }

    async fn renew_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<(), Error> {
        let key = key.clone();
        let renew = move |db: &_| idempotency::renew(db, &key, lease);
        self.write(Durability::Buffered, renew).await
    }

    async fn complete_key(
        &self,
        key: &IdempotencyKey,
        outcome: StoredOutcome,
    ) -> Result<(), Error> {
        let key = key.clone();
        let complete = move |db: &_| idempotency::complete(db, &key, &outcome);
        self.write(Durability::Buffered, complete).await
    }

    async fn release_key(&self, key: &IdempotencyKey) -> Result<(), Error> {
        let key = key.clone();
        let release = move |db: &_| idempotency::release(db, &key);
        self.write(Durability::Buffered, release).await
    }

    async fn record_calls(&self, batch: Arc<CallBatch>, policy: LogPolicy) -> Result<(), Error> {
        let record = move |db: &_| {
            statistics::add(db, &batch.tallies)?;
            log::append_calls(db, &batch.calls)?;
            if let Some(gap) = &batch.gap {
                log::append_gap(db, gap)?;
            }
            log::trim_calls(db, &policy)?;
            upkeep::shrink(db)?;
            Ok(())
        };
        // A change of settings waits for the calls before it to be logged, so this is as urgent as that.
        self.write_with(Priority::Urgent, Durability::Buffered, record)
            .await
    }

    async fn prune(&self, policy: LogPolicy) -> Result<(), Error> {
        let remove_expired = move |db: &_| {
            log::trim_calls(db, &policy)?;
            log::trim_changes(db, &policy)?;
            approvals::remove_expired(db)?;
            Ok(idempotency::remove_expired(db)?)
        };
        self.write(Durability::Buffered, remove_expired).await?;

        let shrink = |db: &_| Ok(upkeep::shrink(db)?);
        while self.write(Durability::Buffered, shrink).await? == Progress::Unfinished {}

        let finish = |db: &_| {
            upkeep::make_shrinkable(db)?;
            upkeep::checkpoint(db)?;
            Ok(())
        };
        self.run_on(&self.writer, finish).await
    }

    async fn check_integrity(&self) -> Result<(), Error> {
        self.read(upkeep::check_integrity).await
    }

    async fn tallies(&self, tool: Option<&str>) -> Result<Tallies, Error> {
        let tool = tool.map(str::to_owned);
        self.read(move |db| statistics::read(db, tool.as_deref()))
            .await
    }

    async fn log(&self, filter: &LogFilter, policy: LogPolicy) -> Result<Vec<LogEntry>, Error> {
        let filter = filter.clone();
        self.read(move |db| log::read(db, &filter, &policy)).await
    }

    async fn activity(&self, query: ActivityQuery) -> Result<Vec<ToolStep>, Error> {
        self.read(move |db| log::activity(db, &query)).await
    }

    async fn export(&self, backup: Backup) -> Result<Backup, Error> {
        self.read(move |db| backup::export(db, &backup).map(|()| backup))
            .await
    }

    async fn import(&self, backup: Backup) -> Result<(), Error> {
        self.write(Durability::Checkpointed, move |db| {
            backup::import(db, &backup)
        })
        .await
    }
}
