//! Making a snapshot from the scan and the settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::names::Names;
use super::{
    ResolvedPlugin, Snapshot, SnapshotInputs, Tool, dependencies, exposure, operator_file,
};
use crate::backend::Plugin;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::secret::SecretSource;
use crate::config::{LocalServer, OperatorFile};
use crate::model::{FirstUse, NameKind, OwnerChanges, Owners, Status};
use crate::policy::Redactor;

/// A snapshot, and the decisions made on the way that the store should keep.
pub(crate) struct Resolution {
    pub(crate) snapshot: Snapshot,
    pub(crate) owners: OwnerChanges,
    /// The grants in the operator file that a plugin has just used for the first time.
    pub(crate) first_uses: Vec<(Name, FirstUse)>,
}

/// Makes the snapshot that follows `previous`, and brings `owners` up to date.
pub(crate) fn resolve(
    inputs: &SnapshotInputs<'_>,
    owners: &mut Owners,
    previous: &Snapshot,
) -> Resolution {
    let mut resolver = Resolver {
        inputs,
        names: Names::after(inputs.scan, owners),
        problems: inputs.scan.problems.clone(),
    };

    let mut plugins = resolver.resolve_plugins();
    let first_uses = plugins
        .iter()
        .filter_map(|(name, plugin)| Some((name.clone(), plugin.first_use()?)))
        .collect();
    resolver
        .problems
        .extend(plugins.values().filter_map(config_problem));
    resolver
        .problems
        .extend(exposure::withdraw_unsafe_rights(&mut plugins, inputs));
    let listings = plugins
        .values_mut()
        .filter_map(|plugin| plugin.resolve_listing(inputs));
    resolver.problems.extend(listings);
    resolver
        .problems
        .extend(dependencies::resolve(&mut plugins));
    let plugins: BTreeMap<_, _> = plugins
        .into_iter()
        .map(|(name, plugin)| (name, Arc::new(plugin)))
        .collect();

    let tools_by_name = resolver.resolve_tools(&plugins);
    let mut tools: Vec<_> = tools_by_name.values().cloned().collect();
    tools.sort_unstable_by(|a, b| a.name().cmp(b.name()));

    let Resolver {
        names,
        mut problems,
        ..
    } = resolver;
    let tokens = operator_file::read_tokens(inputs, &mut problems);
    problems.extend_from_slice(&inputs.operator.warnings);
    problems.extend(operator_file::unused_settings(inputs, &plugins));

    let mut snapshot = Snapshot {
        tools,
        tools_by_name,
        redactor: redactor(&plugins, inputs.operator),
        plugins,
        grants: inputs.standing_grants(),
        problems,
        operator: inputs.operator.clone(),
        tokens,
        state_lifetimes: BTreeMap::new(),
        index: Arc::default(),
    };
    snapshot.inherit_index(previous);
    Resolution {
        snapshot,
        owners: names.changes,
        first_uses,
    }
}

/// The problem of a plugin that loaded, but whose config breaks its schema.
fn config_problem(resolved: &ResolvedPlugin) -> Option<Problem> {
    let obstacle = resolved.obstacle.as_ref()?;
    if resolved.plugin.is_loaded() && obstacle.status == Status::Broken {
        resolved.problem(&obstacle.reason)
    } else {
        None
    }
}

fn redactor(
    plugins: &BTreeMap<Name, Arc<ResolvedPlugin>>,
    operator: &OperatorFile,
) -> Option<Arc<Redactor>> {
    let all_rights = plugins.values().filter_map(|plugin| plugin.rights.as_ref());
    let secrets = all_rights.flat_map(|rights| &rights.secrets);
    let sources = operator.servers.values().flat_map(LocalServer::secrets);
    let of_servers: Vec<_> = sources.flat_map(SecretSource::read).collect();
    Redactor::new(
        secrets
            .flat_map(|secret| secret.all_values())
            .chain(&of_servers),
    )
    .map(Arc::new)
}

/// Gives out the names of plugins and tools, and notes who was refused one.
struct Resolver<'a> {
    inputs: &'a SnapshotInputs<'a>,
    names: Names<'a>,
    problems: Vec<Problem>,
}

impl Resolver<'_> {
    fn resolve_plugins(&mut self) -> BTreeMap<Name, ResolvedPlugin> {
        let inputs = self.inputs;
        let mut plugins = BTreeMap::new();
        for (name, (plugin, since)) in inputs.natives {
            plugins.insert(name.clone(), ResolvedPlugin::new(plugin, *since, inputs));
        }
        for found in &inputs.scan.plugins {
            let name = &found.plugin.name;
            let Some(manifest) = &found.plugin.manifest else {
                continue;
            };
            // A server that the operator has removed must not wait for the next scan.
            if found.plugin.is_local_server() && !inputs.operator.servers.contains_key(name) {
                continue;
            }
            let native = inputs.natives.contains_key(name).then_some("a native tool");
            if let Some(owner) =
                native.or(self
                    .names
                    .other_owner(NameKind::Plugin, name, &manifest.key))
            {
                self.problems.push(Problem::error(
                    &manifest.file,
                    name_taken("plugin", name, owner),
                ));
                continue;
            }
            let since = self.names.claim(NameKind::Plugin, name, &manifest.key);
            let mut plugin = ResolvedPlugin::new(&found.plugin, since, inputs);
            plugin.stale = found.stale;
            plugin.pending_check = found.pending_check.clone();
            plugins.insert(name.clone(), plugin);
        }
        plugins
    }

    fn resolve_tools(
        &mut self,
        plugins: &BTreeMap<Name, Arc<ResolvedPlugin>>,
    ) -> HashMap<Name, Arc<Tool>> {
        // A free name goes to a native tool or a local server first, then to manifests by path, and last to a placeholder.
        let mut in_order: Vec<&Arc<ResolvedPlugin>> = plugins.values().collect();
        in_order.sort_by_key(|resolved| {
            let plugin = &resolved.plugin;
            let is_operators = plugin.manifest.is_none() || plugin.is_local_server();
            (!plugin.is_loaded(), !is_operators, &plugin.manifest)
        });

        let mut tools = HashMap::with_capacity(plugins.len());
        for resolved in in_order {
            let plugin = &resolved.plugin;
            let mut warnings = BTreeSet::new();
            let mut errors = BTreeSet::new();
            for definition in &plugin.tools {
                let name = &definition.name;
                if !self.claim_tool_name(plugin, name, &tools) {
                    continue;
                }
                let on_lowered = |key: &str, ceiling: String| {
                    warnings.insert(format!(
                        "`limits.{key}` is lowered to the operator's ceiling of {ceiling}"
                    ));
                };
                let tool = Tool::new(definition, resolved, self.inputs, on_lowered);
                errors.extend(tool.memory_shortfall());
                tools.insert(name.clone(), Arc::new(tool));
            }
            if let Some(manifest) = &plugin.manifest {
                let warnings = warnings.into_iter();
                self.problems
                    .extend(warnings.map(|message| Problem::warning(&manifest.file, message)));
                let errors = errors.into_iter();
                self.problems
                    .extend(errors.map(|message| Problem::error(&manifest.file, message)));
            }
        }
        tools
    }

    /// Says whether `plugin` may have a tool of this name.
    ///
    /// A placeholder's name is only a guess, so it neither takes a name for good nor makes a problem.
    fn claim_tool_name(
        &mut self,
        plugin: &Plugin,
        name: &Name,
        tools: &HashMap<Name, Arc<Tool>>,
    ) -> bool {
        let Some(manifest) = &plugin.manifest else {
            return true;
        };
        let in_snapshot = tools.contains_key(name).then_some("another tool");
        if let Some(owner) = self
            .names
            .other_owner(NameKind::Tool, name, &manifest.key)
            .or(in_snapshot)
        {
            if plugin.is_loaded() {
                self.problems.push(Problem::error(
                    &manifest.file,
                    match plugin.server {
                        Some(_) => format!(
                            "the tool name `{name}` belongs to {owner}: give `{}` a `prefix`",
                            plugin.name
                        ),
                        None => name_taken("tool", name, owner),
                    },
                ));
            }
            return false;
        }
        if plugin.is_loaded() {
            self.names.claim(NameKind::Tool, name, &manifest.key);
        }
        true
    }
}

fn name_taken(noun: &str, name: &Name, owner: &str) -> String {
    format!("the {noun} name `{name}` belongs to {owner}: rename this one, or remove that")
}
