//! What a tool's output schema means for MCP.
//!
//! Some clients show a model only a result's structured content, so a tool's messages go there too.
//! Clients check that content against the listed schema, which must therefore have room for them.

use serde_json::{Value, json};

use super::schemas;
use crate::model::{Output, ToolDefinition};

/// The keywords that refuse a property unless `properties` lists it.
const CLOSING: [&str; 2] = ["additionalProperties", "unevaluatedProperties"];
/// The keywords that may refuse a property even if `properties` lists it.
const JUDGING_THE_WHOLE: [&str; 13] = [
    "$ref",
    "allOf",
    "anyOf",
    "const",
    "dependencies",
    "dependentSchemas",
    "enum",
    "if",
    "maxProperties",
    "not",
    "oneOf",
    "patternProperties",
    "propertyNames",
];

/// Widens the schema of an object, if need be, so that the object may also hold the messages.
pub(super) fn with_room_for_messages(mut schema: Value) -> Value {
    let has = |keyword: &&str| schema.get(keyword).is_some();
    let messages = json!({
        "type": "array",
        "items": { "type": "string" },
        "description": "Remarks on this result, such as what it leaves out.",
    });
    if JUDGING_THE_WHOLE.iter().any(has) {
        // The host has checked the tool's own value, so little is lost if a client does not.
        let with_messages = json!({
            "type": "object",
            "properties": { Output::MESSAGES_KEY: messages },
            "required": [Output::MESSAGES_KEY],
        });
        let outer = json!({ "type": "object", "anyOf": [null, with_messages] });
        return schemas::nested(schema, outer, "/anyOf/0");
    }
    if CLOSING.iter().any(has) {
        schema["properties"][Output::MESSAGES_KEY] = messages;
    }
    schema
}

/// The field of a tool's output that a model should read as it is, and not escaped inside JSON.
/// That is the first property that the schema marks as `text/plain`.
pub(crate) fn plain_text_field(definition: &ToolDefinition) -> Option<&str> {
    let properties = definition.output.as_ref()?.source["properties"].as_object()?;
    let (name, _) = properties.iter().find(|(_, property)| {
        property["contentMediaType"] == "text/plain" && property.get("contentEncoding").is_none()
    })?;
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schema;

    #[test]
    fn a_listed_schema_takes_messages_and_still_judges_a_value_without_them() {
        let closed =
            json!({ "properties": { "n": { "type": "integer" } }, "additionalProperties": false });
        for mut schema in [
            closed.clone(),
            json!({ "properties": { "n": { "const": 1 } }, "unevaluatedProperties": false }),
            json!({ "additionalProperties": { "type": "integer" } }),
            json!({ "allOf": [closed] }),
            json!({ "$ref": "#/$defs/closed", "$defs": { "closed": closed } }),
            json!({ "patternProperties": { "": { "type": "integer" } } }),
            json!({ "maxProperties": 1, "properties": { "n": { "const": 1 } } }),
            json!({ "enum": [{ "n": 1 }] }),
        ] {
            schema["type"] = "object".into();
            let listed = Schema::compile(with_room_for_messages(schema.clone())).unwrap();
            let takes = |value| listed.check(&value).is_ok();
            assert!(takes(json!({ "n": 1 })), "{schema}");
            assert!(
                takes(json!({ "n": 1, "toolbay_messages": ["Cut."] })),
                "{schema}"
            );
            assert!(!takes(json!({ "n": "one" })), "{schema}");
        }
    }

    #[test]
    fn an_open_schema_is_listed_as_it_is() {
        let open = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
        assert_eq!(with_room_for_messages(open.clone()), open);
    }
}
