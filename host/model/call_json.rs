//! Calls as JSON: in our shape, and in those in which model providers return them.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::base::text::{clip, excerpt, near, quoted_list};
use crate::model::{Call, CallResult, ErrorCode};

type Object = Map<String, Value>;

/// The keys of a call in Toolbay's own shape.
const KEYS: [&str; 5] = ["id", "name", "arguments", "timeoutMs", "idempotencyKey"];
/// Keys under which OpenAI's Chat Completions and Gemini nest the name and the arguments.
const ENVELOPES: [&str; 3] = ["function", "functionCall", "function_call"];
/// The key of the arguments for Toolbay and OpenAI, for Anthropic, and for Gemini.
const ARGUMENT_KEYS: [&str; 3] = ["arguments", "input", "args"];
/// The remedy that errors about the shape give.
const SHAPE: &str = r#"write {"name": "TOOL", "arguments": {…}}"#;

/// Whose shape a call has.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Toolbay,
    Provider,
}

impl Call {
    /// Reads a call from JSON: `{"name": …, "arguments": …}`, or a tool call as OpenAI, Anthropic or
    /// Gemini returns it.
    ///
    /// A malformed call becomes an `INVALID_ARGUMENTS` result under the call's id, which can go back
    /// to the model like any other result.
    ///
    /// ```
    /// # use serde_json::json;
    /// let tool_use = json!({ "type": "tool_use", "id": "1", "name": "add", "input": { "a": 2, "b": 3 } });
    /// assert!(toolbay::Call::from_json(tool_use).is_ok());
    /// ```
    pub fn from_json(value: Value) -> Result<Self, Box<CallResult>> {
        parse_call(value)
    }
}

/// Reads one call. A malformed one becomes its own `INVALID_ARGUMENTS` result, under its id if it has one.
fn parse_call(value: Value) -> Result<Call, Box<CallResult>> {
    let Value::Object(mut fields) = value else {
        return Err(malformed(
            None,
            "",
            format!("a call is a JSON object: {SHAPE}"),
        ));
    };
    let has_type = fields.contains_key("type");
    let had_envelope = open_envelope(&mut fields);
    let dialect = if has_type || had_envelope {
        Dialect::Provider
    } else {
        Dialect::Toolbay
    };
    fields.retain(|_, value| !value.is_null());

    // In OpenAI's Responses API, `id` names the item, and `call_id` is what the answer must repeat.
    let id = match dialect {
        Dialect::Provider => fields.get("call_id").or(fields.get("id")),
        Dialect::Toolbay => fields.get("id"),
    };
    let id = match id {
        None => None,
        Some(Value::String(id)) => Some(id.clone()),
        Some(Value::Number(id)) => Some(id.to_string()),
        Some(_) => return Err(malformed(None, "", "`id` must be a string".to_owned())),
    };
    let Some(Value::String(name)) = fields.remove("name") else {
        return Err(malformed(
            id,
            "",
            format!("the call needs a `name` that is a string: {SHAPE}"),
        ));
    };
    match read_arguments_and_options(&name, fields, dialect) {
        Ok(call) => Ok(Call { id, ..call }),
        Err(reason) => Err(malformed(id, &name, reason)),
    }
}

/// Lifts nested fields to the top, and says whether there were any.
fn open_envelope(fields: &mut Object) -> bool {
    let Some(Value::Object(inner)) = ENVELOPES.iter().find_map(|key| fields.remove(*key)) else {
        return false;
    };
    fields.extend(inner.into_iter().filter(|(_, value)| !value.is_null()));
    true
}

/// Reads the arguments and the options, once the id and the name are known.
fn read_arguments_and_options(
    name: &str,
    mut fields: Object,
    dialect: Dialect,
) -> Result<Call, String> {
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| fields.remove(*key));
    if ARGUMENT_KEYS.iter().any(|key| fields.contains_key(*key)) {
        return Err(format!(
            "the call has more than one of {}: keep one",
            quoted_list(ARGUMENT_KEYS)
        ));
    }
    // Providers add fields as they please. In our shape, a misspelt `idempotencyKey` must not pass unseen.
    if dialect == Dialect::Toolbay
        && let Some(unknown) = fields.keys().find(|key| !KEYS.contains(&key.as_str()))
    {
        let hint = match near(unknown, KEYS).first() {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("a call has {}", quoted_list(KEYS)),
        };
        return Err(format!("unknown key `{}`; {hint}", excerpt(unknown)));
    }

    let mut call = Call::new(name, arguments.unwrap_or_default());
    if let Some(timeout) = fields.get("timeoutMs") {
        let milliseconds = timeout
            .as_f64()
            .filter(|milliseconds| *milliseconds > 0.0)
            .ok_or("`timeoutMs` must be a number of milliseconds above zero")?;
        call = call.timeout(Duration::from_millis(milliseconds.ceil() as u64));
    }
    if let Some(key) = fields.get("idempotencyKey") {
        call = call.idempotency_key(key.as_str().ok_or("`idempotencyKey` must be a string")?);
    }
    Ok(call)
}

fn malformed(id: Option<String>, name: &str, reason: String) -> Box<CallResult> {
    let name = clip(name, 128).into_owned();
    Box::new(CallResult::new(
        id,
        name,
        Err(ErrorCode::InvalidArguments.because(reason)),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn options_are_read_in_every_shape() {
        for mut call in [
            json!({ "name": "t" }),
            json!({ "function": { "name": "t" }, "index": 0 }),
        ] {
            call["timeoutMs"] = 250.into();
            call["idempotencyKey"] = "k".into();
            call["id"] = 7.into();
            let call = parse_call(call).unwrap();
            assert_eq!(call.timeout, Some(Duration::from_millis(250)));
            assert_eq!(
                (call.id.as_deref(), call.idempotency_key.as_deref()),
                (Some("7"), Some("k"))
            );
        }
    }

    #[test]
    fn a_malformed_call_says_what_is_wrong() {
        for (call, reason) in [
            (json!([]), "a JSON object"),
            (json!({ "name": 1 }), "`name`"),
            (json!({ "function": "t" }), "`name`"),
            (json!({ "name": "t", "id": {} }), "`id`"),
            (json!({ "name": "t", "timeoutMs": "5s" }), "milliseconds"),
            (json!({ "name": "t", "timeoutMs": -1 }), "above zero"),
            (
                json!({ "name": "t", "idempotencyKey": 1 }),
                "must be a string",
            ),
            (
                json!({ "name": "t", "idempotency_key": "k" }),
                "did you mean `idempotencyKey`?",
            ),
            (
                json!({ "name": "t", "arguments": {}, "input": {} }),
                "keep one",
            ),
        ] {
            let error = parse_call(call).unwrap_err().outcome.unwrap_err();
            assert!(error.message.contains(reason), "{error}");
        }
    }
}
