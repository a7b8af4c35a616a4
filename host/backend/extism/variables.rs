//! Extism's variables: named bytes that a plugin leaves for its later calls.

use std::collections::HashMap;

use crate::backend::kept::Footprint;
use crate::backend::wasm::MemoryClaim;
use crate::base::units::{MIB, Size};
use crate::model::{CallError, ErrorCode};

/// All of one owner's variables together. Extism's own host allows as much.
const MAX_SIZE: Size = Size(MIB);
/// What a variable costs besides its name and its value.
const ENTRY_COST: usize = 64;

/// The variables of one owner, which count against `host.memory`.
pub(super) struct Variables {
    values: HashMap<Vec<u8>, Vec<u8>>,
    memory: MemoryClaim,
}

impl Variables {
    pub(super) fn new(memory: MemoryClaim) -> Self {
        Self {
            values: HashMap::new(),
            memory,
        }
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.values.get(name).map(Vec::as_slice)
    }

    /// Sets a variable. An empty value deletes it, since a guest could not tell the two apart.
    pub(super) fn set(&mut self, name: &[u8], value: &[u8]) -> Result<(), CallError> {
        if let Some(old_value) = self.values.remove(name) {
            self.memory.shrink(cost(name, &old_value));
        }
        if value.is_empty() {
            return Ok(());
        }
        if self.memory.bytes() + cost(name, value) > MAX_SIZE.bytes() {
            return Err(ErrorCode::ResourceLimit
                .because(format!(
                    "the plugin's variables would take more than {MAX_SIZE}"
                ))
                .with_details(serde_json::json!({ "limit": "variables" })));
        }
        self.memory.grow(cost(name, value))?;
        self.values.insert(name.to_vec(), value.to_vec());
        Ok(())
    }

    pub(super) fn footprint(&self) -> Footprint {
        Footprint {
            bytes: self.memory.bytes(),
            places: 1,
        }
    }
}

fn cost(name: &[u8], value: &[u8]) -> usize {
    ENTRY_COST + name.len() + value.len()
}
