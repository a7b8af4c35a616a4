//! Showing what is wrong with a file, and where.

use super::output;
use super::text::{BOLD, DIM, ERROR, PLAIN, Text, WARNING, pluralize};
use crate::api::Host;
use crate::base::document::Document;
use crate::base::error::{Problem, Severity};
use crate::base::text::clip;
use crate::base::units::{MIB, Size};

const MAX_QUOTED_FILE_SIZE: Size = Size(16 * MIB);
const MAX_QUOTED_BYTES: usize = 160;
/// How many errors a command other than `check` shows in full.
const MAX_NOTED_ERRORS: usize = 3;
/// The keys, in YAML and in JSON, whose value says where a secret is kept.
const SECRET_SOURCE_KEYS: [&str; 4] = ["token:", "token\":", "from:", "from\":"];

/// The problem, followed by its line of the file.
pub(super) fn render(problem: &Problem) -> Text {
    let mut text = Text::new();
    match problem.severity {
        Severity::Error => text.styled(ERROR.bold(), "error:"),
        Severity::Warning => text.styled(WARNING.bold(), "warning:"),
    };
    let location = match problem.line {
        Some(number) => format!("{}:{number}", problem.file.display()),
        None => problem.file.display().to_string(),
    };
    text.plain(" ").labelled(BOLD, location, &problem.message);
    if let Some(number) = problem.line
        && let Some(line) = quote_line(problem, number)
    {
        text.styled(DIM, format_args!("{number:>5} | "))
            .line(PLAIN, line);
    }
    text
}

/// Writes the problem to stderr.
pub(super) fn eprint(problem: &Problem) {
    output::eprint(&render(problem));
}

fn quote_line(problem: &Problem, number: usize) -> Option<String> {
    let document = Document::read(&problem.file, MAX_QUOTED_FILE_SIZE, "").ok()?;
    let line = document.text.lines().nth(number.checked_sub(1)?)?;
    // The mistake may be a secret that was pasted where its source belongs. This output ends up in
    // CI logs, so the quotation stops before the value of such a key.
    let length = SECRET_SOURCE_KEYS
        .iter()
        .filter_map(|key| Some(line.find(key)? + key.len()))
        .fold(MAX_QUOTED_BYTES, usize::min);
    Some(clip(line, length).into_owned())
}

/// Notes the files that did not load, since their tools are missing from the command's result.
pub(super) fn note_load_errors(host: &Host) {
    let problems = host.problems();
    let errors: Vec<&Problem> = problems
        .iter()
        .filter(|problem| problem.severity == Severity::Error)
        .take(MAX_NOTED_ERRORS)
        .collect();
    for error in &errors {
        eprint(error);
    }
    if problems.len() > errors.len() {
        let count = pluralize(problems.len(), "problem");
        let command = host.places().command("check");
        output::warn(format_args!("{count} in all: see `{command}`"));
    }
}
