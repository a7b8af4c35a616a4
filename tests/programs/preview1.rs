//! Modules that call preview 1 in ways that no C library would.

use serde_json::{Value, json};
use toolbay::{CallError, Host};

use super::{assert_fails, assert_has_problem};
use crate::support::{Bay, call};

/// A host with a module that calls `function` with `arguments`, and exits with the error number.
///
/// The memory starts with a buffer of 4 GiB at address 0, and a wait of 1 ms at address 64.
async fn calling(bay: &Bay, function: &str, arguments: &[i64]) -> Host {
    let parameters = "i32 ".repeat(arguments.len());
    let constants: String = arguments
        .iter()
        .map(|value| format!("(i32.const {value})"))
        .collect();
    let text = format!(
        r#"(module
            (import "wasi_snapshot_preview1" "{function}" (func $f (param {parameters}) (result i32)))
            (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
            (memory (export "memory") 1)
            (data (i32.const 4) "\ff\ff\ff\ff") (data (i32.const 12) "\ff\ff\ff\ff")
            (data (i32.const 80) "\01") (data (i32.const 88) "\40\42\0f")
            (func (export "_start") (call $exit (call $f {constants}))))"#
    );
    bay.write("manifests/raw.wasm", wat::parse_str(text).unwrap());
    bay.write("manifests/raw.yaml", "name: raw");
    bay.host().await
}

async fn outcome(function: &str, arguments: &[i64]) -> Result<Value, CallError> {
    let bay = Bay::new();
    call(&calling(&bay, function, arguments).await, "raw", json!({})).await
}

#[tokio::test]
async fn bad_arguments_give_an_error_number_or_a_trap() {
    let (bad_descriptor, invalid, too_long) = ("status 8", "status 28", "status 37");
    for (function, arguments, words) in [
        ("fd_write", &[1, 0, 1, 200][..], "crashed"),
        ("fd_write", &[1, 0, 2, 200], invalid),
        ("fd_write", &[1, 0, -1, 200], invalid),
        ("fd_write", &[0, 0, 0, 200], bad_descriptor),
        ("fd_close", &[-1], bad_descriptor),
        ("fd_renumber", &[1, 1_000_000], bad_descriptor),
        ("args_get", &[65_532, 65_535], "crashed"),
        ("random_get", &[0, -1], "crashed"),
        ("poll_oneoff", &[64, 200, 0, 300], invalid),
        ("poll_oneoff", &[64, 200, -1, 300], invalid),
        ("path_create_directory", &[3, 0, -1], too_long),
        ("sock_accept", &[3, 0, 200], "a raw socket"),
    ] {
        assert_fails(outcome(function, arguments).await, words);
    }
}

#[tokio::test]
async fn what_the_go_runtime_asks_of_its_host_works() {
    let nonblocking = 4;
    for (function, arguments) in [
        ("fd_fdstat_set_flags", &[0, nonblocking][..]),
        ("poll_oneoff", &[64, 200, 1, 300]),
    ] {
        assert_eq!(
            outcome(function, arguments).await,
            Ok(json!("")),
            "{function}"
        );
    }
}

#[tokio::test]
async fn a_function_that_another_host_added_is_refused_at_load() {
    let bay = Bay::new();
    let host = calling(&bay, "sock_open", &[0]).await;
    assert_has_problem(&host, "wasi_snapshot_preview1#sock_open");
}

#[tokio::test]
async fn a_run_of_calls_to_the_host_ends_at_the_deadline() {
    // With no loop and no function of its own, this code never looks at the epoch.
    let calls = "(drop (call $random (i32.const 0) (i32.const 1048576)))".repeat(2000);
    let text = format!(
        r#"(module
            (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
            (memory (export "memory") 16)
            (func (export "_start") {calls}))"#
    );
    let bay = Bay::new();
    bay.write("manifests/raw.wasm", wat::parse_str(text).unwrap());
    bay.write(
        "manifests/raw.yaml",
        "{name: raw, limits: {timeout: 100ms}}",
    );
    assert_fails(
        call(&bay.host().await, "raw", json!({})).await,
        "did not finish",
    );
}
