//! Asking whoever is at the terminal.

use std::io::{self, IsTerminal as _};

use tokio::sync::oneshot;

use super::output;
use super::text::{BOLD, Text};

/// Whether a question would be seen, and could be answered.
pub(super) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Only `y` or `yes` is a yes. `None` if the input ends first.
pub(super) async fn confirm(question: &'static str) -> Option<bool> {
    let (answer, answered) = oneshot::channel();
    // A read of the terminal cannot be cancelled, so it gets a thread that nothing waits for.
    std::thread::Builder::new()
        .spawn(move || answer.send(read_answer(question)))
        .ok()?;
    answered.await.ok()?
}

fn read_answer(question: &str) -> Option<bool> {
    let line = output::ask(Text::new().styled(BOLD, question).plain(" [y/N] "), || {
        io::stdin().lines().next()
    });
    let Some(Ok(line)) = line else {
        output::note("");
        return None;
    };
    Some(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A line that is typed unseen, or else the next one that is piped in.
pub(super) fn secret(name: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format_args!("The secret `{name}` (not shown): "));
    }
    io::stdin()
        .lines()
        .next()
        .unwrap_or_else(|| Ok(String::new()))
}
