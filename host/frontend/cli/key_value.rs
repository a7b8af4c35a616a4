//! Turning `key=value` words into a JSON object.
//!
//! A shell has only text, so a JSON Schema decides whether `5` is a number or a string, and whether
//! a value is one item of a list. The schema only guides the reading: the host validates the result.

use serde_json::{Map, Value};

use crate::base::text::excerpt;

/// The most subschemas to expand for one value. A schema is untrusted, and may refer to itself.
const MAX_EXPANDED_SCHEMAS: usize = 256;

/// One `key=value`, or one `key:=JSON`.
#[derive(Debug)]
pub(super) struct KeyValue {
    key: String,
    value: RawValue,
}

#[derive(Debug)]
enum RawValue {
    /// Text whose type the schema decides.
    Text(String),
    /// JSON, whose type the user chose with `:=`.
    Json(Value),
}

/// A key got a second value, and does not take a list.
struct DuplicateKey;

/// Splits each word into its key and its value.
pub(super) fn parse(words: &[String]) -> Result<Vec<KeyValue>, String> {
    words.iter().map(|word| parse_word(word)).collect()
}

fn parse_word(word: &str) -> Result<KeyValue, String> {
    let Some((key, text)) = word.split_once('=').filter(|(key, _)| !key.is_empty()) else {
        return Err(format!(
            "`{}` has no key: write it as `key=value`, in quotes if it holds spaces",
            excerpt(word)
        ));
    };
    let Some(key) = key.strip_suffix(':') else {
        return Ok(KeyValue {
            key: key.to_owned(),
            value: RawValue::Text(text.to_owned()),
        });
    };
    let json = serde_json::from_str(text)
        .map_err(|error| format!("what follows `{}:=` is not JSON: {error}", excerpt(key)))?;
    Ok(KeyValue {
        key: key.to_owned(),
        value: RawValue::Json(json),
    })
}

/// Builds the object that `pairs` spell, with the types that `schema` gives its properties.
pub(super) fn to_object(
    pairs: Vec<KeyValue>,
    schema: &Value,
) -> Result<Map<String, Value>, String> {
    let schemas = SchemaSet::new(schema, [schema]);
    let mut object = Map::new();
    for KeyValue { key, value } in pairs {
        insert(&mut object, &schemas, &key, value).map_err(|DuplicateKey| {
            format!(
                "`{}` is given twice, and is not a list: give it once",
                excerpt(&key)
            )
        })?;
    }
    Ok(object)
}

/// The types besides null that `schema`, which is a part of `root`, allows.
pub(super) fn type_names<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a str> {
    let mut names = SchemaSet::new(root, [schema]).types();
    names.retain(|name| *name != "null");
    names.sort_unstable();
    names.dedup();
    names
}

/// Adds a value to `object`, which `schemas` describe.
fn insert(
    object: &mut Map<String, Value>,
    schemas: &SchemaSet<'_>,
    key: &str,
    raw: RawValue,
) -> Result<(), DuplicateKey> {
    // A dot leads into a nested object, unless the schema has a property with the dot in its name.
    if let Some((outer_key, inner_key)) = key.split_once('.')
        && !schemas.has_property(key)
    {
        let inner_schemas = schemas.property(outer_key);
        if inner_schemas.allows("object") {
            let inner = object.entry(outer_key).or_insert_with(|| Map::new().into());
            let inner = inner.as_object_mut().ok_or(DuplicateKey)?;
            return insert(inner, &inner_schemas, inner_key, raw);
        }
    }

    let value = match raw {
        RawValue::Json(value) => value,
        RawValue::Text(text) => schemas.property(key).read(text),
    };
    let Some(earlier) = object.get_mut(key) else {
        object.insert(key.to_owned(), value);
        return Ok(());
    };
    let (Value::Array(items), Value::Array(more_items)) = (earlier, value) else {
        return Err(DuplicateKey);
    };
    items.extend(more_items);
    Ok(())
}

/// All the subschemas that describe one value, with `$ref`, `anyOf`, `oneOf` and `allOf` expanded.
struct SchemaSet<'a> {
    /// The whole schema, in which references are looked up.
    root: &'a Value,
    schemas: Vec<&'a Value>,
}

impl<'a> SchemaSet<'a> {
    fn new(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut schemas: Vec<&Value> = schemas.into_iter().collect();
        // The list grows while it is walked, so what is added gets expanded in its turn.
        for index in 0..MAX_EXPANDED_SCHEMAS {
            let Some(&schema) = schemas.get(index) else {
                break;
            };
            if let Some(target) = referenced_schema(root, schema) {
                schemas.push(target);
            }
            for combinator in ["anyOf", "oneOf", "allOf"] {
                if let Some(branches) = schema[combinator].as_array() {
                    schemas.extend(branches);
                }
            }
        }
        Self { root, schemas }
    }

    fn has_property(&self, key: &str) -> bool {
        self.schemas
            .iter()
            .any(|schema| schema["properties"].get(key).is_some())
    }

    /// The subschemas that describe the property `key`.
    fn property(&self, key: &str) -> Self {
        // A plain component also takes its keys as WIT spells them, with hyphens.
        let snake_case_key = key.replace('-', "_");
        let found = self.schemas.iter().filter_map(|schema| {
            let properties = &schema["properties"];
            properties
                .get(key)
                .or(properties.get(&snake_case_key))
                .or(schema.get("additionalProperties"))
        });
        Self::new(self.root, found)
    }

    /// The subschemas that describe an item of this list.
    fn items(&self) -> Self {
        let found = self.schemas.iter().filter_map(|schema| schema.get("items"));
        Self::new(self.root, found)
    }

    /// The types that the schemas name, or imply through the values of `enum` and `const`.
    fn types(&self) -> Vec<&'a str> {
        let mut types = Vec::new();
        for &schema in &self.schemas {
            match &schema["type"] {
                Value::String(name) => types.push(name.as_str()),
                Value::Array(names) => types.extend(names.iter().filter_map(Value::as_str)),
                _ => {}
            }
            if let Some(values) = schema["enum"].as_array() {
                types.extend(values.iter().map(type_of));
            }
            if let Some(value) = schema.get("const") {
                types.push(type_of(value));
            }
        }
        types
    }

    fn allows(&self, wanted: &str) -> bool {
        let types = self.types();
        types.contains(&wanted) || (wanted == "number" && types.contains(&"integer"))
    }

    /// Reads `text` as the value. Where only a list will do, other text is taken as its one item.
    fn read(&self, text: String) -> Value {
        let must_be_list = self.allows("array")
            && self
                .types()
                .iter()
                .all(|name| matches!(*name, "array" | "null"));
        let is_whole_value =
            |json: Value| json.is_array() || (json.is_null() && self.allows("null"));
        if must_be_list && !serde_json::from_str(&text).is_ok_and(is_whole_value) {
            return Value::Array(vec![self.items().read_single(text)]);
        }
        self.read_single(text)
    }

    /// Reads `text` as JSON if that suits the schemas, and otherwise as a string.
    fn read_single(&self, text: String) -> Value {
        let Ok(json) = serde_json::from_str::<Value>(&text) else {
            return Value::String(text);
        };
        // Where a string will do, the word `null` and quotation marks are text like any other.
        let is_other_allowed_type =
            !json.is_null() && !json.is_string() && self.allows(type_of(&json));
        if self.allows("string") && !is_other_allowed_type {
            Value::String(text)
        } else {
            json
        }
    }
}

/// The part of `root` that the `$ref` of `schema` points to.
fn referenced_schema<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
    root.pointer(pointer)
}

fn type_of(value: &Value) -> &str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(words: &str, schema: &Value) -> Result<Value, String> {
        let words: Vec<String> = words.split(' ').map(str::to_owned).collect();
        to_object(parse(&words)?, schema).map(Value::Object)
    }

    #[test]
    fn a_value_takes_the_type_of_its_property() {
        for (property, text, value) in [
            (json!({ "type": "string" }), "123", json!("123")),
            (json!({ "type": "string" }), "\"a=b\"", json!("\"a=b\"")),
            (json!({ "type": "string" }), "", json!("")),
            (json!({ "type": ["string", "null"] }), "null", json!("null")),
            (json!({ "type": ["string", "integer"] }), "7", json!(7)),
            (
                json!({ "type": ["string", "integer"] }),
                "true",
                json!("true"),
            ),
            (
                json!({ "anyOf": [{ "$ref": "#/$defs/text" }, { "type": "null" }] }),
                "1.10",
                json!("1.10"),
            ),
            (json!({ "enum": ["1", "2"] }), "1", json!("1")),
            (
                json!({ "type": "integer" }),
                "18446744073709551615",
                json!(u64::MAX),
            ),
            (json!({ "type": "number" }), "two", json!("two")),
            (json!({ "type": "boolean" }), "false", json!(false)),
            (
                json!({ "type": "array", "items": { "type": "string" } }),
                "1",
                json!(["1"]),
            ),
            (json!({ "type": "array" }), "[1,2]", json!([1, 2])),
            (json!({}), "{\"a\":1}", json!({ "a": 1 })),
            (json!({}), "007", json!("007")),
            (json!({ "$ref": "#/properties/k" }), "1", json!(1)),
        ] {
            let schema = json!({ "properties": { "k": property }, "$defs": { "text": { "type": "string" } } });
            assert_eq!(
                read(&format!("k={text}"), &schema),
                Ok(json!({ "k": value })),
                "{property}"
            );
        }
    }

    #[test]
    fn lists_repeat_and_objects_nest() {
        let schema = json!({ "properties": {
            "tags": { "type": "array" },
            "to": { "type": "object", "properties": { "post_code": { "type": "string" } } },
        } });
        assert_eq!(
            read(
                "tags=a tags=2 to.post-code=10 to.floor=3 a.b=1 raw:=\"5\"",
                &schema
            ),
            Ok(
                json!({ "tags": ["a", 2], "to": { "post-code": "10", "floor": 3 }, "a.b": 1, "raw": "5" })
            )
        );
    }

    #[test]
    fn doubtful_words_are_refused() {
        for (words, fault) in [
            ("a=1 a=2", "twice"),
            ("5", "no key"),
            ("=5", "no key"),
            ("a:=x", "not JSON"),
        ] {
            assert!(
                read(words, &json!({})).unwrap_err().contains(fault),
                "{words}"
            );
        }
    }
}
