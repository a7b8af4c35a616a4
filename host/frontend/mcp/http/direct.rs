//! Serving an ordinary stateless call without rmcp's service.
//!
//! For each stateless request, rmcp parses the message several times, copies it to check the headers, and
//! starts a whole message loop with its tasks and channels. That costs more than the call itself. So a request
//! that is plainly in order, and needs nothing but its reply, is answered here. All others are left to rmcp,
//! which is also the only one to refuse any.

use std::sync::Arc;

use axum::response::{IntoResponse as _, Response};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderMap, Method};
use rmcp::model::{ProtocolVersion, RequestId, ResultType, ServerJsonRpcMessage, ServerResult};
use serde_json::Value;
use tokio::task::yield_now;

use super::exchange::PROTOCOL_VERSION;
use super::{JSON, SESSION_ID};
use crate::api::Access;
use crate::base::offload::{LARGE, offload_if};
use crate::frontend::mcp::MessageMemory;
use crate::frontend::mcp::call::{ToolCall, new_call, reply_to_failure, reply_to_output};
use crate::model::Call;

const REVISION: ProtocolVersion = ProtocolVersion::V_2026_07_28;
/// A parameter with this key in its schema is repeated in a header, which must be checked.
const HEADER_KEYWORD: &str = "x-mcp-header";

/// A call that can be answered here.
pub(super) struct DirectCall {
    id: RequestId,
    call: Call,
    memory: Arc<MessageMemory>,
}

impl DirectCall {
    pub(super) fn parse(head: &Parts, body: &[u8], access: &Access) -> Option<Self> {
        let headers = &head.headers;
        let is_stateless_call = head.method == Method::POST
            && has_only(headers, PROTOCOL_VERSION, REVISION.as_str())
            && has_only(headers, "mcp-method", "tools/call")
            && has_only(headers, CONTENT_TYPE.as_str(), JSON)
            && !headers.contains_key(SESSION_ID);
        if !is_stateless_call || body.len() > LARGE {
            return None;
        }

        let ToolCall { id, params, .. } = serde_json::from_slice(body).ok()?;
        let meta = params.meta?;
        let is_in_order = has_only(headers, "mcp-name", &params.name)
            && meta.protocol_version()? == REVISION
            && meta.missing_required_keys(&REVISION).is_empty();
        let needs_only_reply = meta.get_progress_token().is_none()
            && meta.log_level().is_none()
            && params.request_state.is_none()
            && access.can_call_unasked(&params.name, |schema| !has_key(schema, HEADER_KEYWORD));
        if !(is_in_order && needs_only_reply) {
            return None;
        }
        let memory: Arc<MessageMemory> = head.extensions.get().cloned()?;
        let mut call = new_call(&params.name, params.arguments, &meta, Some(headers)).ok()?;
        call.reservation = memory.of_request();
        Some(Self { id, call, memory })
    }

    /// If the client leaves, this future is dropped, and that stops the tool.
    pub(super) async fn serve(self, access: Access) -> Response {
        let Self { id, call, memory } = self;
        let shape = access.output_shape(&call.name);
        // As over REST, yielding lets a busy worker read, run and write its requests in groups.
        yield_now().await;
        let mut result = access.call_reserved(call).await;
        yield_now().await;

        let reservation = result.take_reservation();
        let is_large = reservation.is_large();
        memory.hold_reply(reservation);
        let write_reply = move || {
            let _memory = memory;
            let reply = match result.outcome {
                Ok(output) => Ok(reply_to_output(output, &shape, None)),
                Err(error) => reply_to_failure(&result.tool_name, error),
            };
            let message = match reply {
                Ok(mut reply) => {
                    reply.result_type = Some(ResultType::COMPLETE);
                    ServerJsonRpcMessage::response(ServerResult::CallToolResult(reply), id)
                }
                Err(error) => ServerJsonRpcMessage::error(error, Some(id)),
            };
            axum::Json(message).into_response()
        };
        offload_if(is_large, write_reply).await
    }
}

/// Whether the header `name` is there once, with just this value.
fn has_only(headers: &HeaderMap, name: &str, value: &str) -> bool {
    headers.get_all(name).iter().eq([value])
}

fn has_key(json: &Value, key: &str) -> bool {
    match json {
        Value::Object(fields) => fields
            .iter()
            .any(|(name, value)| name == key || has_key(value, key)),
        Value::Array(items) => items.iter().any(|item| has_key(item, key)),
        _ => false,
    }
}
