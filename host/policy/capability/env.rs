//! The rules of `env`: the host's environment variables that a plugin may read.

use super::{Capability, Process, Proposal, check_count, manifest_key};
use crate::base::document::KeyError;
use crate::base::text::excerpt;
use crate::model::{Capabilities, Grant, PluginRequest, Rights};
use crate::policy::command::GrantFlags;
use crate::policy::exposure::HostResource;
use crate::policy::{GrantCommand, Reach};

pub(super) struct Variables;

impl Capability for Variables {
    fn validate(&self, asked: &Capabilities) -> Result<(), KeyError> {
        check_count("env", asked.env.len())?;
        for (index, variable) in asked.env.iter().enumerate() {
            check_variable_name(variable)
                .map_err(|cause| manifest_key("env").index(index).error(cause))?;
        }
        Ok(())
    }

    fn describe_request(&self, request: &PluginRequest) -> Vec<String> {
        let asked = request.capabilities.env.iter();
        asked.map(|variable| describe(variable)).collect()
    }

    fn describe_grant(&self, grant: &Grant) -> Vec<String> {
        let granted = grant.env.iter();
        granted
            .map(|variable| format!("the variable `{variable}`"))
            .collect()
    }

    /// A plugin can work without a variable that the operator was shown and left out.
    fn unanswered(&self, request: &PluginRequest, grant: &Grant) -> Vec<String> {
        let was_shown = |variable: &String| {
            let shown = grant.asked.as_ref();
            shown.is_some_and(|shown| shown.capabilities.env.contains(variable))
        };
        let asked = request.capabilities.env.iter();
        asked
            .filter(|variable| !grant.env.contains(variable) && !was_shown(variable))
            .map(|variable| describe(variable))
            .collect()
    }

    fn propose(&self, proposal: &Proposal<'_>, grant: &mut Grant) -> Result<(), String> {
        grant.env.clone_from(&proposal.request.capabilities.env);
        Ok(())
    }

    /// No flag chooses among the variables.
    fn suggest(&self, _: &GrantCommand<'_>, _: &mut GrantFlags) {}

    fn resolve(
        &self,
        request: &PluginRequest,
        grant: &Grant,
        _: &Process<'_>,
        rights: &mut Rights,
    ) -> Result<(), String> {
        for variable in &request.capabilities.env {
            if grant.env.contains(variable)
                && let Ok(value) = std::env::var(variable)
            {
                rights.env.push((variable.clone(), value));
            }
        }
        Ok(())
    }

    /// A variable is only input, as config is.
    fn reach(&self, _: &PluginRequest, _: Option<&Rights>) -> Reach {
        Reach::default()
    }

    fn granted_resources(&self, grant: &Grant) -> Vec<HostResource> {
        grant
            .env
            .iter()
            .cloned()
            .map(HostResource::Variable)
            .collect()
    }

    fn held_resources(&self, rights: &Rights) -> Vec<HostResource> {
        let names = rights.env.iter().map(|(name, _)| name.clone());
        names.map(HostResource::Variable).collect()
    }
}

fn describe(variable: &str) -> String {
    format!("read the environment variable `{}`", excerpt(variable))
}

pub(super) fn check_variable_name(name: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.is_empty() || !name.chars().all(is_plain) {
        return Err(format!(
            "`{}` is not a variable's name: use letters, digits and `_`",
            excerpt(name)
        ));
    }
    Ok(())
}
