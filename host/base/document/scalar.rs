//! The meaning of a YAML scalar: nothing, a boolean, a number or text.
//!
//! The rules are those of `yaml_serde`, which writes our YAML and decides by them what needs quotes.
//! They are YAML 1.2's core schema, except that `0b11` is a number and `010` is text.

use serde_json::{Number, Value};

use super::events::{Scalar, Tag};
use crate::base::text::excerpt;

/// The value of `scalar`, or `None` if it is text.
pub(super) fn resolve(scalar: &Scalar) -> Result<Option<Value>, String> {
    let text = scalar.text.as_str();
    let (value, expected) = match scalar.tag {
        None if scalar.is_plain => return resolve_plain(text),
        None | Some(Tag::Other | Tag::Local) => return Ok(None),
        Some(Tag::Null) => (null(text), "null"),
        Some(Tag::Bool) => (boolean(text), "a boolean"),
        Some(Tag::Int) => (integer(text), "an integer"),
        Some(Tag::Float) => (float(text)?, "a number"),
    };
    if value.is_none() {
        return Err(format!(
            "`{}` is not {expected}, as its tag says: remove the tag",
            excerpt(text)
        ));
    }
    Ok(value)
}

fn resolve_plain(text: &str) -> Result<Option<Value>, String> {
    if text.is_empty() {
        return Ok(Some(Value::Null));
    }
    let value = null(text)
        .or_else(|| boolean(text))
        .or_else(|| integer(text));
    if value.is_some() || is_zero_padded(text) {
        return Ok(value);
    }
    float(text)
}

fn null(text: &str) -> Option<Value> {
    matches!(text, "null" | "Null" | "NULL" | "~").then_some(Value::Null)
}

fn boolean(text: &str) -> Option<Value> {
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => None,
    }
}

/// An integer of up to 128 bits. One that needs more than 64 becomes the nearest float.
fn integer(text: &str) -> Option<Value> {
    let unsigned = without_sign(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, unsigned),
    };
    // `from_str_radix` would take a second sign.
    if digits.starts_with('+') || is_zero_padded(text) {
        return None;
    }
    let magnitude = u128::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        let number = 0_i128.checked_sub_unsigned(magnitude)?;
        Some(i64::try_from(number).map_or(Value::from(number as f64), Value::from))
    } else {
        Some(u64::try_from(magnitude).map_or(Value::from(magnitude as f64), Value::from))
    }
}

/// A finite number. YAML's names for the others are errors, since JSON cannot hold them.
fn float(text: &str) -> Result<Option<Value>, String> {
    let is_infinite = matches!(without_sign(text), ".inf" | ".Inf" | ".INF");
    let name = match text {
        ".nan" | ".NaN" | ".NAN" => "NaN",
        _ if is_infinite && text.starts_with('-') => "-inf",
        _ if is_infinite => "inf",
        _ => {
            return Ok(text
                .parse()
                .ok()
                .and_then(Number::from_f64)
                .map(Value::Number));
        }
    };
    Err(format!("JSON has no number `{name}`: put it in quotes"))
}

/// Digits such as `010` are octal in YAML 1.1 and decimal in 1.2, so they stay text.
fn is_zero_padded(text: &str) -> bool {
    let digits = without_sign(text);
    digits.len() > 1 && digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}
