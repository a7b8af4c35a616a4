//! Running operations on the pool's connections, and knowing whether the database is there.
//!
//! Reading the revision is the probe: the host does that all the time, over a connection that nothing else uses.
//! From when a probe fails until one succeeds, every other operation fails at once, even one that is under way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Pool};
use futures_util::StreamExt as _;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::AsyncMessage;

use super::connector::Connector;
use super::error::PostgresError;
use super::session::Session;
use super::settings;
use crate::base::units::Span;
use crate::store::Revision;

const POOL_SIZE: usize = 8;
/// A connection of the pool that has gone unused for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often the revision is read when no notice has come. This covers for notices that are lost.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// How often a database that is away is tried again.
pub(super) const RETRY_EVERY: Duration = Duration::from_millis(200);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(30);

/// How an operation runs.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// Each statement stands alone.
    Statements,
    Transaction,
    /// A transaction that may take as long as it needs, and sees the database as of one moment.
    Bulk,
}

impl Mode {
    fn begin(self) -> Option<&'static str> {
        match self {
            Self::Statements => None,
            // A replica that freezes must not keep its locks.
            Self::Transaction => Some(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'",
            ),
            Self::Bulk => Some("BEGIN ISOLATION LEVEL REPEATABLE READ"),
        }
    }
}

pub(super) struct Database {
    pool: Pool,
    /// Has one connection, for the revision and the settings, so that no other work delays a withdrawal.
    settings_pool: Pool,
    /// Counts the reasons to read the revision again: notices, own changes and failures.
    doubts: AtomicU64,
    last_probe: Mutex<Option<Probe>>,
    /// Why the last probe failed, if it did.
    outage: watch::Sender<Option<String>>,
}

#[derive(Clone)]
struct Probe {
    ended: Instant,
    /// The count of doubts when it began.
    doubts: u64,
    revision: Option<Revision>,
}

impl Database {
    pub(super) fn new(connector: &Connector) -> Self {
        let pool = |size| {
            let manager = Manager::new(connector.config.clone(), connector.tls.clone());
            Pool::builder(manager)
                .max_size(size)
                .build()
                .expect("a pool with no timeouts needs no runtime")
        };
        Self {
            pool: pool(POOL_SIZE),
            settings_pool: pool(1),
            doubts: AtomicU64::new(0),
            last_probe: Mutex::new(None),
            outage: watch::Sender::new(None),
        }
    }

    /// Makes the next [`Self::revision`] ask the database.
    pub(super) fn doubt_revision(&self) {
        self.doubts.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn check_not_away(&self) -> Result<(), PostgresError> {
        self.outage
            .borrow()
            .clone()
            .map_or(Ok(()), |cause| Err(PostgresError::Away(cause)))
    }

    /// What the last probe found, if that still holds.
    pub(super) fn known_revision(&self) -> Option<Result<Revision, PostgresError>> {
        let probe = self.last_probe.lock().clone()?;
        let age = probe.ended.elapsed();
        match probe.revision {
            Some(revision) => (age < POLL_EVERY
                && probe.doubts == self.doubts.load(Ordering::SeqCst))
            .then_some(Ok(revision)),
            None => self
                .outage
                .borrow()
                .clone()
                .filter(|_| age < RETRY_EVERY)
                .map(|cause| Err(PostgresError::Away(cause))),
        }
    }

    pub(super) async fn revision(&self) -> Result<Revision, PostgresError> {
        let doubts = self.doubts.load(Ordering::SeqCst);
        let mut found = self.read_settings(settings::revision).await;
        let was_up = self.outage.borrow().is_none();
        if was_up && matches!(&found, Err(PostgresError::Sql(_))) {
            // Only this one connection may have been cut.
            found = self.read_settings(settings::revision).await;
        }
        *self.last_probe.lock() = Some(Probe {
            ended: Instant::now(),
            doubts,
            revision: found.as_ref().ok().copied(),
        });
        let outage = found.as_ref().err().map(ToString::to_string);
        // The connections from before an outage may lead nowhere.
        self.pool
            .retain(|_, metrics| outage.is_none() && metrics.last_used() < IDLE_TIMEOUT);
        self.outage.send_replace(outage);
        found
    }

    pub(super) async fn read_settings<T, F>(
        &self,
        read: impl FnOnce(Session) -> F,
    ) -> Result<T, PostgresError>
    where
        F: Future<Output = Result<T, PostgresError>>,
    {
        within(
            PROBE_TIMEOUT,
            run_on(&self.settings_pool, Mode::Statements, read),
        )
        .await
    }

    pub(super) async fn run<T, F>(
        &self,
        mode: Mode,
        work: impl FnOnce(Session) -> F,
    ) -> Result<T, PostgresError>
    where
        F: Future<Output = Result<T, PostgresError>>,
    {
        let limit = match mode {
            Mode::Bulk => Duration::MAX,
            Mode::Statements | Mode::Transaction => OPERATION_TIMEOUT,
        };
        let result = tokio::select! {
            biased;
            cause = self.outage() => return Err(PostgresError::Away(cause)),
            result = within(limit, run_on(&self.pool, mode, work)) => result,
        };
        if result.as_ref().is_err_and(PostgresError::is_outage) {
            self.doubt_revision();
        }
        result
    }

    /// Waits until the database is away, and says why.
    async fn outage(&self) -> String {
        let mut outage = self.outage.subscribe();
        let cause = outage.wait_for(Option::is_some).await;
        cause
            .ok()
            .and_then(|cause| cause.clone())
            .unwrap_or_default()
    }

    /// Hears other processes' notices of changes, and connects again whenever that ends.
    pub(super) async fn keep_listening(self: Arc<Self>, connector: Connector) {
        loop {
            tokio::select! {
                _ = self.listen(&connector) => {}
                // A connection that has lost its peer may never say so.
                _ = self.outage() => {}
            }
            self.doubt_revision();
            tokio::time::sleep(RETRY_EVERY).await;
        }
    }

    async fn listen(&self, connector: &Connector) -> Result<(), tokio_postgres::Error> {
        let (client, mut connection) = connector.config.connect(connector.tls.clone()).await?;
        let subscribe = async {
            client.batch_execute("LISTEN toolbay").await?;
            // A change may have come before the subscription.
            self.doubt_revision();
            Ok(())
        };
        let hear = async {
            let mut messages =
                futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(message) = messages.next().await {
                if matches!(message?, AsyncMessage::Notification(_)) {
                    self.doubt_revision();
                }
            }
            Ok(())
        };
        tokio::try_join!(subscribe, hear).map(drop)
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, PostgresError>>,
) -> Result<T, PostgresError> {
    let late = |_| {
        Err(PostgresError::Away(format!(
            "it gave no answer within {}",
            Span(limit)
        )))
    };
    timeout(limit, work).await.unwrap_or_else(late)
}

async fn run_on<T, F>(
    pool: &Pool,
    mode: Mode,
    work: impl FnOnce(Session) -> F,
) -> Result<T, PostgresError>
where
    F: Future<Output = Result<T, PostgresError>>,
{
    let session = Session::new(pool.get().await?);
    if let Some(begin) = mode.begin() {
        session.batch(begin).await?;
    }
    let result = work(session.clone()).await;
    if result.as_ref().is_err_and(PostgresError::is_outage) {
        return result;
    }
    if mode.begin().is_some() {
        session
            .batch(if result.is_ok() { "COMMIT" } else { "ROLLBACK" })
            .await?;
    }
    session.finish();
    result
}
