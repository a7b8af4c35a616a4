//! A call's outcome as MCP content.
//!
//! Some clients read a result's content blocks and others its structured content, so a tool's value is
//! sent as both.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::{Value, json};
use url::Url;

use crate::api::OutputWrapping;
use crate::model::{CallError, Media, Output};

/// The result of a call that succeeded. Its blocks are the value as text, then the messages, then the media.
pub(super) fn success(output: Output, wrapping: &OutputWrapping) -> CallToolResult {
    let text = match &output.data {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let mut blocks = vec![ContentBlock::text(text)];
    blocks.extend(output.messages.into_iter().map(ContentBlock::text));
    for (index, media) in output.media.into_iter().enumerate() {
        blocks.push(media_block(media, index));
    }

    let mut result = CallToolResult::success(blocks);
    let structured = if wrapping.wraps(&output.data) {
        object_with("result", output.data).into()
    } else {
        output.data
    };
    result.structured_content = Some(structured);
    result
}

/// The result of a call that failed.
///
/// The details go in `_meta`, since clients check structured content against the tool's output schema.
pub(super) fn failure(error: &CallError) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(error.to_string())]);
    result.meta = Some(object_with("toolbay/error", json!(error)).into());
    result
}

fn object_with(key: &str, value: Value) -> JsonObject {
    JsonObject::from_iter([(key.to_owned(), value)])
}

/// Images and audio have blocks of their own. Anything else is an embedded resource.
fn media_block(media: Media, index: usize) -> ContentBlock {
    let top_level_type = media.mime_type.split('/').next().unwrap_or_default();
    match top_level_type.to_ascii_lowercase().as_str() {
        "image" => ContentBlock::image(BASE64_STANDARD.encode(media.bytes), media.mime_type),
        "audio" => ContentBlock::audio(BASE64_STANDARD.encode(media.bytes), media.mime_type),
        _ => ContentBlock::resource(resource(media, index)),
    }
}

fn resource(media: Media, index: usize) -> ResourceContents {
    // A resource must have a URI, and a client may refuse the whole result over a malformed one.
    let uri = match media.uri {
        Some(uri) if Url::parse(&uri).is_ok() => uri,
        _ => format!("toolbay:media/{index}"),
    };
    let contents = match str::from_utf8(&media.bytes) {
        Ok(text) if !text.contains('\0') => ResourceContents::text(text, uri),
        _ => ResourceContents::blob(BASE64_STANDARD.encode(&media.bytes), uri),
    };
    contents.with_mime_type(media.mime_type)
}
