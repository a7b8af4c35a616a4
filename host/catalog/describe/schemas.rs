//! Schemas recast so that clients and providers take them. One that is refused costs a model all its tools.
//!
//! A recast schema may allow more than the tool's own, by which every call is still checked.

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use crate::schema::referent;

type Object = Map<String, Value>;

/// Bounds the work that one author's schema adds to every listing.
const MAX_ROOT_PARTS: usize = 128;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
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
        wrapped(source.clone())
    };
    // Clients insist that each property's schema is an object too.
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(Object::values_mut)
        .for_each(spell_out);
    schema
}

fn wrapped(mut schema: Value) -> Value {
    let dialect = schema
        .as_object_mut()
        .and_then(|root| root.shift_remove("$schema"));
    visit(&mut schema, &mut |part| {
        part.shift_remove("$id");
        if let Some(Value::String(target)) = part.get_mut("$ref") {
            *target = target.replacen('#', "#/properties/result", 1);
        }
    });
    let mut wrapper =
        json!({ "type": "object", "properties": { "result": schema }, "required": ["result"] });
    if let Some(dialect) = dialect {
        wrapper["$schema"] = dialect;
    }
    wrapper
}

/// The schema of a tool's arguments, within what OpenAI, Anthropic and Gemini all take.
pub(super) fn for_providers(source: &Value) -> Value {
    let mut gathered = Gathered::default();
    gathered.add(source, source, true);
    let Gathered {
        mut properties,
        required,
        ..
    } = gathered;

    let mut root = source.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !REFUSED_AT_ROOT.contains(&keyword.as_str()));
    properties.values_mut().for_each(spell_out);
    root.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        root.insert("required".to_owned(), Value::from_iter(required));
    }

    let mut schema = Value::Object(root);
    visit(&mut schema, &mut |part| {
        if let Some(only) = part.shift_remove("const") {
            part.insert("enum".to_owned(), json!([only]));
        }
        if part
            .get("type")
            .is_some_and(|kind| one_or_many(kind).iter().any(|kind| kind == "array"))
        {
            part.entry("items").or_insert_with(|| json!({}));
        }
    });
    schema
}

/// The properties that a root spreads over combinators and references.
#[derive(Default)]
struct Gathered<'a> {
    properties: Object,
    required: IndexSet<&'a str>,
    parts: usize,
}

impl<'a> Gathered<'a> {
    /// `always` says whether every call must meet `part`, or it is one choice among others.
    fn add(&mut self, root: &'a Value, part: &'a Value, always: bool) {
        self.parts += 1;
        if self.parts > MAX_ROOT_PARTS {
            return;
        }
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            match self.properties.get_mut(name) {
                None => _ = self.properties.insert(name.clone(), property.clone()),
                Some(known) if !always && known != property => add_alternative(known, property),
                Some(_) => {}
            }
        }
        let required = part["required"]
            .as_array()
            .filter(|_| always)
            .into_iter()
            .flatten();
        self.required.extend(required.filter_map(Value::as_str));
        if let Some(target) = referent(root, part) {
            self.add(root, target, always);
        }
        for keyword in COMBINATORS {
            for inner in part[keyword].as_array().into_iter().flatten() {
                self.add(root, inner, always && keyword == "allOf");
            }
        }
    }
}

fn add_alternative(known: &mut Value, other: &Value) {
    let is_only_a_choice = known
        .as_object()
        .is_some_and(|keywords| keywords.len() == 1);
    match known
        .get_mut("anyOf")
        .and_then(Value::as_array_mut)
        .filter(|_| is_only_a_choice)
    {
        Some(choices) if choices.contains(other) => {}
        Some(choices) => choices.push(other.clone()),
        None => *known = json!({ "anyOf": [known.take(), other] }),
    }
}

/// Writes the schemas `true` and `false` as objects.
fn spell_out(schema: &mut Value) {
    if let Value::Bool(allows) = *schema {
        *schema = if allows {
            json!({})
        } else {
            json!({ "not": {} })
        };
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Applies `change` to a schema and all those within it, but not to data such as a `default`.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Object)) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(|part| visit(part, change)),
        Value::Object(keywords) => {
            change(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs"
                        | "definitions",
                        Value::Object(named),
                    ) => named.values_mut().for_each(|part| visit(part, change)),
                    (_, value) => visit(value, change),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schema;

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
        let recast = for_providers(&source);
        let kinds = json!({ "anyOf": [{ "enum": ["a"] }, { "enum": ["b"] }, { "enum": ["c"] }] });
        assert_eq!(recast["properties"], json!({ "id": {}, "kind": kinds }));
        assert_eq!(recast["required"], json!(["id"]));
        assert!(
            COMBINATORS
                .iter()
                .all(|keyword| recast.get(keyword).is_none())
        );
    }

    #[test]
    fn data_and_property_names_are_not_taken_for_keywords() {
        let properties =
            json!({ "const": { "type": "object", "default": { "const": 1, "type": "array" } } });
        let source = json!({ "type": "object", "properties": properties });
        assert_eq!(for_providers(&source), source);
    }
}
