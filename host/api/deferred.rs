//! `search_tools` and `call_tool`, through which a model reaches the tools that are not in its list.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Host;
use crate::base::json::{SHORT_TEXT, parse_within};
use crate::base::name::Name;
use crate::catalog::describe::{CALL_TOOL, SEARCH_TOOLS};
use crate::catalog::{Tool, describe};
use crate::executor::Subject;
use crate::model::{Call, CallError, CallResult, ErrorCode, Output, ToolDefinition};
use crate::schema::Effort;

const DEFAULT_MATCHES: usize = 5;
const MAX_MATCHES: usize = 50;
/// How long a search waits for plugins that are still describing themselves.
const MAX_LOADING_WAIT: Duration = Duration::from_secs(10);
/// The memory that the text of these tools' own arguments may take once parsed.
const MAX_ARGUMENTS_WEIGHT: usize = 32 << 10;

/// A search is no call and has no limits, so this keeps a flood of them from taking every thread.
static SEARCH_TURNS: Semaphore = Semaphore::const_new(4);

/// Takes the carried call's arguments out of those of `call_tool`, if they are a long text. The executor
/// then parses them, within the memory budget.
fn take_long_text(arguments: &mut Value) -> Option<String> {
    #[derive(Deserialize)]
    struct Carried<'a> {
        name: String,
        #[serde(borrow)]
        arguments: &'a RawValue,
    }

    if let Some(text) = arguments.as_str().filter(|text| text.len() > SHORT_TEXT) {
        let carried: Carried<'_> = serde_json::from_str(text).ok()?;
        let raw = carried.arguments.get();
        let inner = serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned());
        *arguments = json!({ "name": carried.name });
        return Some(inner);
    }
    match arguments.get_mut("arguments")? {
        Value::String(text) if text.len() > SHORT_TEXT => Some(std::mem::take(text)),
        _ => None,
    }
}

impl Host {
    /// Turns a call of `call_tool` into the call that it carries, and leaves any other as it is.
    pub(super) fn unwrap_call_tool(&self, mut call: Call) -> Result<Call, Box<CallResult>> {
        if call.name != Name::CALL_TOOL {
            return Ok(call);
        }
        let refuse = |call: Call, error| Box::new(CallResult::new(call.id, call.name, Err(error)));
        let long_text = take_long_text(&mut call.arguments);
        let mut own = match self.checked_arguments(&CALL_TOOL, &mut call) {
            Ok(own) => own,
            Err(error) => return Err(refuse(call, error)),
        };
        if own["name"] == Name::CALL_TOOL {
            let error = ErrorCode::InvalidArguments
                .because("`call_tool` cannot carry itself: name the tool to run");
            return Err(refuse(call, error));
        }
        call.name = own["name"].as_str().unwrap_or_default().to_owned();
        call.arguments = long_text.map_or_else(|| own["arguments"].take(), Value::String);
        Ok(call)
    }

    /// Answers a call of `search_tools` with the tools that its principal can call now.
    pub(super) async fn search_tools(&self, mut call: Call) -> CallResult {
        let outcome = self.find_tools(&mut call).await;
        CallResult::new(call.id, call.name, outcome)
    }

    async fn find_tools(&self, call: &mut Call) -> Result<Output, CallError> {
        let arguments = self.checked_arguments(&SEARCH_TOOLS, call)?;
        let limit = arguments["limit"]
            .as_f64()
            .map_or(DEFAULT_MATCHES, |limit| MAX_MATCHES.min(limit as usize));
        let wait = call
            .timeout
            .map_or(MAX_LOADING_WAIT, |timeout| timeout.min(MAX_LOADING_WAIT));
        _ = tokio::time::timeout(wait, self.loaded()).await;

        let host = self.clone();
        let principal = call.principal.clone();
        let turn = SEARCH_TURNS.acquire().await;
        // Building the index, or running a model, would hold up other calls.
        let search = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let query = arguments["query"].as_str().unwrap_or_default();
            let (snapshot, readiness) = host.searchable();
            let by_meaning = readiness.as_ref().ok().and_then(Option::as_deref);
            let is_offered = |tool: &Tool| tool.is_offered_to(&principal);
            let matches = snapshot.search(query, by_meaning, limit, is_offered);
            let found = matches.into_iter().map(|tool| describe::found(tool));
            (found.collect::<Vec<Value>>(), readiness.is_err())
        });
        let (tools, lacks_model) = search
            .await
            .map_err(|_| ErrorCode::Aborted.because("the host is shutting down"))?;
        let mut messages = Vec::new();
        // The cause may name the host's files, so it is only among the operator's problems.
        if lacks_model {
            messages.push(
                "The search model is not ready, so this search went by words alone.".to_owned(),
            );
        }
        if tools.is_empty() {
            messages.push("No tool matches. Try other words for the same task.".to_owned());
        }
        let mut output = Output::from(json!({ "tools": tools }));
        output.messages = messages;
        Ok(output)
    }

    /// Takes the arguments out of a call of `search_tools` or `call_tool`, and repairs and checks them.
    fn checked_arguments(
        &self,
        tool: &ToolDefinition,
        call: &mut Call,
    ) -> Result<Value, CallError> {
        let mut arguments = decode(call.arguments.take());
        let mut carried = None;
        if let Value::Object(fields) = &mut arguments {
            // Models write null for what they mean to leave out.
            fields.retain(|_, value| !value.is_null());
            if let Some(inner) = fields.get_mut("arguments") {
                *inner = decode(inner.take());
                // The carried arguments may be large, and are for their own tool's schema to judge.
                carried = inner.as_object_mut().map(std::mem::take);
            }
        }

        let policy = &self.snapshot().operator.repair;
        if policy.enabled
            && let Ok(Some(repaired)) =
                tool.input
                    .repair(&arguments, &policy.drop_keys, Effort::Quick)
        {
            arguments = repaired.arguments;
            call.dropped_keys = repaired.dropped_keys;
        }
        tool.input
            .check(&arguments)
            .map_err(|violations| Subject::Arguments.error(&tool.name, &violations))?;
        if let Some(carried) = carried {
            arguments["arguments"] = carried.into();
        }
        Ok(arguments)
    }
}

/// Reads null and blank text as no arguments, and other text as JSON, as for any tool. Text that is
/// not JSON is left for the schema to refuse.
fn decode(arguments: Value) -> Value {
    match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => {
            parse_within(text.as_bytes(), MAX_ARGUMENTS_WEIGHT).unwrap_or(Value::String(text))
        }
        other => other,
    }
}
