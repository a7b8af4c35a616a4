//! The proposals that wasmtime calls stable, and `wasi:logging`.

use std::sync::mpsc;

use futures_util::future::join_all;
use serde_json::json;
use toolbay::{Call, ErrorCode, Event, LogLevel};

use super::{bay_with, call_both_forms, component};
use crate::support::call;

const NODE: &str = "(type $node (struct (field i32) (field (ref null $node))))";

/// Each of these gives 42.
const STABLE: [(&str, &str); 8] = [
    (
        "exceptions",
        "(tag $error (param i32))
         (func $throw (throw $error (i32.const 42)))
         (func $run (result i32)
           (block $caught (result i32) (try_table (catch $error $caught) (call $throw)) (i32.const 0)))",
    ),
    (
        "garbage collection",
        "(type $pair (struct (field i32) (field (ref i31))))
         (func $run (result i32)
           (i31.get_u (struct.get $pair 1 (struct.new $pair (i32.const 1) (ref.i31 (i32.const 42))))))",
    ),
    (
        "function references",
        "(type $give (func (result i32)))
         (func $give (type $give) (i32.const 42)) (elem declare func $give)
         (func $run (result i32) (call_ref $give (ref.func $give)))",
    ),
    (
        "tail calls",
        "(func $count (param i32) (result i32)
           (if (i32.eq (local.get 0) (i32.const 42)) (then (return (local.get 0))))
           (return_call $count (i32.sub (local.get 0) (i32.const 1))))
         (func $run (result i32) (call $count (i32.const 1000000)))",
    ),
    (
        "several memories",
        "(memory 1) (memory 1) (memory 1) (memory 1) (memory $last 1)
         (func $run (result i32) (i32.store $last (i32.const 0) (i32.const 42)) (i32.load $last (i32.const 0)))",
    ),
    (
        "64-bit memories",
        "(memory $wide i64 1)
         (func $run (result i32) (i32.store $wide (i64.const 8) (i32.const 42)) (i32.load $wide (i64.const 8)))",
    ),
    (
        "relaxed SIMD",
        "(func $run (result i32)
           (i32x4.extract_lane 0 (i32x4.relaxed_trunc_f32x4_s (f32x4.splat (f32.const 42.5)))))",
    ),
    (
        "extended constants",
        "(global $product i32 (i32.mul (i32.const 6) (i32.const 7)))
         (func $run (result i32) (global.get $product))",
    ),
];

#[tokio::test]
async fn each_stable_proposal_runs() {
    for (proposal, fields) in STABLE {
        for outcome in call_both_forms(fields, "").await {
            assert_eq!(outcome, Ok(json!(42)), "{proposal}");
        }
    }
}

#[tokio::test]
async fn an_exception_that_nothing_catches_fails_the_call() {
    let fields = "(tag $error) (func $run (result i32) (throw $error))";
    for outcome in call_both_forms(fields, "").await {
        let error = outcome.unwrap_err();
        assert_eq!(error.code, ErrorCode::ToolExecutionFailed);
        assert!(error.message.contains("nothing caught"), "{error}");
    }
}

#[tokio::test]
async fn garbage_is_collected_within_the_memory_limit() {
    // It makes 64 MiB of arrays, and throws an exception with each.
    let fields = "
        (type $bytes (array (mut i8))) (tag $error (param (ref $bytes)))
        (func $run (result i32) (local $round i32)
          (loop $again
            (block $caught
              (try_table (catch_all $caught) (throw $error (array.new_default $bytes (i32.const 65536)))))
            (br_if $again (i32.lt_u (local.tee $round (i32.add (local.get $round) (i32.const 1))) (i32.const 1024))))
          (i32.const 42))";
    for outcome in call_both_forms(fields, "limits: { memory: 2MiB }").await {
        assert_eq!(outcome, Ok(json!(42)));
    }
}

#[tokio::test]
async fn the_heap_counts_against_the_memory_limit() {
    let endless_list = format!(
        "{NODE} (func $run (result i32) (local $list (ref null $node))
           (loop (local.set $list (struct.new $node (i32.const 0) (local.get $list))) (br 0))
           (unreachable))"
    );
    let endless_exceptions = "
        (tag $error (param exnref))
        (func $run (result i32) (local $cause exnref)
          (loop
            (local.set $cause (block $caught (result exnref)
              (try_table (catch_all_ref $caught) (throw $error (local.get $cause))) (unreachable)))
            (br 0))
          (unreachable))";
    let array_of = |len: u32| {
        format!(
            "(type $longs (array (mut i64)))
             (func $run (result i32) (array.len (array.new_default $longs (i32.const {len}))))"
        )
    };
    for fields in [
        endless_list,
        endless_exceptions.to_owned(),
        array_of(1 << 20),
        array_of(u32::MAX),
    ] {
        for outcome in call_both_forms(&fields, "limits: { memory: 512KiB }").await {
            let error = outcome.unwrap_err();
            assert!(
                error.message.contains("`limits.memory`"),
                "{fields}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn the_heap_and_the_memories_share_one_limit() {
    // A copying collector needs twice the array's 512 KiB, and the memory has 3 MiB.
    let fields = "
        (type $bytes (array (mut i8))) (memory 48)
        (func $run (result i32) (drop (array.new_default $bytes (i32.const 524288))) (i32.const 42))";
    for outcome in call_both_forms(fields, "limits: { memory: 4MiB }").await {
        assert_eq!(outcome.unwrap_err().code, ErrorCode::ResourceLimit);
    }
    for outcome in call_both_forms(fields, "limits: { memory: 6MiB }").await {
        assert_eq!(outcome, Ok(json!(42)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_running_call_can_have_a_heap_and_is_stopped_at_its_deadline() {
    let fields = format!(
        "{NODE} (memory 1) (memory 1)
         (func $run (result i32)
           (loop (drop (struct.new $node (i32.const 0) (ref.null $node))) (br 0)) (unreachable))"
    );
    let bay = bay_with(
        &component(&fields),
        "limits: { timeout: 1s, concurrency: 64 }",
    );
    let host = bay.builder().open().await.unwrap();
    for outcome in join_all((0..64).map(|_| call(&host, "tool", json!({})))).await {
        assert_eq!(outcome.unwrap_err().code, ErrorCode::Timeout);
    }
}

/// A component that logs `disk: full` at each level of `wasi:logging`, and then `full` with no context.
fn logger(interface: &str) -> Vec<u8> {
    let log = |level, context_len| {
        format!(
            "(call $log (i32.const {level}) (i32.const 0) (i32.const {context_len}) (i32.const 4) (i32.const 4))"
        )
    };
    let calls = (0..6).map(|level| log(level, 4)).collect::<String>() + &log(2, 0);
    let text = format!(
        r#"(component
             (import "{interface}" (instance $logging
               (type $levels (enum "trace" "debug" "info" "warn" "error" "critical"))
               (export "level" (type $level (eq $levels)))
               (export "log" (func (param "level" $level) (param "context" string) (param "message" string)))))
             (core module $text (memory (export "memory") 1) (data (i32.const 0) "diskfull"))
             (core instance $text (instantiate $text))
             (core func $log (canon lower (func $logging "log") (memory (core memory $text "memory"))))
             (core module $m
               (import "host" "log" (func $log (param i32 i32 i32 i32 i32)))
               (func (export "run") {calls}))
             (core instance $i (instantiate $m (with "host" (instance (export "log" (func $log))))))
             (func (export "run") (canon lift (core func $i "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

#[tokio::test]
async fn lines_of_wasi_logging_reach_the_caller() {
    use LogLevel::{Debug, Error, Info, Warn};

    for interface in ["wasi:logging/logging@0.1.0-draft", "wasi:logging/logging"] {
        let bay = bay_with(&logger(interface), "");
        let host = bay.builder().open().await.unwrap();
        let (sender, lines) = mpsc::channel();
        let listened = Call::new("tool", json!({})).on_event(move |event| {
            if let Event::Log { level, message, .. } = event {
                sender.send((level, message)).unwrap();
            }
        });
        host.call(listened).await.outcome.unwrap();

        let levels = [Debug, Debug, Info, Warn, Error, Error];
        let mut expected = levels
            .map(|level| (level, "disk: full".to_owned()))
            .to_vec();
        expected.push((Info, "full".to_owned()));
        assert_eq!(lines.try_iter().collect::<Vec<_>>(), expected);
    }
}
