//! The MCP front end, spoken to in raw JSON-RPC. tests/external/ has the real clients.

mod client;

use std::io::Write as _;
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use self::client::{
    Client, Response, SESSION_ERA, STATELESS_ERA, Way, http, initialize, serve_http, serve_stdio,
    token,
};
use crate::support::{Bay, Ran, component, wait_until};

const STDIO: Way = Way {
    is_http: false,
    era: SESSION_ERA,
};
const HTTP: Way = Way {
    is_http: true,
    era: SESSION_ERA,
};
const STATELESS_STDIO: Way = Way {
    is_http: false,
    era: STATELESS_ERA,
};
const STATELESS_HTTP: Way = Way {
    is_http: true,
    era: STATELESS_ERA,
};

const PRINCIPALS: &str = r#"
principals:
  owner: { token: "file:owner.token", permissions: ["tool:approve"] }
  guest: { token: "file:guest.token" }
"#;

const PROBE: &str = "
name: probe
description: A test guest.
input_schema: { type: object }
limits: { timeout: 5min }
tools:
  - { name: identity }
  - { name: rich }
  - { name: fail }
  - { name: log }
  - { name: progress }
  - { name: context }
  - { name: spin }
  - { name: sleep }
  - { name: output }
  - { name: counted, export: identity, output_schema: { type: integer } }
  - { name: guarded, export: echo, requires_approval: true }
";

/// Makes each function a test for each transport and era.
macro_rules! in_every_way {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test] fn stdio() { super::$test(super::STDIO) }
            #[test] fn http() { super::$test(super::HTTP) }
            #[test] fn stateless_stdio() { super::$test(super::STATELESS_STDIO) }
            #[test] fn stateless_http() { super::$test(super::STATELESS_HTTP) }
        }
    )*};
}

in_every_way!(
    output_comes_as_text_structure_and_media,
    failures_start_with_their_code,
    progress_and_logs_come_before_the_reply,
    cancelling_stops_the_guest,
    disconnecting_stops_the_guest,
    only_changes_to_the_principals_own_list_are_announced,
    the_user_is_asked_for_approval,
    a_caller_without_the_right_is_not_asked,
    calls_with_one_idempotency_key_run_once,
    overload_is_answered_with_busy,
);

fn bay() -> Bay {
    let bay = Bay::new();
    for principal in ["owner", "guest"] {
        bay.write(&format!("{principal}.token"), token(principal));
    }
    bay.operator(PRINCIPALS)
        .bundled("add")
        .plugin("probe", "probe", PROBE);
    bay
}

/// A manifest for `add` under another name, complete enough to need no loading.
fn add_as(name: &str, more: &str) -> String {
    let manifest = std::fs::read_to_string(component("add").with_extension("yaml")).unwrap();
    let manifest = manifest.replace("- name: add", &format!("- name: {name}\n    export: add"));
    manifest.replace("name: add", &format!("name: {name}")) + more
}

fn connect(bay: &Bay, way: Way) -> Client {
    Client::connect(bay, way, "owner", json!({}))
}

fn connect_with_forms(bay: &Bay, way: Way, principal: &str) -> Client {
    Client::connect(bay, way, principal, json!({ "elicitation": {} }))
}

#[track_caller]
fn text(result: &Value) -> &str {
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("{result}"))
}

#[track_caller]
fn code(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    text(result).split_once(": ").unwrap().0
}

#[track_caller]
fn assert_answers(client: &mut Client) {
    assert_eq!(text(&client.call("add", json!({ "a": 2, "b": 3 }))), "5");
}

/// Starts a call of `spin` or `sleep` that would outlast the test, and waits until its guest runs.
fn start(client: &mut Client, tool: &str) -> u64 {
    let params = json!({ "name": tool, "arguments": { "ms": 250_000 }, "_meta": { "progressToken": "started" } });
    let id = client.send("tools/call", params);
    client.heard("notifications/progress");
    id
}

fn wait_for_log_entry(bay: &Bay, fragments: &[&str]) {
    wait_until(&format!("the log has {fragments:?}"), || {
        let log = bay.run(&["log", "--json"]).exits(0).stdout;
        fragments.iter().all(|fragment| log.contains(fragment))
    });
}

fn output_comes_as_text_structure_and_media(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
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

fn failures_start_with_their_code(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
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

fn progress_and_logs_come_before_the_reply(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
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
        usize::from(way.has_session())
    );
    if way.has_session() {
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

fn cancelling_stops_the_guest(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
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

fn disconnecting_stops_the_guest(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
    start(&mut client, "sleep");
    client.disconnect();
    wait_for_log_entry(&bay, &["ABORTED"]);
    if way.is_http {
        assert_answers(&mut client);
    } else {
        assert!(client.server.process.wait().unwrap().success());
    }
}

fn only_changes_to_the_principals_own_list_are_announced(way: Way) {
    let bay = bay();
    std::fs::remove_file(bay.path("manifests/probe.yaml")).unwrap();
    let mut client = connect(&bay, way);
    client.listen();
    assert_eq!(client.tool_names(), ["add"]);

    bay.plugin("secret", "add", &add_as("secret", "roles: [admin]"));
    wait_until("the server has the hidden tool", || {
        client.call("secret", json!({}))["isError"] == true
    });
    assert_eq!(client.tool_names(), ["add"]);
    assert!(client.unread.is_empty(), "{:?}", client.unread);

    bay.plugin("sum", "add", &add_as("sum", ""));
    client.heard("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["add", "sum"]);

    bay.operator(&PRINCIPALS.replace("permissions", "roles: [admin], permissions"));
    client.heard("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["add", "secret", "sum"]);
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
fn the_first_listing_waits_a_while_for_a_plugin_to_describe_itself() {
    let bay = Bay::new();
    bay.plugin("new", "conformance", "name: new");
    let mut command = bay.command(&["serve"]);
    command.env("TOOLBAY_CACHE", bay.path("empty-cache"));
    let (mut client, asked) = (
        Client::attach(serve_stdio(command), STDIO, "", json!({})),
        Instant::now(),
    );
    let names = client.tool_names();
    assert!(
        names.contains(&"new_test_simple_text".to_owned()) || asked.elapsed().as_secs() >= 8,
        "{names:?}"
    );
}

/// The retry that answers the question in `asked`.
fn retry(arguments: &Value, asked: &Value, action: &str) -> Value {
    let key = asked["inputRequests"]
        .as_object()
        .unwrap_or_else(|| panic!("{asked}"))
        .keys()
        .next()
        .unwrap();
    json!({
        "name": "guarded",
        "arguments": arguments,
        "inputResponses": { key: { "action": action } },
        "requestState": asked["requestState"],
    })
}

/// Calls `guarded` and answers its question. Gives the question's text and the call's result.
fn answer(client: &mut Client, arguments: &Value, action: &str) -> (String, Value) {
    let id = client.send(
        "tools/call",
        json!({ "name": "guarded", "arguments": arguments }),
    );
    let (question, mut reply) = if client.way.has_session() {
        let question = client.heard("elicitation/create");
        client.write(json!({ "id": question["id"], "result": { "action": action } }));
        (question, client.reply(id))
    } else {
        let asked = &client.reply(id)["result"];
        let reply = client.request("tools/call", retry(arguments, asked, action));
        (
            asked["inputRequests"]
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .clone(),
            reply,
        )
    };
    (
        question["params"]["message"].as_str().unwrap().to_owned(),
        reply["result"].take(),
    )
}

fn the_user_is_asked_for_approval(way: Way) {
    let (bay, arguments) = (bay(), json!({ "id": 7 }));
    let mut client = connect_with_forms(&bay, way, "owner");
    let (question, result) = answer(&mut client, &arguments, "accept");
    assert_eq!(question, "Allow `guarded` to run?\n\"id\": 7");
    assert_eq!(result["structuredContent"], arguments);
    assert_eq!(
        code(&answer(&mut client, &arguments, "decline").1),
        "PERMISSION_DENIED"
    );
    assert_eq!(
        code(&answer(&mut client, &arguments, "cancel").1),
        "APPROVAL_REQUIRED"
    );
}

fn a_caller_without_the_right_is_not_asked(way: Way) {
    let (bay, arguments) = (bay(), json!({ "id": 7 }));
    let mut client = connect_with_forms(&bay, way, "guest");
    let waiting = client.call("guarded", arguments.clone());
    assert_eq!(code(&waiting), "APPROVAL_REQUIRED");

    bay.run(&[
        "approve",
        waiting["_meta"]["toolbay/error"]["details"]["approvalId"]
            .as_str()
            .unwrap(),
    ])
    .exits(0);
    assert_eq!(
        code(&client.call("guarded", json!({ "id": 8 }))),
        "APPROVAL_REQUIRED"
    );
    assert_eq!(
        client.call("guarded", arguments.clone())["structuredContent"],
        arguments
    );
    assert_eq!(
        code(&client.call("guarded", arguments)),
        "APPROVAL_REQUIRED"
    );
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
fn a_client_that_shows_no_forms_is_not_asked() {
    let bay = bay();
    for (way, capabilities) in [
        (STDIO, json!({})),
        (STATELESS_STDIO, json!({ "elicitation": { "url": {} } })),
    ] {
        let mut client = Client::connect(&bay, way, "owner", capabilities);
        assert_eq!(
            code(&client.call("guarded", json!({}))),
            "APPROVAL_REQUIRED"
        );
    }
}

#[test]
fn a_question_is_withdrawn_when_its_call_is_cancelled() {
    let bay = bay();
    let mut client = connect_with_forms(&bay, STDIO, "owner");
    let id = client.send("tools/call", json!({ "name": "guarded" }));
    let question = client.heard("elicitation/create");
    client.cancel(id);
    assert_eq!(
        client.heard("notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
}

#[test]
fn an_answer_holds_for_one_call_of_one_component_by_one_principal() {
    let (bay, arguments) = (bay(), json!({ "a": 2, "b": 3 }));
    std::fs::remove_file(bay.path("manifests/probe.yaml")).unwrap();
    bay.plugin(
        "guarded",
        "add",
        &add_as("guarded", "requires_approval: true"),
    );
    let mut client = connect_with_forms(&bay, STATELESS_HTTP, "owner");
    let send = |client: &mut Client, params: &Value| client.request("tools/call", params.clone());
    let asks_again =
        |reply: Value| assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    let approved = retry(
        &arguments,
        &client.call("guarded", arguments.clone()),
        "accept",
    );
    let altered = |key: &str, value: Value| {
        let mut params = approved.clone();
        params[key] = value;
        params
    };

    asks_again(send(
        &mut client,
        &altered("arguments", json!({ "a": 2, "b": 4 })),
    ));
    asks_again(send(
        &mut client,
        &altered("inputResponses", json!({ "other": { "action": "accept" } })),
    ));
    assert_eq!(
        send(&mut client, &altered("requestState", json!("forged")))["error"]["code"],
        -32602
    );
    client.header("authorization", &format!("Bearer {}", token("guest")));
    assert_eq!(
        code(&send(&mut client, &approved)["result"]),
        "APPROVAL_REQUIRED"
    );
    client.header("authorization", &format!("Bearer {}", token("owner")));

    assert_eq!(text(&send(&mut client, &approved)["result"]), "5");
    asks_again(send(&mut client, &approved));

    let asked = client.call("guarded", arguments.clone());
    let (original, custom_section) = (std::fs::read(component("add")).unwrap(), b"\0\x02\x01x");
    bay.write(
        "manifests/guarded.wasm",
        [&original[..], custom_section].concat(),
    );
    wait_until("the question is about the new component", || {
        let again = client.call("guarded", arguments.clone());
        again
            .get("inputRequests")
            .is_some_and(|questions| *questions != asked["inputRequests"])
    });
    asks_again(send(&mut client, &retry(&arguments, &asked, "accept")));
}

fn calls_with_one_idempotency_key_run_once(way: Way) {
    let bay = bay();
    let mut client = connect(&bay, way);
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

fn overload_is_answered_with_busy(way: Way) {
    let bay = bay();
    bay.operator(&format!("{PRINCIPALS}host: {{ calls: 1, queue: 2 }}"));
    let mut client = connect(&bay, way);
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

#[test]
fn a_bad_line_gets_an_error_and_the_server_goes_on() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    let call = |arguments: &str| {
        format!(
            r#""method":"tools/call","params":{{"name":"identity","arguments":{{"value":{arguments}}}}}"#
        )
    };
    let (huge, deep) = (
        call(&format!("\"{}\"", "x".repeat(9 << 20))),
        call(&("[".repeat(500) + &"]".repeat(500))),
    );
    for (line, id, code, cause) in [
        (b"hello".to_vec(), json!(null), -32700, "not JSON"),
        (
            b"{\"id\":1,\"method\":\"\xff\"}".to_vec(),
            json!(1),
            -32700,
            "not JSON",
        ),
        (
            br#"[{"jsonrpc":"2.0","id":2,"method":"ping"}]"#.to_vec(),
            json!(null),
            -32600,
            "no batches",
        ),
        (
            br#"{"id":3,"method":"ping"}"#.to_vec(),
            json!(3),
            -32600,
            "not a JSON-RPC message",
        ),
        (
            br#"{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{}}"#.to_vec(),
            json!(4),
            -32602,
            "tools/call",
        ),
        (
            br#"{"jsonrpc":"2.0","id":5,"method":"tools/dance"}"#.to_vec(),
            json!(5),
            -32601,
            "tools/dance",
        ),
        (
            format!(r#"{{"jsonrpc":"2.0","id":6,{deep}}}"#).into(),
            json!(6),
            -32700,
            "recursion limit",
        ),
        (
            format!(r#"{{"jsonrpc":"2.0","id":7,{huge}}}"#).into(),
            json!(7),
            -32600,
            "longer than 8MiB",
        ),
        (
            format!(r#"{{{huge},"jsonrpc":"2.0","id":"last"}}"#).into(),
            json!("last"),
            -32600,
            "longer than 8MiB",
        ),
    ] {
        client.write_line(&line);
        let reply = client.take(|_| true);
        assert_eq!(
            (&reply["id"], &reply["error"]["code"]),
            (&id, &json!(code)),
            "{reply}"
        );
        assert!(
            reply["error"]["message"].as_str().unwrap().contains(cause),
            "{reply}"
        );
    }
    assert_answers(&mut client);
    assert_eq!(
        code(&client.call("identity", json!({ "value": "x".repeat(5 << 20) }))),
        "INVALID_ARGUMENTS"
    );
}

#[test]
fn requests_from_a_file_are_answered_however_it_was_saved() {
    let bay = bay();
    bay.run(&["call", "add", "a=1", "b=1"]).exits(0);
    let stray_answer = json!({ "jsonrpc": "2.0", "id": 9, "result": {} });
    let params = json!({ "name": "add", "arguments": { "a": 2, "b": 3 } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(
        file,
        "\u{feff}{stray_answer}\r\n{}\r\n\r\n{call}",
        initialize(&json!({}))
    )
    .unwrap();

    let served = bay
        .command(&["serve"])
        .stdin(file.reopen().unwrap())
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    let stdout = Ran::from(served).exits(0).stdout;
    let messages = stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let replies: Vec<Value> = messages
        .filter(|message| message.get("method").is_none())
        .collect();
    assert_eq!((replies.len(), text(&replies[1]["result"])), (2, "5"));
}

#[test]
fn a_principal_that_is_removed_is_refused() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    assert_answers(&mut client);
    bay.operator("{}");
    wait_until("calls are refused", || {
        client.call("add", json!({})).get("error").is_some()
    });
    let refusal = &client.request("tools/list", json!({}))["error"]["message"];
    assert_eq!(
        refusal,
        "PERMISSION_DENIED: `owner` is no longer a principal in the operator file"
    );
}

fn ping_status(address: &str, headers: &[(String, String)]) -> u16 {
    Response::read(http(
        address,
        "POST",
        headers,
        r#"{"jsonrpc":"2.0","id":"p","method":"ping"}"#,
    ))
    .status()
}

#[test]
fn a_session_exists_only_for_its_principal_and_ends_with_its_calls() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    start(&mut client, "sleep");
    let status = |client: &Client, method| {
        Response::read(http(&client.server.address, method, &client.headers, "")).status()
    };

    client.header("authorization", &format!("Bearer {}", token("guest")));
    assert_eq!(
        [
            ping_status(&client.server.address, &client.headers),
            status(&client, "GET"),
            status(&client, "DELETE")
        ],
        [404; 3]
    );

    client.header("authorization", &format!("Bearer {}", token("owner")));
    assert_eq!(ping_status(&client.server.address, &client.headers), 200);
    assert_eq!(status(&client, "DELETE"), 202);
    assert_eq!(ping_status(&client.server.address, &client.headers), 404);
    wait_for_log_entry(&bay, &["ABORTED"]);
}

#[test]
fn a_flood_of_sessions_pushes_out_only_its_own() {
    let bay = bay();
    let server = serve_http(&bay);
    let open = |principal: &str| {
        let mut headers = vec![(
            "authorization".to_owned(),
            format!("Bearer {}", token(principal)),
        )];
        let response = Response::read(http(
            &server.address,
            "POST",
            &headers,
            &initialize(&json!({})).to_string(),
        ));
        headers.push((
            "mcp-session-id".to_owned(),
            response.header("mcp-session-id").unwrap().to_owned(),
        ));
        headers
    };
    let oldest = open("owner");
    let flood: Vec<_> = (0..1024).map(|_| open("guest")).collect();
    let statuses = [&oldest, &flood[0], &flood[1], &flood[1023]]
        .map(|session| ping_status(&server.address, session));
    assert_eq!(statuses, [200, 404, 200, 200]);
}

#[test]
fn a_change_is_kept_for_a_session_that_listens_late() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    bay.run(&["disable", "add"]).exits(0);
    wait_until("the tool is hidden", || {
        !client.tool_names().contains(&"add".to_owned())
    });
    client.listen();
    client.heard("notifications/tools/list_changed");
}

#[test]
fn a_running_requests_id_cannot_be_used_again() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    let id = start(&mut client, "sleep");
    client.write(json!({ "id": id, "method": "ping" }));
    assert_eq!(client.reply(id)["error"]["code"], -32600);
    client.cancel(id);
    wait_for_log_entry(&bay, &["ABORTED"]);
}

#[cfg(unix)]
#[test]
fn an_http_server_that_is_told_to_stop_finishes_its_calls() {
    for way in [HTTP, STATELESS_HTTP] {
        let bay = bay();
        let mut client = connect(&bay, way);
        client.listen();
        let params =
            json!({ "name": "sleep", "arguments": { "ms": 500 }, "_meta": { "progressToken": 1 } });
        let id = client.send("tools/call", params);
        client.heard("notifications/progress");
        let server = rustix::process::Pid::from_child(&client.server.process);
        rustix::process::kill_process(server, rustix::process::Signal::TERM).unwrap();
        assert_eq!(text(&client.reply(id)["result"]), "500");
        assert!(client.server.process.wait().unwrap().success());
    }
}
