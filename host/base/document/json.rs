//! Builds a value from JSON, by the same rules for depth and keys as from YAML.
//!
//! JSON needs its own parser because libyaml refuses some of it, such as surrogate pairs.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::tree::{Layout, ListBuilder, MAX_DEPTH, MapBuilder, Node, too_deep};
use super::yaml;

/// Why a text gave no value.
pub(super) enum JsonError {
    /// The text is not JSON.
    Syntax(serde_json::Error),
    /// The text is JSON, but breaks one of our rules. The message names the remedy.
    Refused { line: usize, message: String },
}

/// YAML too may start with a brace, but seldom goes on to a quote or a slash.
pub(super) fn looks_like_json(text: &str) -> bool {
    let rest = text.trim_start().strip_prefix('{');
    rest.is_some_and(|rest| rest.trim_start().starts_with(['"', '/']))
}

pub(super) fn parse(text: &str) -> Result<Value, JsonError> {
    let refusal = Cell::new(None);
    let seed = NodeSeed {
        depth: 0,
        refusal: &refusal,
    };
    let mut parser = serde_json::Deserializer::from_str(text);
    let root = seed
        .deserialize(&mut parser)
        .map_err(|error| match refusal.take() {
            Some(message) => JsonError::Refused {
                line: error.line(),
                message,
            },
            None => JsonError::Syntax(error),
        })?;
    parser.end().map_err(JsonError::Syntax)?;
    Ok(root.value)
}

/// The layout of a JSON text. `serde_json` gives no positions or spellings, so this reads it as YAML.
pub(super) fn layout(text: &str) -> Option<Layout> {
    // Other escapes of the same length stand in for surrogates, which leaves every offset as it was.
    let text = text.replace("\\ud", "\\u0").replace("\\uD", "\\u0");
    yaml::parse(&text).ok().map(|composed| composed.root.layout)
}

/// Reads one value, inside `depth` lists and maps.
#[derive(Clone, Copy)]
struct NodeSeed<'a> {
    depth: usize,
    /// Our own message, kept apart because `serde_json` adds a position to the one in its error.
    refusal: &'a Cell<Option<String>>,
}

impl NodeSeed<'_> {
    fn refuse<E: de::Error>(self, message: String) -> E {
        let error = E::custom(&message);
        self.refusal.set(Some(message));
        error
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

fn leaf(value: impl Into<Value>) -> Node {
    Node {
        value: value.into(),
        layout: Layout::default(),
    }
}

impl<'de> DeserializeSeed<'de> for NodeSeed<'_> {
    type Value = Node;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NodeSeed<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(leaf(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(leaf(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(leaf(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(leaf(value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(leaf(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(leaf(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let child = self.child()?;
        let mut list = ListBuilder::default();
        while let Some(item) = items.next_element_seed(child)? {
            list.push(item);
        }
        Ok(list.finish(0))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let child = self.child()?;
        let mut map = MapBuilder::default();
        while let Some(key) = entries.next_key::<String>()? {
            map.check_key(&key)
                .map_err(|message| self.refuse(message))?;
            map.insert(key, entries.next_value_seed(child)?);
        }
        map.finish(0).map_err(|message| self.refuse(message))
    }
}
