//! MCP servers. The packages here are small and written for the test; `external/` runs those that people use.

mod engine;
mod failures;
mod local;
mod packages;
mod remote;
mod snapshots;

use std::fs;

use serde_json::{Value, json};
use toolbay::{Call, CallError, Host, Principal, Status, ToolFilter};

use crate::support::{Bay, repository};

/// Adds the plugin `name`, whose package runs `source`, with these further keys in its manifest.
pub(crate) fn package(bay: &Bay, name: &str, source: &str, mut manifest: Value) {
    let library = fs::read(repository().join("tests/fixtures/servers/stdio.mjs")).unwrap();
    let program = format!("import {{ cancelled, serve }} from './stdio.mjs';\n{source}");
    bay.write(&format!("manifests/{name}/stdio.mjs"), library);
    bay.write(&format!("manifests/{name}/main.mjs"), program);
    bay.write(
        &format!("manifests/{name}/package.json"),
        r#"{"name": "server", "bin": "main.mjs"}"#,
    );
    manifest["name"] = name.into();
    manifest["mcp"]["package"] = format!("./{name}").into();
    bay.write(&format!("manifests/{name}.yaml"), manifest.to_string());
}

/// What the function of a package's tool returned.
pub(crate) async fn returned(host: &Host, call: Call) -> Result<Value, CallError> {
    let outcome = host.call(call).await.outcome;
    outcome.map(|mut output| output.data["value"].take())
}

pub(crate) async fn value_of(host: &Host, tool: &str) -> Value {
    returned(host, Call::new(tool, json!({}))).await.unwrap()
}

fn call_by(name: &str, tool: &str) -> Call {
    Call::new(tool, json!({})).principal(Principal::new(name, [""; 0]))
}

fn tool_names(host: &Host) -> Vec<String> {
    let tools = host.list(&ToolFilter::default()).unwrap();
    tools.into_iter().map(|tool| tool.name).collect()
}

#[track_caller]
fn assert_broken(host: &Host, plugin: &str, cause: &str) {
    let tool = host.tool(plugin).unwrap();
    let reason = tool.reason.unwrap_or_default();
    assert!(
        tool.status == Status::Broken && reason.contains(cause),
        "wanted `{cause}`, got {:?}: {reason}",
        tool.status
    );
}
