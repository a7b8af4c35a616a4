//! Showing the operator how an MCP server's tools have changed, and accepting that.
//!
//! Only the operator can do this, so it is on [`Host`], and no network front end reaches it.

use std::sync::Arc;

use super::Host;
use super::errors::find_plugin;
use crate::backend::McpServer;
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::model::{Action, ListEvent, LogEntry, Principal, ServerTools, ToolChange};

/// A change that is held back, for the operator to look over.
///
/// [`Host::accept_tools`] accepts exactly this, so a server that changes again meanwhile gains nothing.
pub(crate) struct ToolsPreview {
    plugin: Name,
    server: Arc<McpServer>,
    tools: ServerTools,
    pub(crate) changes: Vec<ToolChange>,
    /// Why the server could not be asked now, if the change is one that was seen earlier.
    pub(crate) unreachable: Option<String>,
}

impl Host {
    /// Asks the server of `plugin` for its tools, and compares them with those on offer.
    pub(crate) async fn preview_tools(&self, plugin: &str) -> Result<ToolsPreview, Error> {
        let snapshot = self.snapshot();
        let resolved = find_plugin(&snapshot, plugin)?;
        let plugin = &resolved.plugin.name;
        let refuse = |cause: &str| {
            ErrorKind::Invalid.because(format_args!(
                "nothing of `{plugin}` can be accepted: {cause}"
            ))
        };
        let obstacle = resolved.obstacle.as_ref().map(|obstacle| &*obstacle.reason);
        let Some(server) = &resolved.plugin.server else {
            return Err(refuse(
                obstacle
                    .filter(|_| !resolved.plugin.is_loaded())
                    .unwrap_or("it is not an MCP server"),
            ));
        };

        let listed = match snapshot.list_terms(resolved) {
            Some((_, terms)) if terms.rights.is_some() => server.list_and_record(terms).await,
            _ => Err(obstacle.unwrap_or_default().to_owned()),
        };
        let (record, unreachable) = match (listed, server.record()) {
            (Ok(record), _) => (record, None),
            (Err(cause), Some(record)) if record.held_back.is_some() => (record, Some(cause)),
            (Err(cause), _) => return Err(refuse(&cause)),
        };
        let tools = record.held_back.as_ref().unwrap_or(&record.accepted);
        Ok(ToolsPreview {
            plugin: plugin.clone(),
            server: server.clone(),
            tools: tools.clone(),
            changes: ToolChange::between(&record.accepted, tools),
            unreachable,
        })
    }

    /// Offers the tools that were previewed, in every process. The operator file cannot hold them, so this works
    /// even if that is `locked`.
    pub(crate) async fn accept_tools(&self, preview: ToolsPreview) -> Result<(), Error> {
        let summary = ToolChange::summarize(&preview.changes);
        let entry = LogEntry::change(
            Action::Accept,
            &Principal::operator(),
            &preview.plugin,
            Some(summary),
        );
        let policy = self.snapshot().operator.log;
        let accepted = ListEvent::Accepted(preview.tools);
        preview.server.accept(accepted, (entry, policy)).await
    }
}
