//! Text that cannot steer a terminal, whoever wrote it.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const WARN: Style = AnsiColor::Yellow.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();

/// Styled lines. Whatever is added is made inert, so the only escape codes in it are its own styles.
#[derive(Debug, Default)]
pub(super) struct Text(String);

impl Text {
    pub(super) fn new() -> Self {
        Self::default()
    }

    /// Adds to the current line. A line break in `text` is shown as an escape.
    pub(super) fn plain(&mut self, text: impl Display) -> &mut Self {
        self.styled(PLAIN, text)
    }

    pub(super) fn styled(&mut self, style: Style, text: impl Display) -> &mut Self {
        _ = write!(self.0, "{style}{}{style:#}", inert(&text.to_string()));
        self
    }

    pub(super) fn end_line(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    /// Adds whole lines, each moved right by `indent`.
    pub(super) fn block(&mut self, indent: usize, lines: impl Display) -> &mut Self {
        for line in lines.to_string().lines() {
            let indent = if line.is_empty() { 0 } else { indent };
            self.plain(format_args!("{:indent$}{line}", "")).end_line();
        }
        self
    }

    /// Ends the current line with `message`. Its later lines are indented, so none can pass for ours.
    pub(super) fn message(&mut self, message: impl Display) -> &mut Self {
        let message = message.to_string();
        let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
        self.plain(first.trim_end()).end_line().block(4, rest)
    }

    pub(super) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    /// Takes lines whose content is inert already, with the styles that a layout gave them.
    pub(super) fn laid_out(lines: String) -> Self {
        Self(lines)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether `c` commands a terminal, reorders the text around it, or hides in it.
fn is_active(c: char) -> bool {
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

fn replace(
    text: &str,
    unwanted: impl Fn(char) -> bool,
    spell: impl Fn(char, &mut String),
) -> Cow<'_, str> {
    if !text.contains(&unwanted) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 16);
    text.chars().for_each(|c| {
        if unwanted(c) {
            spell(c, &mut safe)
        } else {
            safe.push(c)
        }
    });
    safe.into()
}

/// `text` on one line, with each active character spelt out.
pub(super) fn inert(text: &str) -> Cow<'_, str> {
    replace(text, is_active, |c, safe| match c {
        '\t' => safe.push_str("    "),
        c => safe.extend(c.escape_default()),
    })
}

/// The same JSON value, with the active characters that JSON lets stand bare escaped too.
pub(super) fn inert_json(json: &str) -> Cow<'_, str> {
    replace(
        json,
        |c| c > '~' && is_active(c),
        |c, safe| {
            c.encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(safe, "\\u{unit:04x}"))
        },
    )
}

/// How JSON spells a case of an enum, or any other single value.
pub(super) fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        serde_json::Value::String(word) => word,
        other => other.to_string(),
    }
}

/// `1 tool`, `2 tools`.
pub(super) fn counted<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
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
    fn active_characters_are_spelt_out_and_scripts_are_left_alone() {
        assert_eq!(
            inert("a\x1b[2J\r\n\u{9b}\u{202e}"),
            r"a\u{1b}[2J\r\n\u{9b}\u{202e}"
        );
        assert_eq!(inert("日本語 שלום 👩‍💻"), "日本語 שלום 👩‍💻");
    }

    #[test]
    fn inert_json_keeps_its_value() {
        let value = json!({ "k\u{9b}": "\x1b\x7f\u{2066}\u{e0041}é" });
        let printed = inert_json(&value.to_string()).into_owned();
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
