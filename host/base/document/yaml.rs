//! YAML or JSON text to a JSON value, within bounds.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use super::{brackets, locate};
use crate::base::text::{clip, excerpt};

/// Deepest nesting of lists and maps.
const MAX_DEPTH: usize = 64;
/// What aliases may add to a document, in bytes of text.
const MAX_EXPANSION: usize = 4 << 20;
/// What a value is reckoned to weigh, apart from its text.
const NODE_WEIGHT: usize = 16;

/// The line, where it is known, and the cause.
type Failure = (Option<usize>, String);

pub(super) fn parse(text: &str) -> Result<Value, Failure> {
    let longest_number = text
        .split(|c: char| !c.is_ascii_hexdigit())
        .map(str::len)
        .max()
        .unwrap_or(0);
    let budget = || Budget {
        left: Cell::new(text.len() * NODE_WEIGHT / 2 + MAX_EXPANSION),
        number_weight: longest_number / NODE_WEIGHT,
        refusal: Cell::new(None),
    };

    // YAML does not quite hold JSON: it refuses surrogate pairs, for one.
    let json_failure = if looks_like_json(text) {
        let mut reader = serde_json::Deserializer::from_str(text);
        let budget = budget();
        let value = Node {
            budget: &budget,
            depth: 0,
        }
        .deserialize(&mut reader);
        match value.and_then(|value| reader.end().map(|()| value)) {
            Ok(value) => return Ok(value),
            Err(error) => match budget.refusal.take() {
                Some(cause) => return Err((Some(error.line()), cause)),
                None => Some(explain_json(text, &error)),
            },
        }
    } else {
        None
    };
    // The parser reads the whole text before it gives a value, so its own costs are bounded first.
    if let Some(line) = brackets::too_deep_at(text) {
        return Err((Some(line), too_deep()));
    }
    if text
        .split(brackets::is_line_break)
        .any(|line| line.starts_with("%TAG"))
    {
        return Err((
            None,
            "YAML tags have no meaning here: remove the `%TAG` line".to_owned(),
        ));
    }

    let mut found = None;
    for document in serde_yaml::Deserializer::from_str(text) {
        let budget = budget();
        let value = Node {
            budget: &budget,
            depth: 0,
        }
        .deserialize(document)
        .map_err(|error| {
            let line = locate::line_of_error(text, &error);
            let refusal = budget.refusal.take().map(|cause| (line, cause));
            let failure = refusal
                .or_else(|| pasted(text))
                .or_else(|| json_failure.clone());
            failure.unwrap_or_else(|| {
                (
                    line,
                    explain_yaml(&error, line.map_or("", |line| line_at(text, line))),
                )
            })
        })?;
        if !value.is_null() && found.replace(value).is_some() {
            let message =
                "the file holds several documents, parted by `---`: give each a file of its own";
            return Err((None, message.to_owned()));
        }
    }
    Ok(found.unwrap_or(Value::Null))
}

/// YAML too may start with a brace, but seldom goes on to a quote or a slash.
fn looks_like_json(text: &str) -> bool {
    let rest = text.trim_start().strip_prefix('{');
    rest.is_some_and(|rest| rest.trim_start().starts_with(['"', '/']))
}

fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} deep: flatten them")
}

fn too_many_aliases() -> String {
    "aliases make the document too large: write the values out, or repeat fewer".to_owned()
}

fn line_at(text: &str, line: usize) -> &str {
    text.lines().nth(line.saturating_sub(1)).unwrap_or_default()
}

fn explain_json(text: &str, error: &serde_json::Error) -> Failure {
    let at_slash = line_at(text, error.line())
        .as_bytes()
        .get(error.column().wrapping_sub(1))
        == Some(&b'/');
    let message = match at_slash {
        true => "JSON has no comments: remove this one, or write the file as YAML".to_owned(),
        false => format!("not valid JSON: {error}"),
    };
    (Some(error.line()), message)
}

/// What came along from a web page or another language. The parser stumbles only some lines later.
fn pasted(text: &str) -> Option<Failure> {
    text.lines().enumerate().find_map(|(at, line)| {
        let cause = if line.starts_with("```") {
            "this is a Markdown fence: remove it"
        } else if line.starts_with("//") {
            "`//` starts no comment: remove this line, or start it with `#` in YAML"
        } else if line.contains(":\u{a0}")
            || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
        {
            "this line holds a no-break space, which YAML takes for a letter: type a plain space"
        } else {
            return None;
        };
        Some((Some(at + 1), cause.to_owned()))
    })
}

/// `written` is the line at which the parser stopped.
fn explain_yaml(error: &serde_yaml::Error, written: &str) -> String {
    let cause = error.to_string();
    let says = |words: &str| cause.contains(words);
    if says("repetition limit") {
        too_many_aliases()
    } else if written
        .chars()
        .take_while(|c| c.is_whitespace())
        .any(|c| c == '\t')
    {
        "this line is indented with a tab, which YAML forbids: use spaces".to_owned()
    } else {
        let hint = if says("mapping values are not allowed") {
            "; check the indentation, and put text that holds `: ` in quotes"
        } else if says("scanning an alias") || says("unknown anchor") {
            "; put text that starts with `*` in quotes"
        } else if says("unknown escape") || says("hexdecimal") {
            "; put text that holds `\\` in single quotes"
        } else {
            ""
        };
        format!("not valid YAML: {}{hint}", clip(&cause, 400))
    }
}

struct Budget {
    left: Cell<usize>,
    /// Each alias of a number reads its digits again, and the parser does not say how many they are.
    number_weight: usize,
    /// Why a value was refused, as it was worded before the parser added to it.
    refusal: Cell<Option<String>>,
}

/// Builds one value, paying for it from the document's budget.
#[derive(Clone, Copy)]
struct Node<'a> {
    budget: &'a Budget,
    depth: usize,
}

impl Node<'_> {
    fn refuse<E: de::Error>(self, cause: impl fmt::Display) -> E {
        self.budget.refusal.set(Some(cause.to_string()));
        E::custom(cause)
    }

    fn pay<E: de::Error>(self, weight: usize) -> Result<(), E> {
        let left = self.budget.left.get().checked_sub(weight);
        self.budget
            .left
            .set(left.ok_or_else(|| self.refuse(too_many_aliases()))?);
        Ok(())
    }

    fn child<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(self.refuse(too_deep()));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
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

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.pay(self.budget.number_weight).map(|()| value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.pay(self.budget.number_weight).map(|()| value.into())
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        self.pay(self.budget.number_weight)?;
        let number = Number::from_f64(value).map(Value::Number);
        number.ok_or_else(|| {
            self.refuse(format_args!(
                "JSON has no number `{value}`: put it in quotes"
            ))
        })
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.pay(value.len())?;
        Ok(value.into())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Value, A::Error> {
        Err(self.refuse("a value that starts with `!` is a YAML tag: put it in quotes"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        std::iter::from_fn(|| items.next_element_seed(child).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let child = self.child()?;
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(NewKey(&map, self))? {
            self.pay(key.len())?;
            map.insert(key, entries.next_value_seed(child)?);
        }
        let merged = match map.shift_remove("<<") {
            Some(Value::Array(sources)) => sources,
            source => Vec::from_iter(source),
        };
        for source in merged {
            let Value::Object(source) = source else {
                return Err(self.refuse("`<<` merges a map, or a list of maps"));
            };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }
}

/// A key that its map does not have yet. Refusing it here points the error at its own line.
struct NewKey<'a>(&'a Map<String, Value>, Node<'a>);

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
            return Err(self.1.refuse(format_args!(
                "the key `{}` is repeated: keep one",
                excerpt(key)
            )));
        }
        Ok(key.to_owned())
    }
}
