//! Listing, searching and describing the tools that a principal may call.

use std::sync::{Arc, Weak};

use serde_json::Value;

use super::errors::not_found;
use super::info::tool_info;
use super::{Access, Host};
use crate::base::error::Error;
use crate::catalog::{Snapshot, Tool, describe};
use crate::model::{Format, ToolDefinition, ToolFilter, ToolInfo};

/// Identifies one state of the catalogue, so that what was made from it can be cached.
///
/// The default is equal to no version that a host gives.
#[derive(Clone, Default)]
pub(crate) struct CatalogVersion(Weak<Snapshot>);

impl PartialEq for CatalogVersion {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// How many tools a principal may know of, and how many of those it can call now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ToolCounts {
    pub(crate) ready: usize,
    pub(crate) total: usize,
}

/// What a tool's output schema decides about the layout of its results in MCP.
///
/// Take it before the call, so that a reload during the call cannot change the answer.
pub(crate) struct OutputShape(Option<Arc<ToolDefinition>>);

impl OutputShape {
    /// Whether the output goes under a `result` key, since MCP takes only objects.
    pub(crate) fn wraps(&self, output: &Value) -> bool {
        match &self.0 {
            Some(definition) => describe::wraps_output(definition, output),
            None => !output.is_object(),
        }
    }

    /// Whether the listed schema lets the messages go beside the output's own fields.
    pub(crate) fn has_room_for_messages(&self) -> bool {
        !self.0.as_ref().is_some_and(|tool| tool.is_servers)
    }

    /// The field of the output that a model should get as plain text.
    pub(crate) fn plain_text_field(&self) -> Option<&str> {
        describe::plain_text_field(self.0.as_deref()?)
    }
}

impl Host {
    pub(crate) fn catalog_version(&self) -> CatalogVersion {
        CatalogVersion(Arc::downgrade(&self.snapshot()))
    }
}

impl Access {
    /// The tools that the principal may call and that pass `filter`, sorted by name.
    pub fn list(&self, filter: &ToolFilter) -> Result<Vec<ToolInfo>, Error> {
        let snapshot = self.host.snapshot();
        self.tool_infos(
            snapshot
                .tools
                .iter()
                .filter(|tool| self.lists(tool, filter)),
        )
    }

    /// The best matches for `query` among the tools that [`Self::list`] gives, best first.
    pub fn search(
        &self,
        query: &str,
        limit: usize,
        filter: &ToolFilter,
    ) -> Result<Vec<ToolInfo>, Error> {
        let (snapshot, readiness) = self.host.searchable();
        let by_meaning = readiness.unwrap_or_default();
        let is_listed = |tool: &Tool| self.lists(tool, filter);
        self.tool_infos(snapshot.search(query, by_meaning.as_deref(), limit, is_listed))
    }

    /// The tool of this name. A tool that the principal may not call is not found.
    pub fn tool(&self, name: &str) -> Result<ToolInfo, Error> {
        let snapshot = self.host.snapshot();
        let Some(tool) = self.visible_tool(&snapshot, name) else {
            let known = snapshot.visible(&self.principal).map(|tool| tool.name());
            return Err(not_found("tool", name, known));
        };
        let stats = self
            .stats_for_listing(Some(name))?
            .remove(name)
            .unwrap_or_default();
        Ok(tool_info(tool, stats, self.host.places(), &self.principal))
    }

    /// Describes the tools that the principal can call now: as a string for Markdown, and else as an array.
    ///
    /// If any are deferred, `search_tools` and `call_tool` stand in for them, and [`Self::call`] takes both.
    /// The Anthropic form also keeps deferred tools, marked with `defer_loading`.
    pub fn describe(&self, format: Format) -> Value {
        self.host.snapshot().describe(&self.principal, format)
    }

    pub(crate) fn tool_counts(&self) -> ToolCounts {
        let snapshot = self.host.snapshot();
        ToolCounts {
            ready: snapshot.offered(&self.principal).count(),
            total: snapshot.visible(&self.principal).count(),
        }
    }

    /// The input schema of the tool `name`, if the principal can call that tool now.
    pub(crate) fn input_schema(&self, name: &str) -> Option<Value> {
        let snapshot = self.host.snapshot();
        let tool = snapshot.tool(name)?;
        tool.is_offered_to(&self.principal)
            .then(|| tool.definition.input.source.clone())
    }

    /// Whether the principal can call the tool `name` now, with nobody's approval, and its input schema `fits`.
    pub(crate) fn can_call_unasked(&self, name: &str, fits: impl FnOnce(&Value) -> bool) -> bool {
        self.host.snapshot().tool(name).is_some_and(|tool| {
            tool.is_offered_to(&self.principal)
                && !tool.policy.requires_approval
                && fits(&tool.definition.input.source)
        })
    }

    /// The input schema of the tool `name`, whatever its status, as soon as its plugin has loaded.
    /// It also knows `search_tools` and `call_tool`.
    pub(crate) async fn input_schema_when_loaded(&self, name: &str) -> Option<Value> {
        let built_in = [&*describe::SEARCH_TOOLS, &*describe::CALL_TOOL];
        if let Some(definition) = built_in.iter().find(|tool| *tool.name == *name) {
            return Some(definition.input.source.clone());
        }
        let loaded_schema = |snapshot: &Snapshot| {
            let tool = self.visible_tool(snapshot, name)?;
            (!tool.resolved.is_loading()).then(|| tool.definition.input.source.clone())
        };
        let catalog = &self.host.0.executor.catalog;
        catalog
            .loaded_until(|snapshot| loaded_schema(snapshot).is_some())
            .await;
        loaded_schema(&self.host.snapshot())
    }

    pub(crate) fn output_shape(&self, name: &str) -> OutputShape {
        let snapshot = self.host.snapshot();
        OutputShape(snapshot.tool(name).map(|tool| tool.definition.clone()))
    }

    fn visible_tool<'a>(&self, snapshot: &'a Snapshot, name: &str) -> Option<&'a Arc<Tool>> {
        snapshot
            .tool(name)
            .filter(|tool| tool.is_visible_to(&self.principal))
    }

    /// Whether `tool` belongs in a listing. The filter's own principal can only narrow it.
    fn lists(&self, tool: &Tool, filter: &ToolFilter) -> bool {
        let has_tag = |tag| tool.definition.tags.contains(tag);
        tool.is_visible_to(&self.principal)
            && tool.is_visible_to(&filter.principal)
            && (tool.policy.enabled || !filter.enabled_only)
            && filter.tag.as_ref().is_none_or(has_tag)
    }

    fn tool_infos<'a>(
        &self,
        tools: impl IntoIterator<Item = &'a Arc<Tool>>,
    ) -> Result<Vec<ToolInfo>, Error> {
        let mut by_tool = self.stats_for_listing(None)?;
        let mut infos = Vec::new();
        for tool in tools {
            let stats = by_tool.remove(tool.name()).unwrap_or_default();
            infos.push(tool_info(tool, stats, self.host.places(), &self.principal));
        }
        Ok(infos)
    }
}
