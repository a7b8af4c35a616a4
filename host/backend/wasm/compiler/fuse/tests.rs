//! A module is run before and after fusing, and must do the same.

use std::fmt::Write as _;

use fastrand::Rng;
use wasmtime::{Engine, Func, Instance, Module, Store, Trap};

use super::fuse;
use crate::backend::wasm::footprint::Footprint;

const FUNCTIONS: u32 = 300;
const FIRST_SLOT: u32 = 5;

/// What `call` gives for each slot in turn, from before the table's contents to past its end.
fn outcomes(engine: &Engine, module: &[u8]) -> Vec<Result<i64, Trap>> {
    let module = Module::new(engine, module).unwrap();
    let mut store = Store::new(engine, ());
    let import = Func::wrap(&mut store, |value: i64| value.wrapping_mul(31));
    let instance = Instance::new(&mut store, &module, &[import.into()]).unwrap();
    let call = instance
        .get_typed_func::<u32, i64>(&mut store, "call")
        .unwrap();
    let mut outcomes = Vec::new();
    for slot in 0..2 * FUNCTIONS {
        let outcome = call.call(&mut store, slot);
        outcomes.push(outcome.map_err(|error| error.downcast().unwrap()));
    }
    outcomes
}

/// The text of a function. It calls only functions and slots below its own `number`, so it ends.
fn random_function(rng: &mut Rng, number: u32) -> String {
    let constant = rng.i64(..);
    let earlier = rng.u32(..number.max(1));
    let earlier_slot = FIRST_SLOT + earlier;
    let sum = format!("(i64.add (local.get 0) (i64.const {constant}))");
    let body = match rng.u8(..if number == 0 { 1 } else { 9 }) {
        0 => sum,
        // Locals start as zero in every call, and are not those of another member.
        1 => format!(
            "(local i32 i64 i64) (local.set 2 (i64.add (local.get 2) {sum})) \
             (i64.xor (local.tee 3 (local.get 2)) (i64.extend_i32_u (local.get 1)))"
        ),
        // A branch to the function's own label.
        2 => format!(
            "(block (drop (br_if 1 {sum} (i32.wrap_i64 (global.get $calls))))) (i64.const 1)"
        ),
        3 => format!("(block (loop (return {sum}))) (unreachable)"),
        4 => format!(
            "(local i64) (local.set 1 {sum}) \
             (i64.sub (call_indirect (type $step) (local.get 1) (i32.const {earlier_slot})) (local.get 1))"
        ),
        5 => format!("(return_call_indirect (type $step) {sum} (i32.const {earlier_slot}))"),
        6 => format!("(call $f{earlier} {sum})"),
        7 => format!("(call $import {sum})"),
        _ => format!(
            "(global.set $calls (i64.add (global.get $calls) (i64.const 1))) \
             (i64.add (global.get $calls) {sum})"
        ),
    };
    format!("(func $f{number} (type $step) {body})")
}

/// A module with `extra` among its fields. Its function `call` calls a slot of the table.
fn random_module(rng: &mut Rng, extra: &str) -> Vec<u8> {
    let mut functions = String::new();
    let mut slots = String::new();
    for number in 0..FUNCTIONS {
        functions += &random_function(rng, number);
        write!(slots, " $f{number}").unwrap();
    }
    // After those come functions of another type, an import, and functions that have a slot already.
    for number in 0..FUNCTIONS / 10 {
        write!(functions, "(func $other{number})").unwrap();
        write!(slots, " $other{number} $import $f{}", rng.u32(..FUNCTIONS)).unwrap();
    }
    let text = format!(
        r#"(module
             (type $step (func (param i64) (result i64)))
             (import "host" "import" (func $import (type $step)))
             (global $calls (mut i64) (i64.const 0))
             (table 500 funcref)
             (elem (i32.const {FIRST_SLOT}) func {slots})
             (func (export "call") (param i32) (result i64)
               (call_indirect (type $step) (i64.const 7) (local.get 0)))
             {functions} {extra})"#
    );
    wat::parse_str(text).unwrap()
}

#[test]
fn a_fused_module_gives_the_same_results_and_traps() {
    let engine = Engine::default();
    for seed in 0..4 {
        let module = random_module(&mut Rng::with_seed(seed), "");
        let fused = fuse(&module).unwrap();
        assert!(Footprint::of(&fused).unwrap().functions < FUNCTIONS / 3);

        let expected = outcomes(&engine, &module);
        assert_eq!(outcomes(&engine, &fused), expected, "seed {seed}");
        for trap in [
            Trap::IndirectCallToNull,
            Trap::BadSignature,
            Trap::TableOutOfBounds,
        ] {
            assert!(expected.contains(&Err(trap)), "{trap}");
        }
    }
}

#[test]
fn a_module_whose_functions_could_leave_their_slots_is_left_alone() {
    for extra in [
        "(func (drop (table.get (i32.const 5))))",
        "(func (table.set (i32.const 5) (ref.null func)))",
        "(func (table.copy (i32.const 0) (i32.const 5) (i32.const 1)))",
        r#"(export "table" (table 0))"#,
        "(table 1 funcref)",
        "(elem (i32.const 6) func $f0)",
        "(elem func $f0)",
        // This one is not valid.
        "(func (br 1))",
    ] {
        let module = random_module(&mut Rng::with_seed(0), extra);
        assert!(fuse(&module).is_none(), "{extra}");
    }
}
