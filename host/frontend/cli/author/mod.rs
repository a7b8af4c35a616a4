//! The commands for those who write tools.

mod build;
mod inspect;
mod new;
mod pair;
mod project;
mod schema;
mod templates;
mod test;
mod toolchain;
mod trial;

use std::io;
use std::path::Path;

use clap::{Subcommand, ValueEnum};

use super::setup::PlaceFlags;
use super::{Failure, Outcome};

#[derive(Subcommand)]
pub(super) enum Command {
    New(new::New),
    Build(build::Build),
    Test(test::Test),
    Inspect(inspect::Inspect),
    Schema(schema::Schema),
}

impl Command {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        match self {
            Self::New(command) => command.run(places),
            Self::Build(command) => command.run(places).await,
            Self::Test(command) => command.run(places).await,
            Self::Inspect(command) => command.run(places).await,
            Self::Schema(command) => command.run(),
        }
    }
}

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
}

/// For `map_err`: says what could not be done to which file.
fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Failure {
    move |error| Failure::usage(format_args!("cannot {verb} {}: {error}", path.display()))
}
