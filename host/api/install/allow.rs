//! Letting a plugin with a drafted manifest reach one more origin.

use super::{Installer, cannot};
use crate::api::errors::{find_plugin, locked};
use crate::api::{GrantPreview, Host};
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::text::shell_word;
use crate::config::{LockFile, LockedPlugin};
use crate::install::DraftChoices;
use crate::model::{Diagnostics, Grant};
use crate::policy::Purpose;

/// The grant and the manifest that a yes would bring about. Neither has changed yet.
pub(crate) struct AllowPreview {
    pub(crate) grant: GrantPreview,
    name: Name,
    plugin: LockedPlugin,
}

impl Installer {
    /// Works out the grant in force, with `origin` added and all else as it is.
    pub(crate) async fn preview_allow(
        &self,
        name: &str,
        origin: &Origin,
    ) -> Result<AllowPreview, Error> {
        let snapshot = self.host.snapshot();
        find_plugin(&snapshot, name)?;
        if !self.folder.lock().is_drafted(name) {
            return Err(ErrorKind::Invalid.because(format_args!(
                "the manifest of `{name}` is its author's, and only a drafted one can be added to: \
                 it must list the origin under `capabilities.http`"
            )));
        }
        if snapshot.operator.locked {
            return Err(locked(&format!(
                "add the origin to the manifest of `{name}`, and to its grant"
            )));
        }
        let (name, locked) = self.locked(name)?;
        let mut plugin = self
            .folder
            .with_edits(&name, locked)
            .map_err(cannot("change", &name))?;
        origin_choice(origin).add_to(&mut plugin.draft);

        self.host.loaded_for(&name).await;
        let snapshot = self.host.snapshot();
        let resolved = find_plugin(&snapshot, &name)?;
        let mut request = resolved.plugin.request.clone();
        let manifest = format!("{name}.yaml");
        let holds = |grant: &&Grant| {
            grant
                .shortfalls(&manifest, resolved.plugin.digest(), &request)
                .is_empty()
        };
        let last = resolved.grant.as_ref().filter(holds).cloned();
        // A yes to one origin must not grant all else that the plugin asks for.
        if last.is_none() && !request.is_empty() {
            let command = self
                .host
                .places()
                .command(&resolved.grant_command(Purpose::SupplyMissing));
            return Err(ErrorKind::Invalid.because(format_args!(
                "`{name}` has no grant to add to: first run `{command}`"
            )));
        }

        let pattern = OriginPattern::Exact(origin.clone());
        let mut grant = last.clone().unwrap_or_default();
        for origins in [&mut grant.http, &mut request.capabilities.http] {
            if !origins.contains(&pattern) {
                origins.push(pattern.clone());
            }
        }
        grant.manifest = Some(manifest);
        grant.asked = Some(request);
        let grant = GrantPreview {
            plugin: name.clone(),
            grant,
            last,
            changes: Vec::new(),
        };
        Ok(AllowPreview {
            grant,
            name,
            plugin,
        })
    }

    /// The grant comes first. It also holds for the old manifest, so the plugin serves throughout.
    pub(crate) async fn accept_allow(&mut self, preview: AllowPreview) -> Result<(), Error> {
        let AllowPreview {
            grant,
            name,
            plugin,
        } = preview;
        self.host.accept_grant(grant)?;
        let committed = self.folder.commit(&name, plugin, None).await;
        committed.map(drop).map_err(cannot("change", &name))
    }
}

pub(super) fn origin_choice(origin: &Origin) -> DraftChoices {
    DraftChoices {
        http: vec![OriginPattern::Exact(origin.clone())],
        ..DraftChoices::default()
    }
}

impl Host {
    /// The `allow` commands for what a call of `tool` was denied and is still not asked for.
    ///
    /// The plugin chose these origins. So the commands are for the operator's eyes, and never part of a result,
    /// which a model would read and might act on.
    pub(crate) fn allow_commands(&self, tool: &str, diagnostics: &Diagnostics) -> Vec<String> {
        let snapshot = self.snapshot();
        let Some(tool) = snapshot
            .tool(tool)
            .filter(|_| !diagnostics.unasked_origins.is_empty())
        else {
            return Vec::new();
        };
        let plugin = &tool.resolved.plugin;
        if !LockFile::read(&self.places().manifests).is_ok_and(|lock| lock.is_drafted(&plugin.name))
        {
            return Vec::new();
        }
        let asked = &plugin.request.capabilities.http;
        let origins = diagnostics
            .unasked_origins
            .iter()
            .filter_map(|origin| origin.parse::<Origin>().ok());
        origins
            .filter(|origin| !asked.iter().any(|pattern| pattern.matches(origin)))
            .map(|origin| format!("allow {} {}", plugin.name, shell_word(&origin.to_string())))
            .map(|words| self.places().command(&words))
            .collect()
    }
}
