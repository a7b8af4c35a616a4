//! This process's copy of the record of one server's tools, and keeping the store's up to date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use super::client::{Channel, Client};
use crate::base::error::Error;
use crate::model::{ListEvent, LogEntry, LogPolicy, ToolRecord};
use crate::store::{RecordKey, Store, block_on};

/// The most that looking for a change may add to the call after which it is done.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Recorder {
    pub(super) key: RecordKey,
    store: Arc<dyn Store>,
    record: ArcSwapOption<ToolRecord>,
}

impl Recorder {
    /// This blocks.
    pub(super) fn new(key: RecordKey, store: Arc<dyn Store>) -> Self {
        let recorder = Self {
            key,
            store,
            record: ArcSwapOption::empty(),
        };
        recorder.refresh();
        recorder
    }

    pub(super) fn record(&self) -> Option<Arc<ToolRecord>> {
        self.record.load_full()
    }

    /// Reads the record again. This blocks.
    ///
    /// If it cannot be read, the server is asked for its tools, and the store is the one to compare them.
    pub(super) fn refresh(&self) {
        let known = self.record.load();
        if let Ok(Some(stored)) = block_on(self.store.tool_record(self.key.server))
            && known.as_deref() != Some(&stored)
        {
            // A listing that ended meanwhile has left a newer record than the one that was read.
            self.record.compare_and_swap(&known, Some(Arc::new(stored)));
        }
    }

    pub(super) async fn note(
        &self,
        event: ListEvent,
        entry: Option<(LogEntry, LogPolicy)>,
    ) -> Result<Arc<ToolRecord>, Error> {
        let changing = self.store.change_tool_record(&self.key, event, entry);
        let record = Arc::new(changing.await?);
        self.record.store(Some(record.clone()));
        Ok(record)
    }

    /// Lists the tools if they may have changed, so that the operator hears of it. A call has just succeeded, and
    /// no failure here may spoil that.
    pub(super) async fn check_tools(&self, client: &mut Client<impl Channel>) {
        if !std::mem::take(&mut client.should_check_tools) {
            return;
        }
        let deadline = client.invocation().context.deadline;
        let half_of_the_rest = deadline.saturating_duration_since(Instant::now()) / 2;
        let checking = async {
            let event = ListEvent::Listed(client.list_tools().await.ok()?);
            let known = self.record().as_deref().cloned();
            if Some(event.clone().apply_to(known.clone())) != known {
                self.note(event, None).await.ok()?;
            }
            Some(())
        };
        _ = tokio::time::timeout(CHECK_TIMEOUT.min(half_of_the_rest), checking).await;
    }
}
