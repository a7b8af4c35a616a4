use serde_json::{Value, json};
use toolbay::{ErrorCode, GrantOptions, Host, Risk, Status};

use super::{assert_fails, assert_stopped, folder, probe, refresh};
use crate::support::{Bay, call};

fn caller(bay: &Bay, name: &str, dependency: &str) {
    probe(
        bay,
        name,
        &["nested", "echo"],
        json!({ "dependencies": [dependency] }),
    );
}

async fn granted(bay: &Bay, plugins: &[impl AsRef<str>]) -> Host {
    let host = bay.host().await;
    plugins
        .iter()
        .for_each(|plugin| host.grant(plugin.as_ref(), &GrantOptions::new()).unwrap());
    host
}

#[tokio::test]
async fn a_caller_runs_only_while_its_dependency_is_there_and_in_range() {
    let bay = Bay::new();
    caller(&bay, "app", "lib@^1.2");
    let host = granted(&bay, &["app"]).await;
    let through = async || call(&host, "app_nested", json!({ "tool": "lib_counter" })).await;
    assert_stopped(
        &host,
        "app_nested",
        Status::MissingDependency,
        "is not installed",
    );

    for (manifest, cause) in [
        (json!({}), "has no `version`"),
        (json!({ "version": "1.1.9" }), "version 1.1.9"),
        (json!({ "version": "2.0.0" }), "version 2.0.0"),
        (
            json!({ "version": "1.2.0", "capabilities": { "env": ["TZ"] } }),
            "grant lib",
        ),
    ] {
        probe(&bay, "lib", &["counter"], manifest);
        refresh(&host).await;
        assert_fails(through().await, ErrorCode::ToolUnavailable, cause);
    }
    probe(&bay, "lib", &["counter"], json!({ "version": "1.10.0" }));
    refresh(&host).await;
    assert_eq!(through().await.unwrap(), 1);

    host.disable("lib").unwrap();
    assert_fails(
        through().await,
        ErrorCode::ToolExecutionFailed,
        "TOOL_DISABLED",
    );
}

#[tokio::test]
async fn a_cycle_is_a_load_error_that_spares_the_rest() {
    let bay = Bay::new();
    for (name, dependency) in [("a", "b"), ("b", "a"), ("own", "own"), ("behind", "a")] {
        caller(&bay, name, dependency);
    }
    let host = bay.bundled("add").host().await;
    assert_stopped(&host, "a_echo", Status::Broken, "a -> b -> a");
    assert_stopped(&host, "own_echo", Status::Broken, "own -> own");
    assert_stopped(&host, "behind_echo", Status::MissingDependency, "cycle");
    assert_eq!(host.problems().len(), 4);
    assert_eq!(
        call(&host, "add", json!({ "a": 2, "b": 3 })).await.unwrap(),
        5
    );
}

/// The arguments with which `p0_nested` makes a chain of that many calls.
fn chain(calls: usize) -> Value {
    let last = json!({ "tool": format!("p{}_echo", calls - 1) });
    (1..calls - 1).rev().fold(
        last,
        |inner, n| json!({ "tool": format!("p{n}_nested"), "arguments": inner }),
    )
}

#[tokio::test]
async fn calls_nest_eight_deep_even_with_one_slot_on_the_host() {
    let bay = Bay::new();
    let names: Vec<String> = (0..10).map(|n| format!("p{n}")).collect();
    names
        .windows(2)
        .for_each(|pair| caller(&bay, &pair[0], &pair[1]));
    probe(&bay, "p9", &["echo"], json!({}));
    let host = granted(bay.operator("host: {calls: 1}"), &names[..9]).await;

    assert_eq!(call(&host, "p0_nested", chain(9)).await.unwrap(), json!({}));
    assert_fails(
        call(&host, "p0_nested", chain(10)).await,
        ErrorCode::ToolExecutionFailed,
        "deep",
    );
}

#[tokio::test]
async fn a_caller_is_as_risky_as_what_it_calls() {
    let bay = Bay::new();
    caller(&bay, "app", "disk");
    probe(
        &bay,
        "disk",
        &["write"],
        json!({ "risk_level": "low", "capabilities": { "folders": { "work": "write" } } }),
    );
    let host = granted(&bay, &["app"]).await;
    host.grant(
        "disk",
        &GrantOptions::new().folder("work", folder(&bay, "work")),
    )
    .unwrap();
    assert_eq!(
        ["disk_write", "app_nested"].map(|tool| host.tool(tool).unwrap().risk_level),
        [Risk::High; 2]
    );
}

#[tokio::test]
async fn a_failed_nested_call_shows_the_guest_no_host_path_and_no_other_plugin() {
    let bay = Bay::new();
    caller(&bay, "app", "lib");
    probe(
        &bay,
        "lib",
        &["write", "echo"],
        json!({ "capabilities": { "folders": { "work": "read" } } }),
    );
    bay.bundled("add").write("manifests/broken.yaml", "name: [");
    let host = granted(&bay, &["app"]).await;
    host.grant(
        "lib",
        &GrantOptions::new().folder("work", folder(&bay, "work")),
    )
    .unwrap();
    host.disable("lib_echo").unwrap();

    // The probe fails with the very words that it was told.
    for (tool, ending) in [
        ("lib_echo", "toolbay enable lib_echo"),
        ("lib_write", "toolbay grant lib"),
        ("lib_wrote", "did you mean `lib_write`?"),
        ("adder", "no tool named `adder`"),
    ] {
        let arguments = json!({ "tool": tool, "arguments": { "path": "x", "content": "" } });
        let told = call(&host, "app_nested", arguments)
            .await
            .unwrap_err()
            .message;
        let told = told.trim_end_matches(" --manifests DIR --config FILE --state DIR");
        assert!(told.ends_with(ending), "{told}");
    }
}

/// Calls `add` for ever, whatever the answer.
const PEST: &str = r#"(component
  (import "toolbay:tool/host@1.0.0" (instance $host
    (export "call" (func (param "tool" string) (param "arguments" string) (result string)))))
  (core module $heap
    (memory (export "memory") 1)
    (data (i32.const 0) "add")
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "realloc" (core func $realloc))
  (core func $call (canon lower (func $host "call") (memory $memory) (realloc $realloc)))
  (core module $main
    (import "host" "call" (func $call (param i32 i32 i32 i32 i32)))
    (func (export "pester")
      (loop (call $call (i32.const 0) (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 16)) (br 0))))
  (core instance $main (instantiate $main (with "host" (instance (export "call" (func $call))))))
  (func (export "pester") (canon lift (core func $main "pester"))))"#;

#[tokio::test]
async fn a_guest_with_no_grant_cannot_flood_the_call_log() {
    let bay = Bay::new();
    bay.bundled("add")
        .write("manifests/pest.wasm", wat::parse_str(PEST).unwrap());
    bay.write("manifests/pest.yaml", "name: pest");
    let host = bay.host().await;
    assert_fails(
        call(&host, "pest", json!({})).await,
        ErrorCode::ToolExecutionFailed,
        "were refused",
    );
    assert_eq!(host.tool("add").unwrap().stats.call_count, 64);
}
