//! Describing and compiling components before a call needs them.

use std::sync::Arc;

use futures_util::{StreamExt as _, stream};

use super::Reloader;
use crate::backend::{Body, Plugin, Source};
use crate::catalog::{Scan, Snapshot, Wake};
use crate::model::Status;

impl Reloader {
    /// Has each component that must describe itself do so, in the background.
    pub(in crate::api) fn start_loading(&self) {
        self.describe_pending(&self.sources.lock().scan);
    }

    /// Compiles every component that is not in the cache yet, and then scans again to report the failures.
    pub(in crate::api) async fn compile_all(self: &Arc<Self>) {
        self.executor.catalog.loaded().await;
        let snapshot = self.executor.catalog.current();
        let sources: Vec<_> = snapshot
            .plugins
            .values()
            .filter_map(|installed| source_of(&installed.plugin))
            .collect();
        let sandbox = &self.executor.sandbox;
        stream::iter(sources)
            .for_each_concurrent(
                2,
                |source| async move { _ = sandbox.prepare(&source).await },
            )
            .await;
        let reloader = self.clone();
        _ = tokio::task::spawn_blocking(move || reloader.rescan()).await;
    }

    /// Starts, in the background, to load what `scan` found and to compile the tools that models are offered.
    pub(super) fn warm_up(&self, scan: &Scan, snapshot: &Snapshot) {
        self.describe_pending(scan);
        let listed = snapshot
            .tools
            .iter()
            .filter(|tool| tool.status() == Status::Ready && !tool.policy.deferred);
        self.compile_ahead(listed.filter_map(|tool| source_of(&tool.installed.plugin)));
    }

    fn describe_pending(&self, scan: &Scan) {
        for source in scan
            .undescribed
            .iter()
            .filter(|source| source.claim_describing())
        {
            let (executor, source) = (self.executor.clone(), source.clone());
            self.runtime.spawn(async move {
                executor.sandbox.describe(&source).await;
                executor.catalog.wake(Wake::Rescan);
            });
        }
    }

    fn compile_ahead(&self, sources: impl Iterator<Item = Arc<Source>>) {
        for source in sources.filter(|source| source.claim_compiling()) {
            let executor = Arc::downgrade(&self.executor);
            let turn = self.executor.sandbox.background_turn();
            self.runtime.spawn(async move {
                let _turn = turn.await;
                let Some(executor) = executor.upgrade() else {
                    return;
                };
                if executor.sandbox.fill_cache(&source).await.is_err() {
                    executor.catalog.wake(Wake::Rescan);
                }
            });
        }
    }
}

fn source_of(plugin: &Plugin) -> Option<Arc<Source>> {
    match &plugin.body {
        Body::Component(source) => Some(source.clone()),
        _ => None,
    }
}
