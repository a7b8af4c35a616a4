//! What models are shown, and the ways in which they call it.

mod approval;
mod batch;
mod binding;
mod describe;
mod idempotency;
#[cfg(feature = "search-model")]
mod meaning;
mod offered;
mod search;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use toolbay::{Call, CallResult, ErrorCode, Host, NativeTool, Principal};

use crate::support::Bay;

/// Adds a plugin of these tools. Unless one says otherwise, it gives back its arguments.
fn with_tools(bay: &Bay, plugin: &str, tools: impl IntoIterator<Item = Value>) {
    let complete = |own: Value| {
        let mut tool = json!({ "export": "echo", "description": "A tool.", "input_schema": { "type": "object" } });
        tool.as_object_mut()
            .unwrap()
            .extend(own.as_object().unwrap().clone());
        tool
    };
    let tools: Vec<Value> = tools.into_iter().map(complete).collect();
    bay.plugin(
        plugin,
        "probe",
        &json!({ "name": plugin, "tools": tools }).to_string(),
    );
}

fn names(tools: &Value) -> Vec<String> {
    let name = |tool: &Value| {
        tool.get("function").unwrap_or(tool)["name"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    tools.as_array().unwrap().iter().map(name).collect()
}

/// The matches of `search_tools`.
async fn search(host: &Host, principal: &Principal, query: &str) -> Value {
    let call = Call::new("search_tools", json!({ "query": query, "limit": 50 }))
        .principal(principal.clone());
    host.call(call).await.outcome.unwrap().data["tools"].take()
}

fn code(result: &CallResult) -> Option<ErrorCode> {
    result.outcome.as_ref().err().map(|error| error.code)
}

/// A tool that gives how often it has run, and the same count for the test.
fn counter(name: &str) -> (NativeTool, impl Fn() -> u32 + use<>) {
    let runs = Arc::new(AtomicU32::new(0));
    let counted = runs.clone();
    let tool = NativeTool::new(name, "Count.", json!({}), move |_| {
        let run = counted.fetch_add(1, Ordering::SeqCst) + 1;
        async move { Ok(json!(run)) }
    });
    (tool.concurrency_safe(), move || runs.load(Ordering::SeqCst))
}
