//! Holding a call's arguments and its output to the tool's schemas.

use serde_json::{Value, json};

use crate::backend::Outcome;
use crate::base::json::{json_len, json_number};
use crate::base::units::Size;
use crate::catalog::Tool;
use crate::model::{Call, CallError, ErrorCode, Output};
use crate::schema::{Violation, summary};

/// The longest id or idempotency key.
const MAX_KEY_LEN: usize = 256;
const MAX_DEPTH: usize = 100;

/// Checks a call and brings its arguments to the form that the tool gets. It gives their length as JSON.
pub(super) fn call(tool: &Tool, call: &mut Call, call_id: &str) -> Result<usize, CallError> {
    let key = call.idempotency_key.as_deref().unwrap_or_default();
    if call_id.len() > MAX_KEY_LEN || key.len() > MAX_KEY_LEN {
        return Err(refuse(format!(
            "a call's id and idempotency key have at most {MAX_KEY_LEN} bytes: shorten them"
        )));
    }

    let arguments = &mut call.arguments;
    let schema = &tool.definition.input;
    let limit = tool.policy.limits.arguments;
    decode(arguments, limit)?;
    normalize_numbers(arguments, 0)?;
    if let Some(backend) = tool.installed.plugin.backend() {
        backend.normalize(tool.name(), arguments);
    }
    if !schema.fill_defaults(arguments, limit.bytes()) {
        return Err(refuse(format!(
            "with the schema's defaults, the arguments would pass {limit} or nest too deep: send less at a time"
        )));
    }
    let size = json_len(arguments);
    if size > limit.bytes() {
        return Err(too_large(limit));
    }
    schema
        .check(arguments)
        .map_err(|violations| invalid_arguments(tool.name(), &violations))?;
    Ok(size)
}

pub(super) fn output(tool: &Tool, output: Output) -> Outcome {
    if let Some(schema) = &tool.definition.output
        && let Err(violations) = schema.check(&output.data)
    {
        let lead = format!("the output breaks the schema of `{}`", tool.name());
        return Err(violation_error(
            ErrorCode::InvalidOutput,
            &lead,
            &violations,
        ));
    }
    Ok(output)
}

/// The error for arguments that break the input schema of `tool`.
pub(crate) fn invalid_arguments(tool: &str, violations: &[Violation]) -> CallError {
    let lead = format!("invalid arguments for `{tool}`");
    violation_error(ErrorCode::InvalidArguments, &lead, violations)
}

/// Takes the other forms in which arguments come: nothing at all, or JSON in a string, as providers send it.
fn decode(arguments: &mut Value, limit: Size) -> Result<(), CallError> {
    *arguments = match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.len() > limit.bytes() => return Err(too_large(limit)),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text).map_err(|error| {
            refuse(format!(
                "the arguments are not valid JSON ({error}): send one JSON object"
            ))
        })?,
        _ => return Ok(()),
    };
    Ok(())
}

/// Writes `2.0` as `2`, since JSON Schema takes it for an integer and guests' parsers do not.
///
/// This is the first walk over the arguments, so it also refuses those that are too deep for the later ones.
fn normalize_numbers(value: &mut Value, depth: usize) -> Result<(), CallError> {
    let normalize_part = |part: &mut Value| normalize_numbers(part, depth + 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => Err(refuse(format!(
            "the arguments are nested more than {MAX_DEPTH} deep: flatten them"
        ))),
        Value::Array(items) => items.iter_mut().try_for_each(normalize_part),
        Value::Object(map) => map.values_mut().try_for_each(normalize_part),
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().and_then(json_number).unwrap_or_default();
            Ok(())
        }
        _ => Ok(()),
    }
}

fn violation_error(code: ErrorCode, lead: &str, violations: &[Violation]) -> CallError {
    let message = format!("{lead}: {}", summary(violations));
    code.because(message)
        .with_details(json!({ "violations": violations }))
}

fn too_large(limit: Size) -> CallError {
    refuse(format!(
        "the arguments are larger than {limit}: send less at a time"
    ))
}

fn refuse(message: String) -> CallError {
    ErrorCode::InvalidArguments.because(message)
}
