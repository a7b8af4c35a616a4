//! `stats`: how often each tool was called, and how that went.

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::table::{Cell, Table};
use super::text::{ERROR, PLAIN, Text, milliseconds, pluralize};
use super::{CommandResult, output};
use crate::model::Stats;

/// Show calls, errors and times, over every process that shares the state
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay stats\n  toolbay stats add --json")]
pub(super) struct ShowStats {
    /// Only this tool, or else this plugin's
    name: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ShowStats {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open_loaded(places.builder()).await?;
        let stats = match &self.name {
            Some(name) => host.as_operator().stats_of(name)?,
            None => host.stats()?,
        };
        if self.json {
            output::print_json(&stats)
        } else {
            output::print(&render(&stats))
        }
    }
}

fn render(stats: &Stats) -> Text {
    let mut table = Table::new(["TOOL", "CALLS", "ERRORS", "FAILED", "MEAN", "P50", "P99"]);
    table.align_right_from(1);
    for (name, tool) in &stats.tools {
        let if_called =
            |figure: String| Cell::plain(if tool.call_count == 0 { "-" } else { &figure });
        let error_style = if tool.error_count == 0 { PLAIN } else { ERROR };
        table.add_row([
            Cell::plain(name),
            Cell::plain(tool.call_count),
            Cell::styled(error_style, tool.error_count),
            if_called(format!("{:.1}%", tool.error_rate * 100.0)),
            if_called(milliseconds(tool.avg_duration_ms)),
            if_called(milliseconds(tool.p50_ms)),
            if_called(milliseconds(tool.p99_ms)),
        ]);
    }
    let mut text = table.render();
    text.end_line().message(format_args!(
        "{}, {} enabled; {}, {}",
        pluralize(stats.total_tools, "tool"),
        stats.enabled_tools,
        pluralize(stats.total_calls, "call"),
        pluralize(stats.total_errors, "error"),
    ));
    text
}
