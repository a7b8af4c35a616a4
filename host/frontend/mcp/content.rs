//! A call's outcome as MCP content.
//!
//! Some clients read a result's content blocks and others its structured content, so a tool's value and
//! its messages are sent as both.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::{Value, json};
use url::Url;

use crate::model::{CallError, Media, Output};

/// Where the parts of a tool's value go.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    /// The structured content holds the value under `result`.
    pub(super) is_wrapped: bool,
    /// The structured content may hold the messages too.
    pub(super) has_room_for_messages: bool,
    /// The field of the value that is a text block of its own.
    pub(super) plain_text_field: Option<&'a str>,
}

/// The result of a call that succeeded. Its blocks are the value as text, then the messages, then the media.
///
/// An MCP server's own result is passed on as it is.
pub(super) fn success(mut output: Output, layout: Layout<'_>) -> CallToolResult {
    if let Some(original) = output.original.take()
        && let Ok(blocks) = serde_json::from_value(original.blocks)
    {
        let mut result = CallToolResult::success(blocks);
        result.structured_content = match output.data {
            _ if !original.is_structured => None,
            value if layout.is_wrapped => Some(object_with("result", value).into()),
            value => Some(value),
        };
        return result;
    }
    let mut blocks = value_blocks(&output.data, layout.plain_text_field);
    blocks.extend(output.messages.iter().map(ContentBlock::text));
    for (index, media) in output.media.into_iter().enumerate() {
        blocks.push(media_block(media, index));
    }

    let fields = match output.data {
        Value::Object(fields) if !layout.is_wrapped => fields,
        value => object_with("result", value),
    };
    if !layout.has_room_for_messages {
        output.messages.clear();
    }
    let mut result = CallToolResult::success(blocks);
    result.structured_content = Some(with_messages(fields, output.messages).into());
    result
}

/// A string as it is, and anything else as JSON. A plain text field comes first, and the JSON lacks it.
fn value_blocks(value: &Value, plain_text_field: Option<&str>) -> Vec<ContentBlock> {
    if let Value::String(text) = value {
        return vec![ContentBlock::text(text)];
    }
    // Empty text stays in the JSON, since providers refuse an empty block.
    if let Some(name) = plain_text_field
        && let Value::Object(fields) = value
        && let Some(Value::String(text)) = fields.get(name)
        && !text.is_empty()
    {
        let mut blocks = vec![ContentBlock::text(text)];
        let others: JsonObject = fields
            .iter()
            .filter(|(key, _)| *key != name)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        if !others.is_empty() {
            blocks.push(ContentBlock::text(Value::Object(others).to_string()));
        }
        return blocks;
    }
    vec![ContentBlock::text(value.to_string())]
}

/// Puts the messages first, where a client that cuts a long result still shows them.
fn with_messages(fields: JsonObject, messages: Vec<String>) -> JsonObject {
    if messages.is_empty() {
        return fields;
    }
    let mut object = object_with(Output::MESSAGES_KEY, messages.into());
    object.extend(fields);
    object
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
