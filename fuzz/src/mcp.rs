//! The target for what Toolbay reads of an MCP request before rmcp does.

#[path = "../../host/frontend/mcp/http/accept.rs"]
mod accept;
#[path = "../../host/frontend/mcp/loose_arguments.rs"]
mod loose_arguments;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue};
use serde::de::IgnoredAny;

const EVENT_STREAM: &str = "text/event-stream";
const JSON: &str = "application/json";

/// Reads the text as an `Accept` header, and as a message. A corrected message must be JSON that needs no
/// further correction.
pub fn request(text: &str) {
    if let Ok(value) = HeaderValue::from_str(text) {
        accept::ReplyFormat::negotiate(&HeaderMap::from_iter([(ACCEPT, value)]));
    }
    if let Some(corrected) = loose_arguments::corrected(text.as_bytes()) {
        serde_json::from_slice::<IgnoredAny>(&corrected).unwrap();
        assert_eq!(loose_arguments::corrected(&corrected), None);
    }
}
