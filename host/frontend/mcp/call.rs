//! `tools/call`: turning a request into a [`Call`], and the call's result into a reply.

#![expect(
    deprecated,
    reason = "the stateless era deprecates logging, which clients of both eras still use"
)]

use std::sync::Arc;

use http::HeaderMap;
use http::request::Parts;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestMethod, CallToolRequestParams, CallToolResponse, CallToolResult, JsonObject,
    JsonRpcVersion2_0, LoggingLevel, RequestId,
};
use serde::Deserialize;
use serde_json::Value;

use super::approval::{ApprovalPrompt, RetryAnswer};
use super::events::EventForwarder;
use super::server::Endpoint;
use super::{Context, content, memory};
use crate::api::{Access, OutputShape};
use crate::base::name::Name;
use crate::base::offload::offload_if;
use crate::model::{Call, CallError, ErrorCode, Lifetime, Output};

/// Runs the tool that `request` names. The client hears its logs from `log_level` up, or none.
pub(super) async fn run(
    endpoint: &Arc<Endpoint>,
    access: &Access,
    request: CallToolRequestParams,
    context: Context,
    session: Option<Lifetime>,
    log_level: Option<LoggingLevel>,
) -> Result<CallToolResponse, ErrorData> {
    let name = request.name;
    let shape = access.output_shape(&name);
    let headers = context.extensions.get::<Parts>().map(|http| &http.headers);
    let call = new_call(&name, request.arguments, &context.meta, headers)?;
    let mut call = call.cancel_on(context.ct.clone());
    call.reservation = memory::of_request(&context);
    call.session = session;

    let retry_answer = match &request.request_state {
        Some(state) => RetryAnswer::read(&endpoint.signer, state, request.input_responses)?,
        None => None,
    };
    let context = Arc::new(context);
    let prompt = ApprovalPrompt::new(endpoint.clone(), context.clone(), retry_answer);
    let prompt = Arc::new(prompt);
    let call = call.on_approval({
        let prompt = prompt.clone();
        move |approval| prompt.clone().ask(approval)
    });

    let forwarder = EventForwarder::new(&context, &name, log_level);
    let mut result = forwarder.run(access, call).await;
    let reservation = result.take_reservation();
    let output = match result.outcome {
        Ok(output) => output,
        Err(error) => {
            if error.code == ErrorCode::ApprovalRequired
                && let Some(question) = prompt.take_input_required()
            {
                return Ok(question.into());
            }
            return reply_to_failure(&name, error).map(Into::into);
        }
    };
    // Under `call_tool`, the text is that of the tool which it carried.
    let carried = (name == Name::CALL_TOOL).then(|| access.output_shape(&result.tool_name));
    let is_large = reservation.is_large();
    let converting = move || {
        (
            reply_to_output(output, &shape, carried.as_ref()),
            reservation,
        )
    };
    let (reply, reservation) = offload_if(is_large, converting).await;
    memory::hold_for_reply(&context, reservation);
    Ok(reply.into())
}

/// A call with the trace context and the idempotency key that the client sent.
pub(super) fn new_call(
    name: &str,
    arguments: Option<JsonObject>,
    meta: &JsonObject,
    headers: Option<&HeaderMap>,
) -> Result<Call, ErrorData> {
    let mut call = Call::new(name, arguments.map_or(Value::Null, Value::Object));
    // W3C Trace Context asks that a malformed value be ignored.
    if let Ok(Some(traceparent)) = meta_or_header(meta, "traceparent", headers, "traceparent") {
        call = call.traceparent(traceparent);
    }
    if let Some(key) = meta_or_header(meta, "idempotencyKey", headers, "idempotency-key")? {
        call = call.idempotency_key(key);
    }
    Ok(call)
}

/// Lays `output` out as the called tool's `shape` says. `carried` is the shape of the tool that `call_tool` reached.
pub(super) fn reply_to_output(
    output: Output,
    shape: &OutputShape,
    carried: Option<&OutputShape>,
) -> CallToolResult {
    let layout = content::Layout {
        is_wrapped: shape.wraps(&output.data),
        has_room_for_messages: shape.has_room_for_messages(),
        plain_text_field: carried.unwrap_or(shape).plain_text_field(),
    };
    content::success(output, layout)
}

/// MCP makes an unknown tool a protocol error. Any other failure is a result, which the model gets to read.
pub(super) fn reply_to_failure(tool: &str, error: CallError) -> Result<CallToolResult, ErrorData> {
    // `call_tool` exists even if the tool that it names does not, and the model should see suggestions.
    if error.code == ErrorCode::ToolNotFound && tool != Name::CALL_TOOL {
        let message = error.to_string();
        let details = error.details.map(|details| *details);
        return Err(ErrorData::invalid_params(message, details));
    }
    Ok(content::failure(&error))
}

/// The text under `key` in the request's `_meta`, or else in the HTTP header `header`.
fn meta_or_header<'a>(
    meta: &'a JsonObject,
    key: &str,
    headers: Option<&'a HeaderMap>,
    header: &str,
) -> Result<Option<&'a str>, ErrorData> {
    let not_text = |what: String| ErrorData::invalid_params(format!("{what} must be text"), None);
    match meta.get(key) {
        Some(Value::String(text)) => return Ok(Some(text)),
        Some(Value::Null) | None => {}
        Some(_) => return Err(not_text(format!("`_meta.{key}`"))),
    }

    let Some(value) = headers.and_then(|headers| headers.get(header)) else {
        return Ok(None);
    };
    match value.to_str() {
        Ok(text) => Ok(Some(text)),
        Err(_) => Err(not_text(format!("the header `{header}`"))),
    }
}

/// A `tools/call` request, which is nearly every message.
///
/// Parsing it directly is a fast path: rmcp's parser copies a message, and then tries each shape in turn.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    pub(super) id: RequestId,
    pub(super) params: CallToolRequestParams,
}
