//! The slips that are repaired, the ones that are not, and who sees the result.

use serde_json::{Value, json};
use toolbay::{Call, ErrorCode, Host};

use super::{echo_host, received, refusal};
use crate::support::{Bay, call};

fn search() -> Value {
    let filter = json!({ "type": "object", "properties": { "open": { "type": "boolean" } } });
    let properties = json!({
        "query": { "type": "string" },
        "tags": { "type": "array", "items": { "type": "string" } },
        "filters": { "type": "array", "items": filter },
        "count": { "type": "integer" },
        "order": { "enum": ["new", "old"] },
        "note": { "type": ["string", "null"] },
    });
    json!({ "input_schema": { "properties": properties, "additionalProperties": false } })
}

fn from_workflow(mut arguments: Value) -> Value {
    for key in ["toolCallId", "sessionId", "action", "chatInput"] {
        arguments[key] = "from the workflow".into();
    }
    arguments
}

fn last_logged_call(bay: &Bay, host: &Host) -> Value {
    host.flush().unwrap();
    let entries = bay.run(&["log", "--json"]).exits(0).json();
    let mut entries = entries.as_array().unwrap().iter();
    entries
        .rfind(|entry| entry["action"] == "call")
        .unwrap()
        .clone()
}

#[tokio::test]
async fn a_slip_with_one_reading_is_repaired() {
    let (_bay, host) = echo_host(search(), "").await;
    for (sent, meant) in [
        (json!({ "tags": r#"["a"]"# }), json!({ "tags": ["a"] })),
        (json!({ "count": "2.0" }), json!({ "count": 2 })),
        (
            json!({ "filters": r#"["{\"open\": \"true\"}"]"# }),
            json!({ "filters": [{ "open": true }] }),
        ),
        (
            json!({ "query": null, "count": "", "order": "" }),
            json!({}),
        ),
        (json!(null), json!({})),
        // These three are valid as they are, beside one that is not.
        (
            json!({ "query": "", "note": null, "tags": ["1"], "count": "1" }),
            json!({ "query": "", "note": null, "tags": ["1"], "count": 1 }),
        ),
    ] {
        assert_eq!(received(&host, sent).await, meant);
    }
}

#[tokio::test]
async fn an_error_names_only_what_repair_could_not_mend() {
    let (_bay, host) = echo_host(search(), "").await;
    assert_eq!(
        refusal(&host, "echo", json!({ "count": "1", "tags": "a" })).await,
        r#"invalid arguments for `echo`: /tags: "a" is not of type "array""#
    );
    let message = refusal(&host, "echo", from_workflow(json!({ "qeury": "a" }))).await;
    assert!(message.ends_with("did you mean `query`?"), "{message}");
    assert!(!message.contains("toolCallId"), "{message}");
}

#[tokio::test]
async fn a_repaired_call_gets_the_defaults_of_a_correct_one() {
    let paging =
        json!({ "type": "object", "default": {}, "properties": { "size": { "default": 9 } } });
    let properties = json!({ "count": { "type": "integer", "default": 5 }, "paging": paging });
    let schema = json!({ "properties": properties });
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    for sent in [json!({}), json!({ "count": null }), json!({ "count": "5" })] {
        assert_eq!(
            received(&host, sent).await,
            json!({ "count": 5, "paging": {} })
        );
    }
    assert_eq!(
        received(&host, json!({ "paging": "{}" })).await,
        json!({ "count": 5, "paging": { "size": 9 } })
    );
}

#[tokio::test]
async fn a_workflows_keys_are_dropped_and_noted_in_the_log() {
    let (bay, host) = echo_host(search(), "repair: { drop_keys: [traceId] }").await;
    let query = json!({ "query": "a" });
    let workflow_keys = json!(["toolCallId", "sessionId", "action", "chatInput"]);
    assert_eq!(received(&host, from_workflow(query.clone())).await, query);
    assert_eq!(last_logged_call(&bay, &host)["droppedKeys"], workflow_keys);

    assert_eq!(
        received(&host, json!({ "query": "a", "traceId": 1 })).await,
        query
    );
    assert_eq!(
        last_logged_call(&bay, &host)["droppedKeys"],
        json!(["traceId"])
    );

    let carrier = from_workflow(json!({ "name": "echo", "arguments": { "count": "1" } }));
    assert_eq!(
        call(&host, "call_tool", carrier).await,
        Ok(json!({ "count": 1 }))
    );
    assert_eq!(last_logged_call(&bay, &host)["droppedKeys"], workflow_keys);
    let search = from_workflow(json!({ "query": "repeat", "limit": "1" }));
    let found = call(&host, "search_tools", search).await.unwrap();
    assert_eq!(found["tools"][0]["name"], "echo");

    // Without `toolCallId`, this is more likely a model's mistake.
    let message = refusal(&host, "echo", json!({ "action": "delete" })).await;
    assert!(
        message.contains("the keys are `query`, `tags`"),
        "{message}"
    );
}

#[tokio::test]
async fn an_open_schema_gets_a_workflows_keys() {
    let (_bay, host) = echo_host(json!({}), "").await;
    let sent = from_workflow(json!({}));
    assert_eq!(received(&host, sent.clone()).await, sent);
}

#[tokio::test]
async fn the_operator_can_turn_repair_off() {
    let (_bay, host) = echo_host(search(), "repair: { enabled: false }").await;
    for (tool, sent, cause) in [
        ("echo", json!({ "count": "1" }), "/count"),
        ("echo", json!({ "query": null }), "/query"),
        ("echo", from_workflow(json!({})), "toolCallId"),
        (
            "search_tools",
            json!({ "query": "a", "limit": "1" }),
            "/limit",
        ),
    ] {
        let message = refusal(&host, tool, sent).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn approval_keys_and_the_log_see_what_runs() {
    let mut keys = search();
    keys["requires_approval"] = true.into();
    let (bay, host) = echo_host(keys, "log: { payloads: true }").await;
    let meant = json!({ "tags": ["a"] });
    let sloppy = from_workflow(json!({ "tags": r#"["a"]"#, "count": null }));
    let keyed = async |arguments: &Value| {
        let call = Call::new("echo", arguments.clone()).idempotency_key("key");
        host.call(call).await.outcome.map(|output| output.data)
    };

    let waiting = keyed(&sloppy).await.unwrap_err().details.unwrap();
    let approval = host.approve(waiting["approvalId"].as_str().unwrap());
    assert_eq!(approval.unwrap().arguments, meant);
    assert_eq!(keyed(&meant).await, Ok(meant.clone()));
    // The approval is spent, so only the key can give this result.
    assert_eq!(keyed(&sloppy).await, Ok(meant.clone()));
    assert_eq!(last_logged_call(&bay, &host)["arguments"], meant);
}

#[tokio::test]
async fn json_in_a_long_string_is_repaired_within_the_memory_budget() {
    let tags = json!(vec!["a"; 100_000]);
    let sent = json!({ "tags": tags.to_string() });
    let (_bay, host) = echo_host(search(), "").await;
    assert!(received(&host, sent.clone()).await["tags"] == tags);

    let (_bay, host) = echo_host(search(), "host: { buffers: 32MiB }").await;
    let error = call(&host, "echo", sent).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::ResourceLimit, "{error}");
    assert!(error.message.starts_with("the call is refused"), "{error}");
}

#[tokio::test]
async fn a_failed_choice_lists_the_choices() {
    let size = json!({ "anyOf": [{ "enum": ["all"] }, { "type": "integer", "minimum": 1 }] });
    let schema = json!({ "properties": { "size": size } });
    let (bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    let message = refusal(&host, "echo", json!({ "size": "some" })).await;
    assert!(
        message.ends_with(r#"the choices are "all", integer (minimum 1)"#),
        "{message}"
    );

    bay.plugin("types", "types", "name: types");
    host.reload();
    let shape = |shape| json!({ "value": shape });
    let variant = "types_echo_variant";
    let message = refusal(&host, variant, shape(json!({ "tag": "square" }))).await;
    let choices = r#"the choices are {"tag": "point"}, {"tag": "circle"}, {"tag": "named-box"}"#;
    assert!(message.ends_with(choices), "{message}");
    let message = refusal(
        &host,
        variant,
        shape(json!({ "tag": "circle", "value": "wide" })),
    )
    .await;
    assert!(
        message.ends_with(r#"/value/value: "wide" is not of type "number""#),
        "{message}"
    );
    let repaired = call(
        &host,
        variant,
        shape(json!(r#"{"tag": "circle", "value": "2"}"#)),
    )
    .await;
    assert_eq!(repaired, Ok(json!({ "tag": "circle", "value": 2 })));
}
