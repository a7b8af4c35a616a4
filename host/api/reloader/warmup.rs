//! Describing and compiling plugins before a call needs them.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, StreamExt as _, stream};

use super::Reloader;
use crate::backend::Backend;
use crate::catalog::{ResolvedPlugin, Scan, Snapshot, Thoroughness, Wake};
use crate::model::Status;

impl Reloader {
    /// Has each plugin that must describe itself do so, in the background.
    pub(in crate::api) fn start_loading(&self) {
        self.describe(&self.sources.lock().scan.undescribed);
        self.list_tools_of_servers(&self.executor.catalog.current(), |_| true);
    }

    /// Compiles every plugin that is not in the cache yet, and then scans again to report the failures.
    pub(in crate::api) async fn compile_all(self: &Arc<Self>) {
        self.try_each_backend(async |backend| {
            // Code that was never asked for its tools may lack one that its manifest lists.
            if backend.prepare().await.is_ok()
                && let Some(describing) = backend.describe()
            {
                describing.await;
            }
        })
        .await;
    }

    /// Verifies every plugin's code, and then scans again to report the failures.
    pub(in crate::api) async fn verify_all(self: &Arc<Self>) {
        self.try_each_backend(async |backend| {
            if let Some(source) = backend.source() {
                source.verify().await;
            }
        })
        .await;
    }

    async fn try_each_backend(self: &Arc<Self>, work: impl AsyncFn(Arc<dyn Backend>)) {
        self.executor.catalog.loaded().await;
        let snapshot = self.executor.catalog.current();
        let plugins = snapshot.plugins.values();
        // Preparing a local server would start it, and it has nothing to compile.
        let sandboxed = plugins.filter(|resolved| !resolved.plugin.is_local_server());
        let backends = sandboxed.filter_map(|resolved| resolved.plugin.backend());
        let tries: Vec<_> = backends.map(|backend| work(backend.clone())).collect();
        stream::iter(tries).buffer_unordered(2).count().await;
        let reloader = self.clone();
        _ = tokio::task::spawn_blocking(move || reloader.rescan(Thoroughness::Quick)).await;
    }

    /// Starts, in the background, to load what `scan` found and to compile the tools that models are offered.
    pub(super) fn warm_up(&self, scan: &Scan, snapshot: &Snapshot) {
        self.describe(&scan.undescribed);
        for tool in &snapshot.tools {
            if tool.status() == Status::Ready
                && !tool.policy.deferred
                && let Some(backend) = tool.resolved.plugin.backend()
                && let Some(compiling) = backend.prepare_ahead()
            {
                // The next snapshot shows a plugin that failed to compile as broken.
                self.spawn_then_rescan_if(async { compiling.await.is_err() });
            }
        }
    }

    /// Has each of `backends` describe its tools in the background, unless it is doing so already.
    pub(super) fn describe(&self, backends: &[Arc<dyn Backend>]) {
        for backend in backends {
            let Some(describing) = backend.describe() else {
                continue;
            };
            let source = backend.source().cloned();
            self.attempt(describing, move || source?.retry_at());
        }
    }

    /// Has the servers of the plugins that pass `filter` list their tools in the background, where that is due.
    pub(super) fn list_tools_of_servers(
        &self,
        snapshot: &Snapshot,
        filter: impl Fn(&ResolvedPlugin) -> bool,
    ) {
        for resolved in snapshot
            .plugins
            .values()
            .filter(|resolved| filter(resolved))
        {
            if let Some((server, terms)) = snapshot.list_terms(resolved)
                && let Some(listing) = server.list_for_record(terms)
            {
                let server = Arc::downgrade(server);
                self.attempt(listing, move || server.upgrade()?.retry_at());
            }
        }
    }

    /// Runs `work` in the background, and then scans. If it has failed, `retry_at` says when the scan is due that
    /// starts the next attempt.
    fn attempt(
        &self,
        work: BoxFuture<'static, ()>,
        retry_at: impl FnOnce() -> Option<Instant> + Send + 'static,
    ) {
        let work = work.shared();
        self.spawn_then_rescan_if(work.clone().map(|()| true));
        self.spawn_then_rescan_if(async move {
            work.await;
            let Some(time) = retry_at() else {
                return false;
            };
            tokio::time::sleep_until(time.into()).await;
            true
        });
    }

    /// Runs `work` in the background without keeping the host alive. It says whether a scan should follow.
    fn spawn_then_rescan_if(&self, work: impl Future<Output = bool> + Send + 'static) {
        let executor = Arc::downgrade(&self.executor);
        self.runtime.spawn(async move {
            if work.await
                && let Some(executor) = executor.upgrade()
            {
                executor.catalog.wake(Wake::Rescan);
            }
        });
    }
}
