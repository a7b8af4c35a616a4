//! Choosing which functions to fuse.

use std::collections::BTreeMap;
use std::convert::Infallible;

use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{BlockType, Instruction, Module};
use wasmparser::{
    CustomSectionReader, Element, ElementItems, ElementKind, FuncType, FunctionBody, Operator,
    Parser, Payload, ValType, Validator,
};

/// A group is drawn from this many consecutive slots. Compile time grows faster than a function's length.
const SLOTS_PER_GROUP: u32 = 128;
/// Fusing longer functions would save little.
const MAX_MEMBER_LEN: usize = 256;
const MAX_MEMBER_LOCALS: u32 = 16;

/// A function that the module defines.
pub(super) struct Defined<'a> {
    pub(super) type_index: u32,
    pub(super) body: FunctionBody<'a>,
}

/// Functions of one type that become one function.
pub(super) struct Group {
    pub(super) type_index: u32,
    pub(super) parameter_count: u32,
    /// The type of a block that gives what these functions return.
    pub(super) result: BlockType,
    /// They are in the order of their slots, and there is at least one.
    pub(super) members: Vec<Member>,
}

/// A function that is reached only through one slot of the table.
pub(super) struct Member {
    pub(super) slot: u32,
    /// Its place among the functions that the module defines.
    pub(super) position: usize,
}

/// How one module is to be rewritten.
pub(super) struct Plan<'a> {
    pub(super) imported_functions: u32,
    pub(super) defined: Vec<Defined<'a>>,
    pub(super) groups: Vec<Group>,
    /// The index of the global that is added.
    pub(super) slot_global: u32,
}

impl<'a> Plan<'a> {
    pub(super) fn for_module(module: &'a [u8]) -> Option<Self> {
        let types = Validator::new().validate_all(module).ok()?;
        let types = types.as_ref();
        let sections = Sections::read(module).ok()?;
        let [segment] = &sections.segments[..] else {
            return None;
        };
        let slots = slots_of(segment)?;
        let uses = Uses::count(module, types.function_count())?;
        // With one table that nothing but the segment names, a function stays in the slot where it starts.
        let is_table_fixed = sections.has_tables && types.table_count() == 1 && uses.of_tables == 1;
        if !is_table_fixed || !sections.has_globals {
            return None;
        }

        let imported_functions = types.function_count() - sections.defined.len() as u32;
        let mut groups = BTreeMap::new();
        for (slot, function) in slots {
            let Some(position) = function.checked_sub(imported_functions) else {
                continue;
            };
            let position = position as usize;
            let Defined { type_index, body } = &sections.defined[position];
            let signature = types[types.core_function_at(function)].unwrap_func();
            if uses.of_functions[function as usize] == 1
                && is_small(body)
                && let Some(result) = result_block(signature)
            {
                let key = (slot / SLOTS_PER_GROUP, *type_index);
                let group = groups.entry(key).or_insert_with(|| Group {
                    type_index: *type_index,
                    parameter_count: signature.params().len() as u32,
                    result,
                    members: Vec::new(),
                });
                group.members.push(Member { slot, position });
            }
        }
        Some(Self {
            imported_functions,
            defined: sections.defined,
            groups: groups.into_values().collect(),
            slot_global: types.global_count(),
        })
    }
}

/// Each slot that a segment fills at the start, with its function. `None` for any other kind of segment.
fn slots_of(segment: &Element<'_>) -> Option<Vec<(u32, u32)>> {
    let ElementKind::Active { offset_expr, .. } = &segment.kind else {
        return None;
    };
    let ElementItems::Functions(functions) = &segment.items else {
        return None;
    };
    let mut offset = offset_expr.get_operators_reader();
    let Ok(Operator::I32Const { value }) = offset.read() else {
        return None;
    };
    if !offset.is_end_then_eof() {
        return None;
    }
    let first_slot = value.cast_unsigned();
    let slots = first_slot..first_slot.checked_add(functions.count())?;
    let functions: Result<Vec<u32>, _> = functions.clone().into_iter().collect();
    Some(slots.zip(functions.ok()?).collect())
}

fn is_small(body: &FunctionBody<'_>) -> bool {
    let Ok(locals) = body.get_locals_reader() else {
        return false;
    };
    let local_count: u32 = locals.into_iter().flatten().map(|(count, _)| count).sum();
    body.as_bytes().len() <= MAX_MEMBER_LEN && local_count <= MAX_MEMBER_LOCALS
}

/// The block type for a function's results, if it can be written without adding a type to the module.
fn result_block(signature: &FuncType) -> Option<BlockType> {
    match signature.results() {
        [] => Some(BlockType::Empty),
        [ValType::Ref(_)] | [_, _, ..] => None,
        [number] => (*number).try_into().ok().map(BlockType::Result),
    }
}

/// The parts of a module that the plan is made from.
#[derive(Default)]
struct Sections<'a> {
    defined: Vec<Defined<'a>>,
    segments: Vec<Element<'a>>,
    has_tables: bool,
    /// The new global goes at the end of the section of globals, so there must be one.
    has_globals: bool,
}

impl<'a> Sections<'a> {
    fn read(module: &'a [u8]) -> wasmparser::Result<Self> {
        let mut sections = Self::default();
        let mut type_indices = Vec::new();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::FunctionSection(section) => {
                    type_indices = section.into_iter().collect::<Result<_, _>>()?;
                }
                Payload::TableSection(section) => sections.has_tables = section.count() > 0,
                Payload::GlobalSection(_) => sections.has_globals = true,
                Payload::ElementSection(section) => {
                    sections.segments = section.into_iter().collect::<Result<_, _>>()?;
                }
                Payload::CodeSectionEntry(body) => {
                    let type_index = type_indices[sections.defined.len()];
                    sections.defined.push(Defined { type_index, body });
                }
                _ => {}
            }
        }
        Ok(sections)
    }
}

/// How often each function is named, and how often a table is named by anything but an indirect call.
///
/// They are counted by encoding the module again, since the encoder visits every index that there is.
struct Uses {
    of_functions: Vec<u32>,
    of_tables: u32,
}

impl Uses {
    fn count(module: &[u8], function_count: u32) -> Option<Self> {
        let mut uses = Self {
            of_functions: vec![0; function_count as usize],
            of_tables: 0,
        };
        uses.parse_core_module(&mut Module::new(), Parser::new(0), module)
            .ok()?;
        Some(uses)
    }
}

impl Reencode for Uses {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, reencode::Error> {
        self.of_functions[function as usize] += 1;
        Ok(function)
    }

    fn table_index(&mut self, table: u32) -> Result<u32, reencode::Error> {
        self.of_tables += 1;
        Ok(table)
    }

    fn instruction<'a>(
        &mut self,
        operator: Operator<'a>,
    ) -> Result<Instruction<'a>, reencode::Error> {
        if is_indirect_call(&operator) {
            return Ok(Instruction::Nop);
        }
        reencode::utils::instruction(self, operator)
    }

    /// A function's name is no use of it.
    fn parse_custom_section(
        &mut self,
        _: &mut Module,
        _: CustomSectionReader<'_>,
    ) -> Result<(), reencode::Error> {
        Ok(())
    }
}

pub(super) fn is_indirect_call(operator: &Operator<'_>) -> bool {
    matches!(
        operator,
        Operator::CallIndirect { .. } | Operator::ReturnCallIndirect { .. }
    )
}
