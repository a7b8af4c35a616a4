//! `backup` and `restore`.

use std::path::PathBuf;

use clap::Args;

use super::grant::add_section;
use super::setup::PlaceFlags;
use super::text::{BOLD, Text};
use super::{CommandResult, output, prompt};
use crate::api::{Restoration, back_up};

/// What no backup holds, besides the secrets that its grants name.
const LEFT_OUT: [&str; 3] = [
    "the manifests folder and the operator file",
    "tokens, and the operator file's secrets",
    "answers to approvals that were not yet used",
];

/// Copy the state into one file, while servers go on running
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay backup toolbay.backup")]
pub(super) struct BackUp {
    /// The file to write. An earlier backup there is replaced
    file: PathBuf,
}

/// Replace the state with a backup, from either kind of store
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay restore toolbay.backup
  toolbay restore toolbay.backup --state postgres://toolbay@db.example.com/toolbay")]
pub(super) struct Restore {
    /// A file that `toolbay backup` wrote
    file: PathBuf,
    /// Overwrite without being asked
    #[arg(short, long)]
    yes: bool,
}

impl BackUp {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let secrets = back_up(&places.builder(), &self.file).await?;
        output::print_line(format_args!(
            "Backed the state up to {}.",
            self.file.display()
        ))?;
        note_left_out("It leaves out:", secrets);
        Ok(())
    }
}

impl Restore {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let restoration = Restoration::prepare(&places.builder(), &self.file).await?;
        let target = restoration.target.clone();
        if restoration.overwrites {
            output::warn(format_args!(
                "this replaces every switch, grant, revocation, key and log entry in {target} with those of the backup"
            ));
            prompt::require_yes(self.yes, "Overwrite it?", "restored").await?;
        }
        let secrets = restoration.apply().await?;
        output::print_line(format_args!("Restored {target}."))?;
        note_left_out("The backup did not hold:", secrets);
        Ok(())
    }
}

fn note_left_out(title: &str, mut secrets: Vec<String>) {
    secrets.extend(LEFT_OUT.map(str::to_owned));
    let mut text = Text::new();
    add_section(&mut text, BOLD, title, &secrets);
    output::eprint(&text);
}
