//! Taking `arguments` that are null, or an object inside a string.
//!
//! Clients in languages whose empty map is null send the first, and those that pass a model's text on send
//! the second. rmcp refuses both before any handler runs, so each transport corrects the message first.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::base::budget::UNCOUNTED;
use crate::base::json::weight_with_spare_room;

/// A longer message is not read a second time.
const MAX_MESSAGE_LEN: usize = 16 << 10;

#[derive(Deserialize)]
struct Request<'a> {
    method: String,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// A copy of `message` with an object for its arguments, if it is a `tools/call` that has one of those forms.
pub(super) fn corrected(message: &[u8]) -> Option<Vec<u8>> {
    if message.len() > MAX_MESSAGE_LEN {
        return None;
    }
    let request: Request<'_> = serde_json::from_slice(message).ok()?;
    let arguments = request.params.arguments.get();
    if request.method != "tools/call" || arguments.starts_with('{') {
        return None;
    }
    let object = object_meant_by(arguments)?;
    // The raw value is borrowed from the message, so its address tells where it is.
    let start = arguments.as_ptr().addr() - message.as_ptr().addr();
    let (before, after) = (&message[..start], &message[start + arguments.len()..]);
    Some([before, object.as_bytes(), after].concat())
}

/// The text of the object that this JSON stands for.
fn object_meant_by(json: &str) -> Option<String> {
    let text: Option<String> = serde_json::from_str(json).ok()?;
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
        return Some("{}".to_owned());
    };
    // Memory was reserved for a string, so the object must be too light to need any.
    let is_light = weight_with_spare_room(text.as_bytes()).ok()? <= UNCOUNTED;
    (is_light && text.trim_start().starts_with('{')).then_some(text)
}
