//! Measuring JSON values, writing their numbers, and parsing untrusted text within a bound.

mod budgeted;
mod untrusted;

use std::io;

use serde::Serialize;
use serde_json::{Number, Value};

pub(crate) use self::budgeted::{
    Parsed, Rejection, parse_output, parse_request, parse_request_when_free,
};
pub(crate) use self::untrusted::{
    ParseError, RAW_VALUE_KEY, SHORT_TEXT, parse_within, weight_with_spare_room,
};

/// The length of `value` as compact JSON, found without building the text.
pub(crate) fn json_len(value: &Value) -> usize {
    let mut counter = ByteCounter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// A writer that only counts what it is given.
struct ByteCounter(usize);

impl io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Appends `value` to `text` as compact JSON. It fails with an I/O error once `text` has `limit` bytes,
/// and leaves what it has written.
pub(crate) fn write_within(
    text: &mut Vec<u8>,
    value: &impl Serialize,
    limit: usize,
) -> serde_json::Result<()> {
    serde_json::to_writer(LimitedWriter { text, limit }, value)
}

struct LimitedWriter<'a> {
    text: &'a mut Vec<u8>,
    limit: usize,
}

impl io::Write for LimitedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(self.limit.saturating_sub(self.text.len()));
        self.text.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// About how many bytes of memory `value` takes.
pub(crate) fn weight(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
        _ => 0,
    };
    size_of::<Value>() + contents
}

/// An `f64` holds every whole number up to this one exactly.
pub(crate) const MAX_EXACT: f64 = (1_u64 << 53) as f64;

/// `value` as a JSON number, written `2` and not `2.0` if it is whole. `None` for NaN and the infinities.
pub(crate) fn json_number(value: f64) -> Option<Value> {
    let is_whole = value.fract() == 0.0 && value.abs() <= MAX_EXACT;
    if is_whole {
        Some((value as i64).into())
    } else {
        Number::from_f64(value).map(Value::Number)
    }
}
