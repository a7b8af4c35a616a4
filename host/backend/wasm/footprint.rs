//! How large the parts of a file are. That decides how it is compiled, and where its instances are put.

use serde::{Deserialize, Serialize};
use wasmparser::{Parser, Payload};

use crate::base::units::Size;

/// The most memories, tables and core instances that one guest may have.
pub(super) const MAX_MEMORIES: u32 = 16;
pub(super) const MAX_TABLES: u32 = 32;
pub(super) const MAX_CORE_INSTANCES: u32 = 256;

const PAGE_LEN: u64 = 64 << 10;
/// The most that wasmtime keeps in an instance for one import, function, global or tag.
const BYTES_PER_ITEM: u64 = 32;

/// Sizes that a parser can read off a module, or off the modules in a component.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Footprint {
    pub(super) functions: u32,
    memories: u32,
    tables: u32,
    /// The bytes of the longest function's body.
    pub(super) longest_function: u64,
    /// The elements with which the largest table starts.
    pub(super) largest_table: u64,
    /// The most bytes of memories and tables with which any one module starts.
    initial_bytes: u64,
    /// The most bytes that wasmtime keeps for itself in any one module's instance.
    pub(super) instance_bytes: u64,
    /// Whether instantiating it runs any of its code.
    pub(super) has_start_function: bool,
}

impl Footprint {
    pub(super) fn of(bytes: &[u8]) -> wasmparser::Result<Self> {
        let mut footprint = Self::default();
        // These two are about the module that is being read. Modules do not nest.
        let mut initial_bytes: u64 = 0;
        let mut items: u64 = 0;
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::Version { .. } => (initial_bytes, items) = (0, 0),
                Payload::ImportSection(section) => items += u64::from(section.count()),
                Payload::GlobalSection(section) => items += u64::from(section.count()),
                Payload::TagSection(section) => items += u64::from(section.count()),
                Payload::FunctionSection(section) => items += u64::from(section.count()),
                Payload::MemorySection(section) => {
                    for memory in section {
                        let len = memory?.initial.saturating_mul(PAGE_LEN);
                        initial_bytes = initial_bytes.saturating_add(len);
                        footprint.memories += 1;
                    }
                }
                Payload::TableSection(section) => {
                    for table in section {
                        let elements = table?.ty.initial;
                        let len = elements.saturating_mul(size_of::<usize>() as u64);
                        initial_bytes = initial_bytes.saturating_add(len);
                        footprint.largest_table = footprint.largest_table.max(elements);
                        footprint.tables += 1;
                    }
                }
                Payload::StartSection { .. } | Payload::ComponentStartSection { .. } => {
                    footprint.has_start_function = true;
                }
                Payload::CodeSectionEntry(body) => {
                    let len = body.as_bytes().len() as u64;
                    footprint.longest_function = footprint.longest_function.max(len);
                    footprint.functions += 1;
                }
                Payload::End(_) => {
                    footprint.initial_bytes = footprint.initial_bytes.max(initial_bytes);
                    footprint.instance_bytes = footprint.instance_bytes.max(items * BYTES_PER_ITEM);
                }
                _ => {}
            }
        }
        Ok(footprint)
    }

    /// No call can start with a lower `limits.memory`.
    pub(super) fn initial_memory(&self) -> Size {
        Size(self.initial_bytes)
    }

    /// Refuses a file that has more memories or tables than a guest may.
    pub(super) fn check(&self) -> Result<(), String> {
        for (count, most, noun) in [
            (self.memories, MAX_MEMORIES, "memories"),
            (self.tables, MAX_TABLES, "tables"),
        ] {
            if count > most {
                return Err(format!(
                    "it has {count} {noun}, and a tool may have {most}: split it"
                ));
            }
        }
        Ok(())
    }
}
