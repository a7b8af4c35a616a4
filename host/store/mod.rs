//! What outlasts a process: settings, owners of names, servers' tools, plugins' keys and values, approvals,
//! idempotency keys, statistics and the log.
//!
//! [`Store`] names each operation in the terms of the domain, such as "spend this approval", so that
//! each database can make it atomic in its own way. Several processes may share one store. Nothing on
//! the path of a plain call waits for it: finished calls gather in a [`LogBuffer`] first.

mod approvals;
mod buffer;
mod changes;
mod fingerprint;
mod idempotency;
mod key_values;
mod log_sql;
#[cfg(feature = "postgres")]
mod postgres;
mod settings;
mod sqlite;
mod tables;
#[cfg(test)]
mod tests;
mod time;
mod tool_records;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
/// Waits for an operation of the [`Store`] in synchronous code. Unlike the `block_on` of Tokio or of
/// `futures`, it does not panic when the embedder calls it from inside an executor.
pub(crate) use pollster::block_on;

pub(crate) use self::approvals::{ApprovalStatus, Verdict};
pub(crate) use self::buffer::{CallBatch, LogBuffer};
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::idempotency::{IdempotencyKey, KeyStatus, StoredOutcome};
pub(crate) use self::key_values::{Bucket, ChangeOutcome, KeyPage, ValueChange, Writes};
pub(crate) use self::settings::{
    FileDigestChanges, FileDigests, Replacement, Revision, StoredSettings,
};
pub(crate) use self::sqlite::Backup;
use self::sqlite::SqliteStore;
use self::tool_records::RECORDS_PER_PLUGIN;
pub(crate) use self::tool_records::RecordKey;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::places::Places;
use crate::model::{
    ActivityQuery, Approval, ListEvent, LogEntry, LogFilter, LogPolicy, OwnerChanges, Owners,
    Principal, Settings, Tallies, ToolRecord, ToolStep,
};

/// Opens the store of `places`, creating or migrating it as needed. This blocks.
pub(crate) fn open(places: &Places) -> Result<Arc<dyn Store>, Error> {
    match &places.database {
        None => open_folder(&places.state),
        #[cfg(feature = "postgres")]
        Some(url) => {
            let folder = &places.state;
            crate::base::paths::create_private_folder(folder).map_err(|error| {
                ErrorKind::Setup.because(format_args!(
                    "cannot create {}, for this machine's own files: {error}",
                    folder.display()
                ))
            })?;
            Ok(Arc::new(postgres::PostgresStore::open(url, folder)?))
        }
        #[cfg(not(feature = "postgres"))]
        Some(_) => Err(ErrorKind::Setup.because(
            "this Toolbay was built without the feature `postgres`: give a folder for the state",
        )),
    }
}

fn open_folder(folder: &Path) -> Result<Arc<dyn Store>, Error> {
    Ok(Arc::new(SqliteStore::open(folder)?))
}

/// A database that holds the state. Each operation happens whole or not at all.
///
/// An implementation does its work on threads of its own, so its futures need no particular runtime
/// and [`block_on`] can wait for them on any thread. An operation whose future is dropped may still
/// take effect. Reading the revision or the settings must not wait behind any other work, since a
/// withdrawn right stays in force until they are read.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// A random id that is the same for all the machines which share the store. One that is a file has none.
    fn installation_id(&self) -> Option<&str>;

    /// The current revision. It is cheap to read, so processes poll it to hear of each other's changes. Another
    /// process's change may take a moment to show.
    async fn revision(&self) -> Result<Revision, Error>;

    /// The run-time settings, with the revision at which they were read.
    async fn settings(&self) -> Result<StoredSettings, Error>;

    /// Stores `new.settings` and logs `entry`, unless the revision has moved on from `new.revision`.
    ///
    /// It is refused if the principal of `entry` has no room left in the log under `policy`. Most
    /// callers want `update_settings`, which reads, changes and retries.
    async fn replace_settings(
        &self,
        new: StoredSettings,
        entry: Option<LogEntry>,
        policy: LogPolicy,
    ) -> Result<Replacement, Error>;

    /// The manifest that owns each name of a plugin or a tool.
    async fn owners(&self) -> Result<Owners, Error>;

    /// Releases and claims names. Where two processes claim one name, the first to write keeps it.
    async fn change_owners(&self, changes: OwnerChanges) -> Result<(), Error>;

    /// The digests of the components that have been hashed before.
    async fn file_digests(&self) -> Result<FileDigests, Error>;

    /// Remembers and forgets digests of components.
    async fn change_file_digests(&self, changes: FileDigestChanges) -> Result<(), Error>;

    /// The recorded tools of the server with this key.
    async fn tool_record(&self, server: Digest) -> Result<Option<ToolRecord>, Error>;

    /// Applies `event` to a server's record and logs `entry`, and gives the record that results. If that is new,
    /// the revision moves on.
    async fn change_tool_record(
        &self,
        key: &RecordKey,
        event: ListEvent,
        entry: Option<(LogEntry, LogPolicy)>,
    ) -> Result<ToolRecord, Error>;

    /// The value of one of a plugin's keys.
    async fn value(&self, bucket: &Bucket, key: &str) -> Result<Option<Vec<u8>>, Error>;

    /// The page of a plugin's keys that starts at `cursor`. The first starts at zero.
    async fn keys(&self, bucket: &Bucket, cursor: u64) -> Result<KeyPage, Error>;

    /// Applies `change` to a plugin's keys, unless that would take more room than they have and their quota allows.
    async fn change_values(
        &self,
        bucket: &Bucket,
        change: ValueChange,
    ) -> Result<ChangeOutcome, Error>;

    /// Deletes all the keys of the plugin with this name and manifest.
    async fn delete_values(&self, plugin: &str, manifest: &str) -> Result<(), Error>;

    /// Gives the answer to the call with this fingerprint, if it has one. A refusal is given only once.
    /// Otherwise the call is left waiting, and `request` is stored unless the same call is waiting already.
    async fn check_or_request_approval(
        &self,
        fingerprint: Fingerprint,
        request: Approval,
    ) -> Result<ApprovalStatus, Error>;

    /// Removes the yes to the call with this fingerprint, and says whether there was one.
    async fn spend_approval(&self, fingerprint: Fingerprint) -> Result<bool, Error>;

    /// The approvals that have been neither answered nor left to expire, oldest first.
    async fn waiting_approvals(&self) -> Result<Vec<Approval>, Error>;

    /// Answers a waiting approval, and logs the answer. The answer can be spent for as long as the
    /// request was allowed to wait. It is refused if `by` has no room left in the log under `policy`.
    async fn answer_approval(
        &self,
        id: &str,
        verdict: Verdict,
        by: &Principal,
        policy: LogPolicy,
    ) -> Result<Approval, Error>;

    /// Claims `key` for the length of `lease` if it is free, and otherwise says what became of it.
    async fn claim_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<KeyStatus, Error>;

    /// Extends the lease of a claimed key to `lease` from now.
    async fn renew_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<(), Error>;

    /// Keeps the outcome of a claimed key's call, for repeats of that call. To stay within the
    /// principal's room it drops that principal's oldest outcomes, or this one if it could never fit.
    async fn complete_key(&self, key: &IdempotencyKey, outcome: StoredOutcome)
    -> Result<(), Error>;

    /// Frees a claimed key whose tool never started, so that the call can be tried again.
    async fn release_key(&self, key: &IdempotencyKey) -> Result<(), Error>;

    /// Adds `batch` to the statistics and the log, and trims the logged calls to `policy`.
    ///
    /// After a failure the same batch is sent again, and must count once even if the first attempt took effect.
    async fn record_calls(&self, batch: Arc<CallBatch>, policy: LogPolicy) -> Result<(), Error>;

    /// Removes whatever has expired, and gives the room back. A host calls this from time to time.
    async fn prune(&self, policy: LogPolicy) -> Result<(), Error>;

    /// Reads all that is stored, and fails if any of it is damaged.
    async fn check_integrity(&self) -> Result<(), Error>;

    /// The statistics of one tool, or of all.
    async fn tallies(&self, tool: Option<&str>) -> Result<Tallies, Error>;

    /// The entries that pass `filter`, oldest first, leaving out any that have expired under `policy`.
    async fn log(&self, filter: &LogFilter, policy: LogPolicy) -> Result<Vec<LogEntry>, Error>;

    /// The logged calls in the steps of `query`, summed for each tool and step, in any order.
    async fn activity(&self, query: ActivityQuery) -> Result<Vec<ToolStep>, Error>;

    /// Fills an empty backup with the state as it is at one moment, while others go on writing.
    async fn export(&self, backup: Backup) -> Result<Backup, Error>;

    /// Replaces the whole state with that of `backup`. The revision moves on.
    async fn import(&self, backup: Backup) -> Result<(), Error>;
}

impl dyn Store {
    /// Applies `change` to the latest settings and logs `entry`, both or neither.
    ///
    /// `change` runs outside any transaction. If another writer gets in first, it runs again on that
    /// writer's settings.
    pub(crate) async fn update_settings(
        &self,
        entry: Option<&LogEntry>,
        policy: LogPolicy,
        mut change: impl FnMut(&mut Settings) -> Result<(), Error>,
    ) -> Result<(), Error> {
        loop {
            let mut stored = self.settings().await?;
            change(&mut stored.settings)?;
            settings::check_storable(&stored.settings)?;
            if self
                .replace_settings(stored, entry.cloned(), policy)
                .await?
                == Replacement::Done
            {
                return Ok(());
            }
        }
    }
}
