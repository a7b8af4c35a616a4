//! Chooses between the JSON and YAML parsers, and words their errors for the person who wrote the file.

use serde_json::Value;

use super::events::SyntaxError;
use super::json::{self, JsonError};
use super::tree::Layout;
use super::yaml::{self, Composed, YamlError};

/// Why a text could not be parsed.
#[derive(Debug)]
pub(super) struct ParseError {
    /// Counted from 1, where it is known.
    pub(super) line: Option<usize>,
    /// The cause and the remedy.
    pub(super) message: String,
}

/// What a text holds.
pub(super) struct Contents {
    pub(super) value: Value,
    /// Present if the text was read as YAML.
    pub(super) layout: Option<Layout>,
    pub(super) alias_weight: usize,
}

pub(super) fn parse(text: &str) -> Result<Contents, ParseError> {
    let mut json_error = None;
    if json::looks_like_json(text) {
        match json::parse(text) {
            Ok(value) => {
                return Ok(Contents {
                    value,
                    layout: None,
                    alias_weight: 0,
                });
            }
            Err(JsonError::Refused { line, message }) => {
                let line = Some(line);
                return Err(ParseError { line, message });
            }
            // YAML may still take it, as it does a comma after the last entry.
            Err(JsonError::Syntax(error)) => json_error = Some(error),
        }
    }
    match yaml::parse(text) {
        Ok(Composed { root, alias_weight }) => Ok(Contents {
            value: root.value,
            layout: Some(root.layout),
            alias_weight,
        }),
        Err(YamlError::Refused { offset, message }) => {
            let line = offset.map(|offset| line_number(text, offset));
            Err(ParseError { line, message })
        }
        Err(YamlError::Syntax(error)) => Err(find_paste_mistake(text)
            .or_else(|| json_error.map(|error| explain_json(text, &error)))
            .unwrap_or_else(|| explain_yaml(text, &error))),
    }
}

/// The line that holds byte `offset`, as an editor counts. libyaml also breaks lines at U+2028 and the like.
pub(super) fn line_number(text: &str, offset: usize) -> usize {
    let before = text.bytes().take(offset);
    1 + before.filter(|byte| *byte == b'\n').count()
}

fn line_text(text: &str, line: usize) -> &str {
    text.lines().nth(line.saturating_sub(1)).unwrap_or_default()
}

/// Looks for what came along from a web page or another language. The parser fails only some lines later.
fn find_paste_mistake(text: &str) -> Option<ParseError> {
    const NO_BREAK_SPACE: char = '\u{a0}';
    text.lines().enumerate().find_map(|(index, line)| {
        let content = line.trim_start_matches([' ', '-']);
        let message = if line.starts_with("```") {
            "this is a Markdown fence: remove it"
        } else if line.starts_with("//") {
            "`//` starts no comment: remove this line, or start it with `#` in YAML"
        } else if line.contains(":\u{a0}") || content.starts_with(NO_BREAK_SPACE) {
            "this line holds a no-break space, which YAML takes for a letter: type a plain space"
        } else {
            return None;
        };
        Some(ParseError {
            line: Some(index + 1),
            message: message.to_owned(),
        })
    })
}

fn explain_json(text: &str, error: &serde_json::Error) -> ParseError {
    let line = line_text(text, error.line()).as_bytes();
    let stopped_at = error
        .column()
        .checked_sub(1)
        .and_then(|index| line.get(index));
    let message = if stopped_at == Some(&b'/') {
        "JSON has no comments: remove this one, or write the file as YAML".to_owned()
    } else {
        format!("not valid JSON: {error}")
    };
    ParseError {
        line: Some(error.line()),
        message,
    }
}

fn explain_yaml(text: &str, error: &SyntaxError) -> ParseError {
    let line = line_number(text, error.offset);
    let mut indentation = line_text(text, line)
        .chars()
        .take_while(|c| c.is_whitespace());
    let message = if indentation.any(|c| c == '\t') {
        "this line is indented with a tab, which YAML forbids: use spaces".to_owned()
    } else {
        format!("not valid YAML: {}{}", error.message, hint(&error.message))
    };
    ParseError {
        line: Some(line),
        message,
    }
}

/// The usual remedy for one of the parser's messages.
fn hint(message: &str) -> &'static str {
    let says = |words: &str| message.contains(words);
    if says("mapping values are not allowed") {
        "; check the indentation, and put text that holds `: ` in quotes"
    } else if says("scanning an alias") || says("unknown anchor") {
        "; put text that starts with `*` in quotes"
    } else if says("unknown escape") || says("hexdecimal") {
        // The misspelling is libyaml's.
        "; put text that holds `\\` in single quotes"
    } else {
        ""
    }
}
