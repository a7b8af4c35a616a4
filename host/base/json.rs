//! Measuring JSON values, and writing their numbers.

use serde_json::{Number, Value};

/// The length of `value` as JSON.
pub(crate) fn json_len(value: &Value) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// About how many bytes of memory `value` takes.
pub(crate) fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
            _ => 0,
        }
}

/// Up to here, an `f64` holds every whole number.
pub(crate) const MAX_EXACT: f64 = (1_u64 << 53) as f64;

/// `value` as JSON, where a whole one has no fraction. `None` for NaN and the infinities.
pub(crate) fn json_number(value: f64) -> Option<Value> {
    let is_whole = value.fract() == 0.0 && value.abs() <= MAX_EXACT;
    if is_whole {
        Some((value as i64).into())
    } else {
        Number::from_f64(value).map(Value::Number)
    }
}
