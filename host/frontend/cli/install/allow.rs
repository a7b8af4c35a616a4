//! `allow`.

use clap::Args;

use super::StatusLine;
use crate::base::origin::Origin;
use crate::frontend::cli::grant::add_section;
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::text::{BOLD, Text, WARNING};
use crate::frontend::cli::{CommandError, CommandResult, output, prompt};
use crate::model::Grant;

/// Let a plugin whose manifest was drafted reach one more origin
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay allow github https://api.github.com")]
pub(in crate::frontend::cli) struct Allow {
    /// The plugin's name
    plugin: String,
    /// One exact origin
    origin: String,
    /// Allow it without being asked
    #[arg(short, long)]
    yes: bool,
}

impl Allow {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let origin: Origin = self.origin.parse().map_err(CommandError::usage)?;
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        let preview = status
            .show_while(installer.preview_allow(&self.plugin, &origin))
            .await?;

        let held = preview
            .grant
            .last
            .as_ref()
            .map(Grant::terms)
            .unwrap_or_default();
        let mut text = Text::new();
        text.line(
            BOLD,
            format_args!(
                "`{}` could send whatever it can read to {origin}.",
                self.plugin
            ),
        );
        if held.is_empty() {
            text.message("It has no folder and no secret, so that is only what it is called with.");
        }
        add_section(&mut text, WARNING.bold(), "It already has:", &held);
        output::eprint(&text);
        prompt::require_yes(self.yes, "Allow this?", "allowed").await?;

        status.attempt(installer.accept_allow(preview)).await?;
        output::print_line(format_args!("Allowed `{}` to reach {origin}.", self.plugin))
    }
}
