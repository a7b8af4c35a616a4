//! The command line. It translates between a terminal and the [`Host`](crate::Host), and holds no policy.

mod approvals;
mod author;
mod batch;
mod call;
mod check;
mod describe;
mod failure;
mod grant;
mod lines;
mod list;
mod log;
mod logging;
mod output;
mod pairs;
mod problems;
mod progress;
mod prompt;
mod serve;
mod settings;
mod setup;
mod show;
mod signals;
mod stats;
mod table;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory as _, Parser, Subcommand};
use tokio::runtime;

use self::failure::{Failure, Outcome};
use self::setup::PlaceFlags;

/// How long the exit waits for background work, such as a read of stdin that may never end.
const EXIT_GRACE: Duration = Duration::from_millis(200);

/// Run other people's tools for AI agents without trusting them
#[derive(Parser)]
#[command(
    name = "toolbay",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  toolbay list
  toolbay call add a=2 b=3
  toolbay grant files --folder workspace=./src
  toolbay serve

Exit status: 0 done, 1 the call or check failed, 2 wrong usage or set-up."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    places: PlaceFlags,
}

#[derive(Subcommand)]
enum Command {
    Call(call::CallTool),
    Batch(batch::Batch),
    Serve(serve::Serve),
    List(list::List),
    Show(show::Show),
    Search(list::Search),
    Describe(describe::Describe),
    /// Switch on a tool, or all of a plugin's
    #[command(
        after_help = "Examples:\n  toolbay enable write_file\n  toolbay enable --plugin files"
    )]
    Enable(settings::Selection),
    /// Switch off a tool, or all of a plugin's, in running servers too
    #[command(
        after_help = "Examples:\n  toolbay disable write_file\n  toolbay disable --plugin files"
    )]
    Disable(settings::Selection),
    /// Drop a tool's switch, or a plugin's switches, config and grant
    #[command(after_help = "Examples:\n  toolbay reset write_file\n  toolbay reset --plugin files")]
    Reset(settings::Selection),
    Configure(settings::Configure),
    Grant(grant::GrantPlugin),
    Revoke(grant::Revoke),
    Approvals(approvals::Approvals),
    /// Let a waiting call run once, when it is made again
    #[command(after_help = "Examples:\n  toolbay approvals\n  toolbay approve ID")]
    Approve(approvals::Decision),
    /// Refuse a waiting call
    #[command(after_help = "Examples:\n  toolbay approvals\n  toolbay deny ID")]
    Deny(approvals::Decision),
    Stats(stats::ShowStats),
    Log(log::Log),
    Check(check::Check),
    #[command(flatten)]
    Author(author::Command),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(toolbay completions bash)
  toolbay completions fish > ~/.config/fish/completions/toolbay.fish")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    if let Some(code) = crate::backend::run_as_compiler() {
        return code;
    }
    let Cli { command, places } = Cli::parse();
    command
        .start(&places.or_variables())
        .map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

impl Command {
    fn start(self, places: &PlaceFlags) -> Outcome {
        match &self {
            Self::Serve(serve) => logging::for_server(&serve.logs)?,
            _ => logging::for_command(),
        }
        // Worker threads take time to start, and one call has no use for them.
        let mut builder = if matches!(self, Self::Serve(_) | Self::Batch(_)) {
            setup::raise_open_file_limit();
            runtime::Builder::new_multi_thread()
        } else {
            runtime::Builder::new_current_thread()
        };
        let runtime = builder.enable_all().build();
        let runtime =
            runtime.map_err(|error| Failure::usage(format_args!("cannot start: {error}")))?;
        let outcome = runtime.block_on(self.run(places));
        runtime.shutdown_timeout(EXIT_GRACE);
        outcome
    }

    async fn run(self, places: &PlaceFlags) -> Outcome {
        match self {
            Self::Call(command) => command.run(places).await,
            Self::Batch(command) => command.run(places).await,
            Self::Serve(command) => command.run(places).await,
            Self::List(command) => command.run(places).await,
            Self::Show(command) => command.run(places).await,
            Self::Search(command) => command.run(places).await,
            Self::Describe(command) => command.run(places).await,
            Self::Enable(selection) => selection.switch(places, true).await,
            Self::Disable(selection) => selection.switch(places, false).await,
            Self::Reset(selection) => selection.reset(places).await,
            Self::Configure(command) => command.run(places).await,
            Self::Grant(command) => command.run(places).await,
            Self::Revoke(command) => command.run(places).await,
            Self::Approvals(command) => command.run(places).await,
            Self::Approve(decision) => decision.run(places, true).await,
            Self::Deny(decision) => decision.run(places, false).await,
            Self::Stats(command) => command.run(places).await,
            Self::Log(command) => command.run(places).await,
            Self::Check(command) => command.run(places).await,
            Self::Author(command) => command.run(places).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "toolbay", &mut script);
                output::trusted(&script)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                help.contains(&format!("toolbay {}", command.get_name())),
                "{}",
                command.get_name()
            );
            let examples = help
                .lines()
                .map(str::trim)
                .filter(|line| line.starts_with("toolbay "));
            for example in examples.filter(|line| !line.contains(['\'', '"', '<', '>', '|', '&'])) {
                let words = example.split_whitespace().take_while(|word| *word != "#");
                assert!(Cli::try_parse_from(words).is_ok(), "{example}");
            }
        }
    }
}
