//! What could never run is refused by a plain `check`, which compiles nothing.

use std::fs;

use super::{bay_with, component, program};

const RUN: &str = "(func $run (result i32) (i32.const 42))";

#[track_caller]
fn assert_check_refuses(wasm: &[u8], cause: &str) {
    let bay = bay_with(wasm, "");
    let report = bay.run(&["check", "--cache", "cache"]).exits(1).stdout;
    assert!(
        report.contains(cause) && report.contains("tool.yaml"),
        "{cause}: {report}"
    );
}

#[test]
fn check_refuses_code_that_could_never_run() {
    for (fields, cause) in [
        ("(func (result i32) (i64.const 0))", "does not compile"),
        ("(memory 1 1 shared)", "build it without threads"),
        ("(func (atomic.fence))", "build it without threads"),
        ("(func try catch_all end)", "--translate-to-exnref"),
        ("(memory 1 (pagesize 1))", "not stable yet"),
        (&"(memory 0)".repeat(17), "and a tool may have 16"),
        (&"(table 0 funcref)".repeat(33), "and a tool may have 32"),
        (
            "(memory 5000)",
            "313MiB of memory, and a call may use 256MiB",
        ),
    ] {
        let fields = format!("{RUN} {fields}");
        assert_check_refuses(&component(&fields), cause);
        assert_check_refuses(&program(&fields), cause);
    }
}

#[test]
fn check_refuses_an_import_that_the_host_has_in_another_form() {
    let module = r#"(module
        (import "wasi_snapshot_preview1" "fd_close" (func (param i64)))
        (memory (export "memory") 1) (func (export "_start")))"#;
    assert_check_refuses(&wat::parse_str(module).unwrap(), "fd_close");

    for (interface, function) in [
        ("wasi:random/random@0.2.0", "get-random-u64"),
        ("wasi:random/random@0.2.0", "get-lucky"),
        ("wasi:random/dice@0.2.0", "roll"),
    ] {
        let text = format!(
            r#"(component
                 (import "{interface}" (instance (export "{function}" (func (result string)))))
                 (core module $m (func (export "run")))
                 (core instance $i (instantiate $m))
                 (func (export "run") (canon lift (core func $i "run"))))"#
        );
        assert_check_refuses(&wat::parse_str(text).unwrap(), interface);
    }
}

#[test]
fn check_refuses_a_module_that_lacks_what_the_host_calls() {
    let import = r#"(import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))"#;
    for (fields, cause) in [
        (
            r#"(func (export "_start") (param i32))"#,
            "takes or gives values",
        ),
        (
            r#"(memory 1) (func (export "_start"))"#,
            "exports no `memory`",
        ),
    ] {
        let module = format!("(module {import} {fields})");
        assert_check_refuses(&wat::parse_str(module).unwrap(), cause);
    }
}

#[test]
fn check_passes_sound_code_without_compiling_it() {
    let bay = bay_with(
        &program(&format!("{RUN} (memory 5000)")),
        "limits: { memory: 320MiB }",
    );
    bay.plugin("types", "types", "name: types");
    bay.run(&["check", "--cache", "cache"]).exits(0);
    let mut entries = fs::read_dir(bay.path("cache")).unwrap().flatten();
    assert!(!entries.any(|entry| entry.file_name().to_string_lossy().ends_with(".code")));
}
