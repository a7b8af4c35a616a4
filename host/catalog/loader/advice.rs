//! What loads, but will serve a model badly.

use serde_json::Value;

use crate::model::ToolDefinition;
use crate::schema::{subschemas, summary};

/// Editors add a prefix to a tool's name, and then cut it short.
const MAX_SAFE_NAME_LEN: usize = 46;

/// Gives each piece with the key that it is about. Checks at most `examples_left` examples, and counts them off.
pub(super) fn advice(
    tool: &ToolDefinition,
    examples_left: &mut usize,
) -> Vec<(&'static str, String)> {
    let (name, schema) = (&tool.name, &tool.input.source);
    let mut advice = Vec::new();
    if name.len() > MAX_SAFE_NAME_LEN {
        advice.push((
            "name",
            format!(
                "`{name}` is longer than {MAX_SAFE_NAME_LEN} characters, so editors may cut it: shorten it"
            ),
        ));
    }
    if let Some(keyword) = ["oneOf", "anyOf", "allOf", "enum", "const", "not"]
        .iter()
        .find(|key| schema.get(key).is_some())
    {
        advice.push(("input_schema", format!(
            "model providers reject `{keyword}` at the root of `{name}`'s input schema: move it under a property"
        )));
    }
    if has_array_without_items(schema) {
        advice.push((
            "input_schema",
            format!("model providers reject an array with no `items` in `{name}`'s input schema: add them"),
        ));
    }
    for (index, example) in tool.examples.iter().take(*examples_left).enumerate() {
        *examples_left -= 1;
        let mut arguments = example.arguments.clone().into();
        tool.input.fill_defaults(&mut arguments, 64 << 10);
        if let Err(violations) = tool.input.check(&arguments) {
            advice.push((
                "examples",
                format!(
                    "example {} of `{name}` breaks its input schema: {}",
                    index + 1,
                    summary(&violations)
                ),
            ));
        }
    }
    advice
}

fn has_array_without_items(schema: &Value) -> bool {
    let kind = &schema["type"];
    let is_array = kind == "array"
        || kind
            .as_array()
            .is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"));
    (is_array && schema.get("items").is_none())
        || subschemas(schema)
            .into_iter()
            .any(|(_, _, part)| has_array_without_items(part))
}
