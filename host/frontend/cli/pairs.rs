//! `key=value` words, read by a JSON Schema.

use serde_json::{Map, Value};

use crate::base::text::excerpt;

/// Schemas are untrusted, and may refer to themselves.
const MAX_ALTERNATIVES: usize = 256;

/// One `key=value`, or one `key:=JSON`.
#[derive(Debug)]
pub(super) struct Pair {
    key: String,
    value: Written,
}

#[derive(Debug)]
enum Written {
    Text(String),
    Json(Value),
}

pub(super) fn parse(words: &[String]) -> Result<Vec<Pair>, String> {
    let pairs = words.iter().map(|word| {
        let (key, text) = word
            .split_once('=')
            .filter(|(key, _)| !key.is_empty())
            .ok_or_else(|| {
                format!(
                    "`{}` has no key: write it as `key=value`, in quotes if it holds spaces",
                    excerpt(word)
                )
            })?;
        let Some(key) = key.strip_suffix(':') else {
            return Ok(Pair {
                key: key.to_owned(),
                value: Written::Text(text.to_owned()),
            });
        };
        let json = serde_json::from_str(text);
        let json = json
            .map_err(|error| format!("what follows `{}:=` is not JSON: {error}", excerpt(key)))?;
        Ok(Pair {
            key: key.to_owned(),
            value: Written::Json(json),
        })
    });
    pairs.collect()
}

/// The object that `pairs` spell. Whether it meets `schema` is for the host to say.
pub(super) fn object(pairs: Vec<Pair>, schema: &Value) -> Result<Map<String, Value>, String> {
    let mut object = Map::new();
    for Pair { key, value } in pairs {
        if !insert(&mut object, &Shape::of(schema, [schema]), &key, value) {
            return Err(format!(
                "`{}` is given twice, and is not a list: give it once",
                excerpt(&key)
            ));
        }
    }
    Ok(object)
}

/// False if the key has a value already.
fn insert(
    object: &mut Map<String, Value>,
    parent: &Shape<'_>,
    key: &str,
    written: Written,
) -> bool {
    let shape = parent.property(key);
    if let Some((head, rest)) = key.split_once('.').filter(|_| !parent.names(key))
        && parent.property(head).allows("object")
    {
        let inner = object
            .entry(head)
            .or_insert_with(|| Map::new().into())
            .as_object_mut();
        return inner.is_some_and(|inner| insert(inner, &parent.property(head), rest, written));
    }
    let value = match written {
        Written::Json(value) => value,
        Written::Text(text) => shape.read(text),
    };
    match (object.get_mut(key), value) {
        (None, value) => _ = object.insert(key.to_owned(), value),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
        (Some(_), _) => return false,
    }
    true
}

/// The subschemas that speak of one value, with references and combinators opened up.
struct Shape<'a> {
    root: &'a Value,
    alternatives: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    fn of(root: &'a Value, schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut alternatives: Vec<&Value> = schemas.into_iter().collect();
        let mut opened = 0;
        while let Some(&schema) = alternatives
            .get(opened)
            .filter(|_| opened < MAX_ALTERNATIVES)
        {
            alternatives.extend(
                schema["$ref"]
                    .as_str()
                    .and_then(|to| root.pointer(to.strip_prefix('#')?)),
            );
            alternatives.extend(
                ["anyOf", "oneOf", "allOf"]
                    .iter()
                    .filter_map(|key| schema[key].as_array())
                    .flatten(),
            );
            opened += 1;
        }
        Self { root, alternatives }
    }

    fn names(&self, key: &str) -> bool {
        self.alternatives
            .iter()
            .any(|schema| schema["properties"].get(key).is_some())
    }

    fn property(&self, key: &str) -> Self {
        // A plain component also takes its keys as WIT spells them.
        let snake = key.replace('-', "_");
        let found = self.alternatives.iter().filter_map(|schema| {
            let named = &schema["properties"];
            named
                .get(key)
                .or(named.get(&snake))
                .or(schema.get("additionalProperties"))
        });
        Self::of(self.root, found)
    }

    /// The types that the schema names, or implies by listing values.
    fn types(&self) -> impl Iterator<Item = &'a str> {
        self.alternatives.iter().flat_map(|&schema| {
            let named = schema["type"]
                .as_array()
                .map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
            let listed = schema["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .chain(schema.get("const"));
            named
                .iter()
                .filter_map(Value::as_str)
                .chain(listed.map(type_of))
        })
    }

    fn allows(&self, wanted: &str) -> bool {
        self.types()
            .any(|name| name == wanted || (name, wanted) == ("integer", "number"))
    }

    fn read(&self, text: String) -> Value {
        let is_list = |json: Value| json.is_array() || (json.is_null() && self.allows("null"));
        let is_item = self.allows("array")
            && self.types().all(|name| matches!(name, "array" | "null"))
            && !serde_json::from_str(&text).is_ok_and(is_list);
        if !is_item {
            return self.read_whole(text);
        }
        let items = Self::of(
            self.root,
            self.alternatives
                .iter()
                .filter_map(|schema| schema.get("items")),
        );
        Value::Array(vec![items.read_whole(text)])
    }

    fn read_whole(&self, text: String) -> Value {
        // Where a string will do, `null` and quotes are text too.
        let fits =
            |json: &Value| !json.is_null() && !json.is_string() && self.allows(type_of(json));
        let json = serde_json::from_str(&text)
            .ok()
            .filter(|json| !self.allows("string") || fits(json));
        json.unwrap_or(Value::String(text))
    }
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

/// The types that `schema`, a part of `root`, allows besides null.
pub(super) fn type_names<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a str> {
    let mut names: Vec<&str> = Shape::of(root, [schema])
        .types()
        .filter(|name| *name != "null")
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(words: &str, schema: &Value) -> Result<Value, String> {
        let words: Vec<String> = words.split(' ').map(str::to_owned).collect();
        object(parse(&words)?, schema).map(Value::Object)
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
