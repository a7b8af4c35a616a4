//! Granting and revoking what plugins ask for.
//!
//! Only the operator can do this, so it is on [`Host`] and not on [`Access`](super::Access), and no
//! network front end reaches it.

use super::Host;
use super::errors::{find_plugin, locked};
use crate::backend::LoadState;
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::catalog::SnapshotInputs;
use crate::model::{Action, Grant, GrantOptions, LogEntry, Principal, Settings};

/// The most terms of a grant that its log entry names.
const MAX_LOGGED_TERMS: usize = 32;

/// A grant that has been checked but not made, for the operator to look over.
///
/// [`Host::accept_grant`] grants exactly this, so a manifest that asks for more in the meantime
/// gains nothing.
#[derive(Debug)]
#[must_use]
pub struct GrantPreview {
    pub(crate) plugin: Name,
    /// Its `asked` is the plugin's request at the time of the preview.
    pub(crate) grant: Grant,
    /// The grant on record that this one would replace.
    pub(crate) last: Option<Grant>,
    pub(crate) changes: Vec<String>,
}

impl GrantPreview {
    /// The plugin's name.
    pub fn plugin(&self) -> &str {
        &self.plugin
    }

    /// What the plugin would be allowed, in plain words. They quote its manifest, which is untrusted.
    pub fn terms(&self) -> Vec<String> {
        self.grant.terms()
    }

    /// How the plugin has changed since its last grant, in plain words.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// Puts the grant in `settings`. Fails if the grant exposes something that must stay protected,
    /// or makes another plugin's grant do so.
    fn apply(&self, settings: &mut Settings, inputs: &SnapshotInputs<'_>) -> Result<(), Error> {
        let exposures = |settings: &Settings| {
            SnapshotInputs {
                settings,
                ..*inputs
            }
            .exposures()
        };
        let before = exposures(settings);
        settings.plugin_mut(&self.plugin).grant = Some(self.grant.clone());

        for exposure in exposures(settings) {
            let (plugin, reason) = &exposure;
            let cause = if *plugin == self.plugin {
                reason.to_string()
            } else if !before.contains(&exposure) {
                format!("for `{plugin}`, {reason}")
            } else {
                continue;
            };
            return Err(
                ErrorKind::Refused.because(format_args!("cannot grant `{}`: {cause}", self.plugin))
            );
        }
        Ok(())
    }
}

impl Host {
    /// Grants a plugin what its manifest now asks for.
    ///
    /// It is refused if it would expose the host's own files, a secret, or another grant's folder.
    pub fn grant(&self, plugin: &str, options: &GrantOptions) -> Result<(), Error> {
        self.accept_grant(self.preview_grant(plugin, options)?)
    }

    /// Works out and checks what [`Self::grant`] would grant, and changes nothing.
    pub fn preview_grant(
        &self,
        plugin: &str,
        options: &GrantOptions,
    ) -> Result<GrantPreview, Error> {
        let snapshot = self.snapshot();
        let resolved = find_plugin(&snapshot, plugin)?;
        let plugin = &resolved.plugin;
        let refuse = |cause: &str| {
            ErrorKind::Invalid.because(format_args!("cannot grant `{}`: {cause}", plugin.name))
        };
        match &plugin.state {
            LoadState::Broken(reason) => return Err(refuse(reason)),
            // A server may need its grant to say what its tools are.
            LoadState::Loading(_) if plugin.server.is_none() => {
                return Err(refuse("it is still loading"));
            }
            _ => {}
        }
        let manifest = match &plugin.manifest {
            Some(manifest) if !plugin.request.is_empty() => &manifest.key,
            _ => return Err(refuse("it asks for nothing, and works as it is")),
        };

        if *options == GrantOptions::new()
            && let Some(restoration) = self.preview_restoration(&plugin.name)
        {
            return Ok(restoration);
        }

        let last = resolved.grant.clone();
        let grant = self
            .with_held_secrets(resolved, options)
            .grant(&plugin.request, manifest, plugin.digest(), last.as_ref())
            .map_err(|cause| refuse(&cause))?;
        let changes = last
            .iter()
            .flat_map(|last| last.shortfalls(manifest, plugin.digest(), &plugin.request))
            .collect();
        let preview = GrantPreview {
            plugin: plugin.name.clone(),
            grant,
            last,
            changes,
        };
        // Applying it to a copy of the settings finds out whether it would be refused.
        self.0
            .reloader
            .with_inputs(|inputs| preview.apply(&mut inputs.settings.clone(), inputs))?;
        Ok(preview)
    }

    /// Makes exactly the grant that was previewed. It is checked for exposure again.
    pub fn accept_grant(&self, preview: GrantPreview) -> Result<(), Error> {
        let plugin = &preview.plugin;
        let mut terms = preview.terms();
        terms.truncate(MAX_LOGGED_TERMS);
        let entry = LogEntry::change(
            Action::Grant,
            &Principal::operator(),
            plugin,
            Some(terms.join("; ")),
        );
        self.change_grants(&entry, |settings, inputs| {
            if !inputs.operator.locked {
                return preview.apply(settings, inputs);
            }
            // Under a lock, granting can only lift a revocation, which brings back the file's own grant.
            // The operator must have been shown exactly that one.
            match revoked_grant_in_file(plugin, settings, inputs) {
                Some(written) if *written == preview.grant => {
                    settings.plugin_mut(plugin).revoked = false;
                    Ok(())
                }
                Some(_) => Err(locked(&format!(
                    "run `toolbay grant {plugin}` with no choices to restore its grant as it is written, or change that grant"
                ))),
                None => Err(locked(&format!("put what `toolbay grant {plugin} --print` writes"))),
            }
        })
    }

    /// Takes back a plugin's grant, even one in the operator file, until it is granted again.
    ///
    /// The plugin's running calls are stopped, and those that wait do not start.
    pub fn revoke(&self, plugin: &str) -> Result<(), Error> {
        let snapshot = self.snapshot();
        if snapshot.operator.locked {
            return Err(locked(&format!("disable `{plugin}`, or remove its grant")));
        }
        let entry = LogEntry::change(Action::Revoke, &Principal::operator(), plugin, None);
        self.change_grants(&entry, |settings, _| {
            // A grant outlives its manifest, and can be revoked without it.
            let mut on_record = settings
                .plugins
                .keys()
                .chain(snapshot.operator.plugins.keys());
            let name = match on_record.find(|name| ***name == *plugin) {
                Some(name) => name.clone(),
                None => find_plugin(&snapshot, plugin)?.plugin.name.clone(),
            };
            let changes = settings.plugin_mut(&name);
            changes.grant = None;
            changes.revoked = true;
            changes.revocations += 1;
            Ok(())
        })
    }

    /// What `grant` restores under a lock, if the plugin's grant in the operator file has been revoked.
    fn preview_restoration(&self, plugin: &Name) -> Option<GrantPreview> {
        let grant = self.0.reloader.with_inputs(|inputs| {
            let written = revoked_grant_in_file(plugin, inputs.settings, inputs);
            written.filter(|_| inputs.operator.locked).cloned()
        })?;
        Some(GrantPreview {
            plugin: plugin.clone(),
            grant,
            last: None,
            changes: Vec::new(),
        })
    }
}

/// The plugin's grant in the operator file, if a revocation keeps it from counting.
fn revoked_grant_in_file<'a>(
    plugin: &Name,
    settings: &Settings,
    inputs: &SnapshotInputs<'a>,
) -> Option<&'a Grant> {
    let written = inputs.operator.plugins.get(plugin)?.grant.as_ref()?;
    settings.plugins.get(plugin)?.revoked.then_some(written)
}
