//! The store in PostgreSQL, which the replicas on several machines share.
//!
//! This file says how each operation runs. The SQL is in the modules named after what it stores. All of it runs on
//! a runtime of the store's own, so that it can be waited for anywhere.

mod approvals;
mod backup;
mod connector;
mod database;
mod error;
mod idempotency;
mod key_values;
mod local_digests;
mod log;
mod schema;
mod session;
mod settings;
#[cfg(test)]
pub(super) mod testing;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_channel::oneshot;
use tokio::runtime::{self, Runtime};

use self::connector::Connector;
use self::database::{Database, Mode, RETRY_EVERY, within};
use self::error::PostgresError;
use self::local_digests::LocalDigests;
use self::session::Session;
use super::{
    ApprovalStatus, Backup, Bucket, CallBatch, ChangeOutcome, FileDigestChanges, FileDigests,
    Fingerprint, IdempotencyKey, KeyPage, KeyStatus, RecordKey, Replacement, Revision, Store,
    StoredOutcome, StoredSettings, ValueChange, Verdict, block_on,
};
use crate::base::database_url::DatabaseUrl;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::model::{
    ActivityQuery, Approval, ListEvent, LogEntry, LogFilter, LogPolicy, OwnerChanges, Owners,
    Principal, Tallies, ToolRecord, ToolStep, new_id,
};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// For how long the outcome of a call is held for a database that is away.
const COMPLETION_PATIENCE: Duration = Duration::from_secs(10 * 60);

pub(super) struct PostgresStore {
    url: DatabaseUrl,
    database: Arc<Database>,
    /// Taken only when the store is dropped.
    runtime: Option<Runtime>,
    digests: LocalDigests,
    installation: String,
    /// Tells this process's batches of calls from those of others.
    writer: String,
}

impl PostgresStore {
    /// Connects, and creates or migrates the tables. `folder` is for what belongs to this machine alone.
    pub(super) fn open(url: &DatabaseUrl, folder: &Path) -> Result<Self, Error> {
        let refuse = |cause: String| {
            ErrorKind::Setup.because(format_args!("cannot use the state at {url}: {cause}"))
        };
        let connector = Connector::new(url).map_err(refuse)?;
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(2)
            .thread_name("toolbay-db")
            .enable_all()
            .build();
        let mut store = Self {
            url: url.clone(),
            database: Arc::new(Database::new(&connector)),
            runtime: Some(runtime.map_err(|error| refuse(error.to_string()))?),
            digests: LocalDigests::in_folder(folder),
            installation: String::new(),
            writer: new_id(),
        };
        let migrate = |database: Arc<Database>| async move {
            within(
                OPEN_TIMEOUT,
                database.run(Mode::Transaction, schema::migrate),
            )
            .await
        };
        store.installation = block_on(store.spawn(migrate))?;
        store
            .runtime()
            .spawn(store.database.clone().keep_listening(connector));
        Ok(store)
    }

    fn runtime(&self) -> &Runtime {
        self.runtime
            .as_ref()
            .expect("the store has not been dropped")
    }

    /// Runs `work` on the store's runtime. It goes on even if the future is dropped.
    async fn spawn<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<Database>) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, PostgresError>> + Send + 'static,
    {
        // Tokio's own channel can yield to the caller's scheduler, and would never wake a caller that blocks that.
        let (sender, receiver) = oneshot::channel();
        let work = work(self.database.clone());
        self.runtime()
            .spawn(async move { _ = sender.send(work.await) });
        let result = receiver.await.unwrap_or(Err(PostgresError::Unsuitable(
            "the operation was cut short",
        )));
        result.map_err(|error| error.explain(&self.url))
    }

    async fn run<T: Send + 'static, F>(
        &self,
        mode: Mode,
        work: impl FnOnce(Session) -> F + Send + 'static,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, PostgresError>> + Send + 'static,
    {
        self.spawn(move |database| async move { database.run(mode, work).await })
            .await
    }

    /// Runs a transaction that may move the revision. This process does not wait for its own notice of that.
    async fn change<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Session) -> F + Send + 'static,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, PostgresError>> + Send + 'static,
    {
        let result = self.run(Mode::Transaction, work).await;
        self.database.doubt_revision();
        result
    }
}

impl Drop for PostgresStore {
    fn drop(&mut self) {
        // Waiting for the runtime's threads would panic within an embedder's own runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[async_trait]
impl Store for PostgresStore {
    fn installation_id(&self) -> Option<&str> {
        Some(&self.installation)
    }

    async fn revision(&self) -> Result<Revision, Error> {
        match self.database.known_revision() {
            Some(known) => known.map_err(|error| error.explain(&self.url)),
            None => {
                self.spawn(|database| async move { database.revision().await })
                    .await
            }
        }
    }

    async fn settings(&self) -> Result<StoredSettings, Error> {
        self.database
            .check_not_away()
            .map_err(|error| error.explain(&self.url))?;
        self.spawn(|database| async move { database.read_settings(settings::read).await })
            .await
    }

    async fn replace_settings(
        &self,
        new: StoredSettings,
        entry: Option<LogEntry>,
        policy: LogPolicy,
    ) -> Result<Replacement, Error> {
        self.change(move |db| settings::replace(db, new, entry, policy))
            .await
    }

    async fn owners(&self) -> Result<Owners, Error> {
        self.run(Mode::Statements, settings::owners).await
    }

    async fn change_owners(&self, changes: OwnerChanges) -> Result<(), Error> {
        self.change(move |db| settings::change_owners(db, changes))
            .await
    }

    async fn file_digests(&self) -> Result<FileDigests, Error> {
        Ok(self.digests.read())
    }

    async fn change_file_digests(&self, changes: FileDigestChanges) -> Result<(), Error> {
        self.digests.change(changes)
    }

    async fn tool_record(&self, server: Digest) -> Result<Option<ToolRecord>, Error> {
        self.run(Mode::Statements, move |db| {
            settings::tool_record(db, server)
        })
        .await
    }

    async fn change_tool_record(
        &self,
        key: &RecordKey,
        event: ListEvent,
        entry: Option<(LogEntry, LogPolicy)>,
    ) -> Result<ToolRecord, Error> {
        let key = key.clone();
        self.change(move |db| settings::change_tool_record(db, key, event, entry))
            .await
    }

    async fn value(&self, bucket: &Bucket, key: &str) -> Result<Option<Vec<u8>>, Error> {
        let (bucket, key) = (bucket.clone(), key.to_owned());
        self.run(Mode::Statements, move |db| {
            key_values::read(db, bucket, key)
        })
        .await
    }

    async fn keys(&self, bucket: &Bucket, cursor: u64) -> Result<KeyPage, Error> {
        let bucket = bucket.clone();
        self.run(Mode::Statements, move |db| {
            key_values::list(db, bucket, cursor)
        })
        .await
    }

    async fn change_values(
        &self,
        bucket: &Bucket,
        change: ValueChange,
    ) -> Result<ChangeOutcome, Error> {
        let bucket = bucket.clone();
        self.run(Mode::Transaction, move |db| {
            key_values::change(db, bucket, change)
        })
        .await
    }

    async fn delete_values(&self, plugin: &str, manifest: &str) -> Result<(), Error> {
        let (plugin, manifest) = (plugin.to_owned(), manifest.to_owned());
        self.run(Mode::Statements, move |db| {
            key_values::delete_all(db, plugin, manifest)
        })
        .await
    }

    async fn check_or_request_approval(
        &self,
        fingerprint: Fingerprint,
        request: Approval,
    ) -> Result<ApprovalStatus, Error> {
        self.run(Mode::Transaction, move |db| {
            approvals::check_or_request(db, fingerprint, request)
        })
        .await
    }

    async fn spend_approval(&self, fingerprint: Fingerprint) -> Result<bool, Error> {
        self.run(Mode::Transaction, move |db| {
            approvals::spend(db, fingerprint)
        })
        .await
    }

    async fn waiting_approvals(&self) -> Result<Vec<Approval>, Error> {
        self.run(Mode::Statements, approvals::waiting).await
    }

    async fn answer_approval(
        &self,
        id: &str,
        verdict: Verdict,
        by: &Principal,
        policy: LogPolicy,
    ) -> Result<Approval, Error> {
        let (id, by) = (id.to_owned(), by.clone());
        self.run(Mode::Transaction, move |db| {
            approvals::answer(db, id, verdict, by, policy)
        })
        .await
    }

    async fn claim_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<KeyStatus, Error> {
        let (looked_up, key) = (key.clone(), key.clone());
        match self
            .run(Mode::Statements, move |db| {
                idempotency::status(db, looked_up)
            })
            .await?
        {
            Some(status) => Ok(status),
            None => {
                self.run(Mode::Transaction, move |db| {
                    idempotency::claim(db, key, lease)
                })
                .await
            }
        }
    }

    async fn renew_key(&self, key: &IdempotencyKey, lease: Duration) -> Result<(), Error> {
        let key = key.clone();
        self.run(Mode::Statements, move |db| {
            idempotency::renew(db, key, lease)
        })
        .await
    }

    /// The tool has run and its caller gets the outcome, so that is stored even after an outage.
    async fn complete_key(
        &self,
        key: &IdempotencyKey,
        outcome: StoredOutcome,
    ) -> Result<(), Error> {
        let (key, outcome) = (key.clone(), Arc::new(outcome));
        let complete = move |db| idempotency::complete(db, key.clone(), outcome.clone());
        let first = self.run(Mode::Transaction, complete.clone()).await;
        if first
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Unavailable)
        {
            let database = self.database.clone();
            self.runtime().spawn(async move {
                let start = Instant::now();
                while start.elapsed() < COMPLETION_PATIENCE
                    && database
                        .run(Mode::Transaction, complete.clone())
                        .await
                        .is_err()
                {
                    tokio::time::sleep(RETRY_EVERY).await;
                }
            });
        }
        first
    }

    async fn release_key(&self, key: &IdempotencyKey) -> Result<(), Error> {
        let key = key.clone();
        self.run(Mode::Transaction, move |db| idempotency::release(db, key))
            .await
    }

    async fn record_calls(&self, batch: Arc<CallBatch>, policy: LogPolicy) -> Result<(), Error> {
        let writer = self.writer.clone();
        self.run(Mode::Transaction, move |db| {
            log::record(db, writer, batch, policy)
        })
        .await
    }

    async fn prune(&self, policy: LogPolicy) -> Result<(), Error> {
        let remove_expired = move |db: Session| async move {
            approvals::remove_expired(&db).await?;
            log::prune(&db, &policy).await
        };
        self.run(Mode::Transaction, remove_expired).await?;
        for principal in self
            .run(Mode::Statements, idempotency::with_expired_keys)
            .await?
        {
            self.run(Mode::Transaction, move |db| {
                idempotency::remove_expired(db, principal)
            })
            .await?;
        }
        Ok(())
    }

    /// PostgreSQL looks after its own pages, so only what it cannot judge is read.
    async fn check_integrity(&self) -> Result<(), Error> {
        self.settings().await?;
        self.owners().await?;
        self.waiting_approvals().await?;
        self.tallies(None).await.map(drop)
    }

    async fn tallies(&self, tool: Option<&str>) -> Result<Tallies, Error> {
        let tool = tool.map(str::to_owned);
        self.run(Mode::Statements, move |db| log::tallies(db, tool))
            .await
    }

    async fn log(&self, filter: &LogFilter, policy: LogPolicy) -> Result<Vec<LogEntry>, Error> {
        let filter = filter.clone();
        self.run(Mode::Statements, move |db| log::read(db, filter, policy))
            .await
    }

    async fn activity(&self, query: ActivityQuery) -> Result<Vec<ToolStep>, Error> {
        self.run(Mode::Statements, move |db| log::activity(db, query))
            .await
    }

    async fn export(&self, backup: Backup) -> Result<Backup, Error> {
        self.run(Mode::Bulk, move |db| backup::export(db, backup))
            .await
    }

    async fn import(&self, backup: Backup) -> Result<(), Error> {
        let result = self
            .run(Mode::Bulk, move |db| backup::import(db, backup))
            .await;
        self.database.doubt_revision();
        result
    }
}
