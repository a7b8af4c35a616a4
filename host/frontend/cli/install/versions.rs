//! `update`, `rollback`, `uninstall` and `sync`: the commands that work from the lock.

use clap::Args;

use super::{Failures, StatusLine, summary};
use crate::api::install::{GrantHints, Installer, SyncOutcome};
use crate::frontend::cli::setup::PlaceFlags;
use crate::frontend::cli::{CommandError, CommandResult, output};

/// See what the newest version of an installed plugin changes, and take it
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay update\n  toolbay update memory --yes")]
pub(in crate::frontend::cli) struct Update {
    /// The plugin's name. The default is each that is installed
    name: Option<String>,
    /// Update without being asked
    #[arg(short, long)]
    yes: bool,
}

/// Go back to the version that a plugin had before
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay rollback memory")]
pub(in crate::frontend::cli) struct Rollback {
    /// The plugin's name
    name: String,
    /// Accepted as other commands accept it. Nothing is asked
    #[arg(short, long, hide = true)]
    yes: bool,
}

/// Remove an installed plugin, with its grant, config, secrets and keys
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay uninstall memory")]
pub(in crate::frontend::cli) struct Uninstall {
    /// The plugin's name
    name: String,
    /// Accepted as other commands accept it. Nothing is asked
    #[arg(short, long, hide = true)]
    yes: bool,
}

/// Make the manifests folder match its toolbay.lock
#[derive(Args)]
#[command(after_help = "Examples:\n  toolbay sync\n  toolbay sync --manifests ./tools")]
pub(in crate::frontend::cli) struct SyncFolder {}

impl Update {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        if let Some(name) = &self.name {
            return self.update(&status, &mut installer, name).await;
        }
        if installer.installed().is_empty() {
            output::note("Nothing is installed.");
        }
        let mut failures = Failures::default();
        for name in installer.installed() {
            failures.note(self.update(&status, &mut installer, &name).await);
        }
        failures.into_result()
    }

    async fn update(
        &self,
        status: &StatusLine,
        installer: &mut Installer,
        name: &str,
    ) -> CommandResult {
        let Some(candidate) = status.attempt(installer.prepare_update(name)).await? else {
            return output::print_line(format_args!("`{name}` is up to date."));
        };
        let name = summary::confirm_and_commit(status, installer, candidate, self.yes).await?;
        let report = status
            .show_while(installer.report(&name, &GrantHints::default()))
            .await;
        summary::print("Updated", &name, &report)
    }
}

impl Rollback {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        let name = status.attempt(installer.roll_back(&self.name)).await?;
        let report = status
            .show_while(installer.report(&name, &GrantHints::default()))
            .await;
        summary::print("Went back to", &name, &report)
    }
}

impl Uninstall {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        status.attempt(installer.uninstall(&self.name)).await?;
        output::print_line(format_args!("Uninstalled `{}`.", self.name))
    }
}

impl SyncFolder {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let status = StatusLine::default();
        let mut installer = status.open_installer(places).await?;
        let mut failures = Failures::default();
        for (name, outcome) in status.attempt(installer.sync()).await? {
            failures.note(match outcome {
                Ok(SyncOutcome::Unchanged) => {
                    output::print_line(format_args!("`{name}` matches the lock."))
                }
                Ok(SyncOutcome::Installed) => {
                    output::print_line(format_args!("Installed `{name}`."))
                }
                Ok(SyncOutcome::Removed) => output::print_line(format_args!("Removed `{name}`.")),
                Ok(SyncOutcome::Edited) => output::print_line(format_args!(
                    "`{name}` has the locked files, and keeps its edited manifest."
                )),
                Err(error) => Err(CommandError::failed(error)),
            });
        }
        failures.into_result()
    }
}
