//! What real clients do, though the protocol tells them otherwise or leaves it open.

use serde_json::{Value, json};

use super::client::{
    Client, Mode, Response, SESSION_ERA, STATELESS_ERA, bare_http, initialize, serve_http,
    serve_stdio, token,
};
use super::{HTTP, STATELESS_HTTP, STATELESS_STDIO, bay, code, connect, connect_with_forms, text};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

on_every_transport_and_era!(there_are_no_prompts_or_resources);

fn there_are_no_prompts_or_resources(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    for (method, key) in [
        ("prompts/list", "prompts"),
        ("resources/list", "resources"),
        ("resources/templates/list", "resourceTemplates"),
    ] {
        let reply = client.request(method, json!({}));
        assert_eq!(reply["result"][key], json!([]), "{reply}");
    }
    let reply = client.request("prompts/get", json!({ "name": "any" }));
    assert_eq!(reply["error"]["code"], -32602, "{reply}");
}

on_every_transport_and_era!(arguments_may_be_null_or_inside_a_string);

fn arguments_may_be_null_or_inside_a_string(mode: Mode) {
    let bay = bay();
    let mut client = connect(&bay, mode);
    let result = client.call("add", Value::Null);
    assert_eq!(code(&result), "INVALID_ARGUMENTS");
    assert_eq!(text(&result), text(&client.call("add", json!({}))));
    assert_eq!(
        text(&client.call("identity", json!({ "value": null }))),
        "null"
    );
    assert_eq!(text(&result), text(&client.call("add", json!(""))));
    let in_a_string = json!(r#"{"a": 2, "b": 3}"#);
    assert_eq!(text(&client.call("add", in_a_string)), "5");
}

fn header(name: &str, value: &str) -> (String, String) {
    (name.to_owned(), value.to_owned())
}

fn signed_in() -> Vec<(String, String)> {
    vec![header(
        "authorization",
        &format!("Bearer {}", token("owner")),
    )]
}

fn post(address: &str, headers: &[(String, String)], message: &Value) -> Response {
    Response::read(bare_http(address, "POST", headers, &message.to_string()))
}

/// Sends a request with this `Accept` header, or none.
fn request(client: &Client, accept: Option<&str>, method: &str, mut params: Value) -> Response {
    let mut headers = client.headers.clone();
    headers.push(header("mcp-method", method));
    if let Some(name) = params["name"].as_str() {
        headers.push(header("mcp-name", name));
    }
    if let Some(accept) = accept {
        headers.push(header("accept", accept));
    }
    if !client.mode.has_session() {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS_ERA.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    }
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    post(&client.server.address, &headers, &message)
}

/// Each `Accept` header that names at most one type, and the type of the reply to it.
const ACCEPTS: [(Option<&str>, &str); 4] = [
    (Some(JSON), JSON),
    (Some("*/*"), JSON),
    (None, JSON),
    (Some(EVENTS), EVENTS),
];

#[test]
fn a_reply_has_a_type_that_the_client_accepts() {
    for mode in [HTTP, STATELESS_HTTP] {
        let bay = bay();
        let client = connect(&bay, mode);
        for (accept, expected) in ACCEPTS {
            // With a token, `sleep` reports progress before it replies.
            for meta in [json!({}), json!({ "progressToken": 1 })] {
                let hears_progress = expected == EVENTS && meta != json!({});
                let params = json!({ "name": "sleep", "arguments": { "ms": 1 }, "_meta": meta });
                let response = request(&client, accept, "tools/call", params);
                assert_eq!(
                    response.header("content-type"),
                    Some(expected),
                    "{accept:?}"
                );
                let messages: Vec<Value> = response.messages().collect();
                assert_eq!(messages.len() > 1, hears_progress, "{messages:?}");
                assert_eq!(text(&messages.last().unwrap()["result"]), "1");
            }
        }
    }
}

#[test]
fn a_session_opens_whatever_the_client_accepts() {
    let bay = bay();
    let server = serve_http(&bay);
    for (accept, expected) in ACCEPTS {
        let mut headers = signed_in();
        if let Some(accept) = accept {
            headers.push(header("accept", accept));
        }
        let response = post(&server.address, &headers, &initialize(&json!({})));
        assert_eq!(
            response.header("content-type"),
            Some(expected),
            "{accept:?}"
        );
        headers.push(header(
            "mcp-session-id",
            response.header("mcp-session-id").unwrap(),
        ));
        let reply = response.messages().next().unwrap();
        assert_eq!(reply["result"]["protocolVersion"], SESSION_ERA);

        let stream = Response::read(bare_http(&server.address, "GET", &headers, ""));
        assert_eq!(
            stream.status(),
            if accept == Some(JSON) { 406 } else { 200 }
        );
    }
}

#[test]
fn a_client_that_takes_only_json_is_not_left_waiting_for_an_event() {
    let bay = bay();
    let client = connect_with_forms(&bay, HTTP, "owner");
    let response = request(
        &client,
        Some(JSON),
        "tools/call",
        json!({ "name": "guarded" }),
    );
    assert_eq!(
        code(&response.messages().next().unwrap()["result"]),
        "APPROVAL_REQUIRED"
    );

    let client = connect(&bay, STATELESS_HTTP);
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let response = request(&client, Some(JSON), "subscriptions/listen", filter);
    assert_eq!(response.status(), 406);
}

#[test]
fn a_ping_may_come_before_initialize() {
    let bay = bay();
    let ping = json!({ "jsonrpc": "2.0", "id": 7, "method": "ping" });
    let pong = json!({ "jsonrpc": "2.0", "id": 7, "result": {} });

    let server = serve_http(&bay);
    let response = post(&server.address, &signed_in(), &ping);
    assert_eq!(response.messages().next().unwrap(), pong);
    assert_eq!(post(&server.address, &[], &ping).status(), 401);

    // A stateless client is the one that attaches without sending anything.
    let server = serve_stdio(bay.command(&["serve"]));
    let mut client = Client::attach(server, STATELESS_STDIO, "owner", json!({}));
    client.write_raw(&ping);
    assert_eq!(client.reply(7), pong);
    client.write_raw(&initialize(&json!({})));
    assert_eq!(client.reply(0)["result"]["protocolVersion"], SESSION_ERA);
}

#[test]
fn initialize_with_a_dead_sessions_headers_opens_another() {
    let bay = bay();
    let server = serve_http(&bay);
    let mut headers = signed_in();
    headers.push(header("mcp-protocol-version", "2025-03-26"));
    headers.push(header("mcp-session-id", "dead"));
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    assert_eq!(post(&server.address, &headers, &list).status(), 404);

    let response = post(&server.address, &headers, &initialize(&json!({})));
    let mut headers = signed_in();
    headers.push(header(
        "mcp-session-id",
        response.header("mcp-session-id").unwrap(),
    ));
    assert_eq!(post(&server.address, &headers, &list).status(), 200);
}
