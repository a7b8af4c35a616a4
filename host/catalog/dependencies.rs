//! Missing, mismatched and cyclic dependencies.

use std::collections::{BTreeMap, BTreeSet};

use super::{Obstacle, ResolvedPlugin};
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::model::{Dependency, Risk, Status};

/// Stops each plugin whose dependencies cannot serve it, and passes risk up to those that call.
pub(super) fn settle(plugins: &mut BTreeMap<Name, ResolvedPlugin>) -> Vec<Problem> {
    let mut problems = Vec::new();
    let callers = plugins
        .iter()
        .filter(|(_, installed)| !installed.plugin.dependencies.is_empty());
    let mut unsettled: BTreeSet<Name> = callers.map(|(name, _)| name.clone()).collect();

    // Dependencies before their callers. What is left over is in a cycle, or behind one.
    loop {
        let settleable = unsettled
            .iter()
            .filter(|name| waits_for(&plugins[*name], &unsettled).is_none());
        let settleable: Vec<Name> = settleable.cloned().collect();
        if settleable.is_empty() {
            break;
        }
        for name in settleable {
            unsettled.remove(&name);
            let dependencies = &plugins[&name].plugin.dependencies;
            let absent = dependencies
                .iter()
                .find_map(|wanted| absence(wanted, plugins.get(&wanted.name)));
            let present = || {
                dependencies
                    .iter()
                    .filter_map(|wanted| plugins.get(&wanted.name))
            };
            let risk = present()
                .map(|called| called.reach().risk(false))
                .max()
                .unwrap_or(Risk::Low);
            let stopped = present().find_map(|called| {
                let obstacle = called.obstacle.as_ref().filter(|_| !called.is_loading())?;
                let reason = format!("its dependency `{}` is unavailable", called.plugin.name);
                Some(Obstacle {
                    status: Status::MissingDependency,
                    reason,
                    command: obstacle.command.clone(),
                })
            });

            let Some(installed) = plugins.get_mut(&name) else {
                continue;
            };
            installed.inherited_risk = risk;
            if let Some(reason) = absent {
                problems.extend(installed.problem(&reason));
                stop(installed, Status::MissingDependency, reason);
            } else if installed.obstacle.is_none() {
                installed.obstacle = stopped;
            }
        }
    }

    for name in &unsettled {
        let mut trail = vec![name];
        while let Some(next) = waits_for(&plugins[trail[trail.len() - 1]], &unsettled) {
            let repeats = trail.contains(&next);
            trail.push(next);
            if repeats || trail.len() > 32 {
                break;
            }
        }
        let status = if trail.last() == Some(&name) {
            Status::Broken
        } else {
            Status::MissingDependency
        };
        let trail: Vec<&str> = trail.into_iter().map(|name| &**name).collect();
        let reason = format!(
            "its dependencies form a cycle ({}): remove one of them",
            trail.join(" -> ")
        );
        if let Some(installed) = plugins.get_mut(name) {
            problems.extend(installed.problem(&reason));
            stop(installed, status, reason);
        }
    }
    problems
}

fn stop(installed: &mut ResolvedPlugin, status: Status, reason: String) {
    if installed.plugin.is_loaded() {
        installed.obstacle = Some(Obstacle {
            status,
            ..Obstacle::broken(reason)
        });
    }
}

fn waits_for<'a>(installed: &ResolvedPlugin, unsettled: &'a BTreeSet<Name>) -> Option<&'a Name> {
    installed
        .plugin
        .dependencies
        .iter()
        .find_map(|wanted| unsettled.get(&wanted.name))
}

fn absence(wanted: &Dependency, found: Option<&ResolvedPlugin>) -> Option<String> {
    let Some(found) = found else {
        return Some(format!(
            "its dependency `{wanted}` is not installed: add it to the manifests folder"
        ));
    };
    let range = wanted.range.as_ref()?;
    match &found.plugin.about.version {
        Some(version)
            if version
                .semver()
                .is_some_and(|version| range.matches(&version)) =>
        {
            None
        }
        Some(version) => Some(format!(
            "it needs `{wanted}`, and version {version} is installed: update one of them"
        )),
        None => Some(format!(
            "it needs `{wanted}`, and the installed one has no `version`: give it one"
        )),
    }
}
