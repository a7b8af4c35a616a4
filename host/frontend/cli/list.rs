//! `list` and `search`: the catalogue as a table.

use std::collections::BTreeMap;

use anstyle::Style;
use clap::Args;

use super::setup::{CallerFlags, PlaceFlags};
use super::table::{Cell, Table};
use super::text::{DIM, ERROR, SUCCESS, WARNING, serialized};
use super::{CommandResult, output, problems, progress};
use crate::api::{Access, Host};
use crate::base::error::Error;
use crate::model::{Status, ToolFilter, ToolInfo};

/// The most notes about missing grants that one command prints.
const MAX_GRANT_NOTES: usize = 5;
/// A note that concerns all of a plugin's tools names the plugin, if it has more tools than this.
const MAX_NAMED_TOOLS: usize = 2;

/// List the tools
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay list
  toolbay list --tag files --enabled
  toolbay list --as ci --json")]
pub(super) struct List {
    /// Only tools with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only tools that are switched on
    #[arg(long)]
    enabled: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    caller: CallerFlags,
}

/// Find tools by what they do, best match first
#[derive(Args)]
#[command(
    after_help = "Examples:\n  toolbay search read a file\n  toolbay search timezone --limit 3 --json"
)]
pub(super) struct Search {
    /// The words to look for
    #[arg(required = true)]
    query: Vec<String>,
    /// The most matches to show
    #[arg(short = 'n', long, default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    list: List,
}

impl List {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let (host, access) = self.caller.open_loaded(places.builder()).await?;
        let if_empty = if host.as_operator().tool_counts().total == 0 {
            "No tools yet: put a manifest and its component in that folder, or start one with `toolbay new`."
        } else {
            "No tool passes these filters."
        };
        let tools = access.list(&self.filter())?;
        self.print(&host, &tools, if_empty)
    }

    fn filter(&self) -> ToolFilter {
        let mut filter = ToolFilter::all();
        if let Some(tag) = &self.tag {
            filter = filter.tag(tag);
        }
        if self.enabled {
            filter = filter.enabled();
        }
        filter
    }

    fn print(&self, host: &Host, tools: &[ToolInfo], if_empty: &str) -> CommandResult {
        if self.json {
            output::print_json(&tools)?;
        } else if tools.is_empty() {
            output::note(if_empty);
        } else {
            print_table(tools)?;
            note_missing_grants(tools);
        }
        problems::note_load_errors(host);
        Ok(())
    }
}

impl Search {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let (host, access) = self.list.caller.open_loaded(places.builder()).await?;
        progress::prepare_search(&host).await;
        let query = self.query.join(" ");
        let matches = access.search(&query, self.limit, &self.list.filter())?;
        self.list
            .print(&host, &matches, "No tool matches: try other words.")
    }
}

/// The tools of `plugin` that the principal may call.
pub(super) fn tools_of_plugin(access: &Access, plugin: &str) -> Result<Vec<ToolInfo>, Error> {
    let mut tools = access.list(&ToolFilter::all())?;
    tools.retain(|tool| tool.plugin == plugin);
    Ok(tools)
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Ready => SUCCESS,
        Status::Disabled | Status::Loading => DIM,
        Status::NeedsGrant | Status::MissingDependency => WARNING,
        Status::Broken => ERROR,
    }
}

pub(super) fn print_table(tools: &[ToolInfo]) -> CommandResult {
    let mut table = Table::new(["TOOL", "STATUS", "PLUGIN", "RISK", "DESCRIPTION"]);
    for tool in tools {
        table.add_row([
            Cell::plain(&tool.name),
            Cell::styled(status_style(tool.status), serialized(tool.status)),
            plugin_cell(tool),
            Cell::plain(serialized(tool.risk_level)),
            Cell::plain(first_paragraph(&tool.description)),
        ]);
    }
    output::print(&table.render())
}

fn plugin_cell(tool: &ToolInfo) -> Cell {
    if tool.sandboxed {
        Cell::plain(&tool.plugin)
    } else {
        Cell::styled(WARNING, format!("{} (not sandboxed)", tool.plugin))
    }
}

/// The text up to its first blank line, on one line.
fn first_paragraph(text: &str) -> String {
    let lines: Vec<&str> = text
        .trim()
        .lines()
        .take_while(|line| !line.trim().is_empty())
        .collect();
    lines.join(" ")
}

/// Why some tools of a plugin wait for a grant, and the command that gives it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MissingGrant<'a> {
    plugin: &'a str,
    reason: &'a str,
    command: &'a str,
}

/// Says on stderr which of `tools` wait for a grant, with one note for those that wait for the same.
pub(super) fn note_missing_grants(tools: &[ToolInfo]) {
    let mut waiting: BTreeMap<MissingGrant<'_>, Vec<&str>> = BTreeMap::new();
    for tool in tools {
        if tool.status == Status::NeedsGrant
            && let Some(reason) = &tool.reason
            && let Some(command) = &tool.command
        {
            let missing = MissingGrant {
                plugin: &tool.plugin,
                reason,
                command,
            };
            waiting.entry(missing).or_default().push(&tool.name);
        }
    }
    for (missing, names) in waiting.into_iter().take(MAX_GRANT_NOTES) {
        let tools_of_plugin = tools
            .iter()
            .filter(|tool| tool.plugin == missing.plugin)
            .count();
        let label = if names.len() > MAX_NAMED_TOOLS && names.len() == tools_of_plugin {
            missing.plugin.to_owned()
        } else {
            names.join(", ")
        };
        output::labelled(
            WARNING,
            label,
            format_args!("{}\n{}", missing.reason, missing.command),
        );
    }
}
