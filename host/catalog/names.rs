//! A name belongs to one manifest until that file goes, or gives the name up.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::backend::Plugin;
use crate::base::name::Name;
use crate::catalog::Scan;
use crate::model::{NameKind, Owner, OwnerChanges, Owners};

pub(super) struct Names<'a> {
    owners: &'a mut Owners,
    pub(super) changes: OwnerChanges,
}

impl<'a> Names<'a> {
    /// Frees the names whose owners no longer want them. A file that is merely broken keeps its names.
    pub(super) fn after(scan: &Scan, owners: &'a mut Owners) -> Self {
        let current = scan
            .plugins
            .iter()
            .filter(|found| !found.stale && found.plugin.is_loaded());
        let current: HashMap<&str, &Plugin> = current
            .filter_map(|found| Some((&*found.plugin.manifest.as_ref()?.key, &*found.plugin)))
            .collect();
        let released =
            owners.extract_if(
                |(kind, name), owner| match (current.get(&*owner.manifest), kind) {
                    (Some(plugin), NameKind::Plugin) => plugin.name != *name,
                    (Some(plugin), NameKind::Tool) => !plugin.request.tools.contains_key(name),
                    (None, _) => scan.is_complete && !scan.manifests.contains(&owner.manifest),
                },
            );
        Self {
            changes: OwnerChanges {
                released: released.collect(),
                claimed: Vec::new(),
            },
            owners,
        }
    }

    /// The other manifest that owns the name, if one does.
    pub(super) fn rival(&self, kind: NameKind, name: &Name, manifest: &str) -> Option<&str> {
        let owner = self.owners.get(&(kind, name.clone()))?;
        (owner.manifest != manifest).then_some(&owner.manifest)
    }

    /// Takes the name for `manifest` if it is free, and says since when it has been owned.
    pub(super) fn claim(&mut self, kind: NameKind, name: &Name, manifest: &str) -> Timestamp {
        let owner = self
            .owners
            .entry((kind, name.clone()))
            .or_insert_with_key(|key| {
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
