//! Showing what a new version would change, and how a plugin stands once it is in place.

use super::StatusLine;
use crate::api::install::{Candidate, Changes, InstallReport, Installer};
use crate::base::name::Name;
use crate::frontend::cli::grant::add_section;
use crate::frontend::cli::text::{BOLD, Text, WARNING, pluralize};
use crate::frontend::cli::{CommandResult, output, problems, prompt};

const MAX_NAMED_TOOLS: usize = 12;

/// Installs the candidate. If it replaces another version, that needs a yes.
pub(super) async fn confirm_and_commit(
    status: &StatusLine,
    installer: &mut Installer,
    candidate: Candidate,
    has_yes_flag: bool,
) -> CommandResult<Name> {
    if let Some(changes) = &candidate.changes {
        output::eprint(&render_changes(&candidate.name, changes));
        prompt::require_yes(has_yes_flag, "Update it?", "updated").await?;
    }
    if let Some(prefix) = &candidate.added_prefix {
        output::note(format_args!(
            "Another plugin has a tool of the same name, so these get the prefix `{prefix}`."
        ));
    }
    status.attempt(installer.commit(candidate)).await
}

fn render_changes(name: &Name, changes: &Changes) -> Text {
    let mut text = Text::new();
    text.line(
        BOLD,
        format_args!(
            "`{name}`: {} -> {}",
            changes.old_version, changes.new_version
        ),
    );
    if changes.changed_packages > 0 {
        text.message(format_args!(
            "It has {} that it did not have.",
            pluralize(changes.changed_packages, "npm package")
        ));
    }
    match &changes.tools {
        None => _ = text.message("Its tools are known only once it runs with its grant."),
        Some(tools) if tools.is_empty() => _ = text.message("Its tools are the same."),
        Some(tools) => {
            let lines: Vec<String> = tools
                .iter()
                .map(|(tool, change)| format!("`{tool}` {change}"))
                .collect();
            add_section(&mut text, BOLD, "Tools:", &lines);
        }
    }
    if changes.new_asks.is_empty() && changes.dropped_asks.is_empty() {
        text.message("It asks for nothing new.");
    }
    add_section(
        &mut text,
        WARNING.bold(),
        "It now also asks to:",
        &changes.new_asks,
    );
    add_section(
        &mut text,
        BOLD,
        "It no longer asks to:",
        &changes.dropped_asks,
    );
    add_section(
        &mut text,
        WARNING.bold(),
        "It will wait for a new grant, since:",
        &changes.shortfalls,
    );
    text
}

/// Prints that `name` is in place, and then on stderr whatever keeps it from being called.
pub(super) fn print(verb: &str, name: &Name, report: &InstallReport) -> CommandResult {
    let mut line = format!("{verb} `{name}`");
    if !report.version.is_empty() {
        line += &format!(" {}", report.version);
    }
    if report.is_signed {
        line += ", signed by a trusted key";
    }
    if !report.tools.is_empty() {
        let shown = &report.tools[..report.tools.len().min(MAX_NAMED_TOOLS)];
        let rest = if shown.len() < report.tools.len() {
            " and more"
        } else {
            ""
        };
        line += &format!(
            ", with {}: {}{rest}",
            pluralize(report.tools.len(), "tool"),
            shown.join(", ")
        );
    }
    output::print_line(format_args!("{line}."))?;

    report.problems.iter().for_each(problems::eprint);
    if let Some(command) = &report.grant_command {
        output::note(format_args!("It waits for a grant: {command}"));
    } else if report.tools.is_empty() {
        output::note(
            "If it lacks something, install it again with `--env`, `--secret`, `--http`, `--folder` or `-- ARGS`.",
        );
    }
    Ok(())
}
