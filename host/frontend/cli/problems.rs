//! Showing what is wrong with a file, and where.

use super::output;
use super::text::{BAD, BOLD, DIM, Text, WARN, counted};
use crate::api::Host;
use crate::base::document::Document;
use crate::base::error::{Problem, Severity};
use crate::base::text::clip;
use crate::base::units::{MIB, Size};

const MAX_QUOTED_FILE: Size = Size(16 * MIB);
const MAX_QUOTED_BYTES: usize = 160;
/// Errors that a command other than `check` shows in full.
const MAX_IN_PASSING: usize = 3;

/// The problem, with its line of the file.
pub(super) fn render(problem: &Problem) -> Text {
    let (style, label) = if problem.severity == Severity::Error {
        (BAD, "error:")
    } else {
        (WARN, "warning:")
    };
    let place = problem
        .line
        .map(|line| format!(":{line}"))
        .unwrap_or_default();
    let mut text = Text::new();
    text.styled(style.bold(), label)
        .plain(" ")
        .styled(BOLD, format_args!("{}{place}:", problem.file.display()));
    text.plain(" ").message(&problem.message);
    if let Some((number, line)) = problem.line.zip(offending_line(problem)) {
        text.styled(DIM, format_args!("{number:>5} | "))
            .plain(line)
            .end_line();
    }
    text
}

fn offending_line(problem: &Problem) -> Option<String> {
    let index = problem.line?.checked_sub(1)?;
    let document = Document::read(&problem.file, MAX_QUOTED_FILE, "").ok()?;
    let line = document.text.lines().nth(index)?;
    // The mistake may be a secret pasted where its source belongs, and this output ends up in CI logs.
    let keys = ["token:", "token\":", "from:", "from\":"];
    let before_secret = keys
        .iter()
        .filter_map(|key| Some(line.find(key)? + key.len()))
        .min();
    Some(
        clip(
            line,
            before_secret.unwrap_or(usize::MAX).min(MAX_QUOTED_BYTES),
        )
        .into_owned(),
    )
}

/// Tells of the files that did not load, since their tools are missing from the command's result.
pub(super) fn mention(host: &Host) {
    let snapshot = host.snapshot();
    let errors = || {
        snapshot
            .problems
            .iter()
            .filter(|problem| problem.severity == Severity::Error)
    };
    errors()
        .take(MAX_IN_PASSING)
        .for_each(|problem| output::tell(&render(problem)));
    if snapshot.problems.len() > errors().count().min(MAX_IN_PASSING) {
        let (found, check) = (
            counted(snapshot.problems.len(), "problem"),
            host.places().command("check"),
        );
        output::warn(format_args!("{found} in all: see `{check}`"));
    }
}
