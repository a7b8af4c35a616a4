//! Asking whoever is at the terminal.

use std::io::{self, IsTerminal as _};

use tokio::sync::oneshot;

use super::text::{BOLD, Text};
use super::{CommandError, CommandResult, output};

/// Whether a question would be seen, and could be answered.
pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question to which only `y` or `yes` is a yes. Returns `None` if the input ends first.
pub(super) async fn confirm(question: &'static str) -> Option<bool> {
    let answer = ask_line(format!("{question} [y/N]")).await?;
    Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Asks a question, and gives the line that is typed. Returns `None` if the input ends first.
pub(super) async fn ask_line(question: String) -> Option<String> {
    let (sender, receiver) = oneshot::channel();
    // A read of the terminal cannot be cancelled, so it gets a thread that nothing waits for.
    std::thread::Builder::new()
        .spawn(move || sender.send(read_answer(&question)))
        .ok()?;
    receiver.await.ok()?
}

/// Fails unless the operator says yes, with `--yes` or at the terminal. `done` is what a yes would have done.
pub(super) async fn require_yes(
    has_flag: bool,
    question: &'static str,
    done: &str,
) -> CommandResult {
    if has_flag {
        return Ok(());
    }
    if !is_interactive() {
        return Err(CommandError::usage(format_args!(
            "nothing was {done}, since there is no terminal to ask on: add `--yes`"
        )));
    }
    if confirm(question).await != Some(true) {
        output::note(format_args!("Nothing was {done}."));
        return Err(CommandError::AlreadyReported);
    }
    Ok(())
}

fn read_answer(question: &str) -> Option<String> {
    let mut prompt = Text::new();
    prompt.styled(BOLD, question).plain(" ");
    let Some(Ok(answer)) = output::ask(&prompt, || io::stdin().lines().next()) else {
        // Nobody pressed Enter, so the question's line is still open.
        output::note("");
        return None;
    };
    Some(answer)
}

/// Reads a secret from the terminal without showing it, or else as the next line of stdin.
pub(super) fn read_secret(name: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format_args!("The secret `{name}` (not shown): "));
    }
    let line = io::stdin().lines().next().transpose()?;
    Ok(line.unwrap_or_default())
}
