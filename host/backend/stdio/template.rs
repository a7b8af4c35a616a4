//! A manifest's text in which `{key}` stands for an argument of the call.

use std::borrow::Cow;

use serde_json::Value;

use crate::base::units::{MIB, Size};
use crate::model::{CallError, ErrorCode};

/// A short template can repeat a long value, or a long one be repeated for each of many items.
const MAX_FILLED: Size = Size(16 * MIB);

/// A text with its placeholders found.
#[derive(Debug)]
pub(in crate::backend) struct Template {
    parts: Vec<Part>,
}

#[derive(Debug)]
enum Part {
    Text(String),
    /// `{key}`
    Value(String),
    /// `{key...}`
    Items(String),
}

/// How much more text the templates of one call may make.
pub(in crate::backend) struct Allowance(usize);

impl Allowance {
    pub(in crate::backend) fn new() -> Self {
        Self(MAX_FILLED.bytes())
    }

    pub(in crate::backend) fn spend(&mut self, bytes: usize) -> Result<(), CallError> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(|| {
            ErrorCode::InvalidArguments.because(format!(
                "the arguments make more than {MAX_FILLED} of input for the program: send less"
            ))
        })?;
        Ok(())
    }

    pub(in crate::backend) fn spent(&self) -> usize {
        MAX_FILLED.bytes() - self.0
    }

    fn append(&mut self, filled: &mut String, text: &str) -> Result<(), CallError> {
        self.spend(text.len())?;
        filled.push_str(text);
        Ok(())
    }
}

impl Template {
    pub(in crate::backend) fn parse(text: &str) -> Self {
        let mut pieces = text.split('{');
        let mut parts = vec![Part::Text(pieces.next().unwrap_or_default().to_owned())];
        for piece in pieces {
            let closed = piece.split_once('}');
            match closed.and_then(|(inside, rest)| Some((placeholder(inside)?, rest))) {
                Some((part, rest)) => parts.extend([part, Part::Text(rest.to_owned())]),
                // Braces around anything else are the program's own, as in awk's `{print $1}`.
                None => parts.push(Part::Text(format!("{{{piece}"))),
            }
        }
        Self { parts }
    }

    /// The keys of all its placeholders.
    pub(in crate::backend) fn keys(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Value(key) | Part::Items(key) => Some(key.as_str()),
            Part::Text(_) => None,
        })
    }

    /// The keys of its `{key...}` placeholders.
    pub(in crate::backend) fn spread_keys(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Items(key) => Some(key.as_str()),
            Part::Text(_) | Part::Value(_) => None,
        })
    }

    /// The text with each placeholder filled in, and nothing for an absent argument.
    ///
    /// `{key...}` becomes `item` if there is one, and otherwise every item, each on a line of its own.
    pub(in crate::backend) fn fill(
        &self,
        arguments: &Value,
        item: Option<&Value>,
        allowance: &mut Allowance,
    ) -> Result<String, CallError> {
        let mut filled = String::new();
        // Empty values make no text, but many placeholders for each of many items still take time.
        allowance.spend(self.parts.len())?;
        for part in &self.parts {
            match (part, item) {
                (Part::Text(text), _) => allowance.append(&mut filled, text)?,
                (Part::Value(key), _) => {
                    allowance.append(&mut filled, &as_text(&arguments[key]))?
                }
                (Part::Items(_), Some(item)) => allowance.append(&mut filled, &as_text(item))?,
                (Part::Items(key), None) => {
                    for item in items(&arguments[key]) {
                        allowance.append(&mut filled, &as_text(item))?;
                        allowance.append(&mut filled, "\n")?;
                    }
                }
            }
        }
        Ok(filled)
    }
}

/// What `{key...}` spreads. A lone value counts as a list of one.
pub(in crate::backend) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        lone => std::slice::from_ref(lone),
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => Cow::Borrowed(""),
        Value::String(text) => Cow::Borrowed(text),
        other => Cow::Owned(other.to_string()),
    }
}

/// The placeholder that has `inside` between its braces, if that is one.
fn placeholder(inside: &str) -> Option<Part> {
    let is_key = |key: &str| {
        let is_allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        !key.is_empty() && key.chars().all(is_allowed)
    };
    match inside.strip_suffix("...") {
        Some(key) => is_key(key).then(|| Part::Items(key.to_owned())),
        None => is_key(inside).then(|| Part::Value(inside.to_owned())),
    }
}
