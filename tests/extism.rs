//! Plugins made for other hosts: Extism's, hyper-mcp's and ACT's. `security/extism.rs` has their misbehaviour.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolbay::{
    Call, CallError, ErrorCode, Event, Host, LogLevel, Media, Output, Principal, Status,
};

use crate::support::{Bay, call, component};

async fn output_of(host: &Host, tool: &str, arguments: Value) -> Result<Output, CallError> {
    host.call(Call::new(tool, arguments)).await.outcome
}

/// Calls a tool, and also gives what it logged and reported.
async fn listen(host: &Host, tool: &str, arguments: Value) -> (Value, Vec<Event>) {
    let events = Arc::new(Mutex::new(Vec::new()));
    let call = Call::new(tool, arguments).on_event({
        let events = events.clone();
        move |event| events.lock().unwrap().push(event)
    });
    let output = host.call(call).await.outcome.unwrap();
    (output.data, events.lock().unwrap().clone())
}

/// Adds the plugin `name`, made from WebAssembly text.
fn add_text(bay: &Bay, name: &str, keys: &str, text: &str) {
    bay.write(
        &format!("manifests/{name}.wasm"),
        wat::parse_str(text).unwrap(),
    );
    bay.write(
        &format!("manifests/{name}.yaml"),
        format!("{{name: {name}, {keys}}}"),
    );
}

const PROBE: &str = r#"
name: probe
config: { greeting: hello, retries: 3 }
tools:
  - { name: identity, export: run_identity }
  - { name: fail, export: run_fail }
  - { name: exit, export: run_exit }
  - { name: config, export: run_config }
  - { name: log, export: run_log }
  - { name: shout, stdin: "{text}", stdout: text }
"#;

#[tokio::test]
async fn an_extism_function_takes_json_or_text_and_has_config_and_a_log() {
    let bay = Bay::new();
    let host = bay.plugin("probe", "extism-probe", PROBE).host().await;
    assert_eq!(host.problems(), []);

    // Data crosses eight bytes at a time, and then one at a time.
    for len in [0, 1, 7, 8, 9, 100_000] {
        let value = json!("é".repeat(len));
        assert_eq!(
            call(&host, "identity", json!({ "value": value })).await,
            Ok(value)
        );
    }
    for (text, shouted) in [("1e3", "1E3"), ("", "")] {
        assert_eq!(
            call(&host, "shout", json!({ "text": text })).await,
            Ok(json!(shouted))
        );
    }
    for (key, value) in [
        ("greeting", json!("hello")),
        ("retries", json!("3")),
        ("other", Value::Null),
    ] {
        assert_eq!(
            call(&host, "config", json!({ "key": key })).await,
            Ok(value)
        );
    }
    let (_, events) = listen(&host, "log", json!({ "message": "careful" })).await;
    assert!(
        matches!(&events[..], [Event::Log { level: LogLevel::Warn, message, .. }] if message == "careful")
    );

    let error = call(&host, "fail", json!({ "message": "no such city" }))
        .await
        .unwrap_err();
    assert_eq!(
        (error.code, &*error.message),
        (ErrorCode::ToolExecutionFailed, "no such city")
    );
    let error = call(&host, "exit", json!({ "code": 3 })).await.unwrap_err();
    assert!(error.message.contains("code 3"), "{error}");
    call(&host, "exit", json!({ "code": 0 })).await.unwrap();
}

#[tokio::test]
async fn variables_outlast_a_fresh_instance_and_memory_only_a_kept_one() {
    let bay = Bay::new();
    bay.plugin("fresh", "extism-probe", "name: fresh");
    bay.plugin("kept", "extism-probe", "{name: kept, instance: kept}");
    let host = bay.host().await;
    let count = async |who: &str, tool: &str| {
        let call = Call::new(tool, json!({})).principal(Principal::new(who, [""; 0]));
        host.call(call).await.outcome.unwrap().data
    };
    for (who, tool, expected) in [
        ("ann", "fresh_run_tally", [1, 2]),
        ("bob", "fresh_run_tally", [1, 2]),
        ("anonymous", "fresh_run_tally", [1, 1]),
        ("ann", "fresh_run_counter", [1, 1]),
        ("ann", "fresh_run_tally", [3, 4]),
        ("ann", "kept_run_tally", [1, 2]),
        ("ann", "kept_run_counter", [1, 2]),
        ("bob", "kept_run_counter", [1, 2]),
    ] {
        assert_eq!(
            [count(who, tool).await, count(who, tool).await],
            expected,
            "{who} {tool}"
        );
    }

    host.configure(
        "fresh",
        [("key".to_owned(), json!(1))].into_iter().collect(),
    )
    .unwrap();
    assert_eq!(count("ann", "fresh_run_tally").await, 1);
}

#[tokio::test]
async fn hyper_mcp_plugins_of_both_versions_need_only_a_name() {
    let bay = Bay::new();
    bay.plugin("old", "hyper-mcp-v1", "name: old");
    bay.plugin("new", "hyper-mcp-v2", "name: new");
    let host = bay.host().await;
    assert_eq!(host.problems(), []);

    for plugin in ["old", "new"] {
        let add = format!("{plugin}_add");
        assert_eq!(host.tool(&add).unwrap().description, "The test tool add.");
        assert_eq!(
            call(&host, &add, json!({ "a": 2, "b": 3.5 })).await,
            Ok(json!("5.5"))
        );
        let error = call(&host, &add, json!({ "a": 2 })).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidArguments);
        // One says `isError`, and the other sets Extism's error.
        let error = call(&host, &format!("{plugin}_fail"), json!({ "message": "no" }))
            .await
            .unwrap_err();
        assert_eq!(
            (error.code, &*error.message),
            (ErrorCode::ToolExecutionFailed, "no")
        );
    }

    let (answers, events) = listen(&host, "new_ask_host", json!({})).await;
    assert_eq!(
        answers,
        json!({ "elicitation": "decline", "sampling": "error", "roots": [], "secret": [], "token": null })
    );
    assert!(
        matches!(
            &events[..],
            [
                Event::Log {
                    level: LogLevel::Warn,
                    ..
                },
                Event::Progress {
                    done: 1.0,
                    total: Some(2.0),
                    ..
                }
            ]
        ),
        "{events:?}"
    );
}

#[tokio::test]
async fn each_part_of_an_mcp_result_reaches_the_caller() {
    let bay = Bay::new();
    let host = bay
        .plugin("answer", "hyper-mcp-v2", "{name: answer, export: answer}")
        .host()
        .await;
    let answer =
        async |result: Value| output_of(&host, "answer", json!({ "result": result })).await;
    let text = |text: &str| json!({ "type": "text", "text": text, "data": null, "mimeType": null });

    let output = answer(json!({ "content": [
        text("first"),
        { "type": "image", "data": "AQID", "mimeType": "image/png" },
        text("second"),
        { "type": "resource", "resource": { "uri": "note:1", "text": "a note" } },
        { "type": "resource_link", "uri": "note:2", "name": "another" },
    ] }));
    let output = output.await.unwrap();
    let mut note = Media::new("text/plain", b"a note".to_vec());
    note.uri = Some("note:1".to_owned());
    assert_eq!(output.data, "first");
    assert_eq!(output.messages, ["second", "note:2"]);
    assert_eq!(output.media, [Media::new("image/png", vec![1, 2, 3]), note]);

    let structured = json!({ "content": [text(r#"{ "n": 1 }"#), text("a remark")], "structuredContent": { "n": 1 } });
    let output = answer(structured).await.unwrap();
    assert_eq!(
        (output.data, output.messages),
        (json!({ "n": 1 }), vec!["a remark".to_owned()])
    );

    for malformed in [
        json!(7),
        json!({ "content": [{}] }),
        json!({ "content": [{ "data": "?" }] }),
    ] {
        assert_eq!(
            answer(malformed).await.unwrap_err().code,
            ErrorCode::InvalidOutput
        );
    }
}

#[tokio::test]
async fn a_module_that_misuses_the_imports_gets_an_error() {
    let bay = Bay::new();
    let module = r#"
        (module
          (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
          (import "extism:host/env" "store_u8" (func $store (param i64 i32)))
          (import "extism:host/env" "output_set" (func $output (param i64 i64)))
          (import "extism:host/env" "error_set" (func $error (param i64)))
          (import "extism:host/env" "log_info" (func $log (param i64)))
          (global $starts (mut i32) (i32.const 48))
          (func $byte (param i32) (result i64) (local $block i64)
            (call $store (local.tee $block (call $alloc (i64.const 1))) (local.get 0))
            (local.get $block))
          (func (export "_initialize") (global.set $starts (i32.add (global.get $starts) (i32.const 1))))
          (func (export "starts") (call $output (call $byte (global.get $starts)) (i64.const 1)))
          (func (export "code") (result i32) (i32.const 7))
          (func (export "far_output") (call $output (i64.const -1) (i64.const -1)))
          (func (export "false_handle") (call $log (i64.const 12345)))
          (func (export "last_words") (call $error (call $byte (i32.const 33))) unreachable))"#;
    add_text(&bay, "m", "instance: kept", module);
    let host = bay.host().await;

    for _ in 0..2 {
        assert_eq!(call(&host, "m_starts", json!({})).await, Ok(json!(1)));
    }
    for (tool, words) in [
        ("m_code", "code 7"),
        ("m_far_output", "outside the memory"),
        ("m_false_handle", "no block's handle"),
        ("m_last_words", ": !"),
    ] {
        let error = call(&host, tool, json!({})).await.unwrap_err();
        assert!(error.message.contains(words), "{tool}: {error}");
    }
}

#[tokio::test]
async fn what_cannot_run_is_refused_with_the_reason() {
    let bay = Bay::new();
    let extism_with =
        |rest: &str| format!(r#"(module (import "extism:host/env" "reset" (func)) {rest})"#);
    let function = r#"(func (export "run"))"#;
    let act = r#"(component (instance $tools) (export "act:tools/tool-provider@0.2.0" (instance $tools)))"#;
    let custom = extism_with(&format!(
        r#"(import "extism:host/user" "query" (func)) {function}"#
    ));
    let cases = [
        (
            "act",
            "",
            act.to_owned(),
            "ACT component, which needs the async calls of WASI 0.3",
        ),
        (
            "custom",
            "",
            custom,
            "`query`, a function that another program adds to Extism",
        ),
        (
            "empty",
            "",
            extism_with(""),
            "no function that can be a tool",
        ),
        (
            "flags",
            "args: [x]",
            extism_with(function),
            "only a WASI command takes `args`",
        ),
    ];
    for (name, keys, text, _) in &cases {
        add_text(&bay, name, keys, text);
    }
    let host = bay.host().await;
    let checked = bay.run(&["check"]).exits(1);
    for (name, _, _, reason) in cases {
        assert_eq!(host.tool(name).unwrap().status, Status::Broken, "{name}");
        assert!(
            format!("{}{}", checked.stdout, checked.stderr).contains(reason),
            "{checked:#?}"
        );
    }
}

#[test]
fn inspect_names_the_kind_and_drafts_a_manifest_that_works() {
    for (guest, kind, add) in [
        ("extism-probe", "extism", "extism_probe_run_add"),
        ("hyper-mcp-v1", "hyper-mcp", "hyper_mcp_v1_add"),
    ] {
        let bay = Bay::new();
        let file = component(guest);
        let inspect = |flag: &str| bay.run(&["inspect", file.to_str().unwrap(), flag]).exits(0);
        let report = inspect("--json").json();
        assert_eq!(report["kind"], kind);
        let keys = report["mayAskFor"].to_string();
        assert!(
            keys.contains("capabilities.http") && keys.contains(r#""config""#),
            "{keys}"
        );

        bay.plugin(guest, guest, &inspect("--manifest").stdout);
        let called = bay.run(&["call", add, r#"{"a": 2, "b": 3.5}"#]).exits(0);
        assert!(called.stdout.contains("5.5"), "{called:#?}");
    }
}
