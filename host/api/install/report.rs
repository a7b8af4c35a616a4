//! How a plugin stands once it has been installed, and what the operator must do next.

use std::collections::BTreeMap;

use super::Installer;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::text::shell_word;
use crate::catalog::ResolvedPlugin;
use crate::config::Release;
use crate::policy::Purpose;

/// What is known of the paths and the secrets' sources that a grant will need, by their names.
#[derive(Default)]
pub(crate) struct GrantHints {
    pub(crate) folders: BTreeMap<Name, String>,
    pub(crate) secrets: BTreeMap<Name, String>,
}

pub(crate) struct InstallReport {
    /// It is empty for a remote server.
    pub(crate) version: String,
    pub(crate) is_signed: bool,
    /// They are empty while they are unknown.
    pub(crate) tools: Vec<Name>,
    pub(crate) problems: Vec<Problem>,
    /// The command that it waits for, if it does.
    pub(crate) grant_command: Option<String>,
}

impl Installer {
    /// Loads the installed plugin `name`, as any other process now would.
    pub(crate) async fn report(&self, name: &Name, hints: &GrantHints) -> InstallReport {
        self.downloader
            .progress
            .begin(format_args!("loading `{name}`"));
        self.host.reload();
        self.host.loaded_for(name).await;
        let snapshot = self.host.snapshot();
        let resolved = snapshot.plugins.get(name);
        let release = self
            .folder
            .lock()
            .plugins
            .get(name)
            .map(|plugin| &plugin.current);
        let loaded = resolved.filter(|resolved| resolved.plugin.is_loaded());
        let manifest_file = self.folder.manifest_file(name);
        let mut problems = self.host.problems();
        problems.retain(|problem| problem.file == manifest_file);
        let waiting = resolved.filter(|resolved| resolved.rights.is_none());
        InstallReport {
            version: release.map(version_of).unwrap_or_default(),
            is_signed: release.is_some_and(|release| release.signed_by.is_some()),
            tools: loaded
                .iter()
                .flat_map(|resolved| &resolved.plugin.tools)
                .map(|tool| tool.name.clone())
                .collect(),
            problems,
            grant_command: waiting.map(|resolved| {
                self.host
                    .places()
                    .command(&self.grant_command(resolved, hints))
            }),
        }
    }

    fn grant_command(&self, resolved: &ResolvedPlugin, hints: &GrantHints) -> String {
        // This one repeats how the operator narrowed the earlier grant.
        if resolved.grant.is_some() {
            return resolved.grant_command(Purpose::SupplyMissing);
        }
        let plugin = &resolved.plugin.name;
        let asked = &resolved.plugin.request.capabilities;
        let mut command = format!("grant {plugin}");
        for name in asked.folders.keys() {
            let path = hints.folders.get(name).map_or("PATH", String::as_str);
            command += &format!(" --folder {}", shell_word(&format!("{name}={path}")));
        }
        for (name, usage) in &asked.secrets {
            if !self
                .host
                .held_secret_file(plugin, name, &usage.origin)
                .exists()
            {
                let source = hints.secrets.get(name).map_or("-", String::as_str);
                command += &format!(" --secret {}", shell_word(&format!("{name}={source}")));
            }
        }
        command
    }
}

/// A release's version, or else the start of its digest.
pub(super) fn version_of(release: &Release) -> String {
    match (&release.version, release.artifact.or(release.files)) {
        (Some(version), _) => version.to_string(),
        (None, Some(digest)) => digest.short(),
        (None, None) => String::new(),
    }
}
