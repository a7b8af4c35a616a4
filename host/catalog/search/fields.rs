//! Which text of a tool is searched, and how much each part counts.

use serde_json::Value;

use super::words::words;
use crate::model::ToolDefinition;

/// Only this much of each field is indexed, so that a tool's author cannot make the index large.
const MAX_FIELD_BYTES: usize = 4096;

pub(super) const FIELD_COUNT: usize = 5;
/// How much a word counts in the name, the hints, the tags, the description and the parameters.
pub(super) const WEIGHTS: [f32; FIELD_COUNT] = [2.0, 2.0, 1.5, 1.0, 0.5];

/// The words of each field, in the order of [`WEIGHTS`].
pub(super) fn fields(tool: &ToolDefinition) -> [Vec<String>; FIELD_COUNT] {
    let mut parameters = Vec::new();
    collect_parameter_texts(&tool.input.source, &mut parameters);
    let names = [&*tool.name]
        .into_iter()
        .chain(tool.display_name.as_deref());
    [
        field_words(names),
        field_words(tool.search_hints.iter().map(String::as_str)),
        field_words(tool.tags.iter().map(String::as_str)),
        field_words([tool.description.as_str()]),
        field_words(parameters),
    ]
}

/// The words in the first [`MAX_FIELD_BYTES`] of `texts`.
fn field_words<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut bytes_left = MAX_FIELD_BYTES;
    let mut found = Vec::new();
    for text in texts {
        let kept = &text[..text.floor_char_boundary(bytes_left)];
        bytes_left -= kept.len();
        found.extend(words(kept));
    }
    found
}

/// The names, descriptions and choices in a schema, at any depth.
fn collect_parameter_texts<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
    let list = |keyword: &str| schema[keyword].as_array().into_iter().flatten();
    let map = |keyword: &str| schema[keyword].as_object().into_iter().flatten();

    texts.extend(map("properties").map(|(name, _)| name.as_str()));
    if let Some(description) = schema["description"].as_str() {
        texts.push(description);
    }
    texts.extend(list("enum").filter_map(Value::as_str));

    for keyword in ["properties", "$defs", "definitions"] {
        for (_, part) in map(keyword) {
            collect_parameter_texts(part, texts);
        }
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        for part in list(keyword) {
            collect_parameter_texts(part, texts);
        }
    }
    if let Some(items) = schema.get("items") {
        collect_parameter_texts(items, texts);
    }
}
