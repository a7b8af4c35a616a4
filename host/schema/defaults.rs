//! Filling in a schema's defaults.

use serde_json::Value;

use super::graph::{Graph, Id};
use super::meter::MAX_NESTING;
use crate::base::json::json_len;

/// Filling may take this many steps, and [`STEPS_A_BYTE`] more for each byte that it may add.
const BASE_STEPS: usize = 1 << 16;
const STEPS_A_BYTE: usize = 2;

/// Says whether it finished. A default can itself have defaults, without end.
pub(super) fn fill(graph: &Graph, value: &mut Value, bytes: usize) -> bool {
    Filler {
        graph,
        bytes,
        steps: BASE_STEPS + bytes.saturating_mul(STEPS_A_BYTE),
    }
    .fill(0, value, 0)
    .is_some()
}

struct Filler<'a> {
    graph: &'a Graph,
    bytes: usize,
    steps: usize,
}

impl Filler<'_> {
    /// `None` once a bound is reached.
    fn fill(&mut self, id: Id, value: &mut Value, nesting: usize) -> Option<()> {
        let (nodes, nesting) = (&self.graph.nodes, nesting + 1);
        let node = &nodes[id];
        self.steps = self
            .steps
            .checked_sub(1)
            .filter(|_| nesting <= MAX_NESTING)?;
        if !(value.is_object() || value.is_array()) {
            return Some(());
        }
        for part in node.reference.iter().chain(&node.all_of) {
            self.fill(*part, value, nesting)?;
        }
        match (value, node.items) {
            (Value::Object(map), _) => node.properties.iter().try_for_each(|(key, id)| {
                self.steps = self.steps.checked_sub(1 + key.len() / 64)?;
                if let Some(present) = map.get_mut(key) {
                    return self.fill(*id, present, nesting);
                }
                let property = &nodes[*id];
                let default = property
                    .default
                    .as_ref()
                    .or_else(|| nodes[property.reference?].default.as_ref());
                let Some(default) = default else {
                    return Some(());
                };
                map.insert(key.clone(), default.clone());
                self.bytes = self
                    .bytes
                    .checked_sub(key.len() + r#""":,"#.len() + json_len(default))?;
                Some(())
            }),
            (Value::Array(items), Some(id)) => items
                .iter_mut()
                .try_for_each(|item| self.fill(id, item, nesting)),
            _ => Some(()),
        }
    }
}
