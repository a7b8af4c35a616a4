//! Seeded mutations of components. Inspecting one must not panic, and must give schemas that compile.

use std::fs;

use super::inspect::inspect;
use crate::base::fuzz;
use crate::base::fuzz::mutate::{self, pick};
use crate::schema::Schema;

#[test]
fn fuzzed_components_give_usable_schemas() {
    // Nearly all types, so that most changes hit one.
    let small = r#"(component
        (type $e (enum "a" "b-c")) (export $enum "e" (type $e))
        (type $r (record (field "a" (option u8)) (field "b" $enum))) (export $record "r" (type $r))
        (type $v (variant (case "a") (case "b" $record))) (export $variant "v" (type $v))
        (import "f" (func $f (param "a" (list (tuple s64 char))) (param "b" (option (option f32)))
            (result (result (list u8) (error string)))))
        (instance $i (export "g" (func $f)))
        (export "a:b/c@1.0.0" (instance $i)) (export "h" (func $f))
        (@custom "package-docs" "\01{\"worlds\":{\"w\":{\"funcs\":{\"h\":\"Docs\"}}}}"))"#;
    let module = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func (param i32))) (func (export "_start")))"#;
    let [small, module] = [small, module].map(|text| wat::parse_str(text).unwrap());
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/components/types.wasm"
    );
    let samples = [small.clone(), small, module, fs::read(fixture).unwrap()];
    fuzz::run("components", 200, |rng| {
        let sample = pick(rng, &samples);
        let Ok(interface) = inspect(&mutate::bytes(rng, sample)) else {
            return false;
        };
        if let Some(function) = rng.choice(&interface.functions) {
            Schema::compile(function.input_schema()).unwrap();
            if let Some(output) = function.output_schema() {
                Schema::compile(output).unwrap();
            }
        }
        true
    });
}
