//! Backing the state up and restoring it. Neither needs the manifests, so neither opens a host.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;
use std::sync::Arc;

use super::HostBuilder;
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::{absolute, is_absent, resolved};
use crate::model::{LogFilter, LogPolicy, Settings};
use crate::store::{self, Backup, Store};

const SQLITE_MAGIC: [u8; 16] = *b"SQLite format 3\0";

/// Copies the state as it is at one moment into `file`, and gives the secrets that its grants name.
pub(crate) async fn back_up(builder: &HostBuilder, file: &Path) -> Result<Vec<String>, Error> {
    let (places, file) = (builder.places()?, absolute(file)?);
    let mut start = [0; SQLITE_MAGIC.len()];
    let is_backup = file.is_file()
        && File::open(&file)
            .and_then(|mut old| old.read_exact(&mut start))
            .is_ok();
    if resolved(&file).starts_with(resolved(&places.state)) {
        return Err(ErrorKind::Invalid
            .because("a backup does not belong in the state folder: choose another place"));
    }
    if !(is_absent(&file) || is_backup && start == SQLITE_MAGIC) {
        return Err(ErrorKind::Invalid.because(format_args!(
            "{} is there, and is no backup: choose another name",
            file.display()
        )));
    }

    let empty = Backup::create(file.parent().unwrap_or(&file))?;
    let backup = store::open(&places)?.export(empty).await?;
    let secrets = secrets_in(&backup.settings()?);
    backup.save_as(&file)?;
    Ok(secrets)
}

/// A backup that has been checked, and the state that it would replace.
pub(crate) struct Restoration {
    store: Arc<dyn Store>,
    backup: Backup,
    /// That state, in words.
    pub(crate) target: String,
    /// Whether the state holds any setting or log entry.
    pub(crate) overwrites: bool,
}

impl Restoration {
    pub(crate) async fn prepare(builder: &HostBuilder, file: &Path) -> Result<Self, Error> {
        let backup = Backup::open(file)?;
        let places = builder.places()?;
        let store = store::open(&places)?;
        places.remember_state()?;
        // Settings that cannot be read are a reason to restore.
        let has_settings = store
            .settings()
            .await
            .map_or(true, |stored| stored.settings != Settings::default());
        let has_log = store
            .log(&LogFilter::latest(1), LogPolicy::default())
            .await
            .map_or(true, |log| !log.is_empty());
        let has_counts = store
            .tallies(None)
            .await
            .map_or(true, |tallies| !tallies.0.is_empty());
        Ok(Self {
            store,
            backup,
            target: places.state_name(),
            overwrites: has_settings || has_log || has_counts,
        })
    }

    /// Replaces the whole state in one transaction, and gives the secrets that its grants name.
    pub(crate) async fn apply(self) -> Result<Vec<String>, Error> {
        let secrets = secrets_in(&self.backup.settings()?);
        self.store.import(self.backup).await?;
        Ok(secrets)
    }
}

/// Where each secret is kept that a stored grant names.
fn secrets_in(settings: &Settings) -> Vec<String> {
    let mut secrets = Vec::new();
    for (plugin, changes) in &settings.plugins {
        for (name, secret) in changes.grant.iter().flat_map(|grant| &grant.secrets) {
            secrets.extend(
                secret
                    .sources()
                    .map(|source| format!("the secret `{name}` of `{plugin}`, from {source}")),
            );
        }
    }
    secrets
}
