//! Making a snapshot from the scan and the settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::names::Names;
use super::{ResolvedPlugin, Snapshot, Tool, dependencies, plugin};
use crate::backend::Plugin;
use crate::base::digest::Digest;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::paths::resolved;
use crate::base::places::Places;
use crate::base::text::near;
use crate::catalog::Scan;
use crate::config::OperatorFile;
use crate::model::{
    BoundFolders, FirstUse, FolderAccess, Grant, NameKind, OwnerChanges, Owners, Principal,
    Settings, Status,
};
use crate::policy::{Protected, Redactor};

/// All that a snapshot depends on, but for the values of secrets and variables.
pub(crate) struct SnapshotInputs<'a> {
    pub(crate) places: &'a Places,
    pub(crate) scan: &'a Scan,
    pub(crate) natives: &'a BTreeMap<Name, (Arc<Plugin>, Timestamp)>,
    pub(crate) operator: &'a Arc<OperatorFile>,
    pub(crate) settings: &'a Settings,
    pub(crate) folders: &'a BoundFolders,
    /// Overrides every tool's `deferred`.
    pub(crate) defer: Option<bool>,
}

impl SnapshotInputs<'_> {
    /// Every grant on record, whether or not it is in use.
    fn grants(&self) -> impl Iterator<Item = (&Name, &Grant)> {
        let changes = &self.settings.plugins;
        let replaced = |name: &Name| {
            changes
                .get(name)
                .is_some_and(|c| c.revoked || (c.grant.is_some() && !self.operator.locked))
        };
        let written = self
            .operator
            .plugins
            .iter()
            .filter(move |(name, _)| !replaced(name));
        let made = changes.iter().filter(|_| !self.operator.locked);
        (written.filter_map(|(name, policy)| Some((name, policy.grant.as_ref()?))))
            .chain(made.filter_map(|(name, changes)| Some((name, changes.grant.as_ref()?))))
    }

    pub(crate) fn protected(&self) -> Protected {
        Protected::new(
            self.places,
            self.operator,
            self.grants().map(|(_, grant)| grant),
        )
    }

    pub(super) fn writable_roots(&self) -> Vec<(Name, PathBuf)> {
        let folders = self
            .grants()
            .flat_map(|(name, grant)| grant.folders.values().map(move |f| (name, f)));
        let writable = folders.filter(|(_, folder)| folder.access == FolderAccess::Write);
        writable
            .filter_map(|(name, folder)| Some((name.clone(), resolved(folder.path.as_ref()?))))
            .collect()
    }

    /// Each way in which a grant on record would expose the host or another grant, with its plugin.
    pub(crate) fn exposures(&self) -> Vec<(Name, String)> {
        let (protected, writable) = (self.protected(), self.writable_roots());
        let mut exposures = Vec::new();
        for (plugin, grant) in self.grants() {
            let variables = grant
                .env
                .iter()
                .map(|variable| protected.check_variable(variable));
            let folders = grant.folders.iter().map(|(name, folder)| {
                let Some(path) = &folder.path else {
                    return Ok(());
                };
                protected.check_folder(name, &resolved(path), folder.access)?;
                Protected::check_root(
                    name,
                    path,
                    writable.iter().map(|(name, root)| (name, &**root)),
                )
            });
            exposures.extend(
                variables
                    .chain(folders)
                    .filter_map(|check| Some((plugin.clone(), check.err()?))),
            );
        }
        exposures
    }
}

/// A snapshot, and what making it settled for good.
pub(crate) struct Resolution {
    pub(crate) snapshot: Snapshot,
    pub(crate) owners: OwnerChanges,
    pub(crate) first_uses: Vec<(Name, FirstUse)>,
}

pub(crate) fn resolve(
    inputs: &SnapshotInputs<'_>,
    owners: &mut Owners,
    previous: &Snapshot,
) -> Resolution {
    let mut problems = inputs.scan.problems.clone();
    let mut names = Names::after(inputs.scan, owners);

    let mut plugins = install_all(inputs, &mut names, &mut problems);
    let first_uses = plugins
        .iter()
        .filter_map(|(name, installed)| Some((name.clone(), installed.first_use()?)));
    let first_uses = first_uses.collect();
    let misconfigured = plugins
        .values()
        .filter(|installed| installed.plugin.is_loaded())
        .filter_map(|installed| {
            installed.problem(
                &installed
                    .obstacle
                    .as_ref()
                    .filter(|o| o.status == Status::Broken)?
                    .reason,
            )
        });
    problems.extend(misconfigured);
    problems.extend(plugin::withdraw_unsafe_rights(&mut plugins, inputs));
    problems.extend(dependencies::settle(&mut plugins));
    let plugins: BTreeMap<_, _> = plugins
        .into_iter()
        .map(|(name, installed)| (name, Arc::new(installed)))
        .collect();

    let by_name = tools_of(&plugins, inputs, &mut names, &mut problems);
    let mut tools: Vec<_> = by_name.values().cloned().collect();
    tools.sort_unstable_by(|a, b| a.name().cmp(b.name()));

    let rights = plugins
        .values()
        .filter_map(|installed| installed.rights.as_ref());
    let redactor = Redactor::new(
        rights
            .flat_map(|rights| &rights.network.secrets)
            .map(|secret| &secret.value),
    );
    let tokens = tokens(inputs, &mut problems);
    problems.extend(idle_settings(inputs, &plugins));

    let (operator, redactor, index) = (
        inputs.operator.clone(),
        redactor.map(Arc::new),
        Arc::default(),
    );
    let mut snapshot = Snapshot {
        tools,
        by_name,
        plugins,
        problems,
        operator,
        tokens,
        redactor,
        index,
    };
    snapshot.inherit_index(previous);
    Resolution {
        snapshot,
        owners: names.changes,
        first_uses,
    }
}

fn taken(what: &str, name: &Name, owner: &str) -> String {
    format!("the {what} name `{name}` belongs to {owner}: rename this one, or remove that")
}

fn install_all(
    inputs: &SnapshotInputs<'_>,
    names: &mut Names<'_>,
    problems: &mut Vec<Problem>,
) -> BTreeMap<Name, ResolvedPlugin> {
    let natives = inputs.natives.iter();
    let mut plugins: BTreeMap<_, _> = natives
        .map(|(name, (plugin, since))| {
            (
                name.clone(),
                ResolvedPlugin::new(plugin, false, *since, inputs),
            )
        })
        .collect();
    for found in &inputs.scan.plugins {
        let (name, Some(manifest)) = (&found.plugin.name, &found.plugin.manifest) else {
            continue;
        };
        let native = inputs.natives.contains_key(name).then_some("a native tool");
        if let Some(owner) = native.or(names.rival(NameKind::Plugin, name, &manifest.key)) {
            problems.push(Problem::error(&manifest.file, taken("plugin", name, owner)));
            continue;
        }
        let since = names.claim(NameKind::Plugin, name, &manifest.key);
        plugins.insert(
            name.clone(),
            ResolvedPlugin::new(&found.plugin, found.stale, since, inputs),
        );
    }
    plugins
}

fn tools_of(
    plugins: &BTreeMap<Name, Arc<ResolvedPlugin>>,
    inputs: &SnapshotInputs<'_>,
    names: &mut Names<'_>,
    problems: &mut Vec<Problem>,
) -> HashMap<Name, Arc<Tool>> {
    // Native tools, then manifests by path, then the placeholders of plugins whose tools are not known.
    let mut in_order: Vec<&Arc<ResolvedPlugin>> = plugins.values().collect();
    in_order.sort_by_key(|installed| (!installed.plugin.is_loaded(), &installed.plugin.manifest));

    let mut tools = HashMap::with_capacity(plugins.len());
    for installed in in_order {
        let plugin = &installed.plugin;
        let mut clamped = BTreeSet::new();
        for definition in &plugin.tools {
            let name = &definition.name;
            if let Some(manifest) = &plugin.manifest {
                let other = tools.contains_key(name).then_some("another tool");
                match (
                    names.rival(NameKind::Tool, name, &manifest.key).or(other),
                    plugin.is_loaded(),
                ) {
                    (Some(owner), true) => {
                        problems.push(Problem::error(&manifest.file, taken("tool", name, owner)));
                        continue;
                    }
                    (Some(_), false) => continue,
                    (None, true) => _ = names.claim(NameKind::Tool, name, &manifest.key),
                    (None, false) => {}
                }
            }
            let lowered = |key: &str, ceiling: String| {
                clamped.insert(format!(
                    "`limits.{key}` is lowered to the operator's ceiling of {ceiling}"
                ));
            };
            tools.insert(
                name.clone(),
                Arc::new(Tool::new(definition, installed, inputs, lowered)),
            );
        }
        if let Some(manifest) = &plugin.manifest {
            problems.extend(
                clamped
                    .into_iter()
                    .map(|message| Problem::warning(&manifest.file, message)),
            );
        }
    }
    tools
}

/// The tokens that can be read, and that name one principal each.
fn tokens(inputs: &SnapshotInputs<'_>, problems: &mut Vec<Problem>) -> Vec<(Digest, Principal)> {
    let mut warn = |name: &str, cause: &str| {
        let message = format!("`{name}` cannot sign in over HTTP with its token: {cause}");
        problems.extend(
            inputs
                .places
                .config
                .as_ref()
                .map(|file| Problem::warning(file, message)),
        );
    };
    let mut readable = Vec::new();
    for (name, entry) in &inputs.operator.principals {
        match entry.token.as_ref().map(|source| source.read()) {
            Some(Ok(token)) => {
                let digest = Digest::of(token.expose());
                readable.extend(
                    inputs
                        .operator
                        .principal(name)
                        .map(|principal| (digest, principal)),
                );
            }
            Some(Err(cause)) => warn(name, &cause),
            None => {}
        }
    }
    let is_own = |token: &Digest| readable.iter().filter(|(other, _)| other == token).count() == 1;
    let (own, shared): (Vec<_>, Vec<_>) = readable
        .iter()
        .cloned()
        .partition(|(token, _)| is_own(token));
    for (_, principal) in shared {
        warn(
            principal.name(),
            "another principal has the same one; give each its own",
        );
    }
    own
}

/// Warnings for settings that apply to nothing, since a slip in a name would leave a restriction off.
fn idle_settings(
    inputs: &SnapshotInputs<'_>,
    plugins: &BTreeMap<Name, Arc<ResolvedPlugin>>,
) -> Vec<Problem> {
    let Some(file) = &inputs.places.config else {
        return Vec::new();
    };
    let idle = |key: String, what: &str, nearest: Vec<&str>| {
        let hint = nearest
            .first()
            .map(|name| format!("; did you mean `{name}`?"))
            .unwrap_or_default();
        Problem::warning(file, format!("`{key}`: there is no such {what}{hint}"))
    };
    let mut problems = Vec::new();
    for (name, policy) in &inputs.operator.plugins {
        let Some(installed) = plugins.get(name) else {
            problems.push(idle(
                format!("plugins.{name}"),
                "plugin",
                near(name, plugins.keys().map(|n| &**n)),
            ));
            continue;
        };
        let known = &installed.plugin.request.tools;
        for tool in policy
            .tools
            .keys()
            .filter(|tool| installed.plugin.is_loaded() && !known.contains_key(*tool))
        {
            let nearest = near(tool, known.keys().map(|name| &**name));
            problems.push(idle(
                format!("plugins.{name}.tools.{tool}"),
                "tool",
                nearest,
            ));
        }
    }
    problems
}
