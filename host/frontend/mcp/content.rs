//! A call's outcome as MCP content.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, ResourceContents};
use serde_json::{Value, json};

use crate::model::{CallError, Media, Output};

/// The value as text, then the messages, then the media; and the value again as structured content.
pub(super) fn success(output: Output, is_wrapped: bool) -> CallToolResult {
    let Output {
        data,
        messages,
        media,
    } = output;
    let text = data
        .as_str()
        .map_or_else(|| data.to_string(), str::to_owned);
    let texts = std::iter::once(text)
        .chain(messages)
        .map(ContentBlock::text);
    let media = media
        .into_iter()
        .enumerate()
        .map(|(position, media)| media_block(media, position));

    let mut result = CallToolResult::success(texts.chain(media).collect());
    result.structured_content = Some(if is_wrapped {
        object("result", data).into()
    } else {
        data
    });
    result
}

/// The details go in `_meta`, since clients check structured content against the tool's output schema.
pub(super) fn failure(error: &CallError) -> CallToolResult {
    let mut result = CallToolResult::error(vec![ContentBlock::text(error.to_string())]);
    result.meta = Some(object("toolbay/error", json!(error)).into());
    result
}

fn object(key: &str, value: Value) -> JsonObject {
    JsonObject::from_iter([(key.to_owned(), value)])
}

fn media_block(
    Media {
        mime_type,
        bytes,
        uri,
    }: Media,
    position: usize,
) -> ContentBlock {
    let kind = mime_type
        .split('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    match kind.as_str() {
        "image" => ContentBlock::image(BASE64_STANDARD.encode(bytes), mime_type),
        "audio" => ContentBlock::audio(BASE64_STANDARD.encode(bytes), mime_type),
        _ => {
            // A resource must have a URI, and a client may refuse the whole result over a malformed one.
            let uri = uri.filter(|uri| url::Url::parse(uri).is_ok());
            let uri = uri.unwrap_or_else(|| format!("toolbay:media/{position}"));
            let contents = match String::from_utf8(bytes) {
                Ok(text) if !text.contains('\0') => ResourceContents::text(text, uri),
                Ok(text) => ResourceContents::blob(BASE64_STANDARD.encode(text), uri),
                Err(binary) => {
                    ResourceContents::blob(BASE64_STANDARD.encode(binary.as_bytes()), uri)
                }
            };
            ContentBlock::resource(contents.with_mime_type(mime_type))
        }
    }
}
