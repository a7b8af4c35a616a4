//! Who owns the name of each plugin and tool.
//!
//! A name belongs to the first manifest that used it, until that file goes or gives the name up. So a
//! newcomer cannot take over the calls that are meant for another plugin.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Scan;
use crate::backend::Plugin;
use crate::base::name::Name;
use crate::model::{NameKind, Owner, OwnerChanges, Owners};

/// The owners of names while one snapshot is made, and how that has changed them.
pub(super) struct Names<'a> {
    owners: &'a mut Owners,
    pub(super) changes: OwnerChanges,
}

impl<'a> Names<'a> {
    /// Frees the names that their owners no longer want after `scan`. A file that is merely broken keeps its names.
    pub(super) fn after(scan: &Scan, owners: &'a mut Owners) -> Self {
        let mut loaded: HashMap<&str, &Plugin> = HashMap::new();
        for found in scan
            .plugins
            .iter()
            .filter(|found| !found.stale && found.plugin.is_loaded())
        {
            if let Some(manifest) = &found.plugin.manifest {
                loaded.insert(&manifest.key, &found.plugin);
            }
        }
        let is_given_up = |(kind, name): &(NameKind, Name), owner: &mut Owner| {
            let Some(plugin) = loaded.get(owner.manifest.as_str()) else {
                return scan.is_complete && !scan.manifests.contains(&owner.manifest);
            };
            match kind {
                NameKind::Plugin => plugin.name != *name,
                NameKind::Tool => !plugin.request.tools.contains_key(name),
            }
        };
        let released = owners.extract_if(is_given_up).collect();
        Self {
            owners,
            changes: OwnerChanges {
                released,
                claimed: Vec::new(),
            },
        }
    }

    /// The manifest that owns the name, if that is another than `manifest`.
    pub(super) fn other_owner(&self, kind: NameKind, name: &Name, manifest: &str) -> Option<&str> {
        let owner = self.owners.get(&(kind, name.clone()))?;
        (owner.manifest != manifest).then_some(&owner.manifest)
    }

    /// Takes the name for `manifest` if it is free, and says since when it has been owned.
    pub(super) fn claim(&mut self, kind: NameKind, name: &Name, manifest: &str) -> Timestamp {
        let owner = self
            .owners
            .entry((kind, name.clone()))
            .or_insert_with_key(|key| {
                // A whole second reads back from the store exactly as it was written.
                let since =
                    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
                let owner = Owner {
                    manifest: manifest.to_owned(),
                    since,
                };
                self.changes.claimed.push((key.clone(), owner.clone()));
                owner
            });
        owner.since
    }
}
