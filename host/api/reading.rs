//! Reading: tools, principals, figures and the log.

use std::collections::HashMap;

use serde_json::Value;
use subtle::ConstantTimeEq as _;

use super::Host;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::base::text::{excerpt, near, quoted_list};
use crate::catalog::Tool;
use crate::model::{
    Format, LogEntry, LogFilter, PluginInfo, Principal, Stats, Tallies, ToolFilter, ToolInfo,
    ToolStats,
};

/// The figures of this process alone.
pub(crate) struct Metrics {
    pub(crate) calls: Tallies,
    pub(crate) running: usize,
    pub(crate) queued: usize,
    /// How often the catalogue has changed since the start.
    pub(crate) reloads: u64,
}

impl Host {
    /// The tools that pass `filter`, sorted by name.
    pub fn list(&self, filter: &ToolFilter) -> Result<Vec<ToolInfo>, Error> {
        let snapshot = self.snapshot();
        self.infos(
            snapshot
                .tools
                .iter()
                .map(|tool| &**tool)
                .filter(|tool| filter.keeps(tool)),
            &filter.principal,
        )
    }

    /// The best matches for `query` among the tools that pass `filter`, best first.
    pub fn search(
        &self,
        query: &str,
        limit: usize,
        filter: &ToolFilter,
    ) -> Result<Vec<ToolInfo>, Error> {
        let snapshot = self.snapshot();
        let found = snapshot.search(query, limit, |tool| filter.keeps(tool));
        self.infos(found.into_iter().map(|tool| &**tool), &filter.principal)
    }

    /// Describes the tools that `principal` can call now: as a string for Markdown, and else as an array.
    ///
    /// If any are deferred, `search_tools` and `call_tool` stand in for them, and [`Host::call`] takes both.
    /// The Anthropic form also keeps deferred tools, marked with `defer_loading`.
    pub fn describe(&self, principal: &Principal, format: Format) -> Value {
        self.snapshot().describe(principal, format)
    }

    /// The tool of this name.
    pub fn tool(&self, name: &str) -> Result<ToolInfo, Error> {
        self.tool_as(&Principal::operator(), name)
    }

    /// As [`Self::tool`]; a tool that `reader` may not call is not found.
    pub(crate) fn tool_as(&self, reader: &Principal, name: &str) -> Result<ToolInfo, Error> {
        let snapshot = self.snapshot();
        let tool = snapshot
            .tool(name)
            .filter(|tool| tool.is_visible_to(reader));
        let tool = tool.ok_or_else(|| {
            not_found(
                "tool",
                name,
                snapshot.visible(reader).map(|tool| tool.name()),
            )
        })?;
        let stats = self
            .tool_stats(Some(name))?
            .remove(name)
            .unwrap_or_default();
        Ok(ToolInfo::new(tool, stats, self.places(), reader))
    }

    pub(crate) fn plugin(&self, name: &str) -> Result<PluginInfo, Error> {
        let snapshot = self.snapshot();
        let installed = snapshot
            .plugins
            .get(name)
            .ok_or_else(|| not_found("plugin", name, snapshot.plugins.keys()))?;
        Ok(PluginInfo::new(installed))
    }

    /// What is wrong with the manifests, the components and the operator file.
    pub fn problems(&self) -> Vec<Problem> {
        self.snapshot().problems.clone()
    }

    /// The figures of the registered tools.
    pub fn stats(&self) -> Result<Stats, Error> {
        let (snapshot, mut counted) = (self.snapshot(), self.tool_stats(None)?);
        let tools = snapshot.tools.iter().map(|tool| tool.name());
        let tools = tools.map(|name| (name.to_string(), counted.remove(name).unwrap_or_default()));
        Ok(Stats::new(
            tools.collect(),
            snapshot
                .tools
                .iter()
                .filter(|tool| tool.policy.enabled)
                .count(),
        ))
    }

    /// The principal of this name in the operator file, as it now stands.
    pub fn principal(&self, name: &str) -> Result<Principal, Error> {
        let snapshot = self.snapshot();
        let known = snapshot.operator.principals.keys();
        snapshot
            .operator
            .principal(name)
            .ok_or_else(|| not_found("principal in the operator file", name, known))
    }

    /// The principal whose bearer token this is. The time taken tells nothing of any token.
    pub(crate) fn authenticate(&self, token: &str) -> Option<Principal> {
        let offered = Digest::of(token);
        self.snapshot()
            .tokens
            .iter()
            .fold(None, |found, (known, principal)| {
                let matches = known.as_bytes().ct_eq(offered.as_bytes());
                if matches.into() {
                    Some(principal.clone())
                } else {
                    found
                }
            })
    }

    /// Entries of the call log, oldest first.
    pub(crate) fn log(&self, filter: &LogFilter) -> Result<Vec<LogEntry>, Error> {
        self.flush_for_reading();
        self.0
            .executor
            .state
            .log(filter, &self.snapshot().operator.log)
    }

    pub(crate) fn metrics(&self) -> Metrics {
        self.flush_for_reading();
        let executor = &self.0.executor;
        let (running, queued) = executor.load();
        Metrics {
            calls: executor.log_buffer.totals(),
            running,
            queued,
            reloads: executor.catalog.reloads(),
        }
    }

    /// The figures of one tool or of all, including tools that are no longer registered.
    pub(crate) fn tool_stats(&self, tool: Option<&str>) -> Result<HashMap<Name, ToolStats>, Error> {
        self.flush_for_reading();
        Ok(self.0.executor.state.tallies(tool)?.by_tool())
    }

    fn infos<'a>(
        &self,
        tools: impl Iterator<Item = &'a Tool>,
        reader: &Principal,
    ) -> Result<Vec<ToolInfo>, Error> {
        let mut counted = self.tool_stats(None)?;
        let infos = tools.map(|tool| {
            ToolInfo::new(
                tool,
                counted.remove(tool.name()).unwrap_or_default(),
                self.places(),
                reader,
            )
        });
        Ok(infos.collect())
    }

    /// A full disk must not stop anyone from looking. The keeper reports the failure.
    fn flush_for_reading(&self) {
        _ = self.flush();
    }
}

pub(super) fn not_found<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a Name>,
) -> Error {
    let nearest = near(name, known.map(|name| &**name));
    let hint = if nearest.is_empty() {
        String::new()
    } else {
        format!("; did you mean {}?", quoted_list(nearest))
    };
    ErrorKind::NotFound.because(format_args!(
        "there is no {what} named `{}`{hint}",
        excerpt(name)
    ))
}
