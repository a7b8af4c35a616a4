//! `inspect`: shows what a component offers and what it may ask for, or drafts its manifest.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use crate::api::authoring::{ComponentKind, ComponentReport, Inspection, ManifestKey};
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::text::{BOLD, DIM, ERROR, Text, WARNING};
use crate::frontend::cli::{CommandError, CommandResult, output, progress};

/// Show a component's tools and imports, or draft its manifest
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay inspect weather.wasm
  toolbay inspect weather.wasm --manifest > weather.yaml")]
pub(in crate::frontend::cli) struct Inspect {
    /// A component, a WASI preview 1 module, or an Extism plugin
    #[arg(value_name = "FILE.wasm", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Print a manifest to put beside the file
    #[arg(long, conflicts_with = "json")]
    manifest: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let inspection = Inspection::start(places.builder(), &self.file).await?;
        let report = progress::show_while(inspection.host(), inspection.report()).await;
        let can_run = report.errors.is_empty();

        if self.manifest {
            if !can_run {
                return Err(CommandError::failed(report.errors.join("\n")));
            }
            output::print_yaml(&report.draft_manifest())?;
            output::print(&render_suggested_keys(&report.may_ask_for))?;
        } else if self.json {
            output::print_json(&report)?;
        } else {
            output::print(&render(&report))?;
        }
        if can_run {
            Ok(())
        } else {
            Err(CommandError::AlreadyReported)
        }
    }
}

fn render(report: &ComponentReport) -> Text {
    let kind = match report.kind {
        ComponentKind::Plugin => "A Toolbay plugin",
        ComponentKind::Plain => "A plain component",
        ComponentKind::Command => "A WASI command",
        ComponentKind::Extism => "An Extism plugin",
        ComponentKind::HyperMcp => "A hyper-mcp plugin",
    };
    let mut text = Text::new();
    text.message(format_args!("{kind}, with SHA-256 {}", report.sha256));

    for tool in &report.tools {
        text.end_line().styled(BOLD, &tool.name);
        if let Some(export) = &tool.export
            && **export != *tool.name
        {
            text.styled(DIM, format_args!(" (export: {export})"));
        }
        text.end_line().block(4, &tool.description);
        text.styled(DIM, "    input:  ").message(&tool.input_schema);
        if let Some(schema) = &tool.output_schema {
            text.styled(DIM, "    output: ").message(schema);
        }
    }

    text.heading(BOLD, "Imports");
    if report.imports.is_empty() {
        text.block(4, "nothing");
    }
    for import in &report.imports {
        text.plain(format_args!("    {import}"));
        if import.starts_with("wasi:sockets/") || import.contains("#sock_") {
            text.styled(DIM, " (always denied)");
        }
        text.end_line();
    }

    if !report.may_ask_for.is_empty() {
        text.heading(BOLD, "May ask for");
        for manifest_key in &report.may_ask_for {
            text.block(4, manifest_key.key);
        }
        text.line(DIM, "    Toolchains also import what a tool never uses.");
    }

    for warning in &report.warnings {
        text.end_line().labelled(WARNING.bold(), "warning", warning);
    }
    for error in &report.errors {
        text.end_line().labelled(ERROR.bold(), "error", error);
    }
    text
}

/// The keys as YAML comments, so that the draft asks for nothing until its author says so.
fn render_suggested_keys(keys: &[&ManifestKey]) -> Text {
    let mut text = Text::new();
    if !keys.is_empty() {
        text.end_line()
            .message("# Its imports can use these. Keep those that it needs.");
    }
    let mut current_section = None;
    for ManifestKey { key, example, .. } in keys {
        let Some((section, inner_key)) = key.split_once('.') else {
            text.message(format_args!("# {key}: {example}"));
            continue;
        };
        if current_section != Some(section) {
            current_section = Some(section);
            text.message(format_args!("# {section}:"));
        }
        text.message(format_args!("#   {inner_key}: {example}"));
    }
    text
}
