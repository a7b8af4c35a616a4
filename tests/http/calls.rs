//! Calls: their statuses, arrays, approval, idempotency and cancellation.

use serde_json::{Value, json};

use super::client::{Client, each};
use super::server::{PROBE, Server, team};
use crate::support::wait_until;

const SPIN_ABORTED: &str = r#"calls_total{tool="spin",outcome="ABORTED"}"#;

#[test]
fn each_outcome_has_its_status() {
    let bay = team("");
    let tools = "
  - { name: small, export: output, limits: { output: 1KiB } }
  - { name: typed, export: echo, output_schema: { type: string } }
  - { name: rare, export: echo, limits: { rate: 1/min } }";
    bay.bundled("fetch")
        .plugin("strict", "probe", &format!("name: strict\ntools:{tools}"));
    let server = Server::start(&bay, &[]);
    let ann = server.principal("ann");

    let sum = ann.post(
        "/v1/calls",
        json!({ "id": "1", "name": "add", "arguments": { "a": 2, "b": 3 } }),
    );
    assert_eq!(
        (sum.status, &*sum.body),
        (
            200,
            r#"{"toolCallId":"1","toolName":"add","ok":true,"output":5}"#
        )
    );
    for (call, status, code) in [
        (json!({ "name": "missing" }), 404, "TOOL_NOT_FOUND"),
        (json!({ "name": "fetch" }), 409, "TOOL_UNAVAILABLE"),
        (json!({ "name": "staff_only" }), 403, "PERMISSION_DENIED"),
        (json!({ "name": "add" }), 422, "INVALID_ARGUMENTS"),
        (json!({ "tool": "add" }), 422, "INVALID_ARGUMENTS"),
        (json!({ "name": "guarded" }), 403, "APPROVAL_REQUIRED"),
        (json!({ "name": "spin", "timeoutMs": 20 }), 504, "TIMEOUT"),
        (
            json!({ "name": "small", "arguments": { "bytes": 2000 } }),
            502,
            "RESOURCE_LIMIT",
        ),
        (
            json!({ "name": "fail", "arguments": { "message": "no" } }),
            502,
            "TOOL_EXECUTION_FAILED",
        ),
        (json!({ "name": "typed" }), 502, "INVALID_OUTPUT"),
    ] {
        ann.post("/v1/calls", call).fails(status, code);
    }

    ann.call("rare", json!({})).ok();
    let busy = ann.call("rare", json!({}));
    busy.fails(429, "BUSY");
    assert!(
        (2..=60).contains(&busy.header("retry-after").unwrap().parse().unwrap()),
        "{busy:?}"
    );
}

#[test]
fn an_array_is_answered_in_order_whatever_fails() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let calls = json!([
        { "id": "slow", "name": "sleep", "arguments": { "ms": 50 } },
        { "id": "malformed" },
        { "id": "hidden", "name": "staff_only" },
        { "id": "openai", "type": "function", "function": { "name": "add", "arguments": r#"{"a": 1, "b": 2}"# } },
    ]);
    let results = server.principal("ann").post("/v1/calls", calls).ok();
    assert_eq!(
        each(&results, "toolCallId"),
        json!(["slow", "malformed", "hidden", "openai"])
    );
    assert_eq!(each(&results, "output"), json!([50, null, null, 3]));
    assert_eq!(
        each(&each(&results, "error"), "code"),
        json!([null, "INVALID_ARGUMENTS", "PERMISSION_DENIED", null])
    );
    assert_eq!(
        server.principal("ann").post("/v1/calls", json!([])).ok(),
        json!([])
    );
}

#[track_caller]
fn ask(client: &Client, arguments: Value) -> String {
    let reply = client.call("guarded", arguments);
    reply.fails(403, "APPROVAL_REQUIRED");
    reply.json()["error"]["details"]["approvalId"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn an_approval_holds_for_one_identical_call() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let [ann, bob, approver] = ["ann", "bob", "approve"].map(|name| server.principal(name));
    let decide = |by: &Client, id: &str, yes: bool| {
        by.post(&format!("/v1/approvals/{id}"), json!({ "approve": yes }))
    };

    let id = ask(&ann, json!({ "n": 1 }));
    let waiting = &approver.get("/v1/approvals").ok()[0];
    assert_eq!(
        (&waiting["id"], &waiting["principal"], &waiting["arguments"]),
        (&json!(id), &json!("ann"), &json!({ "n": 1 }))
    );
    decide(&ann, &id, true).fails(403, "PERMISSION_DENIED");
    approver
        .post(&format!("/v1/approvals/{id}"), json!({}))
        .fails(400, "BAD_REQUEST");
    assert_eq!(ask(&ann, json!({ "n": 1 })), id);

    decide(&approver, &id, true).ok();
    ask(&ann, json!({ "n": 2 }));
    ask(&bob, json!({ "n": 1 }));
    assert_eq!(
        ann.call("guarded", json!({ "n": 1 })).ok()["output"],
        json!({ "n": 1 })
    );
    decide(&approver, &id, true).fails(404, "NOT_FOUND");

    decide(&approver, &ask(&ann, json!({ "n": 1 })), false).ok();
    ann.call("guarded", json!({ "n": 1 }))
        .fails(403, "PERMISSION_DENIED");
}

#[test]
fn an_approval_does_not_pass_to_a_changed_component() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let admin = server.principal("admin");
    let id = ask(&admin, json!({}));
    let approved = admin
        .post(&format!("/v1/approvals/{id}"), json!({ "approve": true }))
        .ok();

    bay.plugin("probe", "add", "name: probe\ntools: [{ name: guarded, export: add, requires_approval: true, input_schema: { type: object } }]");
    wait_until("the new component serves", || {
        let tool = admin.get("/v1/tools/guarded").json();
        tool["status"] == "ready"
            && admin.get("/v1/plugins/probe").ok()["digest"] != approved["digest"]
    });
    assert_ne!(ask(&admin, json!({})), id);
}

#[test]
fn twenty_calls_with_one_key_run_once() {
    let bay = team("");
    let notes = bay.write("notes/tally", "");
    bay.plugin(
        "pen",
        "probe",
        "name: pen\ncapabilities: { folders: { notes: write } }\ntools: [{ name: append }]",
    );
    bay.run(&["grant", "pen", "--folder", "notes=notes", "--yes"])
        .exits(0);
    let server = Server::start(&bay, &[]);
    let keyed = |name: &str, key: &str| server.principal(name).with("Idempotency-Key", key);
    let append =
        |mark: &str| json!({ "name": "append", "arguments": { "path": "tally", "content": mark } });
    let tally = || std::fs::read_to_string(&notes).unwrap();

    let pending: Vec<_> = (0..20)
        .map(|_| keyed("ann", "k").start_call(append("a")))
        .collect();
    pending
        .into_iter()
        .for_each(|call| assert_eq!(call.reply().ok()["ok"], true));
    keyed("ann", "\"k\"").start_call(append("a")).reply().ok();
    keyed("ann", "k")
        .start_call(append("x"))
        .reply()
        .fails(409, "IDEMPOTENCY_CONFLICT");
    assert_eq!(tally(), "a");

    // A key is its principal's own, and covers each call of an array.
    keyed("bob", "k").start_call(append("b")).reply().ok();
    for _ in 0..2 {
        let results = keyed("ann", "many")
            .start_call(json!([append("c"), append("c")]))
            .reply()
            .ok();
        assert_eq!(each(&results, "ok"), json!([true, true]));
    }
    assert_eq!(tally(), "abcc");
    keyed("ann", "one")
        .start_call(json!({ "name": "echo", "idempotencyKey": "two" }))
        .reply()
        .fails(400, "BAD_REQUEST");
}

#[test]
fn traceparent_reaches_the_log() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let trace = format!("00-{}-{}-01", "1a".repeat(16), "2b".repeat(8));
    for header in [&*trace, "nonsense"] {
        server
            .principal("ann")
            .with("traceparent", header)
            .call("echo", json!({}))
            .ok();
    }
    assert_eq!(
        each(
            &server.principal("audit").get("/v1/calls").ok(),
            "traceparent"
        ),
        json!([trace, null])
    );
}

#[test]
fn only_its_caller_can_cancel_a_call() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let [ann, bob, admin] = ["ann", "bob", "admin"].map(|name| server.principal(name));
    let (spin, path) = (json!({ "id": "a/1", "name": "spin" }), "/v1/calls/a%2F1");
    let (anns, bobs) = (
        ann.start_call(spin.clone()),
        bob.start_call(json!([spin, { "name": "echo" }])),
    );
    server.reaches(r#"calls_total{tool="echo",outcome="ok"}"#, 1);
    server.reaches("calls_in_flight", 2);

    admin.send("DELETE", path, "").fails(404, "NOT_FOUND");
    assert_eq!(ann.send("DELETE", path, "").status, 204);
    anns.reply().fails(499, "ABORTED");
    ann.send("DELETE", path, "").fails(404, "NOT_FOUND");
    server.reaches("calls_in_flight", 1);

    assert_eq!(bob.send("DELETE", path, "").status, 204);
    assert_eq!(
        each(&each(&bobs.reply().ok(), "error"), "code"),
        json!(["ABORTED", null])
    );
}

#[test]
fn a_client_that_hangs_up_stops_its_guest() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let spin = json!({ "name": "spin" });
    let pending =
        [spin.clone(), json!([spin, spin])].map(|body| server.principal("ann").start_call(body));
    server.reaches("calls_in_flight", 3);
    drop(pending);
    server.reaches(SPIN_ABORTED, 3);
    server.reaches("calls_in_flight", 0);
}

#[test]
fn overload_is_refused_while_the_queue_waits() {
    let bay = team("host: { calls: 1, queue: 2 }");
    bay.plugin(
        "probe",
        "probe",
        &format!("{PROBE}limits: {{ timeout: 5min }}"),
    );
    let server = Server::start(&bay, &[]);
    let ann = server.principal("ann");
    let running = ann.start_call(json!({ "name": "sleep", "arguments": { "ms": 280_000 } }));
    server.reaches("calls_in_flight", 1);
    let queued = [(); 2].map(|()| ann.start_call(json!({ "name": "echo" })));
    server.reaches("calls_queued", 2);

    for _ in 0..20 {
        let busy = ann.call("echo", json!({}));
        busy.fails(429, "BUSY");
        assert!(busy.header("retry-after").is_some());
    }
    drop(running);
    queued
        .into_iter()
        .for_each(|call| assert_eq!(call.reply().ok()["output"], json!({})));
}
