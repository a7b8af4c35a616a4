//! `schema`: prints JSON Schemas for editors.

use clap::{Args, ValueEnum};

use crate::api::authoring::{manifest_schema, operator_file_schema};
use crate::frontend::cli::{CommandResult, output};

/// Print the JSON Schema of a manifest or of the operator file, for an editor
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay schema > manifest.schema.json
  toolbay schema operator > toolbay.schema.json")]
pub(in crate::frontend::cli) struct Schema {
    /// The kind of file
    #[arg(default_value = "manifest")]
    file: FileKind,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileKind {
    Manifest,
    #[value(alias = "config")]
    Operator,
}

impl Schema {
    pub(super) fn run(self) -> CommandResult {
        let schema = match self.file {
            FileKind::Manifest => manifest_schema(),
            FileKind::Operator => operator_file_schema(),
        };
        output::print_json(&schema)
    }
}
