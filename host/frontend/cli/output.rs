//! The two output streams: results go to stdout, and everything else goes to stderr.
//!
//! On a terminal, the last line of stderr may be a status line, such as a spinner. Every function
//! here erases that line before it writes, so that the two never run together.

use std::fmt::Display;
use std::io::{self, IsTerminal as _, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use parking_lot::Mutex;
use serde::Serialize;

use super::text::{DIM, ERROR, Text, WARNING, escape_controls, escape_controls_in_json};
use super::{CommandError, CommandResult};

const ERASE_LINE: &str = "\r\x1b[K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);
static LAST_LINE: Mutex<LastLine> = Mutex::new(LastLine::Empty);

/// What stands on the terminal's unfinished line.
#[derive(PartialEq)]
enum LastLine {
    Empty,
    Status,
    Question,
}

/// Writes styled text to stdout.
pub(super) fn print(text: &Text) -> CommandResult {
    write_stdout(anstream::stdout(), text.as_str().as_bytes())
}

/// Writes one unstyled message to stdout.
pub(super) fn print_line(message: impl Display) -> CommandResult {
    print(Text::new().message(message))
}

/// Writes indented JSON to stdout.
pub(super) fn print_json(value: &impl Serialize) -> CommandResult {
    print_serialized(serde_json::to_string_pretty(value))
}

/// Writes JSON to stdout, on one line.
pub(super) fn print_json_line(value: &impl Serialize) -> CommandResult {
    print_serialized(serde_json::to_string(value))
}

fn print_serialized(json: serde_json::Result<String>) -> CommandResult {
    print_json_text(&json.map_err(CommandError::failed)?)
}

/// Prints text that is JSON already, and ends the line.
pub(super) fn print_json_text(json: &str) -> CommandResult {
    print_unescaped(format!("{}\n", escape_controls_in_json(json)).as_bytes())
}

pub(super) fn print_yaml(value: &impl Serialize) -> CommandResult {
    let yaml = serde_yaml::to_string(value).map_err(CommandError::failed)?;
    print(Text::new().block(0, yaml))
}

/// Writes bytes to stdout as they are. Untrusted text must be escaped before it comes here.
pub(super) fn print_unescaped(bytes: &[u8]) -> CommandResult {
    write_stdout(io::stdout(), bytes)
}

fn write_stdout(mut stdout: impl io::Write, bytes: &[u8]) -> CommandResult {
    clear_status();
    match stdout.write_all(bytes) {
        Ok(()) => Ok(()),
        // A reader that has had enough, as `head` does, is no reason for the command to fail.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            STDOUT_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        Err(error) => Err(CommandError::usage(format_args!(
            "cannot write to stdout: {error}"
        ))),
    }
}

/// Whether a write found stdout's pipe closed, so that a stream of results can stop.
pub(super) fn is_stdout_closed() -> bool {
    STDOUT_CLOSED.load(Ordering::Relaxed)
}

/// Writes styled text to stderr. A failure is ignored, since there is nowhere left to report it.
pub(super) fn eprint(text: &Text) {
    clear_status();
    _ = anstream::stderr().write_all(text.as_str().as_bytes());
}

/// Writes one unstyled message to stderr.
pub(super) fn note(message: impl Display) {
    eprint(Text::new().message(message));
}

pub(super) fn warn(message: impl Display) {
    labelled(WARNING.bold(), "warning", message);
}

pub(super) fn error(message: impl Display) {
    labelled(ERROR.bold(), "error", message);
}

/// Writes `label: message` to stderr.
pub(super) fn labelled(style: Style, label: impl Display, message: impl Display) {
    eprint(Text::new().labelled(style, label, message));
}

/// Whether stderr is a terminal on which escape codes are welcome.
pub(super) fn can_redraw() -> bool {
    io::stderr().is_terminal() && AutoStream::choice(&io::stderr()) != ColorChoice::Never
}

/// Shows a status line, if the terminal allows one. The next output takes its place.
pub(super) fn show_status(message: &str) {
    let mut last_line = LAST_LINE.lock();
    if *last_line != LastLine::Question && can_redraw() {
        let message = escape_controls(message);
        // Wrapping is switched off because only one row of the terminal is erased afterwards.
        let line = format!("{ERASE_LINE}{WRAP_OFF}{DIM}{message}{DIM:#}{WRAP_ON}");
        _ = anstream::stderr().write_all(line.as_bytes());
        *last_line = LastLine::Status;
    }
}

pub(super) fn clear_status() {
    let mut last_line = LAST_LINE.lock();
    if *last_line == LastLine::Status {
        _ = anstream::stderr().write_all(ERASE_LINE.as_bytes());
        *last_line = LastLine::Empty;
    }
}

/// Shows a question, and holds status lines back until `read_answer` returns.
pub(super) fn ask<T>(question: &Text, read_answer: impl FnOnce() -> T) -> T {
    clear_status();
    *LAST_LINE.lock() = LastLine::Question;
    eprint(question);
    let answer = read_answer();
    *LAST_LINE.lock() = LastLine::Empty;
    answer
}
