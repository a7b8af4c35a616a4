//! Arguments as models and their clients really send them, and schemas as generators really write them.

mod patterns;
mod property;
mod repair;
mod schemas;

use serde_json::{Value, json};
use toolbay::{ErrorCode, Host};

use crate::support::{Bay, call};

/// A host whose tool `echo` gives back its arguments. `keys` are added to that tool's entry in the manifest.
async fn echo_host(keys: Value, operator_file: &str) -> (Bay, Host) {
    let bay = Bay::new();
    let mut tool =
        json!({ "name": "echo", "description": "Repeat.", "input_schema": { "type": "object" } });
    for (key, value) in keys.as_object().unwrap() {
        tool[key] = value.clone();
    }
    let manifest = json!({ "name": "probe", "tools": [tool] });
    bay.plugin("probe", "probe", &manifest.to_string())
        .operator(operator_file);
    let host = bay.host().await;
    (bay, host)
}

/// The arguments that `echo` gets when it is sent these.
async fn received(host: &Host, sent: Value) -> Value {
    call(host, "echo", sent).await.unwrap()
}

/// Why `tool` refuses these arguments.
async fn refusal(host: &Host, tool: &str, sent: Value) -> String {
    let error = call(host, tool, sent).await.unwrap_err();
    assert_eq!(error.code, ErrorCode::InvalidArguments, "{error}");
    error.message
}
