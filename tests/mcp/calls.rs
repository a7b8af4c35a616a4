//! What a call sends back, and how it is cancelled, repeated or refused.

use serde_json::{Value, json};

use super::client::{Client, Mode};
use super::{
    HTTP, PRINCIPALS, assert_answers, bay, code, connect, start, text, wait_for_log_entry,
};

on_every_transport_and_era!(
    output_comes_as_text_structure_and_media,
    failures_start_with_their_code,
    progress_and_logs_come_before_the_reply,
    cancelling_stops_the_guest,
    disconnecting_stops_the_guest,
    calls_with_one_idempotency_key_run_once,
    overload_is_answered_with_busy,
);

fn output_comes_as_text_structure_and_media(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    for (tool, value, as_text, structured) in [
        (
            "identity",
            json!("plain"),
            "plain",
            json!({ "result": "plain" }),
        ),
        (
            "identity",
            json!([1, null]),
            "[1,null]",
            json!({ "result": [1, null] }),
        ),
        (
            "identity",
            json!({ "a": u64::MAX }),
            r#"{"a":18446744073709551615}"#,
            json!({ "a": u64::MAX }),
        ),
        ("counted", json!(7), "7", json!({ "result": 7 })),
    ] {
        let result = client.call(tool, json!({ "value": value }));
        assert_eq!(
            (text(&result), &result["structuredContent"]),
            (as_text, &structured)
        );
    }

    let resource = |resource| json!({ "type": "resource", "resource": resource });
    for (mime_type, content, uri, block) in [
        (
            "image/png",
            "abc",
            "",
            json!({ "type": "image", "data": "YWJj", "mimeType": "image/png" }),
        ),
        (
            "audio/wav",
            "abc",
            "",
            json!({ "type": "audio", "data": "YWJj", "mimeType": "audio/wav" }),
        ),
        (
            "text/csv",
            "a,b",
            "x:y",
            resource(json!({ "uri": "x:y", "mimeType": "text/csv", "text": "a,b" })),
        ),
        (
            "a/b",
            "\0",
            "no uri",
            resource(json!({ "uri": "toolbay:media/0", "mimeType": "a/b", "blob": "AA==" })),
        ),
    ] {
        let arguments = json!({ "value": 1, "messages": ["note"], "mime_type": mime_type, "content": content, "uri": uri });
        let expected =
            json!([{ "type": "text", "text": "1" }, { "type": "text", "text": "note" }, block]);
        assert_eq!(client.call("rich", arguments)["content"], expected);
    }
}

fn failures_start_with_their_code(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    let invalid = client.call("add", json!({}));
    assert_eq!(code(&invalid), "INVALID_ARGUMENTS");
    assert_eq!(
        invalid["_meta"]["toolbay/error"]["details"]["violations"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(invalid.get("structuredContent"), None);
    assert_eq!(
        code(&client.call("fail", json!({ "message": "no" }))),
        "TOOL_EXECUTION_FAILED"
    );
    assert_eq!(
        code(&client.call("counted", json!({ "value": "seven" }))),
        "INVALID_OUTPUT"
    );

    let unknown = &client.call("ad", json!({}))["error"];
    assert_eq!(
        (&unknown["code"], &unknown["data"]["suggestions"]),
        (&json!(-32602), &json!(["add"]))
    );
    assert_eq!(
        code(&client.call("call_tool", json!({ "name": "ad" }))),
        "TOOL_NOT_FOUND"
    );
}

fn progress_and_logs_come_before_the_reply(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    client.call("progress", json!({ "steps": 2 }));
    let params =
        json!({ "name": "progress", "arguments": { "steps": 2 }, "_meta": { "progressToken": 9 } });
    client.request("tools/call", params);
    let heard: Vec<Value> = client
        .unread
        .drain(..)
        .map(|mut notice| notice["params"].take())
        .collect();
    let step = |n: f64| json!({ "progressToken": 9, "progress": n, "total": 2.0, "message": format!("step {n}") });
    assert_eq!(heard, [step(1.0), step(2.0)]);

    let log = |client: &mut Client, level: &str, meta: &Value| -> Vec<Value> {
        let arguments = json!({ "message": "hello", "level": level });
        client.request(
            "tools/call",
            json!({ "name": "log", "arguments": arguments, "_meta": meta }),
        );
        client
            .unread
            .drain(..)
            .map(|mut notice| notice["params"].take())
            .collect()
    };
    let mut meta = json!({});
    assert_eq!(
        log(&mut client, "info", &meta).len(),
        usize::from(mode.has_session())
    );
    if mode.has_session() {
        client.request("logging/setLevel", json!({ "level": "warning" }));
    } else {
        meta["io.modelcontextprotocol/logLevel"] = "warning".into();
    }
    assert!(log(&mut client, "info", &meta).is_empty());
    assert_eq!(
        log(&mut client, "warn", &meta),
        [json!({ "level": "warning", "logger": "log", "data": "hello" })]
    );
}

fn cancelling_stops_the_guest(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    let id = start(&mut client, "spin");
    client.cancel(id);
    wait_for_log_entry(&bay, &["ABORTED"]);
    assert_answers(&mut client);
    assert!(
        client.unread.is_empty(),
        "a cancelled request has no reply: {:?}",
        client.unread
    );
}

fn disconnecting_stops_the_guest(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    start(&mut client, "sleep");
    client.disconnect();
    wait_for_log_entry(&bay, &["ABORTED"]);
    if mode.is_http {
        assert_answers(&mut client);
    } else {
        assert!(client.server.process.wait().unwrap().success());
    }
}

fn calls_with_one_idempotency_key_run_once(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    let traceparent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    let params = json!({ "name": "context", "_meta": { "idempotencyKey": "once", "traceparent": traceparent } });
    let ids: Vec<u64> = (0..20)
        .map(|_| client.send("tools/call", params.clone()))
        .collect();
    let mut runs: Vec<Value> = ids
        .iter()
        .map(|&id| client.reply(id)["result"]["structuredContent"].take())
        .collect();
    runs.dedup();
    assert_eq!(runs.len(), 1, "{runs:?}");
    assert_ne!(
        client.call("context", json!({}))["structuredContent"]["callId"],
        runs[0]["callId"]
    );
    wait_for_log_entry(&bay, &[&traceparent]);

    let numbered = json!({ "name": "context", "_meta": { "idempotencyKey": 1 } });
    assert_eq!(
        client.request("tools/call", numbered)["error"]["message"],
        "`_meta.idempotencyKey` must be text"
    );
}

#[test]
fn http_headers_carry_an_idempotency_key_and_a_traceparent() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    let traceparent = format!("00-{}-{}-01", "12".repeat(16), "34".repeat(8));
    client.header("idempotency-key", "once");
    client.header("traceparent", &traceparent);
    assert_answers(&mut client);
    assert_eq!(
        code(&client.call("add", json!({ "a": 1, "b": 1 }))),
        "IDEMPOTENCY_CONFLICT"
    );
    wait_for_log_entry(&bay, &[&traceparent]);
}

fn overload_is_answered_with_busy(mode: Mode) {
    let bay = bay();
    bay.operator(&format!("{PRINCIPALS}host: {{ calls: 1, queue: 2 }}"));
    let mut client = connect(&bay, mode);
    start(&mut client, "sleep");
    for _ in 0..100 {
        client.send(
            "tools/call",
            json!({ "name": "sleep", "arguments": { "ms": 250_000 } }),
        );
    }
    for _ in 0..98 {
        assert_eq!(code(&client.take(|_| true)["result"]), "BUSY");
    }
    assert!(client.tool_names().contains(&"add".to_owned()));
}
