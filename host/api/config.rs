//! Reading and changing a plugin's config at run time.
//!
//! The config in force is the manifest's, overlaid with the operator file's and then with the
//! run-time changes. Only the operator can override a key that the operator file sets.

use serde_json::{Map, Value};

use super::Access;
use super::errors::{find_plugin, locked, not_found};
use crate::base::error::{Error, ErrorKind};
use crate::base::json::json_len;
use crate::base::text::{excerpt, quoted_list};
use crate::catalog::{ResolvedPlugin, Snapshot, merged_config};
use crate::model::{Action, Change, Config, LogEntry, Permission, Settings};

/// The most keys that a log entry names.
const MAX_LOGGED_KEYS: usize = 32;

/// What becomes of earlier run-time changes to the keys that are not given.
#[derive(Clone, Copy, PartialEq)]
enum OtherKeys {
    Keep,
    Drop,
}

impl Access {
    /// The config that is in force for a plugin. Needs [`Permission::Configure`].
    pub fn config(&self, plugin: &str) -> Result<Map<String, Value>, Error> {
        self.require(Permission::Configure)?;
        let snapshot = self.host.snapshot();
        match snapshot.plugins.get(plugin) {
            Some(resolved) => Ok((*resolved.config).clone()),
            None => Err(not_found("plugin", plugin, snapshot.plugins.keys())),
        }
    }

    /// Sets keys of a plugin's config. A null value drops the run-time change of its key. Needs
    /// [`Permission::Configure`].
    pub fn configure(&self, plugin: &str, values: Map<String, Value>) -> Result<(), Error> {
        self.change_config(plugin, values, OtherKeys::Keep, &Config::new())
    }

    /// Like [`Self::configure`], but also drops the run-time changes of all other keys.
    pub(crate) fn replace_config(&self, plugin: &str, values: Config) -> Result<(), Error> {
        self.change_config(plugin, values, OtherKeys::Drop, &Config::new())
    }

    /// Like [`Self::configure`], but only if each key of `expected` still has that value, or is absent if that is null.
    pub(crate) fn configure_if(
        &self,
        plugin: &str,
        values: Config,
        expected: &Config,
    ) -> Result<(), Error> {
        self.change_config(plugin, values, OtherKeys::Keep, expected)
    }

    fn change_config(
        &self,
        plugin: &str,
        values: Config,
        other_keys: OtherKeys,
        expected: &Config,
    ) -> Result<(), Error> {
        self.require(Permission::Configure)?;
        let snapshot = self.host.snapshot();
        let resolved = find_plugin(&snapshot, plugin)?;
        let name = &resolved.plugin.name;
        if snapshot.operator.locked {
            return Err(locked(&format!("configure `{name}`")));
        }

        let by_operator = self.principal.is_operator();
        let overrides = snapshot.operator.plugins.get(name);
        let is_fixed =
            |key: &str| !by_operator && overrides.is_some_and(|file| file.config.contains_key(key));
        for (key, value) in &values {
            // A client may send back the whole config as it read it, so an unchanged value is allowed.
            if is_fixed(key) && resolved.config.get(key) != Some(value) {
                return Err(ErrorKind::Refused.because(format_args!(
                    "the operator file sets `{}`, and only the operator can change it",
                    excerpt(key)
                )));
            }
        }

        // Values may be private, so the log names only the keys.
        let keys = quoted_list(values.keys().take(MAX_LOGGED_KEYS).map(|key| excerpt(key)));
        let entry = LogEntry::change(Action::Configure, &self.principal, name, Some(keys));
        self.host.0.reloader.change(&entry, |settings, _| {
            check_expected(resolved, &snapshot, settings, expected)?;
            let changes = &mut settings.plugin_mut(name).config;
            let is_replaced = |key: &str| other_keys == OtherKeys::Drop || values.contains_key(key);
            changes.retain(|key, _| is_fixed(key) || !is_replaced(key));
            for (key, value) in &values {
                if !is_fixed(key) && !value.is_null() {
                    changes.insert(
                        key.clone(),
                        Change {
                            value: value.clone(),
                            by_operator,
                        },
                    );
                }
            }
            check_config(resolved, &snapshot, settings)
        })
    }
}

/// Refuses a change whose author has not seen the config that `settings` give.
fn check_expected(
    resolved: &ResolvedPlugin,
    snapshot: &Snapshot,
    settings: &Settings,
    expected: &Config,
) -> Result<(), Error> {
    let config = merged_config(&resolved.plugin, &snapshot.operator, settings).values;
    for (key, expected) in expected {
        // JavaScript writes 1.0 as 1, so numbers are compared by their value.
        if !jsonschema::json::cmp::equal(config.get(key).unwrap_or(&Value::Null), expected) {
            return Err(ErrorKind::Conflict.because(format_args!(
                "nothing was saved, since someone else has changed `{}`: look at its new value first",
                excerpt(key)
            )));
        }
    }
    Ok(())
}

/// Refuses `settings` if they give the plugin a config that breaks its schema or is too large.
fn check_config(
    resolved: &ResolvedPlugin,
    snapshot: &Snapshot,
    settings: &Settings,
) -> Result<(), Error> {
    let plugin = &resolved.plugin;
    let refuse = |cause: &str| {
        ErrorKind::Invalid.because(format_args!(
            "`{}` is unchanged, since {cause}",
            plugin.name
        ))
    };
    let config = merged_config(plugin, &snapshot.operator, settings);
    if let Some(cause) = &config.error {
        return Err(refuse(cause));
    }
    let limit = snapshot.operator.host.manifest;
    if json_len(&config.values.into()) > limit.bytes() {
        return Err(refuse(&format!("its config would be larger than {limit}")));
    }
    Ok(())
}
