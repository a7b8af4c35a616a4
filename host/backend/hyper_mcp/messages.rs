//! Reading MCP's list of tools, and its result of a call.
//!
//! Plugins write an absent field as null as often as they leave it out, so the two mean the same here.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;
use serde_json::Value;

use crate::backend::wasm::failed;
use crate::backend::{Export, Exports, Outcome};
use crate::base::json::parse_within;
use crate::model::{CallError, ErrorCode, Media, Output};

/// The most memory that is spent on comparing a text with the structured content.
const MAX_COMPARED_WEIGHT: usize = 1 << 20;

#[derive(Deserialize)]
struct ToolList {
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    name: String,
    title: Option<String>,
    description: Option<String>,
    input_schema: Option<Value>,
    output_schema: Option<Value>,
    annotations: Option<Annotations>,
}

/// `readOnlyHint` is not read. Here that flag takes rights away, which a plugin that only hints does not expect.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Annotations {
    title: Option<String>,
    destructive_hint: Option<bool>,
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

/// The exports in an answer to `tools/list`.
pub(super) fn exports_in(list: &Value) -> Result<Exports, String> {
    let list = ToolList::deserialize(list)
        .map_err(|error| format!("the plugin describes its tools wrongly: {error}"))?;
    let to_export = |tool: Tool| {
        let annotations = tool.annotations.unwrap_or_default();
        let mut export = Export::named(&tool.name);
        export.display_name = tool.title.or(annotations.title);
        export.description = tool.description;
        export.keys.input_schema = tool.input_schema;
        export.keys.output_schema = tool.output_schema;
        export.keys.destructive = annotations.destructive_hint;
        export
    };
    Ok(list.tools.into_iter().map(to_export).collect())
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
            .is_some_and(|text| is_json_of(&structured, text))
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
