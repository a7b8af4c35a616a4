//! The JSON-RPC batches of revision 2025-03-26.

use serde_json::{Value, json};

use super::client::{Client, Mode, Response, http, initialize};
use super::{
    HTTP, PRINCIPALS, STDIO, assert_answers, bay, code, connect, connect_with_forms, text,
};
use crate::support::Bay;

fn call(id: impl Into<Value>, name: &str, arguments: Value) -> Value {
    let params = json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": 1 } });
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": params })
}

fn ping(id: usize) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "ping" })
}

fn notification() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/roots/list_changed" })
}

/// The next array that the server sends, sorted by id.
fn replies(client: &mut Client) -> Vec<Value> {
    let mut replies: Vec<Value> = serde_json::from_value(client.take(Value::is_array)).unwrap();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    replies
}

#[test]
fn a_batch_gets_one_array_with_a_reply_to_each_request() {
    for mode in [STDIO, HTTP] {
        let bay = bay();
        let mut client = connect(&bay, mode);
        client.write_raw(&json!([
            call(101, "sleep", json!({ "ms": 50 })),
            notification(),
            call(102, "add", json!({ "a": 2, "b": 3 })),
            { "id": 103, "method": "ping" },
            7,
            ping(104),
        ]));
        let replies = replies(&mut client);
        let ids: Value = replies.iter().map(|reply| reply["id"].clone()).collect();
        assert_eq!(ids, json!([null, 101, 102, 103, 104]), "{mode:?}");
        assert_eq!(replies[0]["error"]["code"], -32600);
        assert_eq!(text(&replies[1]["result"]), "50");
        assert_eq!(text(&replies[2]["result"]), "5");
        assert_eq!(replies[3]["error"]["code"], -32600);
        assert_eq!(replies[4]["result"], json!({}));
    }
}

#[test]
fn a_batch_that_is_empty_or_too_long_or_initializes_is_refused_whole() {
    for mode in [STDIO, HTTP] {
        let bay = bay();
        let mut client = connect(&bay, mode);
        for (batch, cause) in [
            (json!([]), "has 0 messages"),
            (
                (100..165).map(ping).collect(),
                "has 65 messages: send from 1 to 64",
            ),
            (json!([ping(100), initialize(&json!({}))]), "send it alone"),
        ] {
            client.write_raw(&batch);
            let refusal = client.take(|message| message.get("method").is_none());
            assert_eq!(refusal["error"]["code"], -32600, "{refusal}");
            assert!(refusal.to_string().contains(cause), "{refusal}");
        }
        client.write_raw(&(100..164).map(ping).collect());
        assert_eq!(replies(&mut client).len(), 64);
    }
}

#[test]
fn a_batch_does_not_wait_for_a_request_that_was_cancelled() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    client.write_raw(&json!([notification()]));
    let sleep = call(101, "sleep", json!({ "ms": 250_000 }));
    client.write_raw(&json!([sleep, ping(101), ping(102)]));
    client.heard("notifications/progress");
    client.cancel(101);

    let replies = replies(&mut client);
    assert_eq!(replies.len(), 2, "{replies:?}");
    assert!(
        replies[0]
            .to_string()
            .contains("a request with this id is running")
    );
    assert_eq!(replies[1]["id"], 102);
    assert_answers(&mut client);
}

#[test]
fn replies_on_stdio_do_not_pile_up_behind_a_slow_call() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    let mut batch = vec![call(100, "sleep", json!({ "ms": 250_000 }))];
    batch.extend((101..121).map(|id| call(id, "output", json!({ "bytes": 900_000 }))));
    client.write_raw(&batch.into());
    let early = replies(&mut client);
    assert!(early.iter().all(|reply| reply["id"] != 100));
}

#[test]
fn over_http_the_status_of_a_batch_is_that_of_a_single_message() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    let status = |client: &Client, batch: Value| {
        let sent = http(
            &client.server.address,
            "POST",
            &client.headers,
            &batch.to_string(),
        );
        Response::read(sent).status()
    };
    assert_eq!(status(&client, json!([notification()])), 202);
    assert_eq!(status(&client, json!([])), 400);
    client.header("mcp-session-id", "dead");
    assert_eq!(status(&client, json!([ping(1)])), 404);
}

#[test]
fn over_http_each_call_of_a_batch_has_its_own_key_and_asks_no_question() {
    let bay = bay();
    let mut client = connect_with_forms(&bay, HTTP, "owner");
    client.header("idempotency-key", "once");
    client.write_raw(&json!([
        call(1, "add", json!({ "a": 1, "b": 1 })),
        call(2, "add", json!({ "a": 2, "b": 2 })),
        call(3, "guarded", json!({})),
    ]));
    let replies = replies(&mut client);
    assert_eq!(text(&replies[0]["result"]), "2");
    assert_eq!(text(&replies[1]["result"]), "4");
    assert_eq!(code(&replies[2]["result"]), "APPROVAL_REQUIRED");
}

/// A client of a host whose memory budget has room to write out one large reply at a time.
fn connect_with_little_memory(bay: &Bay, mode: Mode) -> Client {
    bay.operator(&format!("{PRINCIPALS}host: {{ buffers: 16MiB }}"));
    connect(bay, mode)
}

#[test]
fn each_large_reply_of_a_batch_gives_its_memory_back_for_the_next() {
    for mode in [STDIO, HTTP] {
        let bay = bay();
        let mut client = connect_with_little_memory(&bay, mode);
        let large = |id| call(id, "output", json!({ "bytes": 1_000_000 }));
        client.write_raw(&json!([large(101), large(102)]));
        let replies = replies(&mut client);
        let lengths: Vec<usize> = replies
            .iter()
            .map(|reply| text(&reply["result"]).len())
            .collect();
        assert_eq!(lengths, [1_000_000; 2], "{mode:?}");
    }
}

#[test]
fn the_messages_of_a_batch_are_charged_to_the_memory_budget_together() {
    let filler = json!({ "items": vec![0; 10_000] });
    for mode in [STDIO, HTTP] {
        let bay = bay();
        let mut client = connect_with_little_memory(&bay, mode);
        let mut heavy_notification = notification();
        heavy_notification["params"] = json!({ "_meta": filler });
        let mut heavy_ping = ping(101);
        heavy_ping["params"] = json!({ "_meta": filler });

        client.write_raw(&json!([heavy_ping]));
        assert_eq!(replies(&mut client)[0]["result"], json!({}), "{mode:?}");

        let mut batch = vec![heavy_notification; 40];
        batch.push(heavy_ping);
        client.write_raw(&batch.into());
        let refusal = client.take(|message| message.get("method").is_none());
        assert!(refusal.to_string().contains("`host.buffers`"), "{refusal}");
        assert_answers(&mut client);
    }
}
