//! Holding a call's arguments and its output to the tool's schemas.
//!
//! This is the only step that changes arguments, so approval, idempotency keys and the log all see what runs.

use std::fmt;

use serde_json::{Value, json};

use super::slow_checks::Checker;
use super::{CallRecorder, Executor, Job};
use crate::backend::Outcome;
use crate::base::budget::{Purpose, SharedReservation};
use crate::base::json::{RAW_VALUE_KEY, SHORT_TEXT, json_len, json_number, weight_with_spare_room};
use crate::base::units::Size;
use crate::catalog::Tool;
use crate::model::{CallError, ErrorCode, Output};
use crate::schema::{Violation, summary};

/// The longest id or idempotency key.
const MAX_KEY_LEN: usize = 256;
const MAX_DEPTH: usize = 100;

/// Which of a call's values is checked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Arguments,
    Output,
}

impl Subject {
    /// The error for a value that breaks its schema in `tool`.
    pub(crate) fn error(self, tool: &str, violations: &[Violation]) -> CallError {
        let summary = summary(violations);
        let error = match self {
            Self::Arguments => refuse(format!("invalid arguments for `{tool}`: {summary}")),
            Self::Output => ErrorCode::InvalidOutput.because(format!(
                "the output breaks the schema of `{tool}`: {summary}"
            )),
        };
        error.with_details(json!({ "violations": violations }))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Arguments => "the arguments",
            Self::Output => "the output",
        })
    }
}

impl Executor {
    /// Checks the job's call, brings its arguments to the form that the tool gets, and notes their size.
    pub(super) async fn validate(
        &self,
        job: &mut Job<'_>,
        recorder: &mut CallRecorder<'_>,
    ) -> Result<(), CallError> {
        let key = job.call.idempotency_key.as_deref().unwrap_or_default();
        if recorder.id.len() > MAX_KEY_LEN || key.len() > MAX_KEY_LEN {
            return Err(refuse(format!(
                "a call's id and idempotency key have at most {MAX_KEY_LEN} bytes: shorten them"
            )));
        }

        let arguments = job.call.arguments.take();
        let reservation = std::mem::take(&mut job.call.reservation);
        let mut draft = Draft {
            executor: self,
            job,
            checker: self
                .slow_checks
                .checker(job, Subject::Arguments, reservation),
            arguments,
            dropped_keys: Vec::new(),
        };
        let size = draft.finish().await;
        let time_left = draft.checker.time_left();
        let Draft {
            arguments,
            dropped_keys,
            checker: Checker { reservation, .. },
            ..
        } = draft;

        recorder.note_arguments(&arguments);
        recorder.note_dropped_keys(std::mem::take(&mut job.call.dropped_keys));
        recorder.note_dropped_keys(dropped_keys);
        job.call.arguments = arguments;
        job.call.reservation = reservation;
        job.call.timeout = time_left.or(job.call.timeout);
        job.size = size?;
        Ok(())
    }

    pub(super) async fn validate_output(&self, job: &Job<'_>, mut output: Output) -> Outcome {
        let Some(schema) = job.tool.definition.output.clone() else {
            return Ok(output);
        };
        self.slow_checks
            .checker(job, Subject::Output, output.reservation.clone())
            .run(&mut output.data, move |_, data, effort| {
                schema.check_with(data, effort)
            })
            .await?;
        Ok(output)
    }
}

/// Arguments on their way to the form that the tool gets.
struct Draft<'a> {
    executor: &'a Executor,
    job: &'a Job<'a>,
    checker: Checker<'a>,
    arguments: Value,
    /// The keys that repair has taken out.
    dropped_keys: Vec<String>,
}

impl Draft<'_> {
    /// Takes every step, and gives the length of the valid arguments as JSON.
    async fn finish(&mut self) -> Result<usize, CallError> {
        let tool = &self.job.tool;
        let schema = &tool.definition.input;
        let limit = tool.policy.limits.arguments;
        decode(&mut self.arguments, limit)?;
        normalize(tool, &mut self.arguments)?;
        if !schema.aliases.is_empty() {
            self.restore_names().await?;
        }
        let size = size_within(&self.arguments, limit)?;

        // Defaults are filled in afterwards, so that a repaired call gets the same ones as a correct call.
        if !self.is_valid().await? {
            Box::pin(self.repair()).await?;
        } else if !schema.has_defaults() {
            return Ok(size);
        }
        if !schema.fill_defaults(&mut self.arguments, limit.bytes()) {
            return Err(refuse(format!(
                "with the schema's defaults, the arguments would pass {limit} or nest too deep: send less at a time"
            )));
        }
        let filled_size = size_within(&self.arguments, limit)?;
        if filled_size > size + SHORT_TEXT {
            let text = self.arguments.to_string();
            let weight = weight_with_spare_room(text.as_bytes());
            self.reserve_instead(weight.map_err(|error| refuse(error.to_string()))?)?;
        }
        self.check().await?;
        Ok(filled_size)
    }

    /// Replaces the reservation of arguments that have grown to `weight` bytes of memory.
    fn reserve_instead(&mut self, weight: usize) -> Result<(), CallError> {
        self.checker.reservation = SharedReservation::default();
        let principal = self.job.call.principal.name();
        let account = self.executor.buffers.account(principal);
        let reservation = account
            .reserve(weight, Purpose::Request)
            .map_err(|shortage| CallError::no_room_for_call(&shortage))?;
        self.checker.reservation = reservation.share();
        Ok(())
    }

    async fn restore_names(&mut self) -> Result<(), CallError> {
        let restoring = self
            .checker
            .run(&mut self.arguments, |tool, value, effort| {
                tool.definition.input.restore_names(value, effort)
            });
        restoring.await
    }

    async fn is_valid(&mut self) -> Result<bool, CallError> {
        let judging = self
            .checker
            .run(&mut self.arguments, |tool, value, effort| {
                tool.definition.input.is_valid(value, effort)
            });
        judging.await
    }

    async fn check(&mut self) -> Result<(), CallError> {
        let checking = self
            .checker
            .run(&mut self.arguments, |tool, value, effort| {
                tool.definition.input.check_with(value, effort)
            });
        checking.await
    }

    /// Repairs what can be repaired, if the operator allows it. An error then names only what is left.
    async fn repair(&mut self) -> Result<(), CallError> {
        let snapshot = self.job.snapshot.clone();
        if !snapshot.operator.repair.enabled {
            return Ok(());
        }
        let repairing = self
            .checker
            .run(&mut self.arguments, move |tool, value, effort| {
                let droppable_keys = &snapshot.operator.repair.drop_keys;
                tool.definition.input.repair(value, droppable_keys, effort)
            });
        let Some(repaired) = repairing.await? else {
            return Ok(());
        };

        // JSON that came inside a string takes far more memory now than was reserved for it.
        self.reserve_instead(repaired.weight)?;
        self.arguments = repaired.arguments;
        self.dropped_keys = repaired.dropped_keys;
        normalize(&self.job.tool, &mut self.arguments)
    }
}

/// The length of `arguments` as JSON, if that is within `limit`.
fn size_within(arguments: &Value, limit: Size) -> Result<usize, CallError> {
    let size = json_len(arguments);
    if size > limit.bytes() {
        return Err(too_large(limit));
    }
    Ok(size)
}

/// Gives numbers and names the one spelling that the tool's code expects.
fn normalize(tool: &Tool, arguments: &mut Value) -> Result<(), CallError> {
    normalize_numbers(arguments, 0)?;
    if let Some(backend) = tool.resolved.plugin.backend() {
        backend.normalize(tool.name(), arguments);
    }
    Ok(())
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
/// This is the first walk over the arguments, so it also refuses those that later steps could not handle.
fn normalize_numbers(value: &mut Value, depth: usize) -> Result<(), CallError> {
    let normalize_part = |part: &mut Value| normalize_numbers(part, depth + 1);
    match value {
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => Err(refuse(format!(
            "the arguments are nested more than {MAX_DEPTH} deep: flatten them"
        ))),
        Value::Array(items) => items.iter_mut().try_for_each(normalize_part),
        Value::Object(map) if map.keys().any(|key| key == RAW_VALUE_KEY) => Err(refuse(format!(
            "the key `{RAW_VALUE_KEY}` is reserved: use another"
        ))),
        Value::Object(map) => map.values_mut().try_for_each(normalize_part),
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().and_then(json_number).unwrap_or_default();
            Ok(())
        }
        _ => Ok(()),
    }
}

fn too_large(limit: Size) -> CallError {
    refuse(format!(
        "the arguments are larger than {limit}: send less at a time"
    ))
}

fn refuse(message: String) -> CallError {
    ErrorCode::InvalidArguments.because(message)
}
