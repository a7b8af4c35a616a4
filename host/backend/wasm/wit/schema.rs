//! The JSON Schema of a type, and bringing names to its spelling.

use serde_json::{Map, Value, json};

use super::{Fields, WitType, bounds, key_of};

impl WitType {
    pub(in crate::backend) fn schema(&self) -> Value {
        match self {
            Self::Bool => json!({ "type": "boolean" }),
            Self::Integer { signed, bits } => {
                let (minimum, maximum) = bounds(*signed, *bits);
                json!({ "type": "integer", "minimum": minimum, "maximum": maximum })
            }
            Self::F32 | Self::F64 => json!({ "type": "number" }),
            Self::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
            Self::String => json!({ "type": "string" }),
            Self::Bytes => json!({ "type": "string", "contentEncoding": "base64" }),
            Self::List(item) => json!({ "type": "array", "items": item.schema() }),
            Self::Tuple(items) => {
                let (len, items) = (
                    items.len(),
                    items.iter().map(Self::schema).collect::<Vec<_>>(),
                );
                // `items` adds nothing here, but model providers refuse an array without it.
                json!({ "type": "array", "prefixItems": items, "items": {}, "minItems": len, "maxItems": len })
            }
            Self::Record(fields) => fields.schema(),
            Self::Enum(names) => json!({ "type": "string", "enum": names }),
            Self::Flags(names) => {
                json!({ "type": "array", "items": { "type": "string", "enum": names } })
            }
            Self::Variant(_) | Self::Result(..) => {
                let cases = self.cases().into_iter().map(|(tag, payload)| {
                    let tag = (
                        "tag".to_owned(),
                        json!({ "type": "string", "enum": [tag] }),
                        true,
                    );
                    object([tag].into_iter().chain(
                        payload.map(|ty| ("value".to_owned(), ty.schema(), !ty.is_option())),
                    ))
                });
                json!({ "anyOf": cases.collect::<Vec<_>>() })
            }
            Self::Option(inner) => {
                let mut some = match inner.is_option() {
                    true => object([("some".to_owned(), inner.schema(), true)]),
                    false => inner.schema(),
                };
                if some.get("type").is_none() || some.get("enum").is_some() {
                    return json!({ "anyOf": [some, { "type": "null" }] });
                }
                some["type"] = json!([some["type"], "null"]);
                some
            }
        }
    }

    fn respell(&self, value: &mut Value) {
        match (self, value) {
            (Self::Record(fields), value) => fields.respell(value),
            (Self::List(item), Value::Array(items)) => {
                items.iter_mut().for_each(|value| item.respell(value))
            }
            (Self::Tuple(types), Value::Array(items)) => types
                .iter()
                .zip(items)
                .for_each(|(ty, value)| ty.respell(value)),
            (Self::Enum(names), value) => respell_case(names.iter().map(String::as_str), value),
            (Self::Flags(names), Value::Array(items)) => {
                items
                    .iter_mut()
                    .for_each(|value| respell_case(names.iter().map(String::as_str), value));
            }
            (Self::Option(inner), Value::Object(wrapper)) if inner.is_option() => {
                wrapper
                    .get_mut("some")
                    .into_iter()
                    .for_each(|value| inner.respell(value));
            }
            (Self::Option(inner), value) => inner.respell(value),
            (Self::Variant(_) | Self::Result(..), Value::Object(map)) => {
                let (cases, Some(tag)) = (self.cases(), map.get_mut("tag")) else {
                    return;
                };
                respell_case(cases.iter().map(|(tag, _)| *tag), tag);
                let payload = cases
                    .iter()
                    .find(|(known, _)| tag == known)
                    .map(|(_, payload)| *payload);
                match (payload, map.get_mut("value")) {
                    (Some(Some(ty)), Some(value)) => ty.respell(value),
                    (Some(None), Some(Value::Null)) => _ = map.shift_remove("value"),
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

impl Fields {
    pub(in crate::backend) fn schema(&self) -> Value {
        object(
            self.0
                .iter()
                .map(|(name, ty)| (key_of(name), ty.schema(), !ty.is_option())),
        )
    }

    pub(in crate::backend) fn respell(&self, value: &mut Value) {
        let Value::Object(map) = value else { return };
        for (name, ty) in &self.0 {
            let key = key_of(name);
            if !map.contains_key(&key) {
                let respelt = map.shift_remove(name).map(|value| (key.clone(), value));
                map.extend(respelt);
            }
            map.get_mut(&key)
                .into_iter()
                .for_each(|value| ty.respell(value));
        }
    }
}

/// Cases are written as WIT has them, and accepted in snake case too.
fn respell_case<'a>(mut names: impl Iterator<Item = &'a str>, value: &mut Value) {
    if let Some(name) = value
        .as_str()
        .and_then(|given| names.find(|name| key_of(name) == given))
    {
        *value = name.into();
    }
}

/// A closed object of these keys, each with its schema and whether it is required.
fn object(keys: impl IntoIterator<Item = (String, Value, bool)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (key, schema, is_required) in keys {
        required.extend(is_required.then(|| key.clone()));
        properties.insert(key, schema);
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
