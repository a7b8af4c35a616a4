//! Scanning the manifests, and storing what only a fresh scan may decide.
//!
//! That is which manifest owns each name, and which manifest first used a grant of the operator file.
//! Both are stored after the snapshot is published, so a busy store does not delay it.

use std::mem;
use std::sync::Arc;

use super::Reloader;
use crate::base::error::Error;
use crate::base::name::Name;
use crate::catalog::{Loader, Scan, Thoroughness, Wake};
use crate::config::OperatorFile;
use crate::model::{FirstUse, OwnerChanges, Settings};
use crate::store::{FileDigestChanges, Revision, block_on};

/// What one scan leaves for the next.
pub(super) struct Scanner {
    pub(super) loader: Loader,
    /// The owners in use are no older than this revision.
    pub(super) owners_revision: Revision,
}

/// What a scan has decided for every process.
struct Decisions {
    owners: OwnerChanges,
    first_uses: Vec<(Name, FirstUse)>,
}

impl Reloader {
    /// Reads the operator file, the store and the manifests again.
    pub(in crate::api) fn rescan(&self, thoroughness: Thoroughness) {
        let scanner = &mut *self.scanner.lock();
        self.read_operator_file();
        // If the store cannot be read, the last settings hold, and the next poll reports the failure.
        _ = self.poll_settings();
        // The scan frees the names of manifests that are gone, so it must be newer than the owners.
        _ = self.read_owners(scanner);
        self.scan(scanner, thoroughness);
    }

    /// Publishes a snapshot if another process has changed who owns a name.
    pub(in crate::api) fn poll_owners(&self) -> Result<(), Error> {
        let scanner = &mut *self.scanner.lock();
        if self.read_owners(scanner)? {
            self.publish(&self.sources.lock());
        }
        Ok(())
    }

    /// Reads the owners again if the revision has moved on, and says whether they have changed.
    fn read_owners(&self, scanner: &mut Scanner) -> Result<bool, Error> {
        let revision = *self.revision.lock();
        if revision == scanner.owners_revision {
            return Ok(false);
        }
        let owners = block_on(self.executor.store.owners())?;
        scanner.owners_revision = revision;
        // The record of a server's tools moves the revision too, and only a scan loads those.
        let snapshot = self.executor.catalog.current();
        if snapshot
            .plugins
            .values()
            .any(|resolved| resolved.plugin.server.is_some())
        {
            self.executor.catalog.wake(Wake::Rescan);
        }

        let mut sources = self.sources.lock();
        let has_changed = sources.owners != owners;
        sources.owners = owners;
        Ok(has_changed)
    }

    /// Scans the manifests, publishes a snapshot, and stores what the scan has learnt.
    pub(super) fn scan(&self, scanner: &mut Scanner, thoroughness: Thoroughness) {
        let executor = &self.executor;
        let loader = &mut scanner.loader;
        let old_digests = loader.digests().clone();
        let operator = self.sources.lock().operator.clone();
        let scan = loader.scan(&executor.places, &operator, thoroughness);
        let Decisions { owners, first_uses } = self.publish_scan(scan, &operator);

        let store = &executor.store;
        if !first_uses.is_empty() {
            warn_unless_stored(block_on(store.update_settings(
                None,
                operator.log,
                |settings| {
                    note_first_uses(settings, &first_uses);
                    Ok(())
                },
            )));
        }
        if !owners.claimed.is_empty() || !owners.released.is_empty() {
            warn_unless_stored(block_on(store.change_owners(owners)));
        }
        if *loader.digests() != old_digests {
            let changes = FileDigestChanges::between(&old_digests, loader.digests());
            // Losing the digests costs only the time to hash the components again.
            _ = block_on(store.change_file_digests(changes));
        }
    }

    /// Publishes a snapshot with `scan`, which began under the operator file `scanned_under`.
    fn publish_scan(&self, scan: Scan, scanned_under: &Arc<OperatorFile>) -> Decisions {
        let sources = &mut *self.sources.lock();
        sources.scan = scan;
        let mut owners = mem::take(&mut sources.owners);
        let resolution = self.resolve(sources, &mut owners);
        sources.owners = owners;
        self.swap_in(resolution.snapshot, sources);

        let mut first_uses = resolution.first_uses;
        if !first_uses.is_empty() && !Arc::ptr_eq(&sources.operator, scanned_under) {
            // A grant that came during the scan may be meant for a manifest that the scan has missed.
            first_uses.clear();
            self.executor.catalog.wake(Wake::Rescan);
        }
        note_first_uses(&mut sources.settings, &first_uses);
        Decisions {
            owners: resolution.owners,
            first_uses,
        }
    }
}

fn note_first_uses(settings: &mut Settings, first_uses: &[(Name, FirstUse)]) {
    for (plugin, first_use) in first_uses {
        settings.plugin_mut(plugin).first_use = Some(first_use.clone());
    }
}

/// What a scan could not store still holds in this process, so the failure is only a warning.
fn warn_unless_stored(stored: Result<(), Error>) {
    if let Err(error) = stored {
        tracing::warn!("{error}");
    }
}
