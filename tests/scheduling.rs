//! Work that is done ahead of a call, or on another thread, changes nothing that a caller can see.

use std::time::Duration;

use serde_json::json;
use toolbay::{Call, ErrorCode, GrantOptions};

use crate::support::{Bay, call, eventually};

/// Reads the call's context while it is instantiated, and gives that later.
const EARLY_READER: &str = r#"(component
  (import "toolbay:tool/host@1.0.0" (instance $host (export "context" (func (result string)))))
  (core module $heap
    (memory (export "memory") 1)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
  (core instance $heap (instantiate $heap))
  (core func $context (canon lower (func $host "context") (memory $heap "memory") (realloc (func $heap "realloc"))))
  (core module $main
    (import "host" "context" (func $context (param i32)))
    (func $start (call $context (i32.const 8)))
    (start $start)
    (func (export "early") (result i32) (i32.const 8)))
  (core instance $main (instantiate $main (with "host" (instance (export "context" (func $context))))))
  (func (export "early") (result string) (canon lift (core func $main "early") (memory $heap "memory"))))"#;

/// Lets a runtime with one thread finish the tasks that a call has left behind.
async fn settle() {
    for _ in 0..10 {
        tokio::task::yield_now().await;
    }
}

#[tokio::test]
async fn each_call_starts_afresh_and_sees_only_its_own_context() {
    let bay = Bay::new();
    bay.plugin(
        "probe",
        "probe",
        "{ name: probe, tools: [{ name: counter }, { name: context }] }",
    );
    bay.write(
        "manifests/early.wasm",
        wat::parse_str(EARLY_READER).unwrap(),
    );
    bay.write(
        "manifests/early.yaml",
        "{ name: early, description: Reads early. }",
    );
    let host = bay.host().await;
    for tool in ["context", "early"] {
        for id in ["first", "second", "third"] {
            let result = host.call(Call::new(tool, json!({})).id(id)).await;
            let context = result.outcome.unwrap().data.to_string();
            assert!(context.contains(id), "{context}");
            settle().await;
        }
    }
    for _ in 0..3 {
        assert_eq!(call(&host, "counter", json!({})).await.unwrap(), 1);
        settle().await;
    }
}

#[tokio::test]
async fn a_guest_on_its_own_thread_ends_with_its_call() {
    let bay = Bay::new();
    let manifest = "{ name: probe, capabilities: { folders: { work: write } }, limits: { concurrency: 1, timeout: 5min },
                      tools: [{ name: spin }, { name: sleep }] }";
    bay.plugin("probe", "probe", manifest);
    let folder = bay.write("work/file", "").with_file_name("");
    let host = bay.host().await;
    host.grant("probe", &GrantOptions::new().folder("work", folder))
        .unwrap();
    call(&host, "spin", json!({ "ms": 1 })).await.unwrap();

    for (tool, arguments) in [("spin", json!({})), ("sleep", json!({ "ms": 600_000 }))] {
        let endless = || Call::new(tool, arguments.clone());
        let brief = Duration::from_millis(50);
        let timed_out = host.call(endless().timeout(brief)).await;
        assert_eq!(timed_out.outcome.unwrap_err().code, ErrorCode::Timeout);
        assert!(
            tokio::time::timeout(brief, host.call(endless()))
                .await
                .is_err()
        );

        // The plugin has one turn, which the abandoned guest holds until it has really stopped.
        eventually("the turn is free", async || {
            let next = Call::new(tool, json!({ "ms": 1 })).timeout(Duration::from_secs(2));
            host.call(next).await.outcome.is_ok()
        })
        .await;
    }
}
