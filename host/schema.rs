//! JSON Schemas, compiled once and kept beside their source.

use std::fmt;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Validator};
use serde::Serialize;
use serde_json::Value;

use crate::text::{clip, excerpt};

/// Memory for one compiled `pattern`.
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// Subschemas that one value can be checked against, with each `$ref` counted where it is used.
const MAX_FAN_OUT: usize = 10_000;
/// `$ref`s and combinators that may lead to one another at one value.
const MAX_CHAIN: usize = 64;
const MAX_VIOLATIONS: usize = 20;

pub(crate) struct Schema {
    pub(crate) source: Value,
    validator: Validator,
    has_defaults: bool,
}

/// One way in which a value breaks a schema.
#[derive(Debug, Serialize)]
pub(crate) struct Violation {
    /// A JSON pointer to the value.
    pub(crate) path: String,
    pub(crate) message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl Schema {
    pub(crate) fn compile(source: Value) -> Result<Self, String> {
        check_references(&source, &source)?;
        let validator = jsonschema::options()
            .offline()
            .with_pattern_options(PatternOptions::regex().size_limit(MAX_PATTERN_BYTES))
            .build(&source)
            .map_err(|error| {
                let at = error.instance_path().to_string();
                let place = if at.is_empty() { at.clone() } else { format!(" at {}", excerpt(&at)) };
                let hint = if at.contains("pattern") {
                    "; a pattern must run in linear time, with no look-around, back-reference or huge repeat"
                } else {
                    ""
                };
                format!("not a usable JSON Schema{place}: {}{hint}", clip(&error.to_string(), 300))
            })?;
        Ok(Self { has_defaults: mentions(&source, "default"), source, validator })
    }

    /// A schema for arguments, which are always an object. Clients refuse one that does not say so.
    pub(crate) fn compile_input(mut source: Value) -> Result<Self, String> {
        let root = source.as_object_mut().map(|root| root.entry("type").or_insert_with(|| "object".into()));
        if !root.is_some_and(|kind| kind == "object") {
            return Err(
                "arguments are an object: write `type: object`, and list them under `properties`".to_owned()
            );
        }
        Self::compile(source)
    }

    /// Checks `value`, and lists the first ways in which it fails.
    pub(crate) fn check(&self, value: &Value) -> Result<(), Vec<Violation>> {
        if self.validator.is_valid(value) {
            return Ok(());
        }
        let violations = self.validator.iter_errors(value).take(MAX_VIOLATIONS).map(|error| {
            let mut path = error.instance_path().to_string();
            if let ValidationErrorKind::Required { property: Value::String(key) } = error.kind() {
                path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            }
            // A short value is worth quoting; a long one would bury the reason.
            let message = Some(error.to_string()).filter(|message| message.len() <= 200);
            let message = message.unwrap_or_else(|| clip(&error.masked().to_string(), 400).into_owned());
            Violation { path: excerpt(&path), message }
        });
        Err(violations.collect())
    }

    /// Adds the `default` of each missing property, stopping once about `budget` bytes were added.
    pub(crate) fn fill_defaults(&self, value: &mut Value, mut budget: usize) {
        if self.has_defaults {
            fill(&self.source, &self.source, value, &mut budget);
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// The violations on one line.
pub(crate) fn summary(violations: &[Violation]) -> String {
    violations.iter().map(Violation::to_string).collect::<Vec<_>>().join("; ")
}

/// The length of `value` as JSON.
pub(crate) fn json_len(value: &Value) -> usize {
    struct Counter(usize);
    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

fn mentions(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(map) => map.contains_key(key) || map.values().any(|value| mentions(value, key)),
        Value::Array(items) => items.iter().any(|item| mentions(item, key)),
        _ => false,
    }
}

/// What the `$ref` of `schema` points to.
pub(crate) fn referent<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

fn fill(root: &Value, schema: &Value, value: &mut Value, budget: &mut usize) {
    let all_of = schema.get("allOf").and_then(Value::as_array).into_iter().flatten();
    for part in referent(root, schema).into_iter().chain(all_of) {
        fill(root, part, value, budget);
    }
    match (value, schema.get("properties"), schema.get("items")) {
        (Value::Object(map), Some(Value::Object(properties)), _) => {
            for (key, property) in properties {
                let default = property.get("default").or_else(|| referent(root, property)?.get("default"));
                match (map.get_mut(key), default) {
                    (Some(present), _) => fill(root, property, present, budget),
                    // Generators write `default: null` for a field that is merely optional.
                    (None, Some(default)) if *budget > 0 && !default.is_null() => {
                        *budget = budget.saturating_sub(key.len() + json_len(default));
                        map.insert(key.clone(), default.clone());
                    }
                    (None, _) => {}
                }
            }
        }
        (Value::Array(items), _, Some(item_schema)) => {
            items.iter_mut().for_each(|item| fill(root, item_schema, item, budget));
        }
        _ => {}
    }
}

/// Refuses references that leave the schema, loop without going deeper into the value, or multiply the work.
fn check_references(root: &Value, schema: &Value) -> Result<(), String> {
    match schema {
        Value::Object(map) => {
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                let Some(Value::String(target)) = map.get(keyword) else { continue };
                if keyword != "$ref" || referent(root, schema).is_none() {
                    return Err(format!(
                        "`{keyword}: {}` does not point into this schema, and nothing is fetched: \
                         copy the definition into `$defs` and write `$ref: \"#/$defs/NAME\"`",
                        excerpt(target)
                    ));
                }
                follow(root, schema, 0, &mut 0)?;
            }
            map.values().try_for_each(|child| check_references(root, child))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check_references(root, item)),
        _ => Ok(()),
    }
}

/// Visits every subschema that applies to the same value as `schema`.
fn follow(root: &Value, schema: &Value, chain: usize, visited: &mut usize) -> Result<(), String> {
    *visited += 1;
    if chain > MAX_CHAIN {
        return Err("a `$ref` leads back to itself, or through too many others: break the cycle".to_owned());
    }
    if *visited > MAX_FAN_OUT {
        return Err(format!(
            "`$ref`s multiply into more than {MAX_FAN_OUT} checks of one value: simplify them"
        ));
    }
    let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema.get(key)?.as_array());
    let maps =
        ["dependentSchemas", "dependencies"].into_iter().filter_map(|key| schema.get(key)?.as_object());
    let singles = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let mut parts =
        lists.flatten().chain(maps.flat_map(|map| map.values())).chain(singles).chain(referent(root, schema));
    parts.try_for_each(|part| follow(root, part, chain + 1, visited))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_are_filled_through_references_and_lists() {
        let schema = Schema::compile(json!({
            "properties": { "n": { "default": 1 }, "rows": { "items": { "$ref": "#/$defs/row" } } },
            "$defs": { "row": { "properties": { "on": { "default": true } } } },
        }));
        let mut value = json!({ "rows": [{}, { "on": false }] });
        schema.unwrap().fill_defaults(&mut value, 1000);
        assert_eq!(value, json!({ "rows": [{ "on": true }, { "on": false }], "n": 1 }));
    }

    #[test]
    fn a_missing_property_is_named_by_its_pointer() {
        let schema = Schema::compile(json!({ "required": ["a", "b/c"] })).unwrap();
        let paths: Vec<_> = schema.check(&json!({})).unwrap_err().into_iter().map(|v| v.path).collect();
        assert_eq!(paths, ["/a", "/b~1c"]);
    }

    #[test]
    fn recursion_into_the_value_is_fine_and_in_place_is_not() {
        assert!(Schema::compile(json!({ "properties": { "next": { "$ref": "#" } } })).is_ok());
        assert!(Schema::compile(json!({ "allOf": [{ "$ref": "#" }] })).unwrap_err().contains("cycle"));
    }
}
