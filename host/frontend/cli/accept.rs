//! `accept`: showing how an MCP server's tools have changed, and recording the operator's yes.

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::text::{BOLD, DIM, ERROR, SUCCESS, Text};
use super::{CommandResult, output, progress, prompt};
use crate::model::{ToolChange, ToolDifference};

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

fn add_change(text: &mut Text, change: &ToolChange) {
    let ToolDifference { name, kind, hunks } = change.into();
    text.line(BOLD, format_args!("{name} ({kind})"));
    for hunk in hunks {
        for line in hunk {
            let style = match line.chars().next() {
                Some('-') => ERROR,
                Some('+') => SUCCESS,
                _ => DIM,
            };
            text.line(style, line);
        }
        text.end_line();
    }
}
