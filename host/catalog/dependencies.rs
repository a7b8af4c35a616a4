//! Stopping the plugins whose dependencies are missing, mismatched, unavailable or in a cycle.

use std::collections::{BTreeMap, BTreeSet};

use super::{Obstacle, ResolvedPlugin};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::model::{Dependency, Status};
use crate::policy::Reach;

/// How many plugins the message about a cycle names.
const MAX_CYCLE_SHOWN: usize = 32;

type Plugins = BTreeMap<Name, ResolvedPlugin>;

/// Stops each plugin whose dependencies cannot serve it, and passes risk up from those that can.
pub(super) fn resolve(plugins: &mut Plugins) -> Vec<Problem> {
    let mut problems = Vec::new();
    let callers = plugins
        .values()
        .filter(|resolved| !resolved.plugin.dependencies.is_empty());
    let mut pending: BTreeSet<Name> = callers
        .map(|resolved| resolved.plugin.name.clone())
        .collect();

    // Dependencies are resolved before their callers. What is left over is in a cycle, or behind one.
    loop {
        let is_ready = |name: &&Name| pending_dependency(&plugins[*name], &pending).is_none();
        let ready: Vec<Name> = pending.iter().filter(is_ready).cloned().collect();
        if ready.is_empty() {
            break;
        }
        for name in ready {
            problems.extend(resolve_one(plugins, &name));
            pending.remove(&name);
        }
    }
    for name in &pending {
        let obstacle = cycle_obstacle(name, plugins, &pending);
        if let Some(caller) = plugins.get_mut(name) {
            problems.extend(stop(caller, obstacle));
        }
    }
    problems
}

/// Resolves a plugin all of whose dependencies are resolved or absent.
fn resolve_one(plugins: &mut Plugins, name: &Name) -> Option<Problem> {
    let wanted = &plugins[name].plugin.dependencies;
    let unmet = wanted
        .iter()
        .find_map(|dependency| why_unmet(dependency, plugins));
    let present = || {
        wanted
            .iter()
            .filter_map(|dependency| plugins.get(&dependency.name))
    };
    let inherited_reach = present()
        .map(ResolvedPlugin::reach)
        .fold(Reach::default(), Reach::calling);
    let inherited_obstacle = present().find_map(obstacle_for_callers);

    let caller = plugins.get_mut(name)?;
    caller.inherited_reach = inherited_reach;
    if let Some(reason) = unmet {
        return stop(caller, Obstacle::new(Status::MissingDependency, reason));
    }
    // This is no problem of the caller's manifest, so it is not reported as one.
    if caller.obstacle.is_none() {
        caller.obstacle = inherited_obstacle;
    }
    None
}

/// Why the plugin that `wanted` names is absent or will not do.
fn why_unmet(wanted: &Dependency, plugins: &Plugins) -> Option<String> {
    let Some(found) = plugins.get(&wanted.name) else {
        return Some(format!(
            "its dependency `{wanted}` is not installed: add it to the manifests folder"
        ));
    };
    let range = wanted.range.as_ref()?;
    let Some(version) = &found.plugin.about.version else {
        return Some(format!(
            "it needs `{wanted}`, and the installed one has no `version`: give it one"
        ));
    };
    if version
        .semver()
        .is_some_and(|version| range.matches(&version))
    {
        return None;
    }
    Some(format!(
        "it needs `{wanted}`, and version {version} is installed: update one of them"
    ))
}

/// A dependency's obstacle stops its callers too, unless it is only loading, since a call waits for that.
fn obstacle_for_callers(dependency: &ResolvedPlugin) -> Option<Obstacle> {
    let obstacle = dependency
        .obstacle
        .as_ref()
        .filter(|_| !dependency.is_loading())?;
    Some(Obstacle {
        status: Status::MissingDependency,
        reason: format!("its dependency `{}` is unavailable", dependency.plugin.name),
        command: obstacle.command.clone(),
    })
}

/// The obstacle of a plugin that is in a cycle, or that depends on one that is.
fn cycle_obstacle(name: &Name, plugins: &Plugins, pending: &BTreeSet<Name>) -> Obstacle {
    let mut path: Vec<&str> = vec![name];
    let mut current = name;
    while let Some(next) = pending_dependency(&plugins[current], pending) {
        let closes_cycle = path.contains(&&**next);
        path.push(next);
        current = next;
        if closes_cycle || path.len() > MAX_CYCLE_SHOWN {
            break;
        }
    }
    let status = if current == name {
        Status::Broken
    } else {
        Status::MissingDependency
    };
    let reason = format!(
        "its dependencies form a cycle ({}): remove one of them",
        path.join(" -> ")
    );
    Obstacle::new(status, reason)
}

fn pending_dependency<'a>(
    caller: &ResolvedPlugin,
    pending: &'a BTreeSet<Name>,
) -> Option<&'a Name> {
    caller
        .plugin
        .dependencies
        .iter()
        .find_map(|dependency| pending.get(&dependency.name))
}

/// Reports `obstacle` as a problem. A plugin that did not load keeps the obstacle that says so.
fn stop(caller: &mut ResolvedPlugin, obstacle: Obstacle) -> Option<Problem> {
    let problem = caller.problem(&obstacle.reason);
    if caller.plugin.is_loaded() {
        caller.obstacle = Some(obstacle);
    }
    problem
}
