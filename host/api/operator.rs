//! What [`Host`] does as the operator. Most of it is shorthand for the operator's [`Access`].

use serde_json::{Map, Value};

use super::{Access, Host};
use crate::backend::NativeTool;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::model::{Approval, Format, Principal, Stats, ToolFilter, ToolInfo};

impl Host {
    /// This host with the operator's rights.
    pub(crate) fn as_operator(&self) -> Access {
        self.access(Principal::operator())
    }

    /// The tools that pass `filter`, sorted by name.
    pub fn list(&self, filter: &ToolFilter) -> Result<Vec<ToolInfo>, Error> {
        self.access(filter.principal.clone()).list(filter)
    }

    /// The best matches for `query` among the tools that pass `filter`, best first.
    pub fn search(
        &self,
        query: &str,
        limit: usize,
        filter: &ToolFilter,
    ) -> Result<Vec<ToolInfo>, Error> {
        self.access(filter.principal.clone())
            .search(query, limit, filter)
    }

    /// Describes the tools that `principal` can call now. See [`Access::describe`].
    pub fn describe(&self, principal: &Principal, format: Format) -> Value {
        self.access(principal.clone()).describe(format)
    }

    /// The tool of this name.
    pub fn tool(&self, name: &str) -> Result<ToolInfo, Error> {
        self.as_operator().tool(name)
    }

    /// What is wrong with the manifests, the components and the operator file.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.snapshot().problems.clone();
        problems.extend(self.search_problem());
        problems
    }

    /// The figures of the registered tools.
    pub fn stats(&self) -> Result<Stats, Error> {
        self.as_operator().stats()
    }

    /// Switches on a tool, or else all the tools of the plugin of this name.
    pub fn enable(&self, name: &str) -> Result<(), Error> {
        self.as_operator().enable(name).map(drop)
    }

    /// Switches off a tool, or else all the tools of the plugin of this name.
    pub fn disable(&self, name: &str) -> Result<(), Error> {
        self.as_operator().disable(name).map(drop)
    }

    /// Drops a tool's switch, or else a plugin's switches, config and grant. A revocation stays.
    pub fn reset(&self, name: &str) -> Result<(), Error> {
        self.as_operator().reset(name).map(drop)
    }

    /// Sets keys of a plugin's config. A null value drops the run-time change of its key.
    pub fn configure(&self, plugin: &str, values: Map<String, Value>) -> Result<(), Error> {
        self.as_operator().configure(plugin, values)
    }

    /// The calls that wait for approval, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.as_operator().approvals()
    }

    /// Lets one identical retry of a waiting call run.
    pub fn approve(&self, id: &str) -> Result<Approval, Error> {
        self.as_operator().approve(id)
    }

    /// Refuses the next identical retry of a waiting call.
    pub fn deny(&self, id: &str) -> Result<Approval, Error> {
        self.as_operator().deny(id)
    }

    /// Adds a native tool, for as long as this host lives. A name that is taken is refused.
    pub fn register(&self, tool: NativeTool) -> Result<(), Error> {
        let plugin = tool
            .into_plugin()
            .map_err(|error| ErrorKind::Invalid.because(error))?;
        self.0.reloader.register(plugin)
    }

    /// Removes a native tool, and keeps its statistics. Its calls in flight finish.
    pub fn unregister(&self, name: &str) -> Result<(), Error> {
        self.0.reloader.unregister(name)
    }
}
