//! A deserializer that refuses unknown keys and knows where it is.
//!
//! It is lenient only where the meaning is plain: an empty value is an absent one, one item stands
//! for a list of one, a number stands for its own spelling where text is wanted, and quotes or
//! capitals do not change a switch, a count or a word from a fixed set.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use super::{KeyError, KeyPath, Step, locate};
use crate::base::text::{excerpt, near, quoted_list};

/// A struct's field of this name takes the keys that the struct does not know.
/// It does the work of `#[serde(flatten)]`, which would lose their paths.
const REST: &str = "$rest";

/// Each spelling looked up reads the whole text again.
const MAX_RESPELLED_BYTES: usize = 8 << 20;
/// In a list that the host reads itself: tools, tags, roles and the like.
const MAX_ITEMS: usize = 1000;

pub(super) fn deserialize<T: DeserializeOwned>(
    value: &Value,
    text: Option<&str>,
) -> Result<T, KeyError> {
    let source = Source {
        text,
        respelled_bytes: Cell::new(0),
    };
    T::deserialize(Strict {
        value,
        path: KeyPath::default(),
        outer_fields: &[],
        source: &source,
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

struct Source<'a> {
    text: Option<&'a str>,
    respelled_bytes: Cell<usize>,
}

#[derive(Clone)]
struct Strict<'a> {
    value: &'a Value,
    path: KeyPath,
    /// The fields of the struct whose [`REST`] this is.
    outer_fields: &'static [&'static str],
    source: &'a Source<'a>,
}

impl<'a> Strict<'a> {
    fn child(&self, step: Step, value: &'a Value) -> Self {
        let mut path = self.path.clone();
        path.0.push(step);
        Self {
            value,
            path,
            outer_fields: &[],
            source: self.source,
        }
    }

    fn here<T>(&self, result: Result<T, KeyError>) -> Result<T, KeyError> {
        result.map_err(|fault| KeyError {
            path: fault.path.or_else(|| Some(self.path.clone())),
            ..fault
        })
    }

    fn read<'de, T: DeserializeSeed<'de>>(&self, seed: T) -> Result<T::Value, KeyError> {
        self.here(seed.deserialize(self.clone()))
    }

    fn mismatch(&self, expected: &str) -> KeyError {
        let found = match self.value {
            Value::Null => "nothing".to_owned(),
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            scalar => format!("`{}`", excerpt(&scalar.to_string())),
        };
        self.path
            .clone()
            .error(format_args!("expected {expected}, found {found}"))
    }

    fn entries(&self) -> Result<impl Iterator<Item = (&'a str, &'a Value)> + use<'a>, KeyError> {
        let map = match self.value {
            Value::Object(map) => Some(map),
            Value::Null => None,
            _ => return Err(self.mismatch("a map of keys and values")),
        };
        Ok(map
            .into_iter()
            .flat_map(Map::iter)
            .map(|(key, value)| (key.as_str(), value)))
    }

    fn spelling(&self) -> Option<String> {
        let Some(text) = self.source.text else {
            return Some(self.value.to_string());
        };
        let spent = &self.source.respelled_bytes;
        let within_bounds = spent.replace(spent.get() + text.len()) < MAX_RESPELLED_BYTES;
        within_bounds.then(|| locate::spelling(text, &self.path.0))?
    }

    fn unknown_key(&self, key: &str, fields: &[&'static str]) -> KeyError {
        let known = || {
            self.outer_fields
                .iter()
                .chain(fields)
                .copied()
                .filter(|field| *field != REST)
        };
        let remedy = match near(key, known()).first() {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!(
                "the keys here are {}, and your own may start with `x-`",
                quoted_list(known())
            ),
        };
        self.path
            .clone()
            .key(key)
            .error(format_args!("unknown key; {remedy}"))
    }
}

impl<'de> de::Deserializer<'de> for Strict<'_> {
    type Error = KeyError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.here(
            self.value
                .clone()
                .deserialize_any(visitor)
                .map_err(de::Error::custom),
        )
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let switch = match self.value.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on") => Some(true),
            Some("false" | "no" | "off") => Some(false),
            _ => self.value.as_bool(),
        };
        self.here(visitor.visit_bool(switch.ok_or_else(|| self.mismatch("`true` or `false`"))?))
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let count = self
            .value
            .as_f64()
            .or_else(|| self.value.as_str()?.parse().ok());
        let count = count
            .filter(|count| count.fract() == 0.0 && *count >= 0.0)
            .map(|count| count as u64);
        let count = count.and_then(|count| visitor.visit_u64::<KeyError>(count).ok());
        count.ok_or_else(|| self.mismatch("a whole number from 1 to 65535"))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let text = match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => self.spelling(),
            _ => None,
        };
        self.here(visitor.visit_string(text.ok_or_else(|| self.mismatch("text, in quotes"))?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => self.here(visitor.visit_some(self.clone())),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        self.here(match self.value {
            Value::Array(items) if items.len() > MAX_ITEMS => Err(de::Error::custom(format_args!(
                "a list has at most {MAX_ITEMS} items: shorten it"
            ))),
            Value::String(text) if text.contains(',') => Err(de::Error::custom(format_args!(
                "`{}` could be one item or several: write a list, as `[a, b]` or `[\"a, b\"]`",
                excerpt(text)
            ))),
            Value::Array(items) => {
                let items = items.iter().enumerate();
                visitor.visit_seq(Items(
                    items.map(|(at, item)| self.child(Step::Index(at), item)),
                ))
            }
            _ => visitor.visit_seq(Items(std::iter::once(self.clone()))),
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, KeyError> {
        let entries = self
            .entries()?
            .map(|(key, value)| (key, self.child(Step::Key(key.to_owned()), value)));
        self.here(visitor.visit_map(Entries(entries, None)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        let mut entries = Vec::new();
        for (key, value) in self.entries()? {
            if key != REST && fields.contains(&key) && !self.outer_fields.contains(&key) {
                if !value.is_null() {
                    entries.push((key, self.child(Step::Key(key.to_owned()), value)));
                }
            } else if !(key.starts_with("x-")
                || key == "$schema"
                || fields.contains(&REST)
                || (key != REST && self.outer_fields.contains(&key)))
            {
                return Err(self.unknown_key(key, fields));
            }
        }
        if fields.contains(&REST) {
            // First, so that a misspelt key is reported as that, and not as a missing one.
            entries.insert(
                0,
                (
                    REST,
                    Self {
                        outer_fields: fields,
                        ..self.clone()
                    },
                ),
            );
        }
        self.here(visitor.visit_map(Entries(entries.into_iter(), None)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, KeyError> {
        match self.value {
            Value::String(word) => {
                let known = variants
                    .iter()
                    .copied()
                    .find(|variant| variant.eq_ignore_ascii_case(word));
                self.here(visitor.visit_enum(known.unwrap_or(word).into_deserializer()))
            }
            _ => Err(self.mismatch(&format!("one of {}", quoted_list(variants)))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct
        identifier ignored_any
    }
}

/// The items of a list.
struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Strict<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = KeyError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, KeyError> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

/// The entries of a map, and the value whose key was just read.
struct Entries<'a, I>(I, Option<Strict<'a>>);

impl<'de, 'a, I: Iterator<Item = (&'a str, Strict<'a>)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = KeyError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, KeyError> {
        let Some((key, value)) = self.0.next() else {
            return Ok(None);
        };
        self.1
            .insert(value)
            .here(seed.deserialize(key.into_deserializer()))
            .map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, KeyError> {
        self.1
            .take()
            .ok_or_else(|| de::Error::custom("a value was read before its key"))?
            .read(seed)
    }
}
