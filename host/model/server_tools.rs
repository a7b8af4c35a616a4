//! The tools of an MCP server, as they were recorded.
//!
//! A server can change its descriptions at any time, and a model does what descriptions say. So models are
//! shown the recorded list, and a change waits until the operator has seen it.
//!
//! The store keeps these types as JSON, so the names of their fields must never change.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// All that a server says about one tool and a model could be shown. A field that is null counts as absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServerTool {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) input_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) annotations: Option<Annotations>,
}

/// What a server claims about a tool. Nothing enforces it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Annotations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) read_only_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) destructive_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) idempotent_hint: Option<bool>,
}

pub(crate) type ServerTools = Arc<[ServerTool]>;

/// What is on record for one server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolRecord {
    /// The tools that are offered.
    pub(crate) accepted: ServerTools,
    /// The server listed these before it had its grant, and may list others with it. No model has seen them.
    pub(crate) is_provisional: bool,
    /// What the server listed last, if that differs.
    pub(crate) held_back: Option<ServerTools>,
}

/// Something that has happened to a server's list of tools.
#[derive(Clone, Debug)]
pub(crate) enum ListEvent {
    /// The server listed these without its grant.
    Rehearsed(ServerTools),
    /// The server listed these.
    Listed(ServerTools),
    /// The operator has seen these, and accepts them.
    Accepted(ServerTools),
}

impl ListEvent {
    /// The record that follows `record`. The first list that a server gives with its grant is trusted.
    pub(crate) fn apply_to(self, record: Option<ToolRecord>) -> ToolRecord {
        let first = |accepted, is_provisional| ToolRecord {
            accepted,
            is_provisional,
            held_back: None,
        };
        let settled = record.filter(|record| !record.is_provisional);
        match (self, settled) {
            (Self::Rehearsed(tools), None) => first(tools, true),
            (Self::Rehearsed(_), Some(record)) => record,
            (Self::Listed(tools), None) | (Self::Accepted(tools), _) => first(tools, false),
            (Self::Listed(tools), Some(record)) => {
                let is_same = ToolChange::between(&record.accepted, &tools).is_empty();
                ToolRecord {
                    held_back: (!is_same).then_some(tools),
                    ..record
                }
            }
        }
    }
}

/// One tool that is new, changed or gone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolChange {
    pub(crate) name: String,
    pub(crate) before: Option<ServerTool>,
    pub(crate) after: Option<ServerTool>,
}

impl ToolChange {
    /// The differences between two lists, in each of which no name is repeated. Their order makes none.
    pub(crate) fn between(before: &[ServerTool], after: &[ServerTool]) -> Vec<Self> {
        let mut pairs = indexmap::IndexMap::<&str, [Option<&ServerTool>; 2]>::new();
        for (side, tools) in [before, after].into_iter().enumerate() {
            for tool in tools {
                pairs.entry(&tool.name).or_default()[side] = Some(tool);
            }
        }
        let differing = pairs
            .into_iter()
            .filter(|(_, [before, after])| before != after);
        let to_change = |(name, [before, after]): (&str, [Option<&ServerTool>; 2])| Self {
            name: name.to_owned(),
            before: before.cloned(),
            after: after.cloned(),
        };
        differing.map(to_change).collect()
    }

    /// Counts `changes` in words, such as "1 new, 2 changed". It repeats none of the server's text.
    pub(crate) fn summarize(changes: &[Self]) -> String {
        let count = |kind| {
            changes
                .iter()
                .filter(|change| change.kind() == kind)
                .count()
        };
        let counts = ["new", "changed", "removed"].map(|kind| (count(kind), kind));
        let present = counts.iter().filter(|(count, _)| *count > 0);
        let words: Vec<String> = present
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        words.join(", ")
    }

    /// `new`, `changed` or `removed`.
    pub(crate) fn kind(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "new",
            (Some(_), Some(_)) => "changed",
            (Some(_), None) => "removed",
        }
    }
}
