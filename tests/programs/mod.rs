//! Command-line programs, as components and as preview-1 modules.

#[cfg(unix)]
mod assets;
mod files;
mod preview1;
mod stdio;

use serde_json::{Value, json};
use toolbay::{CallError, Host};

use crate::support::call;

/// One program in both forms.
const FORMS: [&str; 2] = ["command", "command-p1"];

/// A manifest whose tool `run` takes the program's whole command line, with `keys` added.
fn manifest(keys: &str) -> String {
    format!("name: run\nargs: '{{words...}}'\n{keys}")
}

/// Calls the tool of [`manifest`].
async fn run(host: &Host, command_line: &str) -> Result<Value, CallError> {
    let words: Vec<&str> = command_line.split(' ').collect();
    call(host, "run", json!({ "words": words })).await
}

#[track_caller]
fn assert_fails(outcome: Result<Value, CallError>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        error.to_string().contains(words),
        "wanted `{words}`, got {error}"
    );
}

#[track_caller]
fn assert_has_problem(host: &Host, words: &str) {
    let problems = host.problems();
    let is_found = problems
        .iter()
        .any(|problem| problem.message.contains(words));
    assert!(is_found, "wanted `{words}`, got {problems:?}");
}
