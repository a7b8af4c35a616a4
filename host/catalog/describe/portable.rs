//! Reducing an output schema to what every MCP client can compile.
//!
//! The TypeScript SDK compiles each output schema as it lists the tools, and one that its validator refuses
//! costs the user all of them. So only the keywords that are known to be safe are listed. The result must
//! still take every valid output, whether the client reads it as draft-07 or as 2020-12. It may take more,
//! since the host checks each output against the tool's own schema.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::schemas::for_each_schema;
use super::upgrade::upgrade;
use crate::schema::{Dialect, Position, escape, is_portable_pattern, referent, subschemas};

type Object = Map<String, Value>;

/// A client turns a schema into nested code, and copies the target of a `$ref` to each place that uses it.
/// A schema past one of these limits could exhaust its stack or its patience, and is listed as any object.
const MAX_SUBSCHEMAS: usize = 1000;
const MAX_NESTING: usize = 150;
const MAX_COPIED_SUBSCHEMAS: usize = 20_000;

/// Keywords that judge no value.
const ANNOTATIONS: [&str; 9] = [
    "$comment",
    "$defs",
    "default",
    "definitions",
    "deprecated",
    "description",
    "examples",
    "readOnly",
    "title",
];
/// Keywords that mean the same in every draft, and whose values the tool's own validator has accepted.
const PLAIN: [&str; 23] = [
    "additionalProperties",
    "allOf",
    "anyOf",
    "const",
    "else",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "if",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "not",
    "oneOf",
    "properties",
    "propertyNames",
    "required",
    "then",
    "uniqueItems",
];
/// Keywords that judge a value, but not alike in every client.
const UNPORTABLE: [&str; 8] = [
    "contains",
    "contentEncoding",
    "contentMediaType",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The schema to list for an output whose own schema, `source`, is that of an object.
pub(super) fn portable(source: &Value) -> Value {
    let mut schema = upgrade(source);
    let mut reducer = Reducer {
        dialect: Dialect::of(source),
        is_loosened: false,
    };
    for_each_schema(&mut schema, &mut |part| reducer.reduce(part));
    let lost_references = drop_dangling_references(&mut schema);
    if reducer.is_loosened || lost_references {
        for_each_schema(&mut schema, &mut drop_negations);
        drop_dangling_references(&mut schema);
    }
    schema["type"] = "object".into();
    if is_too_large(&schema) {
        return json!({ "type": "object" });
    }
    schema
}

/// Takes out the keywords that are not safe to list.
struct Reducer<'a> {
    dialect: Dialect<'a>,
    /// Whether some subschema now takes more than it did, for any client.
    is_loosened: bool,
}

impl Reducer<'_> {
    fn reduce(&mut self, schema: &mut Object) {
        let is_only_reference =
            schema.contains_key("$ref") && self.dialect.reference_hides_siblings();
        let is_tuple = schema.contains_key("prefixItems");
        let mut lost_name_patterns = false;
        schema.retain(|keyword, value| {
            let keyword = keyword.as_str();
            if ANNOTATIONS.contains(&keyword) {
                return keyword != "examples" || value.is_array();
            }
            // `upgrade` writes tuples in this form for every draft.
            let is_known = keyword == "prefixItems" || self.dialect.knows(keyword);
            if !is_known || (is_only_reference && keyword != "$ref") {
                return false;
            }
            let is_portable = match keyword {
                "$ref" | "type" => true,
                "enum" => value.get(0).is_some(),
                "pattern" => value.as_str().is_some_and(is_portable_pattern),
                "patternProperties" => {
                    let mut patterns = value.as_object().into_iter().flat_map(Map::keys);
                    lost_name_patterns = !patterns.all(|pattern| is_portable_pattern(pattern));
                    !lost_name_patterns
                }
                // Clients divide in floating point, and find that 0.3 is no multiple of 0.1.
                "multipleOf" => value.is_u64(),
                // A draft-07 client ignores `prefixItems`, and would hold every item to `items`.
                "items" => !is_tuple,
                "prefixItems" => {
                    self.is_loosened = true;
                    true
                }
                _ if PLAIN.contains(&keyword) => true,
                _ if UNPORTABLE.contains(&keyword) => false,
                // The rest judges nothing here, but `$id` can collide, and a client does check `format`.
                _ => return false,
            };
            self.is_loosened |= !is_portable;
            is_portable
        });
        if lost_name_patterns {
            schema.shift_remove("additionalProperties");
        }
    }
}

/// Takes out the keywords that take less when their subschemas take more.
fn drop_negations(schema: &mut Object) {
    for keyword in ["not", "if", "then", "else"] {
        schema.shift_remove(keyword);
    }
    if let Some(choices) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(choices);
    }
}

/// Takes out each `$ref` that a client might not resolve to a subschema, and says whether there was any.
fn drop_dangling_references(schema: &mut Value) -> bool {
    let mut targets = HashSet::new();
    collect_pointers(schema, "#".to_owned(), &mut targets);
    let mut has_dropped = false;
    for_each_schema(schema, &mut |part| {
        let reference = part
            .get("$ref")
            .map(|target| target.as_str().unwrap_or_default());
        if reference.is_some_and(|target| !targets.contains(target)) {
            part.shift_remove("$ref");
            has_dropped = true;
        }
    });
    has_dropped
}

/// Collects the pointers to `schema` and its subschemas that are the same as URI fragments.
fn collect_pointers(schema: &Value, pointer: String, found: &mut HashSet<String>) {
    let is_plain = |name: &str| {
        let is_plain_char = |c: char| c.is_ascii_alphanumeric() || "_-./~".contains(c);
        (1..=128).contains(&name.len()) && name.chars().all(is_plain_char) && name != "__proto__"
    };
    for (keyword, position, part) in subschemas(schema) {
        // A client takes a definition of this name for the id of the map that holds it.
        if schema[keyword].get("$id").is_some() && keyword == "$defs" {
            continue;
        }
        let last = match position {
            Position::Only => String::new(),
            Position::Index(index) => format!("/{index}"),
            Position::Name(name) if is_plain(name) => format!("/{}", escape(name)),
            Position::Name(_) => continue,
        };
        if found.len() < MAX_SUBSCHEMAS {
            collect_pointers(part, format!("{pointer}/{keyword}{last}"), found);
        }
    }
    found.insert(pointer);
}

fn is_too_large(root: &Value) -> bool {
    let mut targets = Vec::new();
    let size = measure(root, root, &mut targets);
    if size.subschemas > MAX_SUBSCHEMAS {
        return true;
    }
    // At worst, the client compiles each target while it is at the bottom of the one before.
    let mut nesting = size.nesting;
    let mut copied = 0;
    let mut seen = HashSet::new();
    for target in targets {
        let mut inner_targets = Vec::new();
        let size = measure(root, target, &mut inner_targets);
        if inner_targets.is_empty() {
            copied += size.subschemas;
        } else if seen.insert(std::ptr::from_ref(target)) {
            copied += size.subschemas;
            nesting += size.nesting;
        }
    }
    nesting > MAX_NESTING || copied > MAX_COPIED_SUBSCHEMAS
}

/// The extent of a schema as it is written.
struct Extent {
    subschemas: usize,
    nesting: usize,
}

/// Measures `schema`, and adds the targets of its references to `targets`.
fn measure<'a>(root: &'a Value, schema: &'a Value, targets: &mut Vec<&'a Value>) -> Extent {
    if let Some(target) = referent(root, schema) {
        targets.push(target);
    }
    let mut extent = Extent {
        subschemas: 1,
        nesting: 1,
    };
    for (_, _, part) in subschemas(schema) {
        let inner = measure(root, part, targets);
        extent.subschemas += inner.subschemas;
        extent.nesting = extent.nesting.max(1 + inner.nesting);
    }
    extent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_schema_is_listed_as_it_is() {
        let schema = json!({
            "type": "object",
            "properties": {
                "id": { "type": "string", "pattern": r"^(?!-)[\w\-]+\.\d{2}$", "description": "Its id." },
                "rows": { "type": "array", "items": { "$ref": "#/$defs/row" } },
                "format": { "oneOf": [{ "const": { "$id": "data" } }, { "type": "null" }] },
            },
            "additionalProperties": false,
            "$defs": { "row": { "not": { "enum": [0] } } },
        });
        assert_eq!(portable(&schema), schema);
    }

    #[test]
    fn a_loosened_subschema_does_not_tighten_the_whole() {
        let odd = json!({ "pattern": "(?i)a" });
        let properties =
            json!({ "a": { "not": odd }, "b": { "oneOf": [odd, { "type": "string" }] } });
        let listed = portable(&json!({ "type": "object", "properties": properties }));
        assert_eq!(
            listed["properties"],
            json!({ "a": {}, "b": { "anyOf": [{}, { "type": "string" }] } })
        );
    }
}
