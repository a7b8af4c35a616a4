//! `search_tools` and `call_tool`, through which a model reaches the tools that are not in its list.

use std::time::Duration;

use serde_json::{Value, json};

use super::Host;
use crate::base::name::Name;
use crate::catalog::describe;
use crate::catalog::describe::{CALL_TOOL, SEARCH_TOOLS};
use crate::executor::invalid_arguments;
use crate::model::{Call, CallError, CallResult, ErrorCode, Output, ToolDefinition};

const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 50;
/// How long a search waits for plugins that are still describing themselves.
const LOADING_PATIENCE: Duration = Duration::from_secs(10);

/// Turns a call of `call_tool` into the call that it carries, and leaves any other as it is.
pub(super) fn unwrap_call_tool(mut call: Call) -> Result<Call, Box<CallResult>> {
    if call.name != Name::CALL_TOOL {
        return Ok(call);
    }
    match arguments(&CALL_TOOL, call.arguments.take()) {
        Ok(carried) if carried["name"] == Name::CALL_TOOL => {
            let error = ErrorCode::InvalidArguments
                .because("`call_tool` cannot carry itself: name the tool to run");
            Err(Box::new(CallResult::new(call.id, call.name, Err(error))))
        }
        Ok(mut carried) => {
            let name = carried["name"].as_str().unwrap_or_default().to_owned();
            Ok(Call {
                name,
                arguments: carried["arguments"].take(),
                ..call
            })
        }
        Err(error) => Err(Box::new(CallResult::new(call.id, call.name, Err(error)))),
    }
}

impl Host {
    pub(super) async fn search_tools(&self, mut call: Call) -> CallResult {
        let outcome = self.find(call.arguments.take(), &call).await;
        CallResult::new(call.id, call.name, outcome)
    }

    async fn find(&self, given: Value, call: &Call) -> Result<Output, CallError> {
        let given = arguments(&SEARCH_TOOLS, given)?;
        let limit = given["limit"]
            .as_f64()
            .map_or(DEFAULT_MATCHES, |limit| MAX_MATCHES.min(limit as usize));
        let patience = call
            .timeout
            .map_or(LOADING_PATIENCE, |timeout| timeout.min(LOADING_PATIENCE));
        _ = tokio::time::timeout(patience, self.loaded()).await;

        let (snapshot, principal) = (self.snapshot(), call.principal.clone());
        // The first search builds the index, which for thousands of tools would hold up other calls.
        let search = tokio::task::spawn_blocking(move || {
            let query = given["query"].as_str().unwrap_or_default();
            let matches = snapshot.search(query, limit, |tool| tool.is_offered_to(&principal));
            matches
                .into_iter()
                .map(|tool| describe::found(tool))
                .collect::<Vec<Value>>()
        });
        let tools = search
            .await
            .map_err(|_| ErrorCode::Aborted.because("the host is shutting down"))?;
        let advice = tools
            .is_empty()
            .then(|| "No tool matches. Try other words for the same task.".to_owned());
        Ok(Output {
            messages: advice.into_iter().collect(),
            ..json!({ "tools": tools }).into()
        })
    }
}

/// The checked arguments of one of the host's own tools.
fn arguments(tool: &ToolDefinition, given: Value) -> Result<Value, CallError> {
    let mut given = decoded(given);
    if let Value::Object(fields) = &mut given {
        // Models write null for what they mean to leave out.
        fields.retain(|_, value| !value.is_null());
        fields
            .entry("arguments")
            .and_modify(|carried| *carried = decoded(carried.take()));
    }
    tool.input
        .check(&given)
        .map_err(|violations| invalid_arguments(&tool.name, &violations))?;
    Ok(given)
}

/// Takes the forms that any tool's arguments may have. Text that is not JSON is left for the schema to refuse.
fn decoded(arguments: Value) -> Value {
    match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        other => other,
    }
}
