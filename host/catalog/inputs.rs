//! All that a snapshot is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Scan;
use super::snapshot::StandingGrant;
use crate::backend::Plugin;
use crate::base::name::Name;
use crate::base::places::Places;
use crate::config::OperatorFile;
use crate::model::{BoundFolders, Grant, Settings};

/// All that a snapshot depends on, except for the values of secrets and variables.
pub(crate) struct SnapshotInputs<'a> {
    pub(crate) places: &'a Places,
    pub(crate) scan: &'a Scan,
    /// The embedder's own tools, each with the time at which it was registered.
    pub(crate) natives: &'a BTreeMap<Name, (Arc<Plugin>, Timestamp)>,
    pub(crate) operator: &'a Arc<OperatorFile>,
    pub(crate) settings: &'a Settings,
    pub(crate) folders: &'a BoundFolders,
    /// Overrides every tool's `deferred`.
    pub(crate) defer: Option<bool>,
}

impl SnapshotInputs<'_> {
    /// The grant on record for the plugin of this name, whether or not it still holds.
    ///
    /// A grant made at run time comes first, unless the operator file is locked. The file's own grant
    /// counts unless it was revoked.
    pub(super) fn grant_of(&self, plugin: &Name) -> Option<&Grant> {
        let written = self
            .operator
            .plugins
            .get(plugin)
            .and_then(|overrides| overrides.grant.as_ref());
        let Some(changes) = self.settings.plugins.get(plugin) else {
            return written;
        };
        if changes.grant.is_some() && !self.operator.locked {
            return changes.grant.as_ref();
        }
        if changes.revoked {
            return None;
        }
        match &changes.first_use {
            Some(first_use) if written == Some(&first_use.written) => Some(&first_use.completed),
            _ => written,
        }
    }

    /// Every grant on record, even for a plugin that is not there.
    pub(super) fn grants(&self) -> impl Iterator<Item = (&Name, &Grant)> {
        let in_file = &self.operator.plugins;
        let only_in_state = self
            .settings
            .plugins
            .keys()
            .filter(|name| !in_file.contains_key(*name));
        let names = in_file.keys().chain(only_in_state);
        names.filter_map(|name| Some((name, self.grant_of(name)?)))
    }

    pub(super) fn standing_grants(&self) -> BTreeMap<Name, StandingGrant> {
        let standing = |(name, grant): (&Name, &Grant)| {
            let changes = self.settings.plugins.get(name);
            let standing = StandingGrant {
                revocations: changes.map_or(0, |changes| changes.revocations),
                dependencies: grant.dependencies.clone(),
            };
            (name.clone(), standing)
        };
        self.grants().map(standing).collect()
    }
}
