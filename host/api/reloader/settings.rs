//! Changing the stored settings, and following the changes of other processes.
//!
//! Nothing here waits for a scan, so that a large manifests folder cannot delay a withdrawal.

use super::Reloader;
use crate::base::error::Error;
use crate::catalog::SnapshotInputs;
use crate::model::{LogEntry, Settings};
use crate::store::block_on;

impl Reloader {
    /// Publishes a snapshot if any process has changed the settings.
    pub(in crate::api) fn poll_settings(&self) -> Result<(), Error> {
        let result = self.follow_settings();
        // While a file cannot be read, no other process can change it either.
        if self.executor.places.database.is_some() {
            self.executor.state_contact.note(result.is_ok());
        }
        result
    }

    fn follow_settings(&self) -> Result<(), Error> {
        let store = &self.executor.store;
        let mut revision = self.revision.lock();
        if block_on(store.revision())? == *revision {
            return Ok(());
        }
        let stored = block_on(store.settings())?;
        *revision = stored.revision;

        let mut sources = self.sources.lock();
        if sources.settings != stored.settings {
            sources.settings = stored.settings;
            self.publish(&sources);
        }
        Ok(())
    }

    /// Changes the settings for every process. When it returns, this process's calls see the change.
    ///
    /// `change` runs again if another writer gets in first.
    pub(in crate::api) fn change(
        &self,
        entry: &LogEntry,
        mut change: impl FnMut(&mut Settings, &SnapshotInputs<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // Earlier calls belong before the change in the log.
        _ = self.executor.flush();
        let policy = self.executor.catalog.current().operator.log;
        let apply = |settings: &mut Settings| self.with_inputs(|inputs| change(settings, inputs));
        {
            let _turn = self.changing_settings.lock();
            block_on(
                self.executor
                    .store
                    .update_settings(Some(entry), policy, apply),
            )?;
        }
        self.poll_settings()
    }
}
