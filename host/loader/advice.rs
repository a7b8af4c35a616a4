//! What loads, but will serve a model badly.

use serde_json::Value;

use crate::plugin::Definition;
use crate::schema::summary;

/// Editors add a prefix to a tool's name, and then cut it short.
const MAX_SAFE_NAME_LEN: usize = 46;

pub(super) fn advice(tool: &Definition) -> Vec<String> {
    let (name, schema) = (&tool.name, &tool.input.source);
    let mut advice = Vec::new();
    if name.len() > MAX_SAFE_NAME_LEN {
        advice.push(format!(
            "`{name}` is longer than {MAX_SAFE_NAME_LEN} characters, so editors may cut it: shorten it"
        ));
    }
    if let Some(keyword) =
        ["oneOf", "anyOf", "allOf", "enum", "const", "not"].iter().find(|key| schema.get(key).is_some())
    {
        advice.push(format!(
            "model providers reject `{keyword}` at the root of `{name}`'s input schema: move it under a property"
        ));
    }
    if has_array_without_items(schema) {
        advice.push(format!(
            "model providers reject an array with no `items` in `{name}`'s input schema: add them"
        ));
    }
    for (index, example) in tool.examples.iter().enumerate() {
        let mut arguments = example.arguments.clone().into();
        tool.input.fill_defaults(&mut arguments, 1 << 20);
        if let Err(violations) = tool.input.check(&arguments) {
            advice.push(format!(
                "example {} of `{name}` breaks its input schema: {}",
                index + 1,
                summary(&violations)
            ));
        }
    }
    advice
}

fn has_array_without_items(schema: &Value) -> bool {
    let maps =
        ["properties", "$defs", "definitions"].into_iter().filter_map(|key| schema.get(key)?.as_object());
    let lists =
        ["allOf", "anyOf", "oneOf", "prefixItems"].into_iter().filter_map(|key| schema.get(key)?.as_array());
    let singles = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    (schema["type"] == "array" && schema.get("items").is_none())
        || maps
            .flat_map(|map| map.values())
            .chain(lists.flatten())
            .chain(singles)
            .any(has_array_without_items)
}
