//! Writing a module anew by a plan. The functions that are kept come first, and then one for each group.

use std::convert::Infallible;

use wasm_encoder::reencode::{self, Error, Reencode};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, Function, FunctionSection, GlobalSection, GlobalType,
    Module, ValType,
};
use wasmparser::{
    CodeSectionReader, CustomSectionReader, FunctionBody, FunctionSectionReader,
    GlobalSectionReader, Operator, Parser,
};

use super::plan::{Defined, Group, Plan, is_indirect_call};

pub(super) fn rewrite(module: &[u8], plan: &Plan<'_>) -> Result<Vec<u8>, Error> {
    let mut rewritten = Module::new();
    Rewriter::new(plan).parse_core_module(&mut rewritten, Parser::new(0), module)?;
    Ok(rewritten.finish())
}

struct Rewriter<'a> {
    plan: &'a Plan<'a>,
    kept: Vec<&'a Defined<'a>>,
    /// The new index of each function, by its old one. A member's is that of its group.
    new_indices: Vec<u32>,
}

/// Where a function's locals are in the function that its body is copied to. Parameters do not move.
#[derive(Clone, Copy, Default)]
struct LocalShift {
    parameter_count: u32,
    distance: u32,
}

impl LocalShift {
    fn apply(self, local: &mut u32) {
        if *local >= self.parameter_count {
            *local += self.distance;
        }
    }
}

impl<'a> Rewriter<'a> {
    fn new(plan: &'a Plan<'a>) -> Self {
        let mut group_of = vec![None; plan.defined.len()];
        for (number, group) in (0..).zip(&plan.groups) {
            for member in &group.members {
                group_of[member.position] = Some(number);
            }
        }
        let kept_count = group_of.iter().filter(|group| group.is_none()).count();
        let first_group = plan.imported_functions + kept_count as u32;

        let mut kept = Vec::new();
        let mut new_indices: Vec<u32> = (0..plan.imported_functions).collect();
        for (function, group) in plan.defined.iter().zip(group_of) {
            if let Some(number) = group {
                new_indices.push(first_group + number);
            } else {
                new_indices.push(plan.imported_functions + kept.len() as u32);
                kept.push(function);
            }
        }
        Self {
            plan,
            kept,
            new_indices,
        }
    }

    /// The one function for a group. For two members, it is:
    ///
    /// ```wat
    /// (block (block
    ///     (br_table 0 1 (i32.sub (global.get $slot) (i32.const FIRST_SLOT))))
    ///   (return (block (result ..) FIRST_BODY)))
    /// (return (block (result ..) SECOND_BODY))
    /// ```
    fn fuse_group(&mut self, group: &Group) -> Result<Function, Error> {
        let plan = self.plan;
        let mut locals = Vec::new();
        let mut bodies = Vec::new();
        let mut shift = LocalShift {
            parameter_count: group.parameter_count,
            distance: 0,
        };
        for member in &group.members {
            let body = &plan.defined[member.position].body;
            bodies.push((body, shift));
            for declaration in body.get_locals_reader()? {
                let (count, ty) = declaration?;
                locals.push((count, self.val_type(ty)?));
                shift.distance += count;
            }
        }

        let mut function = Function::new(locals);
        self.branch_on_slot(&mut function, group);
        for (body, shift) in bodies {
            // The new block stands for the member's own function, and the body's last `end` closes it.
            function.instructions().end().block(group.result);
            self.copy_body(&mut function, body, shift)?;
            function.instructions().return_();
        }
        function.instructions().end();
        Ok(function)
    }

    /// Opens a block for each member, and leaves the one whose end the called member's body will follow.
    fn branch_on_slot(&self, function: &mut Function, group: &Group) {
        let first_slot = group.members[0].slot;
        let mut targets = Vec::new();
        for (depth, member) in (0..).zip(&group.members) {
            function.instructions().block(BlockType::Empty);
            // The slots between two members hold other functions, so their targets are never taken.
            targets.resize((member.slot - first_slot) as usize + 1, depth);
        }
        function
            .instructions()
            .global_get(self.plan.slot_global)
            .i32_const(first_slot.cast_signed())
            .i32_sub()
            .br_table(targets, 0);
    }

    fn copy_body(
        &mut self,
        function: &mut Function,
        body: &FunctionBody<'_>,
        shift: LocalShift,
    ) -> Result<(), Error> {
        for operator in body.get_operators_reader()? {
            let mut operator = operator?;
            if let Operator::LocalGet { local_index }
            | Operator::LocalSet { local_index }
            | Operator::LocalTee { local_index } = &mut operator
            {
                shift.apply(local_index);
            }
            if is_indirect_call(&operator) {
                let slot = self.plan.slot_global;
                function.instructions().global_set(slot).global_get(slot);
            }
            function.instruction(&self.instruction(operator)?);
        }
        Ok(())
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32, Error> {
        Ok(self.new_indices[function as usize])
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        _: FunctionSectionReader<'_>,
    ) -> Result<(), Error> {
        for function in &self.kept {
            functions.function(function.type_index);
        }
        for group in &self.plan.groups {
            functions.function(group.type_index);
        }
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        section: GlobalSectionReader<'_>,
    ) -> Result<(), Error> {
        reencode::utils::parse_global_section(self, globals, section)?;
        let slot = GlobalType {
            val_type: ValType::I32,
            mutable: true,
            shared: false,
        };
        globals.global(slot, &ConstExpr::i32_const(0));
        Ok(())
    }

    fn parse_code_section(
        &mut self,
        code: &mut CodeSection,
        _: CodeSectionReader<'_>,
    ) -> Result<(), Error> {
        for Defined { body, .. } in self.kept.clone() {
            let mut function = self.new_function_with_parsed_locals(body)?;
            self.copy_body(&mut function, body, LocalShift::default())?;
            code.function(&function);
        }
        for group in &self.plan.groups {
            code.function(&self.fuse_group(group)?);
        }
        Ok(())
    }

    /// Names and debugging information would describe the old functions.
    fn parse_custom_section(
        &mut self,
        _: &mut Module,
        _: CustomSectionReader<'_>,
    ) -> Result<(), Error> {
        Ok(())
    }
}
