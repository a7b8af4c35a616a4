//! Running a plugin's code, with no rights, to have it describe its own tools.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::wasm::{Instance, failed};
use super::{Export, Exports, GuestContext, Invocation, WasmSource};
use crate::base::document;
use crate::base::json::{ParseError, parse_within};
use crate::base::units::MIB;
use crate::config::ToolEntry;
use crate::model::CallError;

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LEN: usize = 4 * MIB as usize;
/// The memory that a description may take once parsed.
const MAX_WEIGHT: usize = 32 * MIB as usize;

/// Runs `describe`, which gives the guest's answer as JSON text, and parses that answer.
pub(super) async fn ask_for_description<F>(
    source: Arc<WasmSource>,
    describe: impl FnOnce(Instance) -> F,
) -> Result<Value, String>
where
    F: Future<Output = Result<Bytes, CallError>> + Send + 'static,
{
    let invocation = Arc::new(Invocation::new(GuestContext::for_describing(TIMEOUT)));
    let running = source.run(invocation, Box::new(()), describe);
    let answer = match tokio::time::timeout(TIMEOUT, running).await {
        Ok(answer) => answer,
        Err(_) => Err(failed("it takes too long")),
    };
    let parsed = answer.and_then(|json| parse(&json));
    parsed.map_err(|error| {
        format!(
            "the component fails to describe its tools: {}",
            error.message
        )
    })
}

pub(super) fn parse(json: &[u8]) -> Result<Value, CallError> {
    if json.len() > MAX_LEN {
        return Err(failed("its answer is too large"));
    }
    parse_within(json, MAX_WEIGHT).map_err(|error| match error {
        ParseError::Malformed(error) => failed(format!("its answer is not JSON ({error})")),
        ParseError::TooHeavy(_) => failed(format!("its answer is too large: {error}")),
    })
}

/// The exports in a description that has the form of a manifest's `tools`. `noun` says what kind of code gave it.
pub(super) fn exports_in_description(description: &Value, noun: &str) -> Result<Exports, String> {
    let entries: Vec<ToolEntry> = document::from_value(description)
        .map_err(|error| format!("the {noun} describes its tools wrongly: {error}"))?;
    let to_export = |entry: ToolEntry| {
        let mut export = Export::named(&entry.name);
        export.display_name = entry.display_name;
        export.description = entry.description;
        export.tags = entry.tags;
        export.limits = entry.limits;
        export.keys = entry.keys;
        // An SDK says `false` where its author said nothing, which must not hide what the sandbox proves.
        export.keys.read_only.take_if(|flag| !*flag);
        export.keys.concurrency_safe.take_if(|flag| !*flag);
        export
    };
    Ok(entries.into_iter().map(to_export).collect())
}
