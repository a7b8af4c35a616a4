//! Describing and compiling plugins before a call needs them.

use std::sync::Arc;

use futures_util::{FutureExt as _, StreamExt as _, stream};

use super::Reloader;
use crate::backend::Backend;
use crate::catalog::{Scan, Snapshot, Wake};
use crate::model::Status;

impl Reloader {
    /// Has each plugin that must describe itself do so, in the background.
    pub(in crate::api) fn start_loading(&self) {
        self.describe(&self.sources.lock().scan.undescribed);
    }

    /// Compiles every plugin that is not in the cache yet, and then scans again to report the failures.
    pub(in crate::api) async fn compile_all(self: &Arc<Self>) {
        self.try_each_backend(async |backend| _ = backend.prepare().await)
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
        let backends = plugins.filter_map(|resolved| resolved.plugin.backend());
        let tries: Vec<_> = backends.map(|backend| work(backend.clone())).collect();
        stream::iter(tries).buffer_unordered(2).count().await;
        let reloader = self.clone();
        _ = tokio::task::spawn_blocking(move || reloader.rescan()).await;
    }

    /// Starts, in the background, to load what `scan` found and to compile the tools that models are offered.
    pub(super) fn warm_up(&self, scan: &Scan, snapshot: &Snapshot) {
        self.describe(&scan.undescribed);
        for tool in &snapshot.tools {
            if tool.status() == Status::Ready
                && !tool.policy.deferred
                && let Some(source) = tool
                    .resolved
                    .plugin
                    .backend()
                    .and_then(|backend| backend.source())
                && let Some(compiling) = source.compile_ahead()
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
            let describing = describing.shared();
            self.spawn_then_rescan_if(describing.clone().map(|()| true));

            // After a failure, it takes another scan to start the next attempt.
            let source = backend.source().cloned();
            self.spawn_then_rescan_if(async move {
                describing.await;
                let Some(time) = source.and_then(|source| source.retry_at()) else {
                    return false;
                };
                tokio::time::sleep_until(time.into()).await;
                true
            });
        }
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
