//! A parsed value together with how it was written, and the rules for maps that YAML and JSON share.

use serde_json::{Map, Value};

use super::Step;
use crate::base::text::excerpt;

/// The deepest nesting of lists and maps.
pub(super) const MAX_DEPTH: usize = 64;
/// The key whose value is a map, or a list of maps, to copy missing keys from.
const MERGE_KEY: &str = "<<";

pub(super) fn too_deep() -> String {
    format!("values are nested more than {MAX_DEPTH} deep: flatten them")
}

/// A value, and how it was written.
#[derive(Default)]
pub(super) struct Node {
    pub(super) value: Value,
    pub(super) layout: Layout,
}

/// What the text says of a value beyond its meaning. It has the same shape as the value.
#[derive(Default)]
pub(super) struct Layout {
    /// Where the value starts, in bytes. In a map this is where its key starts, because a block
    /// begins on a later line than its key, and people look for the key.
    pub(super) offset: usize,
    /// A number or a boolean as it was written: `1.10`, where the number is 1.1.
    pub(super) spelling: Option<Box<str>>,
    /// One for each item or entry, in the value's order.
    pub(super) children: Vec<Layout>,
}

impl Layout {
    /// The offset of the part of `value` at `path`, or else of the nearest part that holds it.
    /// The root has none, since an error in it concerns the whole file.
    pub(super) fn offset_of(&self, value: &Value, path: &[Step]) -> Option<usize> {
        let (step, rest) = path.split_first()?;
        let (position, part) = match step {
            Step::Index(index) => (*index, value.get(index)?),
            Step::Key(key) => {
                let position = value.as_object()?.keys().position(|known| known == key)?;
                (position, &value[key])
            }
        };
        let child = self.children.get(position)?;
        child.offset_of(part, rest).or(Some(child.offset))
    }
}

/// Collects the entries of one map. It refuses a repeated key, and applies `<<`.
#[derive(Default)]
pub(super) struct MapBuilder {
    entries: Map<String, Value>,
    layouts: Vec<Layout>,
    /// The value of `<<`.
    merged: Option<Node>,
}

impl MapBuilder {
    /// Call this before reading the key's value, so that the error points at the key.
    pub(super) fn check_key(&self, key: &str) -> Result<(), String> {
        let is_repeated = match key {
            MERGE_KEY => self.merged.is_some(),
            _ => self.entries.contains_key(key),
        };
        if is_repeated {
            return Err(format!("the key `{}` is repeated: keep one", excerpt(key)));
        }
        Ok(())
    }

    /// Adds an entry whose key has passed [`Self::check_key`].
    pub(super) fn insert(&mut self, key: String, node: Node) {
        if key == MERGE_KEY {
            self.merged = Some(node);
        } else {
            self.entries.insert(key, node.value);
            self.layouts.push(node.layout);
        }
    }

    pub(super) fn finish(mut self, offset: usize) -> Result<Node, String> {
        if let Some(Node { value, layout }) = self.merged.take() {
            if let Value::Array(sources) = value {
                for (source, layout) in sources.into_iter().zip(layout.children) {
                    self.merge(source, layout)?;
                }
            } else {
                self.merge(value, layout)?;
            }
        }
        Ok(Node {
            value: self.entries.into(),
            layout: Layout {
                offset,
                spelling: None,
                children: self.layouts,
            },
        })
    }

    /// Adds the entries of `source` whose keys are still missing.
    fn merge(&mut self, source: Value, layout: Layout) -> Result<(), String> {
        let Value::Object(source) = source else {
            return Err("`<<` merges a map, or a list of maps".to_owned());
        };
        for ((key, value), layout) in source.into_iter().zip(layout.children) {
            if !self.entries.contains_key(&key) {
                self.insert(key, Node { value, layout });
            }
        }
        Ok(())
    }
}

/// Collects the items of one list.
#[derive(Default)]
pub(super) struct ListBuilder {
    items: Vec<Value>,
    layouts: Vec<Layout>,
}

impl ListBuilder {
    pub(super) fn push(&mut self, node: Node) {
        self.items.push(node.value);
        self.layouts.push(node.layout);
    }

    pub(super) fn finish(self, offset: usize) -> Node {
        Node {
            value: self.items.into(),
            layout: Layout {
                offset,
                spelling: None,
                children: self.layouts,
            },
        }
    }
}
