//! Methods for the front ends that do not go through [`Access`](super::Access) yet.
//!
//! Do not add callers: this file goes when it has none.

use super::{GrantPreview, Host};
use crate::base::error::Error;
use crate::base::name::Name;
pub(crate) use crate::catalog::describe::finders;
use crate::model::{Approval, GrantOptions, PluginInfo, Principal, ToolInfo};

pub(crate) type Proposal = GrantPreview;

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Named(&'a str),
    Plugin(&'a str),
}

fn names(tools: Vec<String>) -> Vec<Name> {
    tools.iter().filter_map(|name| name.parse().ok()).collect()
}

impl Host {
    pub(crate) fn switch(
        &self,
        by: &Principal,
        target: Target<'_>,
        on: bool,
    ) -> Result<Vec<Name>, Error> {
        let access = self.access(by.clone());
        let tools = match target {
            Target::Named(name) if on => access.enable(name),
            Target::Named(name) => access.disable(name),
            Target::Plugin(name) if on => access.enable_plugin(name),
            Target::Plugin(name) => access.disable_plugin(name),
        };
        tools.map(names)
    }

    pub(crate) fn reset_target(&self, target: Target<'_>) -> Result<Vec<Name>, Error> {
        match target {
            Target::Named(name) => self.as_operator().reset(name).map(names),
            Target::Plugin(name) => self.as_operator().reset_plugin(name).map(names),
        }
    }

    pub(crate) fn decide(
        &self,
        by: &Principal,
        id: &str,
        approve: bool,
    ) -> Result<Approval, Error> {
        let access = self.access(by.clone());
        if approve {
            access.approve(id)
        } else {
            access.deny(id)
        }
    }

    pub(crate) fn tool_as(&self, reader: &Principal, name: &str) -> Result<ToolInfo, Error> {
        self.access(reader.clone()).tool(name)
    }

    pub(crate) fn plugin(&self, name: &str) -> Result<PluginInfo, Error> {
        self.as_operator().plugin(name)
    }

    pub(crate) fn propose(&self, plugin: &str, options: &GrantOptions) -> Result<Proposal, Error> {
        self.preview_grant(plugin, options)
    }

    pub(crate) fn accept(&self, proposal: Proposal) -> Result<(), Error> {
        self.accept_grant(proposal)
    }
}
