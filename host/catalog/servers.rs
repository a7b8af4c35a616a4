//! How a plugin stands while the tools of its MCP server are unknown, or have changed.
//!
//! A server may need its grant just to list its tools. So its plugin can be granted before it has any, and is
//! asked for them with the rights that it then has.

use std::sync::Arc;

use super::tool::{is_enabled, plugin_limits};
use super::{Obstacle, ResolvedPlugin, Snapshot, SnapshotInputs};
use crate::backend::{ListState, ListTerms, LoadState, McpServer};
use crate::base::error::Problem;
use crate::model::{Status, ToolChange};

impl ResolvedPlugin {
    /// Notes what keeps the server's tools from being known. The plugin's rights must be settled.
    pub(super) fn resolve_listing(&mut self, inputs: &SnapshotInputs<'_>) -> Option<Problem> {
        let plugin = self.plugin.clone();
        let server = plugin.server.as_ref()?;
        if matches!(plugin.state, LoadState::Broken(_)) {
            return self.held_back_change(server, inputs);
        }
        self.list_limits = Some(plugin_limits(&plugin, inputs.operator));
        let is_settled = plugin.is_loaded() && !plugin.is_provisional;
        let is_in_use = plugin
            .tools
            .iter()
            .any(|tool| is_enabled(&tool.name, self, inputs));
        let obstacle = match server.list_state(self.rights.as_ref()) {
            ListState::Recorded if is_settled => return self.held_back_change(server, inputs),
            ListState::AwaitsGrant => return None,
            // The next scan loads the tools that have just been recorded.
            ListState::Recorded => Obstacle::loading(),
            _ if !is_in_use => Obstacle {
                status: Status::Disabled,
                reason: "its server is not asked for its tools while it is switched off".to_owned(),
                command: format!("enable --plugin {}", plugin.name),
            },
            ListState::Wanted => Obstacle::loading(),
            ListState::Failed(cause) => {
                let problem = self.problem(format_args!("`{}` has no tools: {cause}", plugin.name));
                self.obstacle = Some(Obstacle::new(
                    Status::Broken,
                    format!("its tools cannot be listed: {cause}"),
                ));
                return problem;
            }
        };
        if obstacle.status == Status::Disabled {
            self.list_limits = None;
        }
        self.obstacle = Some(obstacle);
        None
    }

    fn held_back_change(&self, server: &McpServer, inputs: &SnapshotInputs<'_>) -> Option<Problem> {
        let record = server.record()?;
        let changes = ToolChange::between(&record.accepted, record.held_back.as_ref()?);
        let name = &self.plugin.name;
        let message = format!(
            "the server of `{name}` has changed its tools ({}), and models are still shown the earlier ones: \
             to see the change, run `{}`",
            ToolChange::summarize(&changes),
            inputs.places.command(&format!("accept {name}"))
        );
        Some(Problem::warning(
            &self.plugin.manifest.as_ref()?.file,
            message,
        ))
    }
}

impl Snapshot {
    /// The server of `resolved` with what it is given to list its tools, if it has one that may be asked.
    pub(crate) fn list_terms<'a>(
        &self,
        resolved: &'a ResolvedPlugin,
    ) -> Option<(&'a Arc<McpServer>, ListTerms)> {
        let plugin = &resolved.plugin;
        let terms = ListTerms {
            rights: resolved.rights.clone(),
            limits: resolved.list_limits?,
            read_only: plugin.tools.iter().all(|tool| tool.read_only == Some(true)),
            redactor: self.redactor.clone(),
        };
        Some((plugin.server.as_ref()?, terms))
    }
}
