//! What all requests share.

use std::panic::resume_unwind;
use std::sync::Arc;

use axum::Router;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::auth::Auth;
use super::bounds::Bounds;
use super::buffers::Budget;
use super::calls::InFlight;
use super::site::Site;
use crate::api::Host;

/// The state takes one reader at a time, so more threads would only be taken from the tools.
const BLOCKING_THREADS: usize = 4;

pub(super) struct Server {
    pub(super) host: Host,
    pub(super) site: Site,
    pub(super) auth: Auth,
    pub(super) bounds: Bounds,
    pub(super) shutdown: CancellationToken,
    pub(super) bodies: Arc<Budget>,
    pub(super) replies: Arc<Budget>,
    pub(super) in_flight: Arc<InFlight>,
    pub(super) mcp: Router,
    /// Tells this run of the server from the last.
    pub(super) run_id: u32,
    started: Instant,
    /// Set once, so that a plugin dropped in later makes nobody wait.
    loaded: CancellationToken,
    threads: Arc<Semaphore>,
}

impl Server {
    pub(super) fn new(
        host: Host,
        site: Site,
        auth: Auth,
        bounds: Bounds,
        shutdown: CancellationToken,
    ) -> Self {
        Self {
            mcp: Router::new().fallback_service(crate::frontend::mcp::http_service(
                host.clone(),
                shutdown.clone(),
            )),
            bodies: Budget::new(bounds.all_bodies),
            replies: Budget::new(bounds.all_replies),
            in_flight: Arc::default(),
            run_id: uuid::Uuid::new_v4().as_fields().0,
            started: Instant::now(),
            loaded: CancellationToken::new(),
            threads: Arc::new(Semaphore::new(BLOCKING_THREADS)),
            host,
            site,
            auth,
            bounds,
            shutdown,
        }
    }

    pub(super) async fn await_first_load(&self) {
        if self
            .shutdown
            .run_until_cancelled(self.host.loaded())
            .await
            .is_some()
        {
            self.loaded.cancel();
        }
    }

    /// Whether the plugins that were there at the start have loaded.
    pub(super) fn has_loaded(&self) -> bool {
        self.loaded.is_cancelled()
    }

    /// Gives the plugins that were there at the start a while to describe themselves.
    pub(super) async fn before_listing(&self) {
        _ = timeout_at(
            self.started + self.bounds.first_load,
            self.loaded.cancelled(),
        )
        .await;
    }

    /// Runs `work`, which may wait for the state, off the threads that serve calls.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host) -> T + Send + 'static,
    ) -> T {
        let (host, thread) = (
            self.host.clone(),
            self.threads.clone().acquire_owned().await,
        );
        let task = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            work(&host)
        });
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => resume_unwind(panic),
            // The runtime is shutting down, and this task goes with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
