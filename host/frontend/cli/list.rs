//! `list` and `search`: the catalogue as a table.

use std::collections::BTreeMap;

use anstyle::Style;
use clap::Args;

use super::setup::{CallerFlags, PlaceFlags};
use super::table::{Entry, Table};
use super::text::{BAD, DIM, GOOD, WARN, word};
use super::{Outcome, output, problems};
use crate::api::Host;
use crate::model::{Principal, Status, ToolFilter, ToolInfo};

const MAX_REMEDIES: usize = 5;
/// With more tools than this, a remedy for all of them names their plugin.
const MAX_NAMED: usize = 2;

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
    among: List,
}

impl List {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let (host, principal) = self.caller.open_loaded(places.builder()).await?;
        let none = if host.snapshot().tools.is_empty() {
            "No tools yet: put a manifest and its component in that folder, or start one with `toolbay new`."
        } else {
            "No tool passes these filters."
        };
        self.print(&host, &host.list(&self.filter(principal))?, none)
    }

    fn filter(&self, principal: Principal) -> ToolFilter {
        let filter = self
            .tag
            .iter()
            .fold(ToolFilter::all().principal(principal), ToolFilter::tag);
        if self.enabled {
            filter.enabled()
        } else {
            filter
        }
    }

    fn print(&self, host: &Host, tools: &[ToolInfo], none: &str) -> Outcome {
        if self.json {
            output::json(&tools)?;
        } else if tools.is_empty() {
            output::note(none);
        } else {
            print_table(tools)?;
            say_remedies(tools);
        }
        problems::mention(host);
        Ok(())
    }
}

impl Search {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let (host, principal) = self.among.caller.open_loaded(places.builder()).await?;
        let found = host.search(
            &self.query.join(" "),
            self.limit,
            &self.among.filter(principal),
        )?;
        self.among
            .print(&host, &found, "No tool matches: try other words.")
    }
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Ready => GOOD,
        Status::Disabled | Status::Loading => DIM,
        Status::NeedsGrant | Status::MissingDependency => WARN,
        Status::Broken => BAD,
    }
}

pub(super) fn print_table(tools: &[ToolInfo]) -> Outcome {
    let mut table = Table::new(["TOOL", "STATUS", "PLUGIN", "RISK", "DESCRIPTION"]);
    for tool in tools {
        let first_paragraph = tool
            .description
            .trim()
            .lines()
            .take_while(|line| !line.trim().is_empty());
        table.row([
            (&tool.name).into(),
            Entry::styled(status_style(tool.status), word(tool.status)),
            (&tool.plugin).into(),
            word(tool.risk_level).into(),
            first_paragraph.collect::<Vec<_>>().join(" ").into(),
        ]);
    }
    output::print(&table.render())
}

/// Says which tools wait for a grant, with the command that gives it.
pub(super) fn say_remedies(tools: &[ToolInfo]) {
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for tool in tools
        .iter()
        .filter(|tool| tool.status == Status::NeedsGrant)
    {
        if let Some(remedy) = tool.reason.as_ref().zip(tool.command.as_ref()) {
            groups
                .entry((&tool.plugin, remedy))
                .or_default()
                .push(&tool.name);
        }
    }
    for ((plugin, (reason, command)), names) in groups.into_iter().take(MAX_REMEDIES) {
        let is_whole_plugin = names.len() > MAX_NAMED
            && names.len() == tools.iter().filter(|tool| tool.plugin == *plugin).count();
        let label = if is_whole_plugin {
            plugin.clone()
        } else {
            names.join(", ")
        };
        output::labelled(WARN, label, format_args!("{reason}\n{command}"));
    }
}
