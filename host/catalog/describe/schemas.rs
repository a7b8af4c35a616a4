//! Rewrites schemas so that clients and providers accept them.
//!
//! A provider that refuses one schema refuses the whole request, and the model loses all its tools.
//! A rewritten schema may allow more than the tool's own, which still checks every call.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::upgrade::{Segment, move_reference, upgrade};
use crate::schema::{Aliases, Schema, referent};

type Object = Map<String, Value>;

/// The most subschemas that are merged into a root. This bounds the work that one schema adds to a listing.
const MAX_ROOT_PARTS: usize = 128;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Keywords that some provider refuses at the root of a tool's schema.
const REFUSED_AT_ROOT: [&str; 8] = [
    "allOf", "anyOf", "oneOf", "enum", "const", "not", "$ref", "$schema",
];

pub(super) fn is_object(schema: &Value) -> bool {
    schema["type"] == "object"
}

/// MCP takes only the schema of an object, so any other becomes that of `{"result": …}`.
pub(super) fn for_mcp(source: &Value) -> Value {
    let mut schema = if is_object(source) {
        source.clone()
    } else {
        wrap_in_result(source.clone())
    };
    // Clients insist that each property's schema is an object too.
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(boolean_to_object);
    }
    schema
}

/// The schema of a tool's arguments for MCP. Clients hand it to a provider, so it is translated too.
pub(super) fn input_for_mcp(input: &Schema) -> Value {
    let mut schema = upgrade(&input.source);
    if schema != input.source
        && let Value::Object(root) = &mut schema
    {
        // It is no longer of the draft that it names.
        root.shift_remove("$schema");
    }
    for_mcp(&with_aliases(schema, &input.aliases))
}

/// The schema of `{"result": …}` around `schema`.
fn wrap_in_result(schema: Value) -> Value {
    let wrapper =
        json!({ "type": "object", "properties": { "result": null }, "required": ["result"] });
    nested(schema, wrapper, "/properties/result")
}

/// Puts `schema` in the place that `pointer` names in `wrapper`, and moves its references with it.
pub(super) fn nested(mut schema: Value, mut wrapper: Value, pointer: &str) -> Value {
    let dialect = schema
        .as_object_mut()
        .and_then(|root| root.shift_remove("$schema"));
    for_each_schema(&mut schema, &mut |part| {
        part.shift_remove("$id");
        if let Some(Value::String(target)) = part.get_mut("$ref") {
            *target = target.replacen('#', &format!("#{pointer}"), 1);
        }
    });
    *wrapper
        .pointer_mut(pointer)
        .expect("the wrapper has a place for the schema") = schema;
    if let Some(dialect) = dialect {
        wrapper["$schema"] = dialect;
    }
    wrapper
}

/// The schema of a tool's arguments, within what OpenAI, Anthropic and Gemini all take.
pub(super) fn for_providers(input: &Schema) -> Value {
    let source = &with_aliases(upgrade(&input.source), &input.aliases);
    let mut collected = RootProperties::default();
    collected.add(source, source, Applies::Always);
    let RootProperties {
        mut properties,
        required,
        ..
    } = collected;

    let mut root = source.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !REFUSED_AT_ROOT.contains(&keyword.as_str()));
    properties.values_mut().for_each(boolean_to_object);
    root.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        root.insert("required".to_owned(), Value::from_iter(required));
    }

    let mut schema = Value::Object(root);
    for_each_schema(&mut schema, &mut |part| {
        if let Some(only) = part.shift_remove("const") {
            part.insert("enum".to_owned(), json!([only]));
        }
        let types = part.get("type").map(one_or_many).unwrap_or_default();
        if types.iter().any(|kind| kind == "array") || part.contains_key("prefixItems") {
            part.entry("items").or_insert_with(|| json!({}));
        }
    });
    schema
}

/// Gives each property that has an alias that name. Its own name becomes its title, if it has none.
fn with_aliases(source: Value, aliases: &Aliases) -> Value {
    if aliases.is_empty() {
        return source;
    }
    let mut schema = source.clone();
    for_each_schema(&mut schema, &mut |part| {
        if let Some(Value::Object(properties)) = part.get_mut("properties") {
            for (name, mut property) in std::mem::take(properties) {
                let Some(alias) = aliases.of(&name) else {
                    properties.insert(name, property);
                    continue;
                };
                if let Value::Object(keywords) = &mut property {
                    keywords.entry("title").or_insert(name.into());
                }
                properties.insert(alias.to_owned(), property);
            }
        }
        if let Some(Value::Array(required)) = part.get_mut("required") {
            for name in required {
                if let Some(alias) = name.as_str().and_then(|name| aliases.of(name)) {
                    *name = alias.into();
                }
            }
        }
        move_reference(part, &source, |segment| match segment {
            Segment::Property(name) => aliases.of(name),
            Segment::Keyword(..) => None,
        });
    });
    schema
}

/// The properties of a root schema, collected from its combinators and references too.
#[derive(Default)]
struct RootProperties<'a> {
    properties: Object,
    required: IndexSet<&'a str>,
    parts_seen: usize,
}

/// Whether every call must meet a subschema.
#[derive(Clone, Copy, PartialEq)]
enum Applies {
    Always,
    /// The subschema is under an `anyOf` or a `oneOf`.
    AsOneChoice,
}

impl<'a> RootProperties<'a> {
    /// Adds the properties of `part`, which is `root` or a subschema for the same value.
    fn add(&mut self, root: &'a Value, part: &'a Value, applies: Applies) {
        self.parts_seen += 1;
        if self.parts_seen > MAX_ROOT_PARTS {
            return;
        }
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            let Some(known) = self.properties.get_mut(name) else {
                self.properties.insert(name.clone(), property.clone());
                continue;
            };
            if applies == Applies::AsOneChoice && known != property {
                add_alternative(known, property);
            }
        }
        if applies == Applies::Always
            && let Some(required) = part["required"].as_array()
        {
            self.required
                .extend(required.iter().filter_map(Value::as_str));
        }
        if let Some(target) = referent(root, part) {
            self.add(root, target, applies);
        }
        for keyword in COMBINATORS {
            let inner_applies = match keyword {
                "allOf" => applies,
                _ => Applies::AsOneChoice,
            };
            for inner in part[keyword].as_array().into_iter().flatten() {
                self.add(root, inner, inner_applies);
            }
        }
    }
}

/// Widens the schema `known` to allow what `other` allows too.
fn add_alternative(known: &mut Value, other: &Value) {
    if let Value::Object(keywords) = known
        && keywords.len() == 1
        && let Some(Value::Array(choices)) = keywords.get_mut("anyOf")
    {
        if !choices.contains(other) {
            choices.push(other.clone());
        }
    } else {
        *known = json!({ "anyOf": [known.take(), other] });
    }
}

/// Writes the schemas `true` and `false` as objects.
fn boolean_to_object(schema: &mut Value) {
    if let Value::Bool(allows) = *schema {
        *schema = if allows {
            json!({})
        } else {
            json!({ "not": {} })
        };
    }
}

/// The items of a list, or any other value as a list of one.
fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Applies `change` to a schema and all those within it, but not to data such as a `default`.
pub(super) fn for_each_schema(schema: &mut Value, change: &mut impl FnMut(&mut Object)) {
    match schema {
        Value::Array(parts) => parts
            .iter_mut()
            .for_each(|part| for_each_schema(part, change)),
        Value::Object(keywords) => {
            change(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs"
                        | "definitions",
                        Value::Object(named),
                    ) => named
                        .values_mut()
                        .for_each(|part| for_each_schema(part, change)),
                    (_, value) => for_each_schema(value, change),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_schema_keeps_its_references() {
        let tree = json!({
            "type": "array",
            "items": { "anyOf": [{ "$ref": "#" }, { "$ref": "#/$defs/leaf" }] },
            "$defs": { "leaf": { "type": "integer" } },
        });
        let wrapper = Schema::compile(for_mcp(&tree)).unwrap();
        assert!(wrapper.check(&json!({ "result": [1, [2, []]] })).is_ok());
        assert!(wrapper.check(&json!({ "result": [1, ["two"]] })).is_err());
        assert!(wrapper.check(&json!([1])).is_err());
    }

    #[test]
    fn root_combinators_become_plain_properties() {
        let case = |kind: &str| json!({ "properties": { "kind": { "const": kind } }, "required": ["kind"] });
        let source = json!({
            "type": "object",
            "allOf": [{ "$ref": "#/$defs/base" }],
            "oneOf": [case("a"), case("b"), case("c")],
            "$defs": { "base": { "properties": { "id": true }, "required": ["id"] } },
        });
        let rewritten = for_providers(&Schema::compile(source).unwrap());
        let kinds = json!({ "anyOf": [{ "enum": ["a"] }, { "enum": ["b"] }, { "enum": ["c"] }] });
        assert_eq!(rewritten["properties"], json!({ "id": {}, "kind": kinds }));
        assert_eq!(rewritten["required"], json!(["id"]));
        assert!(
            COMBINATORS
                .iter()
                .all(|keyword| rewritten.get(keyword).is_none())
        );
    }

    #[test]
    fn data_and_property_names_are_not_taken_for_keywords() {
        let properties =
            json!({ "const": { "type": "object", "default": { "const": 1, "type": "array" } } });
        let source = json!({ "type": "object", "properties": properties });
        assert_eq!(
            for_providers(&Schema::compile(source.clone()).unwrap()),
            source
        );
    }
}
