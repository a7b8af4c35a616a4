//! `accept`: showing how an MCP server's tools have changed, and recording the operator's yes.

use std::time::Duration;

use clap::Args;
use similar::{ChangeTag, TextDiff};

use super::setup::{self, PlaceFlags};
use super::text::{BOLD, DIM, ERROR, SUCCESS, Text};
use super::{CommandResult, output, progress, prompt};
use crate::model::{ServerTool, ToolChange};

/// How many unchanged lines are shown on each side of a change.
const CONTEXT_LINES: usize = 3;
/// After this long, a difference is shown in a longer form that is quicker to find.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// See how an MCP server's tools have changed, and let models see that too
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay accept docs\n  toolbay accept postgres --yes")]
pub(super) struct Accept {
    /// The plugin's name
    plugin: String,
    /// Accept without being asked
    #[arg(short, long)]
    yes: bool,
}

impl Accept {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let plugin = &self.plugin;
        let host = setup::open_for(places.builder(), plugin).await?;
        let preview = progress::show_while(&host, host.preview_tools(plugin)).await?;
        if preview.changes.is_empty() {
            return output::print_line(format_args!("The tools of `{plugin}` have not changed."));
        }
        if let Some(cause) = &preview.unreachable {
            output::warn(format_args!(
                "this is the change as it was last seen, since {cause}"
            ));
        }
        let mut text = Text::new();
        for change in &preview.changes {
            add_change(&mut text, change);
        }
        output::print(&text)?;
        prompt::require_yes(self.yes, "Show these tools to models?", "accepted").await?;

        let summary = ToolChange::summarize(&preview.changes);
        host.accept_tools(preview).await?;
        output::print_line(format_args!("Accepted the tools of `{plugin}`: {summary}."))
    }
}

/// Adds the lines that differ. They are JSON, in which no text of the server's can pass for a line of ours.
fn add_change(text: &mut Text, change: &ToolChange) {
    let as_json = |tool: &Option<ServerTool>| match tool {
        Some(tool) => serde_json::to_string_pretty(tool).unwrap_or_default() + "\n",
        None => String::new(),
    };
    let (before, after) = (as_json(&change.before), as_json(&change.after));
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(&before, &after);

    text.line(BOLD, format_args!("{} ({})", change.name, change.kind()));
    for group in diff.grouped_ops(CONTEXT_LINES) {
        for line in group
            .iter()
            .flat_map(|operation| diff.iter_changes(operation))
        {
            let style = match line.tag() {
                ChangeTag::Delete => ERROR,
                ChangeTag::Insert => SUCCESS,
                ChangeTag::Equal => DIM,
            };
            text.line(
                style,
                format_args!("{} {}", line.tag(), line.value().trim_end()),
            );
        }
        text.end_line();
    }
}
