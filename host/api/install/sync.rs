//! Putting in place a version that the lock names: the current one for `sync`, and the one before for `rollback`.

use std::mem;

use super::{Installer, cannot, log_entry};
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::paths::is_absent;
use crate::config::{LockFile, LockedPlugin};
use crate::install::{Source, Staging};

/// What `sync` did about one plugin.
pub(crate) enum SyncOutcome {
    Unchanged,
    Installed,
    /// It has the locked files, and its manifest is left as it was edited.
    Edited,
    Removed,
}

impl Installer {
    /// Makes the folder match the lock. A plugin that fails does not hold the others up.
    ///
    /// A plugin that is removed keeps its grant and its keys, since another branch's lock may have it.
    pub(crate) async fn sync(&mut self) -> Result<Vec<(Name, Result<SyncOutcome, Error>)>, Error> {
        let lock_file = self.host.places().manifests.join(LockFile::FILE_NAME);
        if is_absent(&lock_file) {
            return Err(ErrorKind::NotFound.because(format_args!(
                "there is no {}: `toolbay install` writes it",
                lock_file.display()
            )));
        }
        let mut outcomes = Vec::new();
        for name in self.folder.strays() {
            let removed = self
                .folder
                .remove_manifest(&name)
                .map(|()| SyncOutcome::Removed);
            outcomes.push((name.clone(), removed.map_err(cannot("remove", &name))));
        }
        for (name, plugin) in self.folder.lock().plugins.clone() {
            let outcome = self.sync_plugin(&name, plugin).await;
            outcomes.push((name.clone(), outcome.map_err(cannot("sync", &name))));
        }
        self.folder.remove_unused_files();
        Ok(outcomes)
    }

    async fn sync_plugin(
        &mut self,
        name: &Name,
        plugin: LockedPlugin,
    ) -> Result<SyncOutcome, String> {
        let edited = self.folder.edited_manifest(name)?;
        if let Some(edited) = &edited
            && !self.folder.names_release(edited, name, &plugin.current)
        {
            return Err(format!(
                "{} has been edited, and is not for the locked version: delete it to take the lock's",
                edited.file.display()
            ));
        }
        let staging = self.fetch_if_missing(name, &plugin).await?;
        if edited.is_some() {
            if let Some(staging) = &staging {
                self.folder
                    .take_files(name, &plugin.current, staging)
                    .await?;
            }
            return Ok(SyncOutcome::Edited);
        }
        let entry = log_entry(name, &plugin.current);
        let has_new_manifest = self.folder.commit(name, plugin, staging.as_ref()).await?;
        if !has_new_manifest && staging.is_none() {
            return Ok(SyncOutcome::Unchanged);
        }
        self.log(&entry);
        Ok(SyncOutcome::Installed)
    }

    /// Swaps the plugin's version with the one before. Its grant stays as it is, whether given or revoked.
    pub(crate) async fn roll_back(&mut self, name: &str) -> Result<Name, Error> {
        let (name, locked) = self.locked(name)?;
        let rollback = async {
            let mut plugin = self.folder.with_edits(&name, locked)?;
            let previous = plugin
                .previous
                .as_mut()
                .ok_or("it has no earlier version")?;
            mem::swap(previous, &mut plugin.current);
            let staging = self.fetch_if_missing(&name, &plugin).await?;
            let entry = log_entry(&name, &plugin.current);
            self.folder.commit(&name, plugin, staging.as_ref()).await?;
            self.log(&entry);
            Ok(())
        };
        rollback.await.map_err(cannot("roll back", &name))?;
        Ok(name)
    }

    /// Fetches the current release of `plugin`, unless it is in place and `trust` is known to allow it.
    async fn fetch_if_missing(
        &self,
        name: &Name,
        plugin: &LockedPlugin,
    ) -> Result<Option<Staging>, String> {
        let release = &plugin.current;
        let source: Source = release.source.parse()?;
        let keys = self.required_keys(&source)?;
        let is_trusted = keys.is_empty()
            || keys
                .iter()
                .any(|key| Some(key.fingerprint) == release.signed_by);
        if release.files.is_none() != matches!(source, Source::Remote(_)) {
            return Err(
                "the lock's digest of its files does not fit its source: install it again"
                    .to_owned(),
            );
        }
        if is_trusted && self.folder.has_files(name, release).await {
            return Ok(None);
        }
        let staging = self.fetch(&source, Some(release)).await?.staging;
        staging.arrange(name, plugin, self.limits().manifest)?;
        Ok(Some(staging))
    }
}
