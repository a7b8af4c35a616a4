//! What JSON Schema's keywords hold, in any draft: where the subschemas are, and what a `$ref` points at.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

/// Keywords that hold one subschema, or a list of them.
const SCHEMA_KEYWORDS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold a map from names to subschemas.
const SCHEMA_MAP_KEYWORDS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// Whether the value of `keyword` is a map from names to subschemas.
pub(crate) fn holds_named_schemas(keyword: &str) -> bool {
    SCHEMA_MAP_KEYWORDS.contains(&keyword)
}

/// Where a subschema is within its keyword's value.
#[derive(Clone, Copy)]
pub(crate) enum Position<'a> {
    /// It is the whole value.
    Only,
    Index(usize),
    Name(&'a str),
}

/// The schemas written directly inside `schema`, each with its keyword.
pub(crate) fn subschemas(schema: &Value) -> Vec<(&str, Position<'_>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        match value {
            Value::Object(map) if SCHEMA_MAP_KEYWORDS.contains(&keyword) => {
                for (name, part) in map {
                    found.push((keyword, Position::Name(name), part));
                }
            }
            _ if !SCHEMA_KEYWORDS.contains(&keyword) => {}
            Value::Array(parts) => {
                for (index, part) in parts.iter().enumerate() {
                    found.push((keyword, Position::Index(index), part));
                }
            }
            part => found.push((keyword, Position::Only, part)),
        }
    }
    found
}

/// What `schema`'s `$ref` points at, if that is inside `root`.
pub(crate) fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(fragment).decode_utf8_lossy())
}

/// `name` as one segment of a JSON pointer.
pub(crate) fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// Corrects what YAML makes of a hand-written schema. An empty value is an absent one, a bare `null`
/// among types is the type `"null"`, and one required name is a list of one.
pub(super) fn normalize(schema: &mut Value) {
    let Value::Object(map) = schema else { return };
    map.retain(|keyword, value| {
        !value.is_null() || matches!(keyword.as_str(), "const" | "default" | "type")
    });
    for (keyword, value) in map {
        let keyword = keyword.as_str();
        if keyword == "type" {
            for kind in one_or_many(value) {
                if kind.is_null() {
                    *kind = "null".into();
                }
            }
        } else if keyword == "required" && value.is_string() {
            *value = Value::Array(vec![value.take()]);
        } else if SCHEMA_KEYWORDS.contains(&keyword) {
            one_or_many(value).iter_mut().for_each(normalize);
        } else if SCHEMA_MAP_KEYWORDS.contains(&keyword)
            && let Value::Object(parts) = value
        {
            for part in parts.values_mut() {
                if part.is_null() {
                    *part = Map::new().into();
                }
                normalize(part);
            }
        }
    }
}

/// The items of a list, or any other value as a list of one.
fn one_or_many(value: &mut Value) -> &mut [Value] {
    match value {
        Value::Array(items) => items,
        single => std::slice::from_mut(single),
    }
}
