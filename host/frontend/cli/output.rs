//! The two streams: results go to stdout, and all else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal as _, Write as _};
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use parking_lot::Mutex;
use serde::Serialize;

use super::text::{BAD, DIM, Text, WARN, inert, inert_json};
use super::{Failure, Outcome};

const ERASE_LINE: &str = "\r\x1b[K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static READER_LEFT: AtomicBool = AtomicBool::new(false);
static LAST_LINE: Mutex<LastLine> = Mutex::new(LastLine::Empty);

/// What stands on the terminal's unfinished line.
#[derive(PartialEq)]
enum LastLine {
    Empty,
    Status,
    Question,
}

pub(super) fn print(text: &Text) -> Outcome {
    clear_status();
    delivered(anstream::stdout().write_all(text.as_str().as_bytes()))
}

/// Prints indented JSON.
pub(super) fn json(value: &impl Serialize) -> Outcome {
    print_json(serde_json::to_string_pretty(value))
}

/// Prints JSON on one line.
pub(super) fn json_line(value: &impl Serialize) -> Outcome {
    print_json(serde_json::to_string(value))
}

fn print_json(json: serde_json::Result<String>) -> Outcome {
    let mut json = json.map_err(Failure::failed)?;
    json.push('\n');
    trusted(inert_json(&json).as_bytes())
}

/// Prints bytes as they are.
pub(super) fn trusted(bytes: &[u8]) -> Outcome {
    clear_status();
    delivered(io::stdout().write_all(bytes))
}

/// A reader that has had enough, as `head` does, is no failure, and leaves the exit status as it would be.
fn delivered(written: io::Result<()>) -> Outcome {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_LEFT.store(true, Ordering::Relaxed)
        }
        Err(error) => {
            return Err(Failure::usage(format_args!(
                "cannot write to stdout: {error}"
            )));
        }
        Ok(()) => {}
    }
    Ok(())
}

/// Whether stdout's pipe was found closed, so that a stream of results can stop.
pub(super) fn reader_left() -> bool {
    READER_LEFT.load(Ordering::Relaxed)
}

/// Writes to stderr, whose own failures have nowhere to be told.
pub(super) fn tell(text: &Text) {
    clear_status();
    _ = anstream::stderr().write_all(text.as_str().as_bytes());
}

pub(super) fn note(message: impl Display) {
    tell(Text::new().message(message));
}

pub(super) fn warn(message: impl Display) {
    labelled(WARN.bold(), "warning", message);
}

pub(super) fn error(message: impl Display) {
    labelled(BAD.bold(), "error", message);
}

pub(super) fn labelled(style: Style, label: impl Display, message: impl Display) {
    tell(
        Text::new()
            .styled(style, format_args!("{label}:"))
            .plain(" ")
            .message(message),
    );
}

/// Whether stderr is a terminal on which escape codes are welcome.
pub(super) fn can_redraw() -> bool {
    io::stderr().is_terminal() && AutoStream::choice(&io::stderr()) != ColorChoice::Never
}

/// Shows a passing line, where the terminal allows. The next output takes its place.
pub(super) fn status(message: &str) {
    let mut line = LAST_LINE.lock();
    if *line != LastLine::Question && can_redraw() {
        // A line that wrapped could not be erased.
        let drawn = format!(
            "{ERASE_LINE}{WRAP_OFF}{DIM}{}{DIM:#}{WRAP_ON}",
            inert(message)
        );
        _ = anstream::stderr().write_all(drawn.as_bytes());
        *line = LastLine::Status;
    }
}

pub(super) fn clear_status() {
    let mut line = LAST_LINE.lock();
    if *line == LastLine::Status {
        _ = anstream::stderr().write_all(ERASE_LINE.as_bytes());
        *line = LastLine::Empty;
    }
}

/// Puts a question, and keeps status lines off it until `read` has the answer.
pub(super) fn ask<T>(question: &Text, read: impl FnOnce() -> T) -> T {
    clear_status();
    *LAST_LINE.lock() = LastLine::Question;
    tell(question);
    let answer = read();
    *LAST_LINE.lock() = LastLine::Empty;
    answer
}
