//! The routes that read and steer.

use serde_json::json;

use super::client::each;
use super::server::{Server, solo, team};
use crate::support::wait_until;

#[test]
fn tools_are_listed_searched_and_described() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let admin = server.principal("admin");
    let names = |path: &str| each(&admin.get(path).ok(), "name");

    assert_eq!(
        names("/v1/tools?tag=&q="),
        each(&bay.run(&["list", "--json"]).json(), "name")
    );
    assert_eq!(names("/v1/tools?tag=math"), json!(["add"]));
    assert_eq!(
        names("/v1/tools?q=repeat+the+arguments&limit=1"),
        json!(["echo"])
    );
    assert_eq!(names("/v1/tools?q=repeat&tag=math"), json!([]));
    assert_eq!(
        admin.get("/v1/tools/add").ok()["inputSchema"]["required"],
        json!(["a", "b"])
    );
    assert!(
        admin
            .get("/v1/tools/ad")
            .fails(404, "TOOL_NOT_FOUND")
            .contains("did you mean `add`")
    );

    assert_eq!(
        admin.get("/v1/definitions?format=openai").ok()[0]["function"]["name"],
        "add"
    );
    let markdown = admin.get("/v1/definitions?format=markdown");
    assert_eq!(
        markdown.header("content-type"),
        Some("text/markdown; charset=utf-8")
    );
    assert!(markdown.body.contains("Add two numbers."));
    assert!(
        admin
            .get("/v1/definitions?format=yaml")
            .fails(400, "BAD_REQUEST")
            .contains("anthropic")
    );
}

#[test]
fn a_switch_holds_for_every_process_and_cannot_undo_the_operator_file() {
    let bay = team("plugins: { probe: { tools: { fail: { enabled: false } } } }");
    let server = Server::start(&bay, &[]);
    let admin = server.principal("admin");

    assert_eq!(
        admin.send("POST", "/v1/tools/echo/disable", "").ok(),
        json!({ "tools": ["echo"], "enabled": false })
    );
    admin.call("echo", json!({})).fails(409, "TOOL_DISABLED");
    assert_eq!(
        bay.run(&["call", "echo"]).json()["error"]["code"],
        "TOOL_DISABLED"
    );
    admin.send("POST", "/v1/tools/echo/enable", "").ok();
    admin.call("echo", json!({})).ok();

    assert!(
        admin
            .send("POST", "/v1/tools/fail/enable", "")
            .fails(403, "PERMISSION_DENIED")
            .contains("operator file")
    );
    admin
        .send("POST", "/v1/tools/missing/disable", "")
        .fails(404, "TOOL_NOT_FOUND");
    let log = admin.get("/v1/calls?tool=echo&principal=admin").ok();
    assert_eq!(
        each(&log, "action"),
        json!(["disable", "call", "enable", "call"])
    );
}

#[test]
fn config_is_replaced_checked_and_kept_from_auditors() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let (admin, path) = (server.principal("admin"), "/v1/plugins/probe/config");

    assert_eq!(admin.get(path).ok(), json!({ "colour": "red" }));
    let changed = json!({ "colour": "blue", "size": 2 });
    assert_eq!(admin.send("PUT", path, changed.to_string()).ok(), changed);
    assert!(
        admin
            .send("PUT", path, r#"{"colour": 1}"#)
            .fails(422, "INVALID_ARGUMENTS")
            .contains("colour")
    );
    admin.send("PUT", path, "[]").fails(400, "BAD_REQUEST");
    assert_eq!(
        admin.call("context", json!({})).ok()["output"]["config"],
        changed
    );

    assert_eq!(admin.get("/v1/plugins/probe").ok()["config"], changed);
    assert_eq!(
        server.principal("audit").get("/v1/plugins/probe").ok()["config"],
        json!({})
    );
    assert_eq!(
        admin.send("PUT", path, "{}").ok(),
        json!({ "colour": "red" })
    );
    admin
        .get("/v1/plugins/missing/config")
        .fails(404, "NOT_FOUND");
}

#[test]
fn an_auditor_sees_asks_grants_and_problems_as_they_change() {
    let bay = team("");
    bay.bundled("fetch");
    let server = Server::start(&bay, &[]);
    let audit = server.principal("audit");
    let plugin = audit.get("/v1/plugins/fetch").ok();
    assert_eq!(
        (&plugin["capabilities"]["http"], &plugin["grant"]),
        (&json!(["*"]), &json!(null))
    );
    let command = audit.get("/v1/tools/fetch").ok()["command"].take();
    assert!(
        command
            .as_str()
            .unwrap()
            .starts_with("toolbay grant fetch --manifests ")
    );

    let before = audit.get("/v1/revision").ok();
    bay.run(&["grant", "fetch", "--yes"]).exits(0);
    wait_until("the revision changes", || {
        audit.get("/v1/revision").ok()["catalogue"] != before["catalogue"]
    });
    assert_ne!(
        audit.get("/v1/revision").ok()["activity"],
        before["activity"]
    );
    wait_until("the grant shows", || {
        audit.get("/v1/plugins/fetch").ok()["grant"]["http"] == json!(["*"])
    });

    let file = bay.write("manifests/bad.yaml", "name: bad\ndescriptoin: oops\n");
    server.reaches(r#"load_problems{severity="error"}"#, 1);
    let problems = audit.get("/v1/problems").ok();
    let problem = problems
        .as_array()
        .unwrap()
        .iter()
        .find(|problem| problem["severity"] == "error")
        .unwrap();
    assert_eq!(
        (&problem["file"], &problem["line"]),
        (&json!(file), &json!(2))
    );
}

#[test]
fn the_log_is_filtered_and_followed() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    for (id, caller, name) in [
        ("1", "ann", "echo"),
        ("2", "bob", "add"),
        ("3", "bob", "echo"),
    ] {
        server
            .principal(caller)
            .start_call(json!({ "id": id, "name": name }))
            .reply();
    }
    let audit = server.principal("audit");
    let ids = |query: &str| each(&audit.get(&format!("/v1/calls?{query}")).ok(), "callId");
    assert_eq!(ids("tool=echo"), json!(["1", "3"]));
    assert_eq!(ids("principal=bob&outcome=error"), json!(["2"]));
    assert_eq!(ids("limit=1"), json!(["3"]));
    assert_eq!(ids("until=2001-01-01T00:00:00Z"), json!([]));
    assert_eq!(
        ids(&format!(
            "limit=1&after={}",
            audit.get("/v1/calls").ok()[0]["position"]
        )),
        json!(["2"])
    );
    for (query, cause) in [
        ("limit=1001", "at most 1000"),
        ("since=noon", "since"),
        ("tools=echo", "`tool`"),
    ] {
        let message = audit
            .get(&format!("/v1/calls?{query}"))
            .fails(400, "BAD_REQUEST");
        assert!(message.contains(cause), "{message}");
    }

    let stats = audit.get("/v1/stats").ok();
    assert_eq!(
        (&stats["totalCalls"], &stats["totalErrors"]),
        (&json!(3), &json!(1))
    );
}

#[test]
fn mcp_is_served_as_the_token_s_principal() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": "context", "arguments": {}, "_meta": meta });
    let client = server
        .principal("bob")
        .with("Content-Type", "application/json");
    let client = client
        .with("MCP-Protocol-Version", "2026-07-28")
        .with("Mcp-Method", "tools/call")
        .with("Mcp-Name", "context");
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });

    assert!(
        client
            .with("Accept", "text/html")
            .post("/mcp", message.clone())
            .fails(406, "BAD_REQUEST")
            .contains("text/event-stream")
    );
    let answer = client
        .with("Accept", "application/json, text/event-stream")
        .post("/mcp/", message)
        .ok();
    assert_eq!(answer["result"]["structuredContent"]["principal"], "bob");
}

#[test]
fn every_file_of_the_console_is_served_under_a_strict_policy() {
    let bay = solo();
    let server = Server::start(&bay, &[]);
    for file in std::fs::read_dir(crate::support::repository().join("host/frontend/http/console"))
        .unwrap()
        .flatten()
    {
        let reply = server
            .stranger()
            .get(&format!("/console/{}", file.file_name().display()));
        assert_eq!(reply.body, std::fs::read_to_string(file.path()).unwrap());
        let policy = reply.header("content-security-policy").unwrap();
        assert!(
            policy.starts_with("default-src 'none';") && !policy.contains("unsafe"),
            "{policy}"
        );
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
    }
    server
        .stranger()
        .get("/console/..%2Fmod.rs")
        .fails(404, "NOT_FOUND");
}
