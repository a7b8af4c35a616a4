//! A serde deserializer that refuses unknown keys, and gives each error the path to its value.
//!
//! It is lenient only where the meaning is plain. An empty value is an absent one, and one item stands
//! for a list of one. A number stands for its own spelling where text is wanted. Quotes and capitals
//! do not change a boolean, a count or a word from a fixed set.

use std::{fmt, iter, vec};

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use super::tree::Layout;
use super::{KeyError, KeyPath, Parsed};
use crate::base::text::{excerpt, near, quoted_list};

/// A struct's field of this name takes the keys that the struct does not know.
/// It does the work of `#[serde(flatten)]`, which would lose their paths.
const REST: &str = "$rest";

/// The most items in a list that the host reads itself: tools, tags, roles and the like.
const MAX_ITEMS: usize = 1000;

/// Makes a `T` of `value`. `source` is the document that the value is the root of, if there is one.
pub(super) fn deserialize<T: DeserializeOwned>(
    value: &Value,
    source: Option<&Parsed<'_>>,
) -> Result<T, KeyError> {
    T::deserialize(ValueDeserializer {
        value,
        parent: None,
        outer_fields: &[],
        source,
    })
}

impl de::Error for KeyError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            path: None,
            message: message.to_string(),
        }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("the key `{field}` is required"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::custom(format_args!("`{field}` is given under two names: keep one"))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!(
            "`{}` is not one of {}",
            excerpt(variant),
            quoted_list(expected)
        ))
    }
}

/// Deserializes one value of a document.
#[derive(Clone, Copy)]
struct ValueDeserializer<'a> {
    value: &'a Value,
    /// `None` at the root. The path and the layout are found through this, only when they are needed.
    parent: Option<Parent<'a>>,
    /// The fields of the struct whose [`REST`] this is.
    outer_fields: &'static [&'static str],
    source: Option<&'a Parsed<'a>>,
}

/// The list or map that holds a value, and where in it the value is.
#[derive(Clone, Copy)]
struct Parent<'a> {
    deserializer: &'a ValueDeserializer<'a>,
    position: usize,
    /// `None` in a list.
    key: Option<&'a str>,
}

/// A key of a map, with the deserializer of its value.
type Entry<'a> = (&'a str, ValueDeserializer<'a>);

impl<'a> ValueDeserializer<'a> {
    fn child(&'a self, position: usize, key: Option<&'a str>, value: &'a Value) -> Self {
        Self {
            value,
            parent: Some(Parent {
                deserializer: self,
                position,
                key,
            }),
            outer_fields: &[],
            source: self.source,
        }
    }

    fn path(&self) -> KeyPath {
        let Some(parent) = self.parent else {
            return KeyPath::default();
        };
        let path = parent.deserializer.path();
        match parent.key {
            Some(key) => path.key(key),
            None => path.index(parent.position),
        }
    }

    fn layout(&self) -> Option<&'a Layout> {
        match self.parent {
            Some(parent) => parent.deserializer.layout()?.children.get(parent.position),
            None => self.source?.layout(),
        }
    }

    /// This number or boolean as it was written.
    fn spelling(&self) -> Option<String> {
        if self.source.is_none() {
            return Some(self.value.to_string());
        }
        self.layout()?.spelling.as_deref().map(str::to_owned)
    }

    /// Gives an error this value's path, unless a value inside it has given its own.
    fn with_path<T>(&self, result: Result<T, KeyError>) -> Result<T, KeyError> {
        result.map_err(|mut error| {
            error.path.get_or_insert_with(|| self.path());
            error
        })
    }

    /// The entries of this map. An empty value is a map with none.
    fn entries(&'a self) -> Result<Vec<Entry<'a>>, KeyError> {
        let map: &Map<String, Value> = match self.value {
            Value::Object(map) => map,
            Value::Null => return Ok(Vec::new()),
            _ => return Err(self.mismatch("a map of keys and values")),
        };
        let entries = map
            .iter()
            .enumerate()
            .map(|(position, (key, value))| (key.as_str(), self.child(position, Some(key), value)));
        Ok(entries.collect())
    }

    fn visit_entries<'de, V: Visitor<'de>>(
        &self,
        entries: Vec<Entry<'_>>,
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        self.with_path(visitor.visit_map(Entries {
            remaining: entries.into_iter(),
            pending_value: None,
        }))
    }

    fn mismatch(&self, expected: &str) -> KeyError {
        let found = match self.value {
            Value::Null => "nothing".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            scalar => format!("`{}`", excerpt(&scalar.to_string())),
        };
        self.path()
            .error(format_args!("expected {expected}, found {found}"))
    }

    fn unknown_key(&self, key: &str, fields: &[&'static str]) -> KeyError {
        let mut known = [self.outer_fields, fields].concat();
        known.retain(|field| *field != REST);
        let remedy = match near(key, known.iter().copied()).first() {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!(
                "the keys here are {}, and your own may start with `x-`",
                quoted_list(known)
            ),
        };
        self.path()
            .key(key)
            .error(format_args!("unknown key; {remedy}"))
    }
}

/// Whether `key` is for the author's own use or for their editor, and means nothing to the host.
fn is_extension_key(key: &str) -> bool {
    key.starts_with("x-") || key == "$schema"
}

/// A count, which may be written as `8`, `8.0` or `"8"`.
fn as_count(value: &Value) -> Option<u64> {
    let number = match value {
        Value::String(text) => text.parse().ok()?,
        _ => value.as_f64()?,
    };
    (number.fract() == 0.0 && number >= 0.0).then_some(number as u64)
}

impl<'de> de::Deserializer<'de> for ValueDeserializer<'_> {
    type Error = KeyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let result = self.value.clone().deserialize_any(visitor);
        self.with_path(result.map_err(de::Error::custom))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let word = self.value.as_str().map(str::to_ascii_lowercase);
        let flag = match word.as_deref() {
            Some("true" | "yes" | "on") => Some(true),
            Some("false" | "no" | "off") => Some(false),
            _ => self.value.as_bool(),
        };
        let flag = flag.ok_or_else(|| self.mismatch("`true` or `false`"))?;
        self.with_path(visitor.visit_bool(flag))
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        as_count(self.value)
            .and_then(|count| visitor.visit_u64::<KeyError>(count).ok())
            .ok_or_else(|| self.mismatch("a whole number from 1 to 65535"))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let text = match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => self.spelling(),
            _ => None,
        };
        let text = text.ok_or_else(|| self.mismatch("text, in quotes"))?;
        self.with_path(visitor.visit_string(text))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => self.with_path(visitor.visit_some(self)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let result = match self.value {
            Value::Array(items) if items.len() > MAX_ITEMS => Err(de::Error::custom(format_args!(
                "a list has at most {MAX_ITEMS} items: shorten it"
            ))),
            Value::Array(items) => {
                let children = items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| self.child(index, None, item));
                visitor.visit_seq(Items(children))
            }
            Value::String(text) if text.contains(',') => Err(de::Error::custom(format_args!(
                "`{}` could be one item or several: write a list, as `[a, b]` or `[\"a, b\"]`",
                excerpt(text)
            ))),
            _ => visitor.visit_seq(Items(iter::once(self))),
        };
        self.with_path(result)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.visit_entries(self.entries()?, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        let mut entries = Vec::new();
        let has_rest = fields.contains(&REST);
        if has_rest {
            // The rest comes first, so that a misspelt key is reported as that, and not as a missing one.
            let rest = Self {
                outer_fields: fields,
                ..self
            };
            entries.push((REST, rest));
        }
        for (key, child) in self.entries()? {
            let is_among = |names: &[&str]| key != REST && names.contains(&key);
            if is_among(self.outer_fields) {
                continue;
            }
            if is_among(fields) {
                if !child.value.is_null() {
                    entries.push((key, child));
                }
            } else if !has_rest && !is_extension_key(key) {
                return Err(self.unknown_key(key, fields));
            }
        }
        self.visit_entries(entries, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        let Value::String(word) = self.value else {
            return Err(self.mismatch(&format!("one of {}", quoted_list(variants))));
        };
        let known = variants
            .iter()
            .copied()
            .find(|variant| variant.eq_ignore_ascii_case(word));
        self.with_path(visitor.visit_enum(known.unwrap_or(word).into_deserializer()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

/// The items of a list.
struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = ValueDeserializer<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = KeyError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, KeyError> {
        let Some(item) = self.0.next() else {
            return Ok(None);
        };
        item.with_path(seed.deserialize(item)).map(Some)
    }
}

/// The entries of a map.
struct Entries<'a> {
    remaining: vec::IntoIter<Entry<'a>>,
    /// The value whose key was just read.
    pending_value: Option<ValueDeserializer<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = KeyError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, KeyError> {
        let Some((key, value)) = self.remaining.next() else {
            return Ok(None);
        };
        self.pending_value = Some(value);
        value
            .with_path(seed.deserialize(key.into_deserializer()))
            .map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, KeyError> {
        let Some(value) = self.pending_value.take() else {
            return Err(de::Error::custom("a value was read before its key"));
        };
        value.with_path(seed.deserialize(value))
    }
}
