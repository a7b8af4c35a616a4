//! Holding arguments and output to a tool's schemas.

use serde_json::{Map, Value, json};

use super::{CallRecorder, Outcome};
use crate::backend::Body;
use crate::base::json::json_len;
use crate::catalog::Tool;
use crate::model::{Call, CallError, ErrorCode, Output};
use crate::schema::{Violation, summary};

const MAX_KEY_LEN: usize = 256;
const MAX_DEPTH: usize = 100;

/// Brings the arguments to the form that the tool gets, and gives their length as JSON.
pub(super) fn call(
    tool: &Tool,
    call: &mut Call,
    recorder: &CallRecorder<'_>,
) -> Result<usize, CallError> {
    let refuse = |message: String| ErrorCode::InvalidArguments.because(message);
    if recorder.id.len() > MAX_KEY_LEN
        || call
            .idempotency_key
            .as_ref()
            .is_some_and(|key| key.len() > MAX_KEY_LEN)
    {
        return Err(refuse(format!(
            "a call's id and idempotency key have at most {MAX_KEY_LEN} bytes: shorten them"
        )));
    }
    let (definition, limit, arguments) = (
        &tool.definition,
        tool.policy.limits.arguments,
        &mut call.arguments,
    );
    let too_large = || {
        refuse(format!(
            "the arguments are larger than {limit}: send less at a time"
        ))
    };

    match arguments {
        Value::Null => *arguments = Map::new().into(),
        Value::String(text) if text.len() > limit.bytes() => return Err(too_large()),
        Value::String(text) if text.trim().is_empty() => *arguments = Map::new().into(),
        Value::String(text) => {
            *arguments = serde_json::from_str(text).map_err(|error| {
                refuse(format!(
                    "the arguments are not valid JSON ({error}): send one JSON object"
                ))
            })?;
        }
        _ => {}
    }
    if !tidy(arguments, 0) {
        return Err(refuse(format!(
            "the arguments are nested more than {MAX_DEPTH} deep: flatten them"
        )));
    }
    if let (Body::Component(source), Some(entry)) = (&tool.installed.plugin.body, &definition.entry)
    {
        source.interface().respell(entry, arguments);
    }
    if !definition.input.fill_defaults(arguments, limit.bytes()) {
        return Err(refuse(format!(
            "with the schema's defaults, the arguments would pass {limit} or nest too deep: send less at a time"
        )));
    }
    let size = json_len(arguments);
    if size > limit.bytes() {
        return Err(too_large());
    }
    definition
        .input
        .check(arguments)
        .map_err(|violations| invalid_arguments(tool.name(), &violations))?;
    Ok(size)
}

pub(crate) fn invalid_arguments(tool: &str, violations: &[Violation]) -> CallError {
    broken(
        ErrorCode::InvalidArguments,
        "invalid arguments for",
        tool,
        violations,
    )
}

pub(super) fn output(tool: &Tool, output: Output) -> Outcome {
    let checked = tool
        .definition
        .output
        .as_ref()
        .map_or(Ok(()), |schema| schema.check(&output.data));
    checked.map_err(|violations| {
        broken(
            ErrorCode::InvalidOutput,
            "the output breaks the schema of",
            tool.name(),
            &violations,
        )
    })?;
    Ok(output)
}

fn broken(code: ErrorCode, lead: &str, tool: &str, violations: &[Violation]) -> CallError {
    let message = format!("{lead} `{tool}`: {}", summary(violations));
    code.because(message)
        .with_details(json!({ "violations": violations }))
}

/// Writes `2.0` as `2`, since JSON Schema takes it for an integer and guests' parsers do not.
/// Says whether the value is shallow enough.
fn tidy(value: &mut Value, depth: usize) -> bool {
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = number
                .as_f64()
                .and_then(crate::base::json::json_number)
                .unwrap_or_default();
            true
        }
        Value::Array(items) => {
            depth < MAX_DEPTH && items.iter_mut().all(|item| tidy(item, depth + 1))
        }
        Value::Object(map) => {
            depth < MAX_DEPTH && map.values_mut().all(|item| tidy(item, depth + 1))
        }
        _ => true,
    }
}
