//! The commands that get plugins into the manifests folder and out of it, and `publish`.

mod allow;
mod flags;
mod import;
mod import_questions;
mod new_plugin;
mod publish;
mod summary;
mod versions;

use std::sync::Arc;

use clap::Subcommand;

use super::setup::{self, PlaceFlags};
use super::{CommandError, CommandResult, output, progress};
use crate::api::Host;
use crate::api::install::{Installer, Progress};
use crate::base::error::{Error, ErrorKind};
use crate::model::Diagnostics;

#[derive(Subcommand)]
pub(super) enum Command {
    Install(Box<new_plugin::Install>),
    Import(import::Import),
    Allow(allow::Allow),
    Update(versions::Update),
    Rollback(versions::Rollback),
    Uninstall(versions::Uninstall),
    Sync(versions::SyncFolder),
    Publish(publish::Publish),
}

impl Command {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        match self {
            Self::Install(command) => command.run(places).await,
            Self::Import(command) => command.run(places).await,
            Self::Allow(command) => command.run(places).await,
            Self::Update(command) => command.run(places).await,
            Self::Rollback(command) => command.run(places).await,
            Self::Uninstall(command) => command.run(places).await,
            Self::Sync(command) => command.run(places).await,
            Self::Publish(command) => command.run(places).await,
        }
    }
}

/// Shows the progress of an installer's slow steps.
#[derive(Default)]
struct StatusLine(Arc<Progress>);

impl StatusLine {
    /// Opens an installer that reports to this line.
    async fn open_installer(&self, places: &PlaceFlags) -> CommandResult<Installer> {
        self.0.begin("reading the manifests");
        let installer = self
            .show_while(Installer::open(places.builder(), self.0.clone()))
            .await?;
        setup::note_manifests_folder(installer.host());
        Ok(installer)
    }

    async fn show_while<T>(&self, work: impl Future<Output = T>) -> T {
        progress::describe_while(|| self.0.to_string(), work).await
    }

    /// As [`Self::show_while`], for work that may be refused though the command was right.
    async fn attempt<T>(&self, work: impl Future<Output = Result<T, Error>>) -> CommandResult<T> {
        self.show_while(work)
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::Refused => CommandError::failed(error),
                _ => error.into(),
            })
    }
}

/// Fails if any of a command's several parts did, after reporting each.
#[derive(Default)]
struct Failures(bool);

impl Failures {
    fn note(&mut self, result: CommandResult) {
        if let Err(error) = result {
            error.report();
            self.0 = true;
        }
    }

    fn into_result(self) -> CommandResult {
        if self.0 {
            Err(CommandError::AlreadyReported)
        } else {
            Ok(())
        }
    }
}

/// Tells the operator how to allow the origins that these calls, each with its tool's name, were denied.
pub(super) fn suggest_allow<'a>(
    host: &Host,
    calls: impl IntoIterator<Item = (&'a str, &'a Diagnostics)>,
) {
    const MAX_SUGGESTIONS: usize = 10;

    let commands = calls
        .into_iter()
        .flat_map(|(tool, diagnostics)| host.allow_commands(tool, diagnostics));
    let distinct: indexmap::IndexSet<String> = commands.collect();
    for command in distinct.iter().take(MAX_SUGGESTIONS) {
        output::note(format_args!(
            "If it should reach that origin, run: {command}"
        ));
    }
}
