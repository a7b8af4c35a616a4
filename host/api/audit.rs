//! What an auditor reads: statistics, the log, problems, metrics, and what plugins were granted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::errors::not_found;
use super::info::plugin_info;
use super::{Access, Host};
use crate::base::error::{Error, ErrorKind, Problem};
use crate::base::name::Name;
use crate::catalog::Tool;
use crate::model::{
    Activity, ActivityQuery, LogEntry, LogFilter, Metrics, Permission, PluginInfo, Stats, ToolStats,
};
use crate::store::block_on;

/// Counters that tell a client whether anything has changed since it last looked.
pub(crate) struct Revision {
    /// How often this process's catalogue has changed.
    pub(crate) reloads: u64,
    /// The position of the latest log entry, from any process that shares the state.
    pub(crate) log_position: u64,
}

impl Access {
    /// The figures of the registered tools. Needs [`Permission::Audit`].
    pub fn stats(&self) -> Result<Stats, Error> {
        self.require(Permission::Audit)?;
        Ok(summarize(
            &self.host.snapshot().tools,
            self.host.tool_stats(None)?,
        ))
    }

    /// The figures of one tool, of a plugin's tools, or of a tool that is no longer registered.
    pub(crate) fn stats_of(&self, name: &str) -> Result<Stats, Error> {
        self.require(Permission::Audit)?;
        let snapshot = self.host.snapshot();
        let mut by_tool = self.host.tool_stats(None)?;

        let mut tools = snapshot.tools.clone();
        match snapshot.tool(name) {
            Some(tool) => tools = vec![tool.clone()],
            None => tools.retain(|tool| *tool.resolved.plugin.name == *name),
        }
        if !tools.is_empty() {
            return Ok(summarize(&tools, by_tool));
        }
        let Some(removed_tool) = by_tool.remove(name) else {
            let known = snapshot.visible(&self.principal).map(|tool| tool.name());
            return Err(not_found("tool", name, known));
        };
        Ok(Stats::new(
            BTreeMap::from([(name.to_owned(), removed_tool)]),
            0,
        ))
    }

    /// The figures to show beside one tool or all. There are none for a principal that is no auditor, and none
    /// while the database is away, when tools can still be listed and called.
    pub(super) fn stats_for_listing(
        &self,
        tool: Option<&str>,
    ) -> Result<HashMap<Name, ToolStats>, Error> {
        if !self.principal.has(Permission::Audit) {
            return Ok(HashMap::new());
        }
        match self.host.tool_stats(tool) {
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(HashMap::new()),
            other => other,
        }
    }

    /// The entries of the log that pass `filter`, oldest first. Needs [`Permission::Audit`].
    pub fn log(&self, filter: &LogFilter) -> Result<Vec<LogEntry>, Error> {
        self.require(Permission::Audit)?;
        self.host.log(filter)
    }

    /// Calls, errors and latency over time, as far back as the log reaches.
    pub(crate) fn activity(&self, query: &ActivityQuery) -> Result<Activity, Error> {
        self.require(Permission::Audit)?;
        self.host.flush_before_reading();
        let steps = block_on(self.host.0.executor.store.activity(query.clone()))?;
        Ok(Activity::new(query, steps))
    }

    /// What is wrong with the manifests, the components and the operator file. Needs
    /// [`Permission::Audit`].
    pub fn problems(&self) -> Result<Vec<Problem>, Error> {
        self.require(Permission::Audit)?;
        Ok(self.host.problems())
    }

    /// What a plugin asks for and was granted.
    pub(crate) fn plugin(&self, name: &str) -> Result<PluginInfo, Error> {
        self.require(Permission::Audit)?;
        let snapshot = self.host.snapshot();
        let Some(plugin) = snapshot.plugins.get(name) else {
            return Err(not_found("plugin", name, snapshot.plugins.keys()));
        };
        let mut info = plugin_info(plugin);
        // Config may be private, so it has a permission of its own.
        if !self.principal.has(Permission::Configure) {
            info.config.clear();
        }
        Ok(info)
    }

    /// Whether `name` stands for a plugin that this principal may inspect, and not for a tool.
    pub(crate) fn names_plugin(&self, name: &str) -> bool {
        let snapshot = self.host.snapshot();
        self.principal.has(Permission::Audit)
            && snapshot.tool(name).is_none()
            && snapshot.plugins.contains_key(name)
    }

    /// The figures of this process alone.
    pub(crate) fn metrics(&self) -> Result<Metrics, Error> {
        self.require(Permission::Audit)?;
        self.host.flush_before_reading();
        let executor = &self.host.0.executor;
        let (running, queued) = executor.load();
        Ok(Metrics {
            calls: executor.log_buffer.totals(),
            running,
            queued,
            reloads: executor.catalog.reloads(),
            tools: self.host.snapshot().tools.len(),
        })
    }

    /// Needs no permission. But the log's position would tell how busy others are, so only an auditor's moves.
    pub(crate) fn revision(&self) -> Result<Revision, Error> {
        let reloads = self.host.0.executor.catalog.reloads();
        let mut latest = Vec::new();
        if self.principal.has(Permission::Audit) {
            latest = self.host.log(&LogFilter::latest(1))?;
        }
        let log_position = latest.last().map_or(0, |entry| entry.position);
        Ok(Revision {
            reloads,
            log_position,
        })
    }
}

impl Host {
    fn log(&self, filter: &LogFilter) -> Result<Vec<LogEntry>, Error> {
        self.flush_before_reading();
        let policy = self.snapshot().operator.log;
        block_on(self.0.executor.store.log(filter, policy))
    }

    /// The figures of one tool or of all, including tools that are no longer registered.
    pub(super) fn tool_stats(&self, tool: Option<&str>) -> Result<HashMap<Name, ToolStats>, Error> {
        self.flush_before_reading();
        Ok(block_on(self.0.executor.store.tallies(tool))?.by_tool())
    }

    /// Writes out buffered calls, so that a reader sees them.
    fn flush_before_reading(&self) {
        // A full disk must not stop anyone from reading. The background flush reports the failure.
        _ = self.flush();
    }
}

/// Sums up the figures of `tools`. A tool that was never called counts with zeros.
fn summarize(tools: &[Arc<Tool>], mut by_tool: HashMap<Name, ToolStats>) -> Stats {
    let mut figures = BTreeMap::new();
    for tool in tools {
        let stats = by_tool.remove(tool.name()).unwrap_or_default();
        figures.insert(tool.name().to_string(), stats);
    }
    let enabled = tools.iter().filter(|tool| tool.policy.enabled).count();
    Stats::new(figures, enabled)
}
