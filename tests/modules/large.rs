//! Files that are too large for the pool, or for the compiler as they are.

use serde_json::json;
use toolbay::ErrorCode;

use super::{bay_with, call_both_forms, program};

/// A table of 700,000 slots, whose last one holds `$last`.
const LARGE_TABLE: &str = "
    (table 700000 funcref) (elem (i32.const 699999) $last)
    (func $run (result i32) (call_indirect (result i32) (i32.const 699999)))";

#[tokio::test]
async fn a_table_that_is_too_large_for_the_pool_runs_outside_it() {
    let fields = format!("{LARGE_TABLE} (func $last (result i32) (i32.const 42))");
    for outcome in call_both_forms(&fields, "").await {
        assert_eq!(outcome, Ok(json!(42)));
    }
}

#[tokio::test]
async fn outside_the_pool_a_guest_keeps_to_its_time_and_its_memory() {
    let spinning = format!("{LARGE_TABLE} (func $last (result i32) (loop (br 0)) (unreachable))");
    for outcome in call_both_forms(&spinning, "limits: { timeout: 100ms }").await {
        assert_eq!(outcome.unwrap_err().code, ErrorCode::Timeout);
    }

    let growing = format!(
        "{LARGE_TABLE} (func $last (result i32)
           (loop (br_if 0 (i32.ne (table.grow (ref.null func) (i32.const 100000)) (i32.const -1))))
           (unreachable))"
    );
    for outcome in call_both_forms(&growing, "limits: { memory: 8MiB }").await {
        let error = outcome.unwrap_err();
        assert!(error.message.contains("`limits.memory`"), "{error}");
    }
}

#[test]
fn outside_the_pool_a_guest_still_has_only_so_many_memories() {
    let text = format!(
        r#"(component
             (core module $large (table 700000 funcref) (func (export "run")))
             (core module $small (memory 0))
             (core instance $large (instantiate $large))
             {}
             (func (export "run") (canon lift (core func $large "run"))))"#,
        "(core instance (instantiate $small))".repeat(17)
    );
    let bay = bay_with(&wat::parse_str(text).unwrap(), "");
    let result = bay.run(&["call", "tool"]).exits(1).stdout;
    assert!(result.contains("memory count too high"), "{result}");
}

#[test]
fn a_program_of_very_many_tiny_functions_compiles_in_little_memory() {
    // As in a program from GHC, each function gives the slot of the next one to run. One by one, they
    // would take the compiler more than a gigabyte.
    const FUNCTIONS: u32 = 120_000;
    let mut functions = String::new();
    let mut slots = String::new();
    for slot in 0..FUNCTIONS {
        functions += &format!("(func (type 0) i32.const {})", slot + 1);
        // The function before these is the import.
        slots += &format!(" {}", slot + 1);
    }
    let fields = format!(
        "(type (func (result i32))) {functions}
         (table {FUNCTIONS} funcref) (elem (i32.const 0) func {slots})
         (global $steps (mut i32) (i32.const 0))
         (func $run (result i32) (local $slot i32)
           (loop
             (global.set $steps (i32.add (global.get $steps) (i32.const 1)))
             (local.set $slot (call_indirect (type 0) (local.get $slot)))
             (br_if 0 (i32.lt_u (local.get $slot) (i32.const {FUNCTIONS}))))
           (i32.div_u (global.get $steps) (i32.const 2000)))"
    );
    let bay = bay_with(&program(&fields), "");
    bay.operator("host: { compile_memory: 384MiB }");
    let called = bay.run(&["call", "tool", "--cache", "cache"]).exits(0);
    assert_eq!(called.json()["output"], FUNCTIONS / 2000);
}
