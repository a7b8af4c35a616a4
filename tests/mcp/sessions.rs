//! Sessions over HTTP: whose they are, how many there may be, and how they end.

use serde_json::{Value, json};

use super::client::{Client, Response, http, initialize, serve_http, serve_http_with, token};
use super::{HTTP, STATELESS_HTTP, bay, connect, start, text, wait_for_log_entry};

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
fn anonymous_callers_keep_an_instance_for_each_session() {
    let bay = bay();
    bay.plugin(
        "kept",
        "probe",
        "{name: kept, instance: kept, export: counter}",
    );
    let server = serve_http_with(&bay, &["--no-auth"]);
    let post = |headers: &[(String, String)], message: &Value| {
        Response::read(http(&server.address, "POST", headers, &message.to_string()))
    };
    let open_session = || {
        let response = post(&[], &initialize(&json!({})));
        let id = response.header("mcp-session-id").unwrap().to_owned();
        let headers = [("mcp-session-id".to_owned(), id)];
        post(
            &headers,
            &json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        );
        headers
    };
    let count = |headers: &[(String, String)]| {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "kept" } });
        let reply = post(headers, &call).messages().last().unwrap();
        text(&reply["result"]).to_owned()
    };

    let (first, second) = (open_session(), open_session());
    assert_eq!(
        [count(&first), count(&first), count(&second), count(&first)],
        ["1", "2", "1", "3"]
    );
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
    for mode in [HTTP, STATELESS_HTTP] {
        let bay = bay();
        let mut client = connect(&bay, mode);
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
