//! Styled text that cannot steer a terminal, and the formatting that commands share.
//!
//! Descriptions, arguments and tool output are untrusted. [`Text`] escapes the control characters
//! in all that is added to it, so a command cannot forget to.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};

use crate::base::text::is_invisible;
use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const SUCCESS: Style = AnsiColor::Green.on_default();
pub(super) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(super) const ERROR: Style = AnsiColor::Red.on_default();

/// Styled lines, in which the only escape codes are those of the styles.
#[derive(Debug, Default)]
pub(super) struct Text(String);

impl Text {
    pub(super) fn new() -> Self {
        Self::default()
    }

    /// Takes lines whose content is escaped already, with the styles that a table gave them.
    pub(super) fn from_escaped(lines: String) -> Self {
        Self(lines)
    }

    /// Adds to the current line. A line break in `text` is shown as an escape.
    pub(super) fn plain(&mut self, text: impl Display) -> &mut Self {
        self.styled(PLAIN, text)
    }

    /// As [`Self::plain`], in a style.
    pub(super) fn styled(&mut self, style: Style, text: impl Display) -> &mut Self {
        _ = write!(
            self.0,
            "{style}{}{style:#}",
            escape_controls(&text.to_string())
        );
        self
    }

    pub(super) fn end_line(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    /// Ends the current line with `text`.
    pub(super) fn line(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.styled(style, text).end_line()
    }

    /// Adds a blank line, and then `title` on a line of its own.
    pub(super) fn heading(&mut self, style: Style, title: impl Display) -> &mut Self {
        self.end_line().line(style, title)
    }

    /// Adds whole lines, each moved right by `indent`.
    pub(super) fn block(&mut self, indent: usize, lines: impl Display) -> &mut Self {
        for line in lines.to_string().lines() {
            let indent = if line.is_empty() { 0 } else { indent };
            self.line(PLAIN, format_args!("{:indent$}{line}", ""));
        }
        self
    }

    /// Ends the current line with `message`. Any further lines of the message are indented, so that
    /// none of them can pass for a message of Toolbay's own.
    pub(super) fn message(&mut self, message: impl Display) -> &mut Self {
        let message = message.to_string();
        let (first_line, rest) = message.split_once('\n').unwrap_or((&message, ""));
        self.line(PLAIN, first_line.trim_end()).block(4, rest)
    }

    /// Ends the current line with `label: message`.
    pub(super) fn labelled(
        &mut self,
        style: Style,
        label: impl Display,
        message: impl Display,
    ) -> &mut Self {
        self.styled(style, format_args!("{label}:"))
            .plain(" ")
            .message(message)
    }

    pub(super) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether `c` commands a terminal, reorders the text around it, or hides in it.
///
/// The joiners and selectors of ordinary writing and of emoji are left alone, so that descriptions read well.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}'
                | '\u{200b}'
                | '\u{200e}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// Puts `text` on one line, with control and invisible characters written as escapes.
pub(super) fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => escaped.push_str("    "),
            c if needs_escape(c) => escaped.extend(c.escape_default()),
            c => escaped.push(c),
        }
    }
    escaped.into()
}

/// Escapes the control and invisible characters that JSON lets stand in a string. The value that
/// the JSON spells stays the same.
pub(super) fn escape_controls_in_json(json: &str) -> Cow<'_, str> {
    // Below DEL, the only such characters that JSON leaves bare are the whitespace of its layout.
    let is_unsafe = |c: char| c >= '\x7f' && is_invisible(c);
    if !json.contains(is_unsafe) {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// A value as JSON spells it, but a string without its quotes. An enum's case thus reads the same
/// in a table as under `--json`.
pub(super) fn serialized(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}

/// A count with its noun, as in `1 tool` and `2 tools`.
pub(super) fn pluralize<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let ending = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// A duration, to about three figures.
pub(super) fn milliseconds(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.2}ms"),
        ..1000.0 => format!("{ms:.0}ms"),
        _ => format!("{:.1}s", ms / 1000.0),
    }
}

/// A moment on this machine's clock.
pub(super) fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%F %T")
        .to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn control_characters_are_escaped_and_scripts_are_left_alone() {
        assert_eq!(
            escape_controls("a\x1b[2J\r\n\u{9b}\u{202e}"),
            r"a\u{1b}[2J\r\n\u{9b}\u{202e}"
        );
        assert_eq!(escape_controls("日本語 שלום 👩‍💻"), "日本語 שלום 👩‍💻");
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let value = json!({ "k\u{9b}": "\x1b\x7f\u{2066}\u{e0041}é" });
        let printed = escape_controls_in_json(&value.to_string()).into_owned();
        assert_eq!(printed, r#"{"k\u009b":"\u001b\u007f\u2066\udb40\udc41é"}"#);
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), value);
    }

    #[test]
    fn a_message_cannot_start_a_line() {
        assert_eq!(
            Text::new().message("one\r\nerror: two").as_str(),
            "one\n    error: two\n"
        );
    }
}
