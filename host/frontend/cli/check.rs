//! `check`: reports every problem in a manifests folder and the operator file.

use std::path::PathBuf;

use clap::Args;

use super::setup::{self, PlaceFlags};
use super::text::{ERROR, SUCCESS, Text, pluralize};
use super::{CommandError, CommandResult, output, problems, progress};
use crate::api::{CheckReport, Checker};
use crate::base::error::Severity;

/// Report every problem in the manifests and the operator file
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay check
  toolbay check ./plugins --strict
  toolbay check ./plugins/issues.yaml
  toolbay check --compile")]
pub(super) struct Check {
    /// A folder or one manifest [default: the manifests folder]
    path: Option<PathBuf>,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// Compile every component and prepare the search model, so that no first call waits for them
    #[arg(long)]
    compile: bool,
    /// Print the problems as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let checker = Checker::open(places.builder(), self.path.as_deref()).await?;
        if let Some(host) = checker.host() {
            setup::note_manifests_folder(host);
            progress::show_while(host, host.loaded()).await;
            if self.compile {
                progress::show_while(host, host.compile_all()).await;
                progress::prepare_search(host).await;
            } else {
                progress::show_while(host, host.verify_all()).await;
            }
        }
        let report = checker.report()?;

        if self.json {
            output::print_json(&report.problems)?;
        } else {
            for problem in &report.problems {
                output::print(&problems::render(problem))?;
            }
            output::print(&self.render_summary(&report))?;
        }
        if self.passes(&report) {
            Ok(())
        } else {
            Err(CommandError::AlreadyReported)
        }
    }

    fn passes(&self, report: &CheckReport) -> bool {
        if self.strict {
            report.problems.is_empty()
        } else {
            report.count(Severity::Error) == 0
        }
    }

    fn render_summary(&self, report: &CheckReport) -> Text {
        let verdict = if report.problems.is_empty() {
            "no problems".to_owned()
        } else {
            let errors = pluralize(report.count(Severity::Error), "error");
            let warnings = pluralize(report.count(Severity::Warning), "warning");
            format!("{errors}, {warnings}")
        };
        let style = if self.passes(report) { SUCCESS } else { ERROR };
        let plugins = pluralize(report.plugin_count, "plugin");
        let tools = pluralize(report.tool_count, "tool");

        let mut text = Text::new();
        text.plain(format_args!("{plugins}, {tools}: "))
            .line(style, verdict);
        text
    }
}
