//! Where a schema keeps its subschemas, in any draft.

use serde_json::{Map, Value};

/// Keywords that hold one subschema, or a list of them.
const UNNAMED: [&str; 16] = [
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
/// Keywords that hold a map of them.
const NAMED: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// Where in its parent a subschema stands.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Alone,
    Listed(usize),
    Named(&'a str),
}

/// The schemas written directly inside `schema`, each with its keyword.
pub(crate) fn subschemas(schema: &Value) -> Vec<(&str, Place<'_>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        match value {
            Value::Object(map) if NAMED.contains(&keyword) => {
                found.extend(
                    map.iter()
                        .map(|(name, part)| (keyword, Place::Named(name), part)),
                );
            }
            _ if !UNNAMED.contains(&keyword) => {}
            Value::Array(parts) => {
                found.extend(
                    parts
                        .iter()
                        .enumerate()
                        .map(|(at, part)| (keyword, Place::Listed(at), part)),
                );
            }
            part => found.push((keyword, Place::Alone, part)),
        }
    }
    found
}

/// What `schema`'s `$ref` points at, if that is inside `root`.
pub(crate) fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let fragment = schema.get("$ref")?.as_str()?.strip_prefix('#')?;
    // This is the percent-decoder at hand, and it gives two more characters a meaning.
    let encoded = fragment.replace('+', "%2B").replace('&', "%26");
    let field = format!("={encoded}");
    root.pointer(&url::form_urlencoded::parse(field.as_bytes()).next()?.1)
}

/// Reads what YAML makes of a hand-written schema as it was meant: an empty value is an absent
/// one, a bare `null` among types is that type, and one required name is a list of one.
pub(super) fn tidy(schema: &mut Value) {
    let Value::Object(map) = schema else { return };
    map.retain(|keyword, value| {
        !value.is_null() || matches!(&**keyword, "const" | "default" | "type")
    });
    let fill = |value: &mut Value, meant: Value| {
        if value.is_null() {
            *value = meant;
        }
    };
    for (keyword, value) in map {
        match (keyword.as_str(), value) {
            ("type", Value::Array(types)) => {
                types.iter_mut().for_each(|kind| fill(kind, "null".into()))
            }
            ("type", kind) => fill(kind, "null".into()),
            ("required", name @ Value::String(_)) => *name = Value::Array(vec![name.take()]),
            (keyword, Value::Object(parts)) if NAMED.contains(&keyword) => {
                for part in parts.values_mut() {
                    fill(part, Map::new().into());
                    tidy(part);
                }
            }
            (keyword, _) if !UNNAMED.contains(&keyword) => {}
            (_, Value::Array(parts)) => parts.iter_mut().for_each(tidy),
            (_, part) => tidy(part),
        }
    }
}
