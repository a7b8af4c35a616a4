//! What an auditor wants to know of a plugin at a glance: what it is, where it came from, and what it waits for.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::PluginInfo;
use crate::base::digest::Digest;
use crate::base::name::Name;

/// What a plugin's code is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PluginKind {
    /// A component that was built with one of Toolbay's SDKs.
    Plugin,
    Component,
    Command,
    Extism,
    HyperMcp,
    Script,
    NpmServer,
    RemoteServer,
    LocalServer,
    Native,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PluginSummary {
    pub(crate) name: Name,
    /// Null if its code cannot be read.
    pub(crate) kind: Option<PluginKind>,
    pub(crate) version: Option<String>,
    /// What `toolbay install` was given. Null for files that were put in the folder by hand.
    pub(crate) source: Option<String>,
    /// The SHA-256 of the key whose signature was checked when it was installed.
    pub(crate) signed_by: Option<Digest>,
    pub(crate) sandboxed: bool,
    pub(crate) tool_count: usize,
    /// What keeps all its tools from running, and the command that helps.
    pub(crate) reason: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) has_held_back_change: bool,
    /// How many of its recent calls the sandbox denied something.
    pub(crate) denied_calls: usize,
}

/// All about one plugin.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PluginOverview {
    #[serde(flatten)]
    pub(crate) info: PluginInfo,
    pub(crate) summary: PluginSummary,
    /// Newest first.
    pub(crate) denials: Vec<DeniedCall>,
    pub(crate) held_back: Option<HeldBackChange>,
}

/// The recent calls that were denied the same things.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeniedCall {
    pub(crate) denied: Vec<String>,
    pub(crate) calls: usize,
    #[schemars(with = "String")]
    pub(crate) last_time: Timestamp,
    /// The commands that would allow it. The plugin chose what it asked for, so read them before you run them.
    pub(crate) commands: Vec<String>,
}

/// A change of a server's tools that no model is shown yet.
#[derive(Serialize, JsonSchema)]
pub(crate) struct HeldBackChange {
    pub(crate) command: String,
    pub(crate) tools: Vec<ToolDifference>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ToolDifference {
    pub(crate) name: String,
    /// `new`, `changed` or `removed`.
    pub(crate) kind: &'static str,
    /// Runs of lines of its definition as JSON. Each line starts with `+`, `-` or a space.
    pub(crate) hunks: Vec<Vec<String>>,
}

#[cfg(feature = "http")]
impl From<&super::ToolChange> for ToolDifference {
    /// The lines are JSON, in which no text of the server's can pass for a line of ours.
    fn from(change: &super::ToolChange) -> Self {
        /// How many unchanged lines are shown on each side of a change.
        const CONTEXT_LINES: usize = 3;
        /// After this long, a difference is given in a longer form that is quicker to find.
        const TIMEOUT: std::time::Duration = std::time::Duration::from_millis(200);

        let [before, after] = [&change.before, &change.after].map(|tool| match tool {
            Some(tool) => serde_json::to_string_pretty(tool).unwrap_or_default() + "\n",
            None => String::new(),
        });
        let diff = similar::TextDiff::configure()
            .timeout(TIMEOUT)
            .diff_lines(&before, &after);
        let hunk = |operations: Vec<similar::DiffOp>| {
            let lines = operations
                .iter()
                .flat_map(|operation| diff.iter_changes(operation));
            lines
                .map(|line| format!("{} {}", line.tag(), line.value().trim_end()))
                .collect()
        };
        Self {
            name: change.name.clone(),
            kind: change.kind(),
            hunks: diff
                .grouped_ops(CONTEXT_LINES)
                .into_iter()
                .map(hunk)
                .collect(),
        }
    }
}
