//! The snapshot that calls use now, and the channels between its readers and the thread that scans.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::Snapshot;

/// A request to the background thread that scans the manifests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wake {
    /// More has become known about a plugin.
    Rescan,
    /// A file has changed whose name is that of a manifest, a component, a script or a folder.
    PluginFileChanged,
    /// Another file has changed, which may be some plugin's asset.
    OtherFileChanged,
    /// Someone waits for the plugins that are loading.
    Load,
    /// The host is closing.
    Stop,
}

/// Holds the current snapshot. Reading it takes no lock, so a reload never delays a call.
pub(crate) struct Catalog {
    current: ArcSwap<Snapshot>,
    changes: watch::Sender<()>,
    published: AtomicU64,
    wakes: mpsc::Sender<Wake>,
}

impl Catalog {
    /// An empty catalogue, and the receiver from which the scanning thread takes its requests.
    pub(crate) fn new() -> (Self, mpsc::Receiver<Wake>) {
        let (wakes, receiver) = mpsc::channel();
        let changes = watch::Sender::new(());
        (
            Self {
                current: ArcSwap::default(),
                changes,
                published: AtomicU64::new(0),
                wakes,
            },
            receiver,
        )
    }

    pub(crate) fn current(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// The current snapshot, unless that is still `known`.
    pub(crate) fn newer_than(&self, known: &Arc<Snapshot>) -> Option<Arc<Snapshot>> {
        let current = self.current.load();
        (!Arc::ptr_eq(&current, known)).then(|| Arc::clone(&current))
    }

    /// A receiver that is notified of each new snapshot.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// How often the catalogue has changed since the first scan.
    pub(crate) fn reloads(&self) -> u64 {
        self.published.load(Ordering::Relaxed).saturating_sub(1)
    }

    /// Makes `next` the current snapshot, unless it says the same as the current one.
    pub(crate) fn publish(&self, mut next: Snapshot) {
        if self.published.load(Ordering::Relaxed) == 0 || next.differs_from(&self.current.load()) {
            next.carry_over_lifetimes(&self.current.load());
            self.current.store(Arc::new(next));
            self.published.fetch_add(1, Ordering::Relaxed);
            self.changes.send_replace(());
        }
    }

    pub(crate) fn wake(&self, reason: Wake) {
        // Sending fails only once the scanning thread has ended, when the host is closing.
        _ = self.wakes.send(reason);
    }

    /// Waits until no plugin is loading.
    pub(crate) async fn loaded(&self) {
        self.loaded_until(|_| false).await;
    }

    /// Waits until no plugin is loading, or a snapshot is `enough`.
    pub(crate) async fn loaded_until(&self, enough: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        let mut changes = self.changes();
        loop {
            let snapshot = self.current();
            if !snapshot.is_loading() || enough(&snapshot) {
                return snapshot;
            }
            self.wake(Wake::Load);
            _ = changes.changed().await;
        }
    }
}
