//! Reading MCP's description of a tool, and its result of a call. MCP servers and hyper-mcp plugins share these.
//!
//! They write an absent field as null as often as they leave it out, so the two mean the same here.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::Value;

use super::wasm::failed;
use super::{Export, Outcome};
use crate::base::json::parse_within;
use crate::model::{CallError, ErrorCode, Media, OriginalContent, Output, ServerTool};

/// The most memory that is spent on comparing a text with the structured content.
const MAX_COMPARED_WEIGHT: usize = 1 << 20;

/// An answer to `tools/list`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolPage {
    pub(super) tools: Vec<ServerTool>,
    pub(super) next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    content: Option<Vec<Content>>,
    structured_content: Option<Value>,
    is_error: Option<bool>,
}

/// A content block of any type, or the resource inside one. Which fields it has tells what it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    text: Option<String>,
    /// Base64.
    data: Option<String>,
    /// A resource's name for `data`.
    blob: Option<String>,
    mime_type: Option<String>,
    uri: Option<String>,
    resource: Option<Box<Content>>,
}

/// `readOnlyHint` does not set `read_only`. Here that key takes rights away, which a mere hint must not do.
pub(super) fn export_of(tool: &ServerTool) -> Export {
    let annotations = tool.annotations.clone().unwrap_or_default();
    let mut export = Export::named(&tool.name);
    export.display_name = tool.title.clone().or(annotations.title);
    export.description.clone_from(&tool.description);
    export.keys.input_schema.clone_from(&tool.input_schema);
    export.keys.output_schema.clone_from(&tool.output_schema);
    export.keys.destructive = annotations.destructive_hint;
    export
}

/// As [`unwrap_result`], and keeps the content as the server gave it, for a caller that speaks MCP too.
pub(super) fn unwrap_server_result(output: Output) -> Outcome {
    let result = &output.data;
    if result["resultType"]
        .as_str()
        .is_some_and(|kind| kind != "complete")
    {
        return Err(failed(
            "the server asks for more input, and Toolbay cannot pass a server's questions on",
        ));
    }
    let original = OriginalContent {
        blocks: result["content"].clone(),
        is_structured: !result["structuredContent"].is_null(),
    };
    let mut output = unwrap_result(output)?;
    output.original = Some(Box::new(original));
    Ok(output)
}

/// Turns `output`, whose value is an answer to `tools/call`, into the outcome that the answer stands for.
///
/// The value is the structured content, or else the first text. The other texts become messages.
pub(super) fn unwrap_result(mut output: Output) -> Outcome {
    let result: ToolResult =
        serde_json::from_value(output.data.take()).map_err(|error| invalid(&error))?;
    let mut texts = Vec::new();
    for content in result.content.into_iter().flatten() {
        match content.into_part()? {
            Part::Text(text) => texts.push(text),
            Part::Media(media) => output.media.push(media),
        }
    }
    if result.is_error == Some(true) {
        if texts.is_empty() {
            return Err(failed("the tool failed, and did not say why"));
        }
        return Err(failed(texts.join("\n")));
    }

    if let Some(structured) = result.structured_content {
        // MCP asks a tool to repeat its structured content as text, and a model need not read it twice.
        if texts
            .first()
            .is_some_and(|text| is_sole_field(&structured, text) || is_json_of(&structured, text))
        {
            texts.remove(0);
        }
        output.data = structured;
    } else if !texts.is_empty() {
        output.data = texts.remove(0).into();
    }
    output.messages = texts;
    Ok(output)
}

/// Whether `value` only wraps `text`, as many servers do to have an output schema.
fn is_sole_field(value: &Value, text: &str) -> bool {
    let fields = value.as_object().filter(|fields| fields.len() == 1);
    fields.is_some_and(|fields| fields.values().all(|field| field == text))
}

/// Whether `text` is `value` as JSON. A large text is not parsed, and so must match byte for byte.
fn is_json_of(value: &Value, text: &str) -> bool {
    match parse_within(text.as_bytes(), MAX_COMPARED_WEIGHT) {
        Ok(parsed) => parsed == *value,
        Err(_) => serde_json::to_string(value).is_ok_and(|json| json == text),
    }
}

enum Part {
    Text(String),
    Media(Media),
}

impl Content {
    fn into_part(self) -> Result<Part, CallError> {
        let content = match self.resource {
            Some(resource) => *resource,
            None => self,
        };
        let (bytes, default_type) = match (content.data.or(content.blob), content.text) {
            (Some(base64), _) => {
                let decoded = BASE64_STANDARD.decode(base64);
                (
                    decoded.map_err(|error| invalid(&error))?,
                    "application/octet-stream",
                )
            }
            (None, Some(text)) if content.uri.is_some() => (text.into_bytes(), "text/plain"),
            (None, Some(text)) => return Ok(Part::Text(text)),
            // A link to a resource has only its address.
            (None, None) => {
                return content
                    .uri
                    .map(Part::Text)
                    .ok_or_else(|| invalid(&"a content block is empty"));
            }
        };
        Ok(Part::Media(Media {
            mime_type: content.mime_type.unwrap_or_else(|| default_type.to_owned()),
            bytes,
            uri: content.uri,
        }))
    }
}

fn invalid(cause: &dyn std::fmt::Display) -> CallError {
    ErrorCode::InvalidOutput.because(format!("the tool's output is not an MCP result: {cause}"))
}
