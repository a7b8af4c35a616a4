//! A plugin's keys: they last, they are its own, and they stay within the quota.

use std::fs;
use std::process::Stdio;

use serde_json::{Value, json};
use toolbay::{GrantOptions, Host, Status};

use crate::support::{Bay, Ran, call, eventually};

/// A manifest whose tools are the probe's, with `name` and `_` before each.
fn manifest(name: &str, quota: &str) -> String {
    let exports = ["get_key", "set_key", "list_keys", "count_up", "first_draft"];
    let mut tools = Vec::from(
        exports.map(|export| json!({ "name": format!("{name}_{export}"), "export": export })),
    );
    tools.push(json!({ "name": format!("{name}_peek"), "export": "set_key", "read_only": true }));
    json!({ "name": name, "capabilities": { "key_value": quota }, "tools": tools }).to_string()
}

async fn granted(bay: &Bay, names: &[&str]) -> Host {
    for name in names {
        bay.plugin(name, "probe", &manifest(name, "1KiB"));
    }
    let host = bay.host().await;
    for name in names {
        host.grant(name, &GrantOptions::new()).unwrap();
    }
    host
}

async fn value_of(host: &Host, plugin: &str) -> Value {
    call(host, &format!("{plugin}_get_key"), json!({ "key": "k" }))
        .await
        .unwrap()
}

#[test]
fn two_processes_that_each_add_a_thousand_end_at_two_thousand() {
    let bay = Bay::new();
    bay.plugin("a", "probe", &manifest("a", "1KiB"));
    bay.run(&["grant", "a", "--yes"]).exits(0);
    for swap in [false, true] {
        let key = format!("key={swap}-counter");
        let arguments = [
            "call",
            "a_count_up",
            &key,
            "times=1000",
            &format!("swap={swap}"),
        ];
        let processes = [(); 2].map(|()| {
            bay.command(&arguments)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap()
        });
        for process in processes {
            Ran::from(process.wait_with_output().unwrap()).exits(0);
        }
        assert_eq!(bay.run(&["call", "a_get_key", &key]).json()["output"], 2000);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_reach_neither_another_plugin_nor_one_that_takes_the_name() {
    let bay = Bay::new();
    let host = granted(&bay, &["a", "b"]).await;
    call(
        &host,
        "a_set_key",
        json!({ "key": "k", "value": "private" }),
    )
    .await
    .unwrap();
    assert_eq!(value_of(&host, "b").await, Value::Null);
    assert_eq!(
        call(&host, "b_list_keys", json!({})).await.unwrap(),
        json!([])
    );

    let move_plugin = async |from: &str, to: &str| {
        fs::remove_file(bay.path(&format!("manifests/{from}.yaml"))).unwrap();
        bay.plugin(to, "probe", &manifest("a", "1KiB"));
        let needs_grant = async || {
            host.tool("a_get_key")
                .is_ok_and(|tool| tool.status == Status::NeedsGrant)
        };
        eventually("the new manifest has the name", needs_grant).await;
        host.grant("a", &GrantOptions::new()).unwrap();
    };
    move_plugin("a", "impostor").await;
    assert_eq!(value_of(&host, "a").await, Value::Null);
    move_plugin("impostor", "a").await;
    assert_eq!(value_of(&host, "a").await, "private");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_quota_is_a_clear_error_and_a_larger_one_needs_a_grant() {
    let bay = Bay::new();
    let host = granted(&bay, &["a"]).await;
    let set = async |key: &str| {
        call(
            &host,
            "a_set_key",
            json!({ "key": key, "value": "x".repeat(600) }),
        )
        .await
    };
    set("first").await.unwrap();
    let message = set("second").await.unwrap_err().message;
    assert!(
        message.contains("quota of 1KiB is full") && message.contains("capabilities.key_value"),
        "{message}"
    );
    assert_eq!(
        call(&host, "a_list_keys", json!({})).await.unwrap(),
        json!(["first"])
    );

    bay.write("manifests/a.yaml", manifest("a", "2KiB"));
    host.reload();
    assert_eq!(host.tool("a_set_key").unwrap().status, Status::NeedsGrant);
    host.grant("a", &GrantOptions::new()).unwrap();
    set("second").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_stored_without_the_right_or_in_a_read_only_call() {
    let bay = Bay::new();
    bay.plugin("bare", "probe", "{ name: bare, export: set_key }");
    let host = granted(&bay, &["a"]).await;
    for (tool, cause) in [
        (
            "bare",
            "denied the key-value store: the manifest must ask for `capabilities.key_value`",
        ),
        (
            "a_peek",
            "denied a change to the key-value store, since the call is read-only",
        ),
    ] {
        let error = call(&host, tool, json!({ "key": "k", "value": 1 }))
            .await
            .unwrap_err();
        assert!(error.message.contains(cause), "{}", error.message);
    }
    assert_eq!(value_of(&host, "a").await, Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_draft_has_the_same_keys_and_each_bucket_its_own() {
    let bay = Bay::new();
    let host = granted(&bay, &["a"]).await;
    for (bucket, seen_by_sdk) in [("other", Value::Null), ("", json!(5))] {
        let seen = call(&host, "a_first_draft", json!({ "bucket": bucket })).await;
        let expected = json!({ "sum": 5, "entries": [["a", b"5"], null], "exists": [true, false], "keys": ["a"] });
        assert_eq!(seen.unwrap(), expected);
        assert_eq!(
            call(&host, "a_get_key", json!({ "key": "a" }))
                .await
                .unwrap(),
            seen_by_sdk
        );
    }
}
