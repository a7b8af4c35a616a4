//! The parts of the operator file that can be judged only when a snapshot is made: its tokens, which are
//! kept elsewhere, and the names of plugins and tools in it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{ResolvedPlugin, SnapshotInputs};
use crate::backend::Plugin;
use crate::base::digest::Digest;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::text::{near, quoted_list};
use crate::config::PluginOverrides;
use crate::model::Principal;

/// The digests of the tokens that can be read, and that belong to one principal each.
pub(super) fn read_tokens(
    inputs: &SnapshotInputs<'_>,
    problems: &mut Vec<Problem>,
) -> Vec<(Digest, Principal)> {
    let mut warn = |name: &str, cause: &str| {
        let message = format!("`{name}` cannot sign in over HTTP with its token: {cause}");
        problems.extend(warning(inputs, message));
    };
    let mut tokens = Vec::new();
    let mut holders: HashMap<Digest, usize> = HashMap::new();
    for (name, entry) in &inputs.operator.principals {
        let Some((source, principal)) = entry.token.as_ref().zip(inputs.operator.principal(name))
        else {
            continue;
        };
        match source.read() {
            Ok(token) => {
                let digest = Digest::of(token.expose());
                *holders.entry(digest).or_default() += 1;
                tokens.push((digest, principal));
            }
            Err(cause) => warn(name, &cause),
        }
    }
    for (_, principal) in tokens.extract_if(.., |(digest, _)| holders[digest] > 1) {
        warn(
            principal.name(),
            "another principal has the same one; give each its own",
        );
    }
    tokens
}

/// Warns of settings that apply to nothing or miss a tool, since either would leave a restriction off.
pub(super) fn unused_settings(
    inputs: &SnapshotInputs<'_>,
    plugins: &BTreeMap<Name, Arc<ResolvedPlugin>>,
) -> Vec<Problem> {
    let mut messages = Vec::new();
    for (name, overrides) in &inputs.operator.plugins {
        let Some(resolved) = plugins.get(name) else {
            let hint = suggestion(name, plugins.keys());
            messages.push(format!("`plugins.{name}`: there is no such plugin{hint}"));
            continue;
        };
        if !resolved.plugin.is_loaded() {
            continue;
        }
        let known = &resolved.plugin.request.tools;
        for tool in overrides
            .tools
            .keys()
            .filter(|tool| !known.contains_key(*tool))
        {
            let hint = suggestion(tool, known.keys());
            messages.push(format!(
                "`plugins.{name}.tools.{tool}`: there is no such tool{hint}"
            ));
        }
        messages.extend(unguarded_tools(&resolved.plugin, overrides));
    }
    messages
        .into_iter()
        .filter_map(|message| warning(inputs, message))
        .collect()
}

/// Names the destructive tools that have no settings, if others are restricted one by one. An update may
/// have added them.
fn unguarded_tools(plugin: &Plugin, overrides: &PluginOverrides) -> Option<String> {
    let tools = plugin.tools.iter();
    let (listed, unlisted): (Vec<&Name>, Vec<&Name>) = tools
        .filter(|tool| tool.destructive == Some(true))
        .map(|tool| &tool.name)
        .partition(|name| overrides.tools.contains_key(*name));
    let is_restricted = |name: &&Name| overrides.tools[*name].restricts();
    let restricted = listed.into_iter().find(is_restricted)?;
    if unlisted.is_empty() || overrides.all_tools.restricts() {
        return None;
    }
    Some(format!(
        "`plugins.{}.tools` restricts `{restricted}`, but leaves out the destructive {}: \
         restrict those too, or list them with `{{}}`",
        plugin.name,
        quoted_list(unlisted)
    ))
}

fn suggestion<'a>(wanted: &str, known: impl Iterator<Item = &'a Name>) -> String {
    match near(wanted, known.map(|name| &**name)).first() {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None => String::new(),
    }
}

fn warning(inputs: &SnapshotInputs<'_>, message: String) -> Option<Problem> {
    Some(Problem::warning(inputs.places.config.as_ref()?, message))
}
