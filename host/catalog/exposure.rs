//! Holding every grant to the rules of exposure, which `policy` has. This file knows which paths to protect.

use std::collections::BTreeMap;

use super::{Obstacle, ResolvedPlugin, SnapshotInputs};
use crate::base::database_url::DatabaseUrl;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::secret::SecretSource;
use crate::model::Status;
use crate::policy::{Protected, Purpose};

impl SnapshotInputs<'_> {
    /// Each way in which a grant on record would expose the host or another grant, after its plugin's name.
    pub(crate) fn exposures(&self) -> Vec<(Name, String)> {
        let protected = self.protected();
        let mut exposures = Vec::new();
        for (plugin, grant) in self.grants() {
            exposures.extend(
                protected
                    .exposures(grant)
                    .map(|reason| (plugin.clone(), reason)),
            );
        }
        exposures
    }

    fn protected(&self) -> Protected {
        let mut protected = Protected::default();
        for (label, path) in self.places.private() {
            protected.hide(label, &path);
        }
        protected.hide_process();
        protected.freeze("the manifests", &self.places.manifests);
        for folder in &self.operator.components {
            protected.freeze("the components", folder);
        }
        for token in self
            .operator
            .principals
            .values()
            .filter_map(|entry| entry.token.as_ref())
        {
            protected.hide_secret(token);
        }
        // These hold the host's own credentials, for its database and for a collector of traces.
        let for_database = self
            .places
            .database
            .iter()
            .flat_map(|_| DatabaseUrl::VARIABLES);
        for variable in for_database.chain([
            "OTEL_EXPORTER_OTLP_HEADERS",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
        ]) {
            protected.hide_secret(&SecretSource::Env(variable.to_owned()));
        }
        for server in self.operator.servers.values() {
            server
                .secrets()
                .for_each(|secret| protected.hide_secret(secret));
            // Whoever can change a local server's program or script runs outside the sandbox.
            let files = server.command.iter().map(|word| server.cwd.join(word));
            for file in files.filter(|file| file.is_file()) {
                protected.freeze("a local server's program", &file);
            }
        }
        for (plugin, grant) in self.grants() {
            protected.add_grant(plugin, grant);
        }
        protected
    }
}

/// Withdraws the rights that would expose the host or another grant, and says why.
pub(super) fn withdraw_unsafe_rights(
    plugins: &mut BTreeMap<Name, ResolvedPlugin>,
    inputs: &SnapshotInputs<'_>,
) -> Vec<Problem> {
    // Finding the protected paths reads the disk, which most hosts can spare at start.
    let mut all_rights = plugins
        .values()
        .filter_map(|plugin| plugin.rights.as_deref());
    if !all_rights.any(Protected::applies_to) {
        return Vec::new();
    }
    let mut protected = inputs.protected();
    for (name, plugin) in &*plugins {
        if let Some(rights) = &plugin.rights {
            protected.add_rights(name, rights);
        }
    }

    let mut problems = Vec::new();
    for plugin in plugins.values_mut() {
        let Some(rights) = &plugin.rights else {
            continue;
        };
        if let Err(reason) = protected.check_assets_of(rights) {
            problems.extend(plugin.problem(&reason));
            plugin.obstacle = Some(Obstacle::new(Status::Broken, reason));
            plugin.rights = None;
        } else if let Err(exposure) = protected.check_rights(rights) {
            let reason = format!("its grant is refused: {exposure}");
            problems.extend(plugin.problem(&reason));
            let command = plugin.grant_command(Purpose::ChooseOtherFolders);
            plugin.obstacle = Some(Obstacle::needs_grant(reason, command));
            plugin.rights = None;
        }
    }
    problems
}
