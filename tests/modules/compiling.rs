//! A file is compiled once, whatever the result. A script in front of the real compiler notes each start.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use serde_json::{Value, json};
use toolbay::CallError;

use super::{bay_with, program};
use crate::support::{BINARY, Bay, call};

const RUN: &str = "(func $run (result i32) (i32.const 42))";

/// A home whose compiler notes its number of threads, runs the commands `before`, and then does its work.
fn watched_bay(wasm: &[u8], before: &str) -> Bay {
    let bay = bay_with(wasm, "");
    let starts = bay.write("starts", "");
    let script = format!(
        "#!/bin/sh\necho $RAYON_NUM_THREADS >> '{}'\n{before}\nexec '{BINARY}' \"$@\"\n",
        starts.display()
    );
    let compiler = bay.write("compiler", script);
    fs::set_permissions(compiler, fs::Permissions::from_mode(0o700)).unwrap();
    bay
}

/// The number of threads of each compiler that has started.
fn starts(bay: &Bay) -> Vec<usize> {
    let lines = fs::read_to_string(bay.path("starts")).unwrap();
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

/// Calls the tool in a new host, which shares only files with the others.
async fn call_in_new_host(bay: &Bay) -> Result<Value, CallError> {
    let builder = bay.builder().cache(bay.path("cache"));
    let host = builder.compiler(bay.path("compiler")).open().await.unwrap();
    call(&host, "tool", json!({})).await
}

#[tokio::test]
async fn hosts_that_start_together_compile_once() {
    let bay = watched_bay(&program(RUN), "");
    let outcomes = tokio::join!(call_in_new_host(&bay), call_in_new_host(&bay));
    assert_eq!(outcomes, (Ok(json!(42)), Ok(json!(42))));
    assert_eq!(starts(&bay).len(), 1);
}

#[tokio::test]
async fn code_that_fails_is_not_compiled_again() {
    let invalid = "(func (result i32) (i64.const 0))";
    let unlinkable = r#"(import "wasi_snapshot_preview1" "fd_close" (func (param i64)))"#;
    for fields in [invalid, unlinkable] {
        let text =
            format!(r#"(module {fields} (memory (export "memory") 1) (func (export "_start")))"#);
        let bay = watched_bay(&wat::parse_str(text).unwrap(), "");
        for _ in 0..2 {
            call_in_new_host(&bay).await.unwrap_err();
        }
        assert_eq!(starts(&bay).len(), 1, "{fields}");
    }
}

#[tokio::test]
async fn a_compile_that_passed_a_limit_is_tried_again_when_the_limit_changes() {
    for (limit, key) in [
        ("compile_memory: 1MiB", "`host.compile_memory`"),
        ("compile_timeout: 1ms", "`host.compile_timeout`"),
    ] {
        let bay = watched_bay(&program(RUN), "");
        bay.operator(&format!("host: {{ {limit} }}"));
        let error = call_in_new_host(&bay).await.unwrap_err();
        assert!(error.message.contains(key), "{error}");

        // A new process knows of the failure before it has run anything.
        let listed = bay.run(&["list", "--json", "--cache", "cache"]).stdout;
        assert!(listed.contains("broken"), "{listed}");
        bay.write("starts", "");
        call_in_new_host(&bay).await.unwrap_err();
        assert!(starts(&bay).is_empty());

        bay.operator("");
        assert_eq!(call_in_new_host(&bay).await, Ok(json!(42)));
    }
}

#[tokio::test]
async fn a_compiler_that_someone_kills_is_not_held_against_the_file() {
    let kill_once = r#"[ -e "$0.killed" ] || { : > "$0.killed"; kill -KILL $$; }"#;
    let bay = watched_bay(&program(RUN), kill_once);
    let error = call_in_new_host(&bay).await.unwrap_err();
    assert!(error.message.contains("from outside"), "{error}");
    assert_eq!(call_in_new_host(&bay).await, Ok(json!(42)));
}

#[tokio::test]
async fn threads_that_run_out_of_memory_are_followed_by_one_thread() {
    let abort_threads = r#"[ "$RAYON_NUM_THREADS" = 1 ] || { ulimit -c 0; kill -ABRT $$; }"#;
    let bay = watched_bay(&program(RUN), abort_threads);
    assert_eq!(call_in_new_host(&bay).await, Ok(json!(42)));
    assert_eq!(starts(&bay).last(), Some(&1));
}

#[tokio::test]
async fn the_compiler_says_how_far_it_has_come() {
    // The compiler finishes its functions, and then ends as if memory had run out.
    let fail_at_end = format!(r#"'{BINARY}' "$@" > /dev/null; exit 101"#);
    let bay = watched_bay(&program(RUN), &fail_at_end);
    let error = call_in_new_host(&bay).await.unwrap_err();
    assert!(error.message.contains("(99% was done)"), "{error}");
}
