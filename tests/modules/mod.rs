//! What the engine runs and refuses, and how it copes with very large files. The guests are written as text.

mod compiling;
mod large;
mod proposals;
mod refusals;

use serde_json::{Value, json};
use toolbay::CallError;

use crate::support::{Bay, call};

/// A component whose one tool gives what `$run` returns. `fields` are those of its module, and define `$run`.
fn component(fields: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
             (core module $m {fields} (export "run" (func $run)))
             (core instance $i (instantiate $m))
             (func (export "run") (result u32) (canon lift (core func $i "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

/// A preview-1 program that prints what `$run` returns, which must have two digits.
fn program(fields: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             (memory (export "memory") 1)
             (data (i32.const 0) "\10\00\00\00\02\00\00\00")
             {fields}
             (func (export "_start") (local $number i32)
               (local.set $number (call $run))
               (i32.store8 (i32.const 16) (i32.add (i32.const 48) (i32.div_u (local.get $number) (i32.const 10))))
               (i32.store8 (i32.const 17) (i32.add (i32.const 48) (i32.rem_u (local.get $number) (i32.const 10))))
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#
    );
    wat::parse_str(text).unwrap()
}

/// A home with one plugin, `tool`. `keys` are added to its manifest.
fn bay_with(wasm: &[u8], keys: &str) -> Bay {
    let bay = Bay::new();
    bay.write("manifests/tool.wasm", wasm);
    bay.write("manifests/tool.yaml", format!("name: tool\n{keys}"));
    bay
}

/// The outcomes of a call to these fields as a component, and as a program.
async fn call_both_forms(fields: &str, keys: &str) -> Vec<Result<Value, CallError>> {
    let mut outcomes = Vec::new();
    for wasm in [component(fields), program(fields)] {
        let bay = bay_with(&wasm, keys);
        let host = bay.builder().open().await.unwrap();
        outcomes.push(call(&host, "tool", json!({})).await);
    }
    outcomes
}
