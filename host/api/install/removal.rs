//! Uninstalling a plugin, so that no later plugin of its name inherits anything.

use super::{Installer, cannot};
use crate::base::error::Error;
use crate::base::name::Name;
use crate::config::LockedPlugin;
use crate::model::{Action, Capabilities, LogEntry, Principal};

impl Installer {
    /// Removes a plugin with its files, grant, config, secrets and keys. Its switches and its log stay.
    pub(crate) async fn uninstall(&mut self, name: &str) -> Result<(), Error> {
        let (name, plugin) = self.locked(name)?;
        self.folder
            .remove_manifest(&name)
            .map_err(cannot("uninstall", &name))?;
        self.drop_state(&name, Action::Uninstall).await?;
        self.remove_held_secrets(&name, &plugin);
        // The lock goes last, so that the command can be run again if it is cut short.
        self.folder
            .forget(&name)
            .map_err(cannot("uninstall", &name))
    }

    /// Drops what an earlier plugin left under `name`, if its files were deleted in another way.
    pub(super) async fn drop_leftover_state(&self, name: &Name) -> Result<(), Error> {
        let store = &self.host.0.executor.store;
        let stored = store.settings().await?;
        let left = stored.settings.plugins.get(name);
        if left.is_some_and(|left| {
            left.grant.is_some() || left.first_use.is_some() || !left.config.is_empty()
        }) {
            return self.drop_state(name, Action::Reset).await;
        }
        store.delete_values(name, &format!("{name}.yaml")).await
    }

    async fn drop_state(&self, name: &Name, action: Action) -> Result<(), Error> {
        let entry = LogEntry::change(action, &Principal::operator(), name, None);
        self.host.change_grants(&entry, |settings, inputs| {
            let in_file = inputs.operator.plugins.get(name);
            let changes = settings.plugin_mut(name);
            changes.grant = None;
            changes.config.clear();
            changes.revoked |= in_file.is_some_and(|overrides| overrides.grant.is_some());
            // This stops the calls that are still running.
            changes.revocations += 1;
            Ok(())
        })?;
        let store = &self.host.0.executor.store;
        store.delete_values(name, &format!("{name}.yaml")).await
    }

    /// Deletes the secrets that were imported for the plugin and never granted.
    fn remove_held_secrets(&self, name: &Name, plugin: &LockedPlugin) {
        let asked = plugin
            .draft
            .get("capabilities")
            .cloned()
            .unwrap_or_default();
        let asked: Capabilities = serde_json::from_value(asked).unwrap_or_default();
        for (secret, usage) in &asked.secrets {
            // Most secrets were never imported, and have no such file.
            _ = std::fs::remove_file(self.host.held_secret_file(name, secret, &usage.origin));
        }
    }
}
