//! Filling in a schema's defaults.
//!
//! Through a `$ref`, a default can be given defaults of its own without end, so the work is bounded.

use serde_json::{Map, Value};

use super::graph::{Graph, Node, NodeId, ROOT};
use super::meter::check_nesting;
use crate::base::json::json_len;

/// Filling may take this many steps, and [`STEPS_PER_BYTE`] more for each byte that it may add.
const BASE_STEPS: usize = 1 << 16;
const STEPS_PER_BYTE: usize = 2;

/// Adds at most `bytes` of defaults to `value`, and returns whether that was all of them.
pub(super) fn fill(graph: &Graph, value: &mut Value, bytes: usize) -> bool {
    let mut filler = Filler {
        graph,
        bytes_left: bytes,
        steps_left: BASE_STEPS + bytes.saturating_mul(STEPS_PER_BYTE),
    };
    filler.fill(ROOT, value, 1).is_ok()
}

/// Filling ran out of bytes, steps or depth.
struct LimitReached;

/// Walks a value beside its schema.
struct Filler<'a> {
    graph: &'a Graph,
    bytes_left: usize,
    steps_left: usize,
}

impl Filler<'_> {
    fn fill(&mut self, id: NodeId, value: &mut Value, nesting: usize) -> Result<(), LimitReached> {
        check_nesting(nesting).map_err(|_| LimitReached)?;
        spend(&mut self.steps_left, 1)?;
        if !(value.is_object() || value.is_array()) {
            return Ok(());
        }
        let node = &self.graph.nodes[id];
        // Branches such as `anyOf` are left out, since their defaults may not apply.
        for part in node.reference.iter().chain(&node.all_of) {
            self.fill(*part, value, nesting + 1)?;
        }
        if let Value::Object(members) = value {
            self.fill_members(node, members, nesting + 1)?;
        } else if let Value::Array(items) = value
            && let Some(item_id) = node.items
        {
            for item in items {
                self.fill(item_id, item, nesting + 1)?;
            }
        }
        Ok(())
    }

    fn fill_members(
        &mut self,
        node: &Node,
        members: &mut Map<String, Value>,
        nesting: usize,
    ) -> Result<(), LimitReached> {
        for (key, &id) in &node.properties {
            spend(&mut self.steps_left, 1 + key.len() / 64)?;
            if let Some(member) = members.get_mut(key) {
                self.fill(id, member, nesting)?;
            } else if let Some(default) = self.graph.nodes[id].default.as_deref() {
                members.insert(key.clone(), default.clone());
                let punctuation = r#""":,"#.len();
                spend(
                    &mut self.bytes_left,
                    key.len() + punctuation + json_len(default),
                )?;
            }
        }
        Ok(())
    }
}

fn spend(left: &mut usize, amount: usize) -> Result<(), LimitReached> {
    *left = left.checked_sub(amount).ok_or(LimitReached)?;
    Ok(())
}
