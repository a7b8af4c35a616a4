//! YAML or JSON text to a JSON value, within bounds.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use crate::text::excerpt;

/// Deepest nesting of lists and maps.
const MAX_DEPTH: usize = 64;
/// What aliases may add to a document, in bytes of text.
const MAX_EXPANSION: usize = 4 << 20;
/// What a value is reckoned to weigh, apart from its text.
const NODE_WEIGHT: usize = 16;

/// Parses `text`, or gives the line and cause of the failure.
pub(super) fn parse(text: &str) -> Result<Value, (Option<usize>, String)> {
    let budget = || Cell::new(text.len() * NODE_WEIGHT / 2 + MAX_EXPANSION);

    // YAML does not quite hold JSON: it refuses surrogate pairs, for one.
    let json_failure = if text.trim_start().starts_with('{') {
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = Node { budget: &budget(), depth: 0 }.deserialize(&mut reader);
        match value.and_then(|value| reader.end().map(|()| value)) {
            Ok(value) => return Ok(value),
            Err(error) if error.is_data() => return Err((Some(error.line()), error.to_string())),
            Err(error) => Some((Some(error.line()), format!("not valid JSON: {error}"))),
        }
    } else {
        None
    };
    check_brackets(text)?;

    let mut found = None;
    for document in serde_yaml::Deserializer::from_str(text) {
        let value = Node { budget: &budget(), depth: 0 }
            .deserialize(document)
            .map_err(|error| json_failure.clone().unwrap_or_else(|| explain(text, &error)))?;
        if !value.is_null() && found.replace(value).is_some() {
            let message = "the file holds several documents, parted by `---`: give each a file of its own";
            return Err((None, message.to_owned()));
        }
    }
    Ok(found.unwrap_or(Value::Null))
}

/// The YAML scanner's time grows with the square of the nesting, and it reads everything before we see a value.
fn check_brackets(text: &str) -> Result<(), (Option<usize>, String)> {
    const MAX_OPEN: usize = 512;
    let mut open = 0_usize;
    for (at, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'[' | b'{' => open += 1,
                b']' | b'}' => open = open.saturating_sub(1),
                _ => {}
            }
            if open > MAX_OPEN {
                return Err((Some(at + 1), too_deep()));
            }
        }
    }
    Ok(())
}

fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} deep: flatten them")
}

fn too_many_aliases() -> String {
    "aliases make the document too large: write the values out, or repeat fewer".to_owned()
}

fn explain(text: &str, error: &serde_yaml::Error) -> (Option<usize>, String) {
    let line = error.location().map(|location| location.line());
    let indented_by_tab = line
        .and_then(|line| text.lines().nth(line.saturating_sub(1)))
        .is_some_and(|line| line.chars().take_while(|c| c.is_whitespace()).any(|c| c == '\t'));
    let cause = error.to_string();
    let message = if indented_by_tab {
        "this line is indented with a tab, which YAML forbids: use spaces".to_owned()
    } else if cause.contains("repetition limit") {
        too_many_aliases()
    } else if cause.contains(&too_deep()) || cause.contains("recursion limit") {
        too_deep()
    } else {
        format!("not valid YAML: {}", crate::text::clip(&cause, 400))
    };
    (line, message)
}

/// Builds one value, paying for it from the document's budget.
#[derive(Clone, Copy)]
struct Node<'a> {
    budget: &'a Cell<usize>,
    depth: usize,
}

impl Node<'_> {
    fn pay<E: de::Error>(self, weight: usize) -> Result<(), E> {
        let left = self.budget.get().checked_sub(weight);
        self.budget.set(left.ok_or_else(|| E::custom(too_many_aliases()))?);
        Ok(())
    }

    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(too_deep()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.pay(NODE_WEIGHT)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let number = Number::from_f64(value).map(Value::Number);
        number.ok_or_else(|| E::custom(format_args!("JSON has no number `{value}`: put it in quotes")))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.pay(value.len())?;
        Ok(value.into())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(de::Error::custom("a value that starts with `!` is a YAML tag: put it in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        std::iter::from_fn(|| items.next_element_seed(child).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(NewKey(&map))? {
            self.pay(key.len())?;
            map.insert(key, entries.next_value_seed(child)?);
        }
        let merged = match map.shift_remove("<<") {
            Some(Value::Array(sources)) => sources,
            source => Vec::from_iter(source),
        };
        for source in merged {
            let Value::Object(source) = source else {
                return Err(de::Error::custom("`<<` merges a map, or a list of maps"));
            };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }
}

/// A key that its map does not have yet. Refusing it here points the error at its own line.
struct NewKey<'a>(&'a Map<String, Value>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0.contains_key(key) {
            return Err(E::custom(format_args!("the key `{}` is repeated: keep one", excerpt(key))));
        }
        Ok(key.to_owned())
    }
}
