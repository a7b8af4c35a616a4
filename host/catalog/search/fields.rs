//! Which text of a tool is searched, and how much each part counts.

use serde_json::Value;

use super::words::words;
use crate::model::ToolDefinition;

/// Of each field. A tool's author chooses its length, and must not choose the index's.
const MAX_FIELD_BYTES: usize = 4096;

pub(super) const FIELD_COUNT: usize = 5;
/// For the name, hints, tags, description and parameters.
pub(super) const WEIGHTS: [f32; FIELD_COUNT] = [2.0, 2.0, 1.5, 1.0, 0.5];

/// The words of each field, in the order of [`WEIGHTS`].
pub(super) fn fields(tool: &ToolDefinition) -> [Vec<String>; FIELD_COUNT] {
    let mut parameters = Vec::new();
    parameter_texts(&tool.input.source, &mut parameters);
    [
        field(
            [&*tool.name]
                .into_iter()
                .chain(tool.display_name.as_deref()),
        ),
        field(tool.search_hints.iter().map(String::as_str)),
        field(tool.tags.iter().map(String::as_str)),
        field([tool.description.as_str()]),
        field(parameters),
    ]
}

fn field<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut left = MAX_FIELD_BYTES;
    let within_bounds = texts.into_iter().map(|text| {
        let kept = &text[..text.floor_char_boundary(left)];
        left -= kept.len();
        kept
    });
    within_bounds.flat_map(words).collect()
}

/// The names, descriptions and choices in a schema, at any depth.
fn parameter_texts<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
    let list = |key: &str| {
        schema
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
    };
    let map = |key: &str| {
        schema
            .get(key)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    };

    texts.extend(map("properties").map(|(name, _)| name.as_str()));
    texts.extend(
        schema
            .get("description")
            .into_iter()
            .chain(list("enum"))
            .filter_map(Value::as_str),
    );
    let named = ["properties", "$defs", "definitions"]
        .into_iter()
        .flat_map(map)
        .map(|(_, part)| part);
    let combined = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(list);
    for part in named.chain(combined).chain(schema.get("items")) {
        parameter_texts(part, texts);
    }
}
