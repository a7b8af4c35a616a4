//! JSON-RPC batches: an array of messages, which is answered with an array of replies.
//!
//! Only revision 2025-03-26 of the protocol has batches, and rmcp has none. So each transport takes a
//! batch apart here, hands rmcp the messages one by one, and gathers the replies itself.

use rmcp::ErrorData;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// How many messages a batch may hold.
const MAX_MESSAGES: usize = 64;

/// What a transport needs to know of a message before rmcp parses all of it.
#[derive(Default, Deserialize)]
pub(super) struct Envelope<'a> {
    /// It stays text, since rmcp would parse an id of any size and shape before refusing it.
    #[cfg_attr(
        not(feature = "http"),
        expect(dead_code, reason = "stdio has the parsed message")
    )]
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
}

impl<'a> Envelope<'a> {
    /// A malformed message has an empty envelope. The full parse will say what is wrong with it.
    pub(super) fn of(message: &'a [u8]) -> Self {
        serde_json::from_slice(message).unwrap_or_default()
    }

    #[cfg(feature = "http")]
    pub(super) fn id(&self) -> Option<rmcp::model::RequestId> {
        serde_json::from_str(self.id?.get()).ok()
    }

    pub(super) fn has_method(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }
}

pub(super) fn is_batch(json: &[u8]) -> bool {
    json.trim_ascii_start().starts_with(b"[")
}

/// The JSON of each message in `batch`, or the error with which to refuse all of them.
pub(super) fn split(batch: &[u8]) -> Result<Vec<&[u8]>, ErrorData> {
    let not_json = |error| ErrorData::parse_error(format!("the batch is not JSON ({error})"), None);

    // Counting takes no memory, so a huge batch is refused before any is spent on it.
    let counted: Vec<IgnoredAny> = serde_json::from_slice(batch).map_err(not_json)?;
    let count = counted.len();
    if !(1..=MAX_MESSAGES).contains(&count) {
        let problem = format!("the batch has {count} messages: send from 1 to {MAX_MESSAGES}");
        return Err(ErrorData::invalid_request(problem, None));
    }

    let items: Vec<&RawValue> = serde_json::from_slice(batch).map_err(not_json)?;
    let messages: Vec<&[u8]> = items.iter().map(|item| item.get().as_bytes()).collect();
    if messages
        .iter()
        .any(|message| Envelope::of(message).has_method("initialize"))
    {
        let problem = "`initialize` cannot be part of a batch: send it alone";
        return Err(ErrorData::invalid_request(problem, None));
    }
    Ok(messages)
}
