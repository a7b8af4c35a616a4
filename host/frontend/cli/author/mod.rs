//! The commands for those who write tools: `new`, `build`, `test`, `inspect` and `schema`.

mod build;
mod inspect;
mod language;
mod new;
mod schema;
mod templates;
mod test;
mod toolchain;

use std::io;
use std::path::Path;

use clap::Subcommand;

use super::setup::PlaceFlags;
use super::{CommandError, CommandResult, problems, progress};
use crate::api::authoring::{AuthoringError, ScratchHost};
use crate::base::error::Severity;

#[derive(Subcommand)]
pub(super) enum Command {
    New(new::New),
    Build(build::Build),
    Test(test::Test),
    Inspect(inspect::Inspect),
    Schema(schema::Schema),
}

impl Command {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        match self {
            Self::New(command) => command.run(places),
            Self::Build(command) => command.run(places).await,
            Self::Test(command) => command.run(places).await,
            Self::Inspect(command) => command.run(places).await,
            Self::Schema(command) => command.run(),
        }
    }
}

impl From<AuthoringError> for CommandError {
    fn from(error: AuthoringError) -> Self {
        match error {
            AuthoringError::Setup(error) => error.into(),
            AuthoringError::Manifest(problem) => Self::InvalidFile(problem),
            AuthoringError::Component(message) => Self::Failed(message),
            AuthoringError::MissingDependency(message) => Self::Usage(message),
        }
    }
}

/// Loads and compiles the plugins of `scratch`, and shows their problems. Fails if one of them
/// cannot be used.
async fn check_plugins(scratch: &ScratchHost) -> CommandResult {
    let host = scratch.host();
    progress::show_while(host, host.loaded()).await;
    progress::show_while(host, host.compile_all()).await;

    let found = scratch.problems();
    for problem in &found {
        problems::eprint(problem);
    }
    if found
        .iter()
        .any(|problem| problem.severity == Severity::Error)
    {
        return Err(CommandError::AlreadyReported);
    }
    Ok(())
}

/// Makes a function for `map_err` that says what could not be done to which file.
fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> CommandError {
    move |error| CommandError::usage(format_args!("cannot {verb} {}: {error}", path.display()))
}
