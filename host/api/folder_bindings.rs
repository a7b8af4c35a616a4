//! Explaining why a folder that was bound for this process reaches no plugin.

use std::collections::BTreeSet;

use super::Host;
use crate::base::text::quoted_list;
use crate::catalog::{ResolvedPlugin, Snapshot};
use crate::policy::Purpose;

impl Host {
    /// Why binding the folder `NAME` or `PLUGIN.NAME` has no effect, or `None` if it has one.
    pub(crate) fn why_binding_is_unused(&self, binding: &str) -> Option<String> {
        let (only_plugin, folder) = match binding.split_once('.') {
            Some((plugin, folder)) => (Some(plugin), folder),
            None => (None, binding),
        };
        let snapshot = self.snapshot();
        let mut first_reason = None;
        for (name, plugin) in &snapshot.plugins {
            let is_meant = only_plugin.is_none_or(|only| **name == *only);
            if !is_meant || !requested_folders(plugin).any(|requested| requested == folder) {
                continue;
            }
            let granted = plugin
                .grant
                .as_ref()
                .and_then(|grant| grant.folders.get(folder));
            let reason = match granted {
                // A binding fills in a missing path, and replaces a path only if it names the plugin.
                Some(granted) if granted.path.is_none() || only_plugin.is_some() => return None,
                Some(_) => format!(
                    "the grant of `{name}` has its own path; `--folder {name}.{folder}=PATH` replaces it"
                ),
                None => {
                    let command = self.places().command(&plugin.grant_command(Purpose::Renew));
                    format!("`{name}` has no grant for it; run `{command}`")
                }
            };
            first_reason.get_or_insert(reason);
        }
        Some(first_reason.unwrap_or_else(|| nobody_asks(&snapshot)))
    }
}

fn requested_folders(resolved: &ResolvedPlugin) -> impl Iterator<Item = &str> {
    resolved
        .plugin
        .request
        .capabilities
        .folders
        .keys()
        .map(|name| &**name)
}

/// The reason for a folder that no plugin asks for, with the folders that plugins do ask for.
fn nobody_asks(snapshot: &Snapshot) -> String {
    let plugins = snapshot.plugins.values();
    let requested: BTreeSet<&str> = plugins
        .flat_map(|plugin| requested_folders(plugin))
        .collect();
    if requested.is_empty() {
        "no plugin asks for that folder".to_owned()
    } else {
        format!(
            "no plugin asks for that folder, only for {}",
            quoted_list(requested)
        )
    }
}
