//! What the console is built on: activity, paging, plugins, and changes of single config keys.

use serde_json::{Value, json};

use super::client::each;
use super::server::{Server, team};

#[test]
fn activity_tells_which_tool_is_failing_and_leads_to_its_first_error() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let (ann, auditor) = (server.principal("ann"), server.principal("audit"));
    ann.call("echo", json!({}));
    for number in 1..=3 {
        ann.call("fail", json!({ "message": format!("number {number}") }));
        ann.call("guarded", json!({}));
    }

    let activity = auditor.get("/v1/activity?steps=2&stepSeconds=3600").ok();
    let total = |key| {
        each(&activity["steps"], key)
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_u64)
            .sum::<u64>()
    };
    assert_eq!((total("calls"), total("errors")), (7, 3));
    assert_eq!(each(&activity["failing"], "tool"), json!(["fail"]));
    let position = activity["failing"][0]["position"].as_u64().unwrap();
    let page = auditor
        .get(&format!("/v1/calls?before={}", position + 1))
        .ok();
    assert_eq!(each(&page, "tool"), json!(["echo", "fail"]));
    assert_eq!(page[1]["message"], "number 1");

    for query in [
        "steps=0",
        "steps=201",
        "stepSeconds=0",
        "stepSeconds=4294967295",
    ] {
        auditor
            .get(&format!("/v1/activity?{query}"))
            .fails(400, "BAD_REQUEST");
    }
}

#[test]
fn only_an_auditor_learns_how_much_others_call() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let ann = server.principal("ann");
    server.principal("bob").call("echo", json!({})).ok();
    let before = ann.get("/v1/revision").ok()["activity"].take();
    server.principal("bob").call("echo", json!({})).ok();

    assert_eq!(ann.get("/v1/revision").ok()["activity"], before);
    for (principal, calls) in [("ann", 0), ("audit", 2)] {
        let client = server.principal(principal);
        assert_eq!(
            client.get("/v1/tools/echo").ok()["stats"]["callCount"],
            calls
        );
        assert_eq!(
            client.get("/v1/tools?q=echo").ok()[0]["stats"]["callCount"],
            calls
        );
    }
}

#[test]
fn a_change_of_config_is_refused_if_its_key_has_changed_meanwhile() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let client = server.principal("configure");
    let patch = |values: Value, expected: Value| {
        let body = json!({ "values": values, "expected": expected });
        client.send("PATCH", "/v1/plugins/probe/config", body.to_string())
    };
    patch(json!({ "size": 1.0 }), json!({ "size": null })).ok();
    let config = patch(
        json!({ "colour": "blue" }),
        json!({ "colour": "red", "size": 1 }),
    )
    .ok();
    assert_eq!(config, json!({ "colour": "blue", "size": 1.0 }));
    let refusal =
        patch(json!({ "colour": "green" }), json!({ "colour": "red" })).fails(409, "CONFLICT");
    assert!(refusal.contains("`colour`"), "{refusal}");
    assert_eq!(
        patch(json!({ "colour": null }), json!({})).ok()["colour"],
        "red"
    );
}

#[test]
fn a_suggested_command_never_stands_for_another_installation() {
    let bay = team("");
    bay.bundled("fetch");
    let server = Server::start(&bay, &[]);
    let command =
        |principal| server.principal(principal).get("/v1/tools/fetch").ok()["command"].to_string();
    assert!(command("audit").contains(&format!("--state {}", bay.path("state").display())));
    assert!(command("ann").ends_with(r#"--manifests DIR --config FILE --state DIR""#));
}
