//! The command line. It parses arguments, asks questions and prints, and leaves every decision to
//! the [`Host`](crate::Host).
//!
//! Each command is a clap `Args` type with a `run` method, in the module of its name. The doc
//! comments on those types and their fields are the `--help` text.

mod accept;
mod approvals;
mod author;
mod backup;
mod batch;
mod call;
mod check;
mod describe;
mod error;
mod grant;
#[cfg(feature = "install")]
mod install;
mod key_value;
mod lines;
mod list;
mod log;
mod logging;
mod output;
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

use self::error::{CommandError, CommandResult};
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
  toolbay install npm:@modelcontextprotocol/server-memory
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
    #[cfg(feature = "install")]
    #[command(flatten)]
    Install(install::Command),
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
    Accept(accept::Accept),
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
    Backup(backup::BackUp),
    Restore(backup::Restore),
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
    if let Some(exit_code) = crate::api::run_if_compiler_process() {
        return exit_code;
    }
    let cli = Cli::parse();
    match cli.command.start(&cli.places.or_environment()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.report();
            error.exit_code()
        }
    }
}

impl Command {
    /// Sets up logging and a runtime that suit the command, and runs it to its end.
    fn start(self, places: &PlaceFlags) -> CommandResult {
        match &self {
            Self::Serve(serve) => logging::init_for_server(&serve.logs)?,
            _ => logging::init_for_command(),
        }
        // Worker threads take time to start, and a command that makes one call has no use for them.
        let mut builder = if matches!(self, Self::Serve(_) | Self::Batch(_)) {
            setup::raise_open_file_limit();
            runtime::Builder::new_multi_thread()
        } else {
            runtime::Builder::new_current_thread()
        };
        let runtime = builder
            .enable_all()
            .build()
            .map_err(|error| CommandError::usage(format_args!("cannot start: {error}")))?;
        let result = runtime.block_on(self.run(places));
        runtime.shutdown_timeout(EXIT_GRACE);
        result
    }

    async fn run(self, places: &PlaceFlags) -> CommandResult {
        match self {
            Self::Call(command) => command.run(places).await,
            Self::Batch(command) => command.run(places).await,
            Self::Serve(command) => command.run(places).await,
            #[cfg(feature = "install")]
            Self::Install(command) => command.run(places).await,
            Self::List(command) => command.run(places).await,
            Self::Show(command) => command.run(places).await,
            Self::Search(command) => command.run(places).await,
            Self::Describe(command) => command.run(places).await,
            Self::Enable(selection) => selection.enable(places).await,
            Self::Disable(selection) => selection.disable(places).await,
            Self::Reset(selection) => selection.reset(places).await,
            Self::Configure(command) => command.run(places).await,
            Self::Grant(command) => command.run(places).await,
            Self::Revoke(command) => command.run(places).await,
            Self::Accept(command) => command.run(places).await,
            Self::Approvals(command) => command.run(places).await,
            Self::Approve(decision) => decision.approve(places).await,
            Self::Deny(decision) => decision.deny(places).await,
            Self::Stats(command) => command.run(places).await,
            Self::Log(command) => command.run(places).await,
            Self::Check(command) => command.run(places).await,
            Self::Backup(command) => command.run(places).await,
            Self::Restore(command) => command.run(places).await,
            Self::Author(command) => command.run(places).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "toolbay", &mut script);
                output::print_unescaped(&script)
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
