//! A call through the library, from its arguments to its result.

use std::time::Duration;

use serde_json::{Value, json};
use toolbay::{Call, CancellationToken, ErrorCode, Event, Host, NativeTool, Status, ToolFilter};

use crate::support::{Bay, call, eventually};

async fn probe(extra: &str) -> (Bay, Host) {
    let bay = Bay::new();
    bay.bundled("add")
        .plugin("probe", "probe", &format!("name: probe\n{extra}"));
    let host = bay.host().await;
    (bay, host)
}

#[tokio::test]
async fn the_result_object_has_its_exact_form() {
    let (_bay, host) = probe("").await;
    let result = host
        .call(Call::new("add", json!({ "a": 2, "b": 3 })).id("1"))
        .await;
    let expected = r#"{"toolCallId":"1","toolName":"add","ok":true,"output":5}"#;
    assert_eq!(serde_json::to_string(&result).unwrap(), expected);

    let rich =
        json!({ "value": null, "messages": ["hi"], "mime_type": "text/plain", "content": "abc" });
    let result = json!(host.call(Call::new("probe_rich", rich).id("2")).await);
    let content = json!([{ "mimeType": "text/plain", "data": "YWJj" }]);
    assert_eq!(
        result,
        json!({ "toolCallId": "2", "toolName": "probe_rich", "ok": true, "output": null, "messages": ["hi"], "content": content })
    );
}

#[tokio::test]
async fn mistakes_are_named_so_that_a_model_can_mend_them() {
    let (_bay, host) = probe("").await;
    let unknown = call(&host, "ad", json!({})).await.unwrap_err();
    assert_eq!(
        (unknown.code, &unknown.details.unwrap()["suggestions"]),
        (ErrorCode::ToolNotFound, &json!(["add"]))
    );

    let empty = call(&host, "add", json!({})).await.unwrap_err();
    assert_eq!(empty.code, ErrorCode::InvalidArguments);
    assert!(
        empty.message.contains("/a: ") && empty.message.contains("/b: "),
        "{empty}"
    );

    for arguments in [
        json!("{not json"),
        json!([1]),
        json!({ "a": "x".repeat(5 << 20), "b": 1 }),
    ] {
        let error = call(&host, "add", arguments).await.unwrap_err();
        assert!(
            error.code == ErrorCode::InvalidArguments && error.message.len() < 300,
            "{error}"
        );
    }
    assert_eq!(
        call(&host, "add", json!(r#"{"a":1,"b":1.5}"#)).await,
        Ok(json!(2.5))
    );
}

#[tokio::test]
async fn schemas_fill_defaults_and_hold_the_output() {
    let (_bay, host) = probe(
        "tools:
  - name: echo
    input_schema: { properties: { n: { type: integer, default: 7 } } }
    output_schema: { properties: { n: { maximum: 10 } } }",
    )
    .await;
    assert_eq!(
        call(&host, "echo", Value::Null).await,
        Ok(json!({ "n": 7 }))
    );
    assert_eq!(
        call(&host, "echo", json!({ "n": 2.0 }))
            .await
            .unwrap()
            .to_string(),
        r#"{"n":2}"#
    );
    assert_eq!(
        call(&host, "echo", json!({ "n": 11 }))
            .await
            .unwrap_err()
            .code,
        ErrorCode::InvalidOutput
    );
}

#[tokio::test]
async fn a_misbehaving_guest_gets_its_result_and_the_next_call_works() {
    let (_bay, host) = probe("limits: { memory: 32MiB, output: 1MiB }").await;
    for (tool, arguments, code, words) in [
        ("spin", json!({}), ErrorCode::Timeout, "within 100ms"),
        (
            "sleep",
            json!({ "ms": 600_000 }),
            ErrorCode::Timeout,
            "within 100ms",
        ),
        (
            "allocate",
            json!({}),
            ErrorCode::ResourceLimit,
            "`memory` limit of 32MiB",
        ),
        (
            "output",
            json!({ "bytes": 2 << 20 }),
            ErrorCode::ResourceLimit,
            "`output` limit of 1MiB",
        ),
        (
            "handles",
            json!({}),
            ErrorCode::ResourceLimit,
            "`handles` limit",
        ),
        (
            "overflow",
            json!({}),
            ErrorCode::ToolExecutionFailed,
            "crashed",
        ),
        ("trap", json!({}), ErrorCode::ToolExecutionFailed, "crashed"),
        (
            "panic",
            json!({ "message": "no luck" }),
            ErrorCode::ToolExecutionFailed,
            "no luck",
        ),
        (
            "fail",
            json!({ "message": "no luck" }),
            ErrorCode::ToolExecutionFailed,
            "no luck",
        ),
        (
            "reject",
            json!({ "message": "not so" }),
            ErrorCode::InvalidArguments,
            "not so",
        ),
        (
            "exit",
            json!({ "code": 0 }),
            ErrorCode::ToolExecutionFailed,
            "exited",
        ),
        (
            "raw",
            json!({ "data": "{oops" }),
            ErrorCode::InvalidOutput,
            "not JSON",
        ),
    ] {
        let mut request = Call::new(format!("probe_{tool}"), arguments);
        if code == ErrorCode::Timeout {
            request = request.timeout(Duration::from_millis(100));
        }
        let error = host.call(request).await.outcome.unwrap_err();
        assert!(
            error.code == code && error.message.contains(words),
            "{tool}: {error}"
        );
        assert!(
            !error.message.contains("backtrace") && !error.message.contains(".rs"),
            "{tool}: {error}"
        );
        assert_eq!(
            call(&host, "probe_counter", json!({})).await,
            Ok(json!(1)),
            "after {tool}"
        );
    }
    let flood = json!({ "stdout": "noise", "stderr": "noise", "times": 20_000 });
    assert_eq!(
        call(&host, "probe_print", flood).await,
        Ok(json!("printed"))
    );
}

#[tokio::test]
async fn cancelling_or_dropping_a_call_stops_its_guest() {
    // With one call at a time, the next can start only once the last guest has really stopped.
    let (_bay, host) = probe("limits: { concurrency: 1, timeout: 5min }").await;
    let spin = |started: CancellationToken| {
        Call::new("probe_spin", json!({})).on_event(move |_| started.cancel())
    };

    let token = CancellationToken::new();
    let cancelled = host.call(spin(token.clone()).cancel_on(token)).await;
    assert_eq!(cancelled.outcome.unwrap_err().code, ErrorCode::Aborted);

    let token = CancellationToken::new();
    assert!(
        token
            .run_until_cancelled(host.call(spin(token.clone())))
            .await
            .is_none()
    );

    let next = host
        .call(Call::new("probe_counter", json!({})).timeout(Duration::from_secs(60)))
        .await;
    assert_eq!(next.outcome.unwrap().data, 1);
    assert_eq!(host.tool("probe_spin").unwrap().stats.error_count, 2);
}

#[tokio::test]
async fn a_guest_has_context_logs_and_progress() {
    let (_bay, host) = probe("config: { project: demo, size: 1 }").await;
    host.configure("probe", json!({ "size": 2 }).as_object().unwrap().clone())
        .unwrap();
    let context = host
        .call(Call::new("probe_context", json!({})).id("c"))
        .await
        .outcome
        .unwrap()
        .data;
    assert_eq!(
        (&context["callId"], &context["principal"]),
        (&json!("c"), &json!("operator"))
    );
    assert_eq!(context["config"], json!({ "project": "demo", "size": 2 }));

    let (sender, events) = std::sync::mpsc::channel();
    for (tool, arguments) in [
        ("probe_log", json!({ "message": "hello" })),
        ("probe_progress", json!({ "steps": 1 })),
    ] {
        let sender = sender.clone();
        host.call(Call::new(tool, arguments).on_event(move |event| sender.send(event).unwrap()))
            .await
            .outcome
            .unwrap();
    }
    let events: Vec<Event> = events.try_iter().collect();
    assert!(
        matches!(&events[..], [Event::Log { message, .. }, Event::Progress { done: 1.0, total: Some(1.0), .. }] if message == "hello"),
        "{events:?}"
    );
}

fn shout() -> NativeTool {
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    NativeTool::new(
        "shout",
        "Raise a text's voice.",
        schema,
        async |arguments: Value| match arguments["text"].as_str().unwrap_or_default() {
            "panic" => panic!("as asked"),
            "wait" => std::future::pending().await,
            "" => Err("nothing to shout".into()),
            text => Ok(json!(text.to_uppercase())),
        },
    )
}

#[tokio::test]
async fn native_tools_run_under_the_same_executor() {
    let (_bay, host) = probe("").await;
    host.register(shout().tag("text")).unwrap();
    assert!(
        host.register(shout())
            .unwrap_err()
            .to_string()
            .contains("taken")
    );

    assert_eq!(
        call(&host, "shout", json!({ "text": "hi" })).await,
        Ok(json!("HI"))
    );
    for (text, code) in [
        (json!(1), ErrorCode::InvalidArguments),
        (json!(""), ErrorCode::ToolExecutionFailed),
        (json!("panic"), ErrorCode::ToolExecutionFailed),
        (json!("wait"), ErrorCode::Timeout),
    ] {
        let patience = Duration::from_millis(if code == ErrorCode::Timeout {
            20
        } else {
            30_000
        });
        let result = host
            .call(Call::new("shout", json!({ "text": text })).timeout(patience))
            .await;
        assert_eq!(result.outcome.unwrap_err().code, code, "{text}");
    }
    let listed = host.list(&ToolFilter::all().tag("text")).unwrap();
    assert_eq!(
        (
            listed.len(),
            listed[0].stats.call_count,
            listed[0].stats.error_count
        ),
        (1, 5, 4)
    );

    host.unregister("shout").unwrap();
    assert_eq!(
        call(&host, "shout", json!({})).await.unwrap_err().code,
        ErrorCode::ToolNotFound
    );
}

#[tokio::test]
async fn switches_reach_other_hosts_and_outlive_them() {
    let (bay, host) = probe("").await;
    let other = bay.host().await;
    host.disable("probe").unwrap();
    host.enable("probe_echo").unwrap();
    assert_eq!(
        call(&host, "probe_counter", json!({}))
            .await
            .unwrap_err()
            .code,
        ErrorCode::ToolDisabled
    );

    let enabled = |host: &Host| {
        Vec::from_iter(
            host.list(&ToolFilter::all().enabled())
                .unwrap()
                .into_iter()
                .map(|tool| tool.name),
        )
    };
    eventually("the other host follows", async || {
        enabled(&other) == ["add", "probe_echo"]
    })
    .await;
    drop((host, other));

    let host = bay.host().await;
    assert_eq!(enabled(&host), ["add", "probe_echo"]);
    host.reset("probe_counter").unwrap();
    assert_eq!(enabled(&host), ["add", "probe_counter", "probe_echo"]);
    host.reset("probe").unwrap();
    assert_eq!(host.tool("probe_trap").unwrap().status, Status::Ready);
}

#[tokio::test]
async fn config_is_held_to_its_schema() {
    let (_bay, host) =
        probe("config_schema: { properties: { size: { type: integer } }, required: [size] }").await;
    let configure = |size: Value| {
        host.configure(
            "probe",
            json!({ "size": size }).as_object().unwrap().clone(),
        )
    };
    let waiting = call(&host, "probe_counter", json!({})).await.unwrap_err();
    assert!(
        waiting.code == ErrorCode::ToolUnavailable
            && waiting.message.contains("toolbay configure probe"),
        "{waiting}"
    );

    assert!(
        configure(json!("big"))
            .unwrap_err()
            .to_string()
            .contains("/size")
    );
    configure(json!(3)).unwrap();
    assert_eq!(
        call(&host, "probe_context", json!({})).await.unwrap()["config"]["size"],
        3
    );
}

#[tokio::test]
async fn a_tool_that_is_switched_off_stops_the_calls_that_wait_for_their_turn() {
    let (_bay, host) = probe("limits: { concurrency: 1, timeout: 5min }").await;
    let (started, stop) = (CancellationToken::new(), CancellationToken::new());
    let signal = started.clone();
    let first = Call::new("probe_spin", json!({}))
        .on_event(move |_| signal.cancel())
        .cancel_on(stop.clone());
    let (_, waiting) = tokio::join!(host.call(first), async {
        started.cancelled().await;
        let switch_off = async {
            host.disable("probe").unwrap();
            stop.cancel();
        };
        tokio::join!(biased; call(&host, "probe_counter", json!({})), switch_off).0
    });
    assert_eq!(waiting.unwrap_err().code, ErrorCode::ToolDisabled);
}
