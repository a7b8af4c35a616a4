//! `stats`: how often each tool was called, and how that went.

use std::collections::BTreeMap;

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::table::{Entry, Table};
use super::text::{BAD, PLAIN, Text, counted, milliseconds};
use super::{Outcome, output};
use crate::api::Host;
use crate::base::error::Error;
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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open_loaded(places.builder()).await?;
        let stats = self
            .name
            .as_ref()
            .map_or_else(|| host.stats(), |name| stats_of(&host, name))?;
        if self.json {
            output::json(&stats)
        } else {
            output::print(&render(&stats))
        }
    }
}

/// The figures of a tool, of a plugin's tools, or of a tool that is gone.
fn stats_of(host: &Host, name: &str) -> Result<Stats, Error> {
    let (snapshot, mut counted) = (host.snapshot(), host.tool_stats(None)?);
    let chosen: Vec<_> = match snapshot.tool(name) {
        Some(tool) => vec![tool],
        None => snapshot
            .tools
            .iter()
            .filter(|tool| *tool.installed.plugin.name == *name)
            .collect(),
    };
    let figures = chosen.iter().map(|tool| {
        (
            tool.name().to_string(),
            counted.remove(tool.name()).unwrap_or_default(),
        )
    });
    let mut figures: BTreeMap<_, _> = figures.collect();
    if figures.is_empty() {
        let kept = counted
            .remove(name)
            .map_or_else(|| host.tool(name).map(|tool| tool.stats), Ok)?;
        figures.insert(name.to_owned(), kept);
    }
    Ok(Stats::new(
        figures,
        chosen.iter().filter(|tool| tool.policy.enabled).count(),
    ))
}

fn render(stats: &Stats) -> Text {
    let mut table =
        Table::new(["TOOL", "CALLS", "ERRORS", "FAILED", "MEAN", "P50", "P99"]).figures_from(1);
    for (name, tool) in &stats.tools {
        let if_called =
            |figure: String| Entry::from(if tool.call_count == 0 { "-" } else { &figure });
        table.row([
            name.into(),
            tool.call_count.into(),
            Entry::styled(
                if tool.error_count == 0 { PLAIN } else { BAD },
                tool.error_count,
            ),
            if_called(format!("{:.1}%", tool.error_rate * 100.0)),
            if_called(milliseconds(tool.avg_duration_ms)),
            if_called(milliseconds(tool.p50_ms)),
            if_called(milliseconds(tool.p99_ms)),
        ]);
    }
    let mut text = table.render();
    text.end_line().message(format_args!(
        "{}, {} enabled; {}, {}",
        counted(stats.total_tools, "tool"),
        stats.enabled_tools,
        counted(stats.total_calls, "call"),
        counted(stats.total_errors, "error"),
    ));
    text
}
