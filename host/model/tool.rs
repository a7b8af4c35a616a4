//! A tool as its author defined it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Annotations, LimitChanges, Restrictions};
use crate::base::name::Name;
use crate::schema::Schema;

/// A tool as its author defined it, before any setting or grant applies.
pub(crate) struct ToolDefinition {
    pub(crate) name: Name,
    pub(crate) display_name: Option<String>,
    pub(crate) description: String,
    /// The plugin's tags, followed by the tool's own.
    pub(crate) tags: Vec<String>,
    pub(crate) search_hints: Vec<String>,
    pub(crate) examples: Vec<Example>,
    /// An example in words.
    pub(crate) example: Option<String>,
    pub(crate) input: Arc<Schema>,
    pub(crate) output: Option<Arc<Schema>>,
    /// The name under which the plugin's code knows the tool, if it has one.
    pub(crate) export: Option<String>,
    /// Identifies what the tool runs within that code. An approval holds only while this is the same.
    pub(crate) entry_point: Option<String>,
    /// `None` leaves it to what the sandbox proves.
    pub(crate) read_only: Option<bool>,
    /// `None` leaves it to what the sandbox proves.
    pub(crate) concurrency_safe: Option<bool>,
    /// `None` if the author has not said.
    pub(crate) destructive: Option<bool>,
    /// What its server claims about it. Clients are told, and nothing here relies on it.
    pub(crate) hints: Annotations,
    /// It is an MCP server's, whose output schema and structured content are passed on unchanged.
    pub(crate) is_servers: bool,
    pub(crate) risk: Risk,
    pub(crate) requires_approval: bool,
    pub(crate) roles: Vec<String>,
    pub(crate) deferred: bool,
    pub(crate) limits: LimitChanges,
}

impl ToolDefinition {
    /// A tool with every optional key left out.
    pub(crate) fn new(name: Name, description: String, input: Arc<Schema>) -> Self {
        Self {
            name,
            display_name: None,
            description,
            tags: Vec::new(),
            search_hints: Vec::new(),
            examples: Vec::new(),
            example: None,
            input,
            output: None,
            export: None,
            entry_point: None,
            read_only: None,
            concurrency_safe: None,
            destructive: None,
            hints: Annotations::default(),
            is_servers: false,
            risk: Risk::Low,
            requires_approval: false,
            roles: Vec::new(),
            deferred: false,
            limits: LimitChanges::default(),
        }
    }

    /// The restrictions that the tool puts on itself, which a grant records.
    pub(crate) fn restrictions(&self) -> Restrictions {
        Restrictions {
            read_only: self.read_only == Some(true),
            requires_approval: self.requires_approval,
            roles: self.roles.clone(),
        }
    }
}

/// A call, and what it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Example {
    /// What the example shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The arguments.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// The output, where it is always the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// How much harm a tool could do.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Risk {
    /// It reaches nothing outside the sandbox.
    #[default]
    Low,
    /// It reads a folder or the network.
    Medium,
    /// It writes, sends, or uses a secret.
    High,
}
