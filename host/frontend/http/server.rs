//! The state that all requests of one server share.

use std::panic::resume_unwind;
use std::sync::Arc;

use axum::Router;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::addresses::Addresses;
use super::auth::Authenticator;
use super::cancellation::CancellableCalls;
use super::limits::ServerLimits;
use super::occupancy::Occupancy;
use crate::api::Host;
use crate::frontend::mcp;

/// The state database takes one reader at a time, so more threads would only be taken from the tools.
const BLOCKING_THREADS: usize = 4;

/// A running server, as its handlers see it.
pub(super) struct Server {
    pub(super) host: Host,
    pub(super) addresses: Addresses,
    pub(super) authenticator: Authenticator,
    pub(super) limits: ServerLimits,
    pub(super) shutdown: CancellationToken,
    pub(super) occupancy: Occupancy,
    pub(super) cancellable_calls: Arc<CancellableCalls>,
    /// The service behind `/mcp`.
    pub(super) mcp: Router,
    /// A random number that tells this run of the server from earlier ones.
    pub(super) run_id: u32,
    started: Instant,
    /// Cancelled when the plugins that were there at the start have loaded. It is never reset, so
    /// that a plugin added later makes nobody wait.
    first_load_done: CancellationToken,
    blocking_threads: Arc<Semaphore>,
    threads_for_changes: Arc<Semaphore>,
}

impl Server {
    pub(super) fn new(
        host: Host,
        addresses: Addresses,
        authenticator: Authenticator,
        limits: ServerLimits,
        shutdown: CancellationToken,
    ) -> Self {
        let mcp_service = mcp::http_service(host.clone(), shutdown.clone());
        Self {
            mcp: Router::new().fallback_service(mcp_service),
            occupancy: Occupancy::new(limits.connections),
            cancellable_calls: Arc::default(),
            run_id: uuid::Uuid::new_v4().as_fields().0,
            started: Instant::now(),
            first_load_done: CancellationToken::new(),
            blocking_threads: Arc::new(Semaphore::new(BLOCKING_THREADS)),
            threads_for_changes: Arc::new(Semaphore::new(BLOCKING_THREADS)),
            host,
            addresses,
            authenticator,
            limits,
            shutdown,
        }
    }

    /// Notes when the plugins that were there at the start have loaded. It ends early at a shutdown.
    pub(super) async fn track_first_load(&self) {
        let loaded = self.shutdown.run_until_cancelled(self.host.loaded()).await;
        if loaded.is_some() {
            self.first_load_done.cancel();
        }
    }

    /// Whether the plugins that were there at the start have loaded.
    pub(super) fn has_loaded(&self) -> bool {
        self.first_load_done.is_cancelled()
    }

    /// Gives the plugins that were there at the start a limited time to describe themselves.
    pub(super) async fn wait_for_first_load(&self) {
        let deadline = self.started + self.limits.first_load;
        _ = timeout_at(deadline, self.first_load_done.cancelled()).await;
    }

    /// Runs `work`, which may wait for the state database, off the threads that serve calls.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        Self::run_on(&self.blocking_threads, work).await
    }

    /// Like [`Self::blocking`], on threads that no flood of listings can keep from an administrator.
    pub(super) async fn blocking_change<T: Send + 'static>(
        &self,
        change: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        Self::run_on(&self.threads_for_changes, change).await
    }

    async fn run_on<T: Send + 'static>(
        threads: &Arc<Semaphore>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let permit = threads.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        match task.await {
            Ok(output) => output,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            // The runtime is shutting down, and will drop this task too.
            Err(_) => std::future::pending().await,
        }
    }
}
