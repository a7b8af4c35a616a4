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
                let len = items.len();
                let items: Vec<Value> = items.iter().map(Self::schema).collect();
                // `items` adds nothing here, but model providers refuse an array without it.
                json!({ "type": "array", "prefixItems": items, "items": {}, "minItems": len, "maxItems": len })
            }
            Self::Record(fields) => fields.schema(),
            Self::Enum(names) => json!({ "type": "string", "enum": names }),
            Self::Flags(names) => {
                json!({ "type": "array", "items": { "type": "string", "enum": names } })
            }
            Self::Variant(_) | Self::Result(..) => {
                let cases: Vec<Value> = self.cases().into_iter().map(case_schema).collect();
                json!({ "anyOf": cases })
            }
            Self::Option(inner) => option_schema(inner),
        }
    }

    /// Rewrites the names in `value` to the spelling that [`Self::schema`] has.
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
                if let Some(value) = wrapper.get_mut("some") {
                    inner.respell(value);
                }
            }
            (Self::Option(inner), value) => inner.respell(value),
            (Self::Variant(_) | Self::Result(..), Value::Object(map)) => self.respell_variant(map),
            _ => {}
        }
    }

    fn respell_variant(&self, object: &mut Map<String, Value>) {
        let cases = self.cases();
        let Some(tag) = object.get_mut("tag") else {
            return;
        };
        respell_case(cases.iter().map(|(name, _)| *name), tag);
        let Some((_, payload_type)) = cases.iter().find(|(name, _)| tag == name) else {
            return;
        };
        let Some(payload) = object.get_mut("value") else {
            return;
        };
        match payload_type {
            Some(ty) => ty.respell(payload),
            // Models write `"value": null` for a case that has no payload.
            None if payload.is_null() => _ = object.shift_remove("value"),
            None => {}
        }
    }
}

/// One case of a variant is `{"tag": …}`, with a `value` if it has a payload.
fn case_schema((tag, payload): (&str, Option<&WitType>)) -> Value {
    let mut properties = vec![Property::required(
        "tag",
        json!({ "type": "string", "enum": [tag] }),
    )];
    if let Some(ty) = payload {
        properties.push(Property::of_type("value".to_owned(), ty));
    }
    closed_object(properties)
}

/// `none` is null. Where the inner type is an option too, `some` is wrapped, to tell the two nulls apart.
fn option_schema(inner: &WitType) -> Value {
    let mut some = if inner.is_option() {
        closed_object([Property::required("some", inner.schema())])
    } else {
        inner.schema()
    };
    // Adding null to the types would not get it past an `enum`.
    if some.get("type").is_none() || some.get("enum").is_some() {
        return json!({ "anyOf": [some, { "type": "null" }] });
    }
    some["type"] = json!([some["type"], "null"]);
    some
}

impl Fields {
    pub(in crate::backend) fn schema(&self) -> Value {
        closed_object(
            self.0
                .iter()
                .map(|(name, ty)| Property::of_type(key_of(name), ty)),
        )
    }

    /// Renames each key that is spelt as in WIT, such as `max-depth`, to the schema's `max_depth`.
    pub(in crate::backend) fn respell(&self, value: &mut Value) {
        let Value::Object(map) = value else { return };
        for (name, ty) in &self.0 {
            let key = key_of(name);
            if !map.contains_key(&key)
                && let Some(member) = map.shift_remove(name)
            {
                map.insert(key.clone(), member);
            }
            if let Some(member) = map.get_mut(&key) {
                ty.respell(member);
            }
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

/// One property of an object's schema.
struct Property {
    key: String,
    schema: Value,
    is_required: bool,
}

impl Property {
    fn required(key: &str, schema: Value) -> Self {
        Self {
            key: key.to_owned(),
            schema,
            is_required: true,
        }
    }

    /// A property that may be left out if its type is an option.
    fn of_type(key: String, ty: &WitType) -> Self {
        Self {
            key,
            schema: ty.schema(),
            is_required: !ty.is_option(),
        }
    }
}

/// The schema of an object that has these properties and no others.
fn closed_object(all: impl IntoIterator<Item = Property>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for Property {
        key,
        schema,
        is_required,
    } in all
    {
        if is_required {
            required.push(key.clone());
        }
        properties.insert(key, schema);
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
