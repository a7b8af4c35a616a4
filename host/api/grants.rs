//! Granting and revoking. No front end but the CLI reaches these.

use super::Host;
use super::admin::{installed, locked};
use crate::backend::Body;
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::catalog::SnapshotInputs;
use crate::model::{Action, Grant, GrantOptions, LogEntry, Principal, Settings};

/// A grant that is safe to make, for the operator to look over.
#[derive(Debug)]
pub(crate) struct Proposal {
    pub(crate) plugin: Name,
    /// Its `asked` is the request as it was shown, so an update that slips in before the yes gains nothing.
    pub(crate) grant: Grant,
    /// The grant on record that it would replace.
    pub(crate) last: Option<Grant>,
    /// What has changed since that grant, in plain words.
    pub(crate) changes: Vec<String>,
}

impl Host {
    /// Grants a plugin what its manifest now asks for.
    ///
    /// It is refused if it would expose the host's own files, a secret, or another grant's folder.
    pub fn grant(&self, plugin: &str, options: &GrantOptions) -> Result<(), Error> {
        self.accept(self.propose(plugin, options)?)
    }

    /// Takes back a plugin's grant, even one in the operator file, until it is granted again.
    pub fn revoke(&self, plugin: &str) -> Result<(), Error> {
        let snapshot = self.snapshot();
        if snapshot.operator.locked {
            return Err(locked(&format!("disable `{plugin}`, or remove its grant")));
        }
        // A grant outlives its manifest, and can be revoked without it.
        let known = installed(&snapshot, plugin).map(|installed| installed.plugin.name.clone());
        let entry = LogEntry::change(Action::Revoke, &Principal::operator(), plugin, None);
        self.0.reloader.change(&entry, |settings, _| {
            let recorded = settings
                .plugins
                .get_key_value(plugin)
                .map(|(name, _)| name.clone());
            let changes = settings.plugin_mut(&recorded.map_or(known, Ok)?);
            (changes.grant, changes.revoked) = (None, true);
            Ok(())
        })
    }

    pub(crate) fn propose(&self, plugin: &str, options: &GrantOptions) -> Result<Proposal, Error> {
        let snapshot = self.snapshot();
        let installed = installed(&snapshot, plugin)?;
        let (plugin, last) = (&installed.plugin, installed.grant.clone());
        let refuse = |cause: &str| {
            ErrorKind::Invalid.because(format_args!("cannot grant `{}`: {cause}", plugin.name))
        };
        let manifest = match (&plugin.body, &plugin.manifest) {
            (Body::Broken(reason), _) => return Err(refuse(reason)),
            (Body::Loading(_), _) => return Err(refuse("it is still loading")),
            (_, Some(manifest)) if !plugin.request.is_empty() => &manifest.key,
            _ => return Err(refuse("it asks for nothing, and works as it is")),
        };

        let grant = options.grant(&plugin.request, manifest, plugin.digest(), last.as_ref());
        let grant = grant.map_err(|cause| refuse(&cause))?;
        let changes = last
            .iter()
            .flat_map(|last| last.shortfalls(manifest, plugin.digest(), &plugin.request));
        let proposal = Proposal {
            plugin: plugin.name.clone(),
            grant,
            changes: changes.collect(),
            last,
        };
        self.0
            .reloader
            .with_inputs(|inputs| proposal.apply(&mut inputs.settings.clone(), inputs))?;
        Ok(proposal)
    }

    pub(crate) fn accept(&self, proposal: Proposal) -> Result<(), Error> {
        let message = proposal
            .grant
            .terms()
            .into_iter()
            .take(32)
            .collect::<Vec<_>>()
            .join("; ");
        let entry = LogEntry::change(
            Action::Grant,
            &Principal::operator(),
            &proposal.plugin,
            Some(message),
        );
        self.0.reloader.change(&entry, |settings, inputs| {
            if !inputs.operator.locked {
                return proposal.apply(settings, inputs);
            }
            // Lifting a revocation restores what the file decides, which is all that a lock allows.
            let changes = settings.plugin_mut(&proposal.plugin);
            if !std::mem::take(&mut changes.revoked) {
                return Err(locked(&format!(
                    "put what `toolbay grant {} --print` writes",
                    proposal.plugin
                )));
            }
            Ok(())
        })
    }
}

impl Proposal {
    /// Puts the grant in `settings`, unless it would bring about an exposure that is not there already.
    fn apply(&self, settings: &mut Settings, inputs: &SnapshotInputs<'_>) -> Result<(), Error> {
        let before = SnapshotInputs {
            settings,
            ..*inputs
        }
        .exposures();
        settings.plugin_mut(&self.plugin).grant = Some(self.grant.clone());
        let after = SnapshotInputs {
            settings,
            ..*inputs
        }
        .exposures();
        match after
            .iter()
            .find(|exposure| exposure.0 == self.plugin || !before.contains(exposure))
        {
            Some((plugin, reason)) => {
                let whose = if *plugin == self.plugin {
                    String::new()
                } else {
                    format!("for `{plugin}`, ")
                };
                Err(ErrorKind::Refused.because(format_args!(
                    "cannot grant `{}`: {whose}{reason}",
                    self.plugin
                )))
            }
            None => Ok(()),
        }
    }
}
