//! The rules of `dependencies`: the other plugins whose tools a plugin may call.

use super::{Capability, Process, Proposal};
use crate::base::document::KeyError;
use crate::base::name::Name;
use crate::model::{Capabilities, Grant, PluginRequest, Rights};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Reach};

pub(super) struct Dependencies;

impl Capability for Dependencies {
    /// Parsing has checked each name, and only the catalogue knows whether the plugins exist.
    fn validate(&self, _: &Capabilities) -> Result<(), KeyError> {
        Ok(())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        request.dependencies.iter().map(describe).collect()
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let granted = grant.dependencies.iter();
        granted
            .map(|plugin| format!("the tools of `{plugin}`"))
            .collect()
    }

    /// A plugin can work without a dependency that the operator was shown and left out.
    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let was_shown = |plugin: &Name| {
            let shown = grant.asked.as_ref();
            shown.is_some_and(|shown| shown.dependencies.contains(plugin))
        };
        let asked = request.dependencies.iter();
        asked
            .filter(|plugin| !grant.dependencies.contains(plugin) && !was_shown(plugin))
            .map(describe)
            .collect()
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        grant
            .dependencies
            .clone_from(&proposal.request.dependencies);
        Ok(())
    }

    /// No flag chooses among the dependencies.
    fn suggest(&self, _: &GrantCommand<'_>, _: &mut GrantFlags) {}

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        _: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        let asked = request.dependencies.iter();
        let granted = asked.filter(|plugin| grant.dependencies.contains(plugin));
        rights.dependencies = granted.cloned().collect();
        Ok(())
    }

    /// Another plugin's tools may do anything. The catalogue adds their risk, since it knows them.
    fn reach(&self, request: &PluginRequest, _: Option<&Rights>) -> Reach {
        let calls_others = !request.dependencies.is_empty();
        Reach {
            has_effects: calls_others,
            is_open_world: calls_others,
            ..Reach::default()
        }
    }

    fn granted_resources(&self, _: &Grant) -> Vec<HostResource> {
        Vec::new()
    }

    fn held_resources(&self, _: &Rights) -> Vec<HostResource> {
        Vec::new()
    }
}

fn describe(plugin: &Name) -> String {
    format!("call the tools of `{plugin}`")
}
