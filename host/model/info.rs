//! Tools and plugins as listings show them.
//!
//! These are copies of what the catalogue held at one moment, so a front end can keep or serialise
//! them without holding on to the catalogue.

use std::time::SystemTime;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::model::{
    Capabilities, Config, Example, FolderAccess, Grant, Limits, Principal, Risk, Runtime, ToolStats,
};

/// Whether a tool can be called, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It can be called.
    Ready,
    /// Its component has yet to describe itself.
    Loading,
    /// It is switched off.
    Disabled,
    /// It waits for a grant, or for a folder or a secret that the grant names.
    NeedsGrant,
    /// A plugin that it calls is missing or unavailable.
    MissingDependency,
    /// Its component or its config cannot be used.
    Broken,
}

/// Which tools to list. The default is all of them.
#[derive(Clone, Debug)]
#[must_use]
pub struct ToolFilter {
    pub(crate) principal: Principal,
    pub(crate) tag: Option<String>,
    pub(crate) enabled_only: bool,
}

impl Default for ToolFilter {
    fn default() -> Self {
        Self {
            principal: Principal::operator(),
            tag: None,
            enabled_only: false,
        }
    }
}

impl ToolFilter {
    /// Every tool.
    pub fn all() -> Self {
        Self::default()
    }

    /// Only those that are switched on.
    pub fn enabled(self) -> Self {
        Self {
            enabled_only: true,
            ..self
        }
    }

    /// Only those with this tag.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self {
            tag: Some(tag.into()),
            ..self
        }
    }

    /// Only those that `principal` has the right to call.
    pub fn principal(self, principal: Principal) -> Self {
        Self { principal, ..self }
    }
}

/// All about one tool. Its texts are its author's, and untrusted.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolInfo {
    /// The name to call it by.
    pub name: String,
    /// Its plugin's name.
    pub plugin: String,
    /// Its name for people.
    pub display_name: String,
    /// What it does.
    pub description: String,
    /// Its plugin's version.
    pub version: Option<String>,
    /// Its plugin's author.
    pub author: Option<String>,
    /// Words to list and find it by.
    pub tags: Vec<String>,
    /// Its plugin's category.
    pub category: Option<String>,
    /// The language of its plugin's source.
    pub(crate) runtime: Option<Runtime>,
    /// The plugins that it may call, with their version ranges.
    pub dependencies: Vec<String>,
    /// Whether it is switched on.
    pub enabled: bool,
    /// Whether it can be called.
    pub status: Status,
    /// What stands in its way, apart from the switch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The command that helps with `reason`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Its files are broken, and the last good version is serving.
    pub stale: bool,
    /// False if its code runs on the host's machine with no sandbox, as a local server's does.
    pub sandboxed: bool,
    /// When its plugin was first seen.
    #[serde(serialize_with = "as_timestamp")]
    #[schemars(with = "String")]
    pub registered_at: SystemTime,
    /// A JSON Schema for its arguments.
    pub input_schema: Value,
    /// A JSON Schema for its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Calls, and what they give.
    pub examples: Vec<Example>,
    /// An example in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<String>,
    /// It changes nothing.
    pub read_only: bool,
    /// It can destroy something.
    pub destructive: bool,
    /// It may run beside its plugin's other calls.
    pub concurrency_safe: bool,
    /// How much harm it could do.
    pub risk_level: Risk,
    /// Each call needs someone's yes.
    pub requires_approval: bool,
    /// The roles that may call it. If there are none, anyone may.
    pub roles: Vec<String>,
    /// A model finds it by searching, and not in the tool list.
    pub deferred: bool,
    /// More words to find it by.
    pub search_hints: Vec<String>,
    /// The limits in force.
    #[schemars(with = "Config")]
    pub(crate) limits: Limits,
    /// Its calls in every process that shares the state. They are all zero for a principal without `tool:audit`.
    pub stats: ToolStats,
}

fn as_timestamp<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    Timestamp::try_from(*time)
        .unwrap_or_default()
        .serialize(serializer)
}

/// What a plugin asks for and was granted. It shows host paths, so it is for the operator and auditors.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PluginInfo {
    pub(crate) name: Name,
    pub(crate) display_name: Option<String>,
    pub(crate) description: Option<String>,
    /// The manifest's path. A native tool has none.
    pub(crate) manifest: Option<String>,
    pub(crate) digest: Option<Digest>,
    pub(crate) tools: Vec<Name>,
    pub(crate) capabilities: Capabilities,
    /// What it asks for, in words that follow "asks to".
    pub(crate) asks: Vec<String>,
    /// The grant on record, whether or not it still holds.
    pub(crate) grant: Option<Grant>,
    /// The folders that it can reach in this process.
    pub(crate) folders: Vec<FolderInfo>,
    pub(crate) config: Config,
    pub(crate) config_schema: Option<Value>,
}

/// A folder that a plugin can reach.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct FolderInfo {
    pub(crate) name: Name,
    pub(crate) path: String,
    pub(crate) access: FolderAccess,
}
