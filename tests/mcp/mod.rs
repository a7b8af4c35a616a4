//! The MCP front end, spoken to in raw JSON-RPC. tests/external/ has the real clients.

/// Turns each function that takes a [`Mode`] into four tests, one for each transport and era.
macro_rules! on_every_transport_and_era {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::mcp::{HTTP, STATELESS_HTTP, STATELESS_STDIO, STDIO};

            #[test] fn stdio() { super::$test(STDIO) }
            #[test] fn http() { super::$test(HTTP) }
            #[test] fn stateless_stdio() { super::$test(STATELESS_STDIO) }
            #[test] fn stateless_http() { super::$test(STATELESS_HTTP) }
        }
    )*};
}

mod approval;
mod batches;
mod calls;
mod client;
mod direct;
mod habits;
mod listing;
mod results;
mod sessions;
mod stdio;

use serde_json::{Value, json};

use self::client::{Client, Mode, SESSION_ERA, STATELESS_ERA, token};
use crate::support::{Bay, component, wait_until};

const STDIO: Mode = Mode {
    is_http: false,
    era: SESSION_ERA,
};
const HTTP: Mode = Mode {
    is_http: true,
    era: SESSION_ERA,
};
const STATELESS_STDIO: Mode = Mode {
    is_http: false,
    era: STATELESS_ERA,
};
const STATELESS_HTTP: Mode = Mode {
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

/// A host with the tools of `add` and [`PROBE`], and the two [`PRINCIPALS`].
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

fn connect(bay: &Bay, mode: Mode) -> Client {
    Client::connect(bay, mode, "owner", json!({}))
}

/// A client that can show its user a question.
fn connect_with_forms(bay: &Bay, mode: Mode, principal: &str) -> Client {
    Client::connect(bay, mode, principal, json!({ "elicitation": {} }))
}

/// The first block of a call's result.
#[track_caller]
fn text(result: &Value) -> &str {
    result["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("{result}"))
}

/// The error code of a call that failed.
#[track_caller]
fn code(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    text(result).split_once(": ").unwrap().0
}

/// Checks that the server still serves this client.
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
