//! Taking `"arguments": null` for no arguments.
//!
//! Clients in languages whose empty map is null send that, and rmcp refuses it before any handler runs. So
//! each transport corrects the text of the message first.

use serde::Deserialize;
use serde_json::value::RawValue;

/// A call without arguments is short, so a longer message is not read a second time.
const MAX_MESSAGE_LEN: usize = 16 << 10;
const NULL: &[u8; 4] = b"null";
/// It is as long as what it replaces, so the message keeps its length.
const EMPTY_OBJECT: &[u8; 4] = b"{}  ";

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

/// A copy of `message` with empty arguments, if it is a `tools/call` whose arguments are null.
pub(super) fn corrected(message: &[u8]) -> Option<Vec<u8>> {
    if message.len() > MAX_MESSAGE_LEN || !message.windows(NULL.len()).any(|word| word == NULL) {
        return None;
    }
    let request: Request<'_> = serde_json::from_slice(message).ok()?;
    let arguments = request.params.arguments.get().as_bytes();
    if request.method != "tools/call" || arguments != NULL {
        return None;
    }
    // The raw value is borrowed from the message, so its address tells where it is.
    let start = arguments.as_ptr().addr() - message.as_ptr().addr();
    let mut corrected = message.to_vec();
    corrected[start..start + NULL.len()].copy_from_slice(EMPTY_OBJECT);
    Some(corrected)
}
