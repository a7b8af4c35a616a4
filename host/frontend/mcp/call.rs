//! `tools/call`: from a request to a [`Call`], and from its result to a reply.

#![expect(
    deprecated,
    reason = "the newer era deprecates logging, which clients of both still use"
)]

use std::sync::Arc;

use http::request::Parts;
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, CallToolResponse, LoggingLevel};
use serde_json::Value;

use super::approval::Asker;
use super::events::Relay;
use super::server::Endpoint;
use super::{Context, content};
use crate::base::name::Name;
use crate::catalog::describe::wraps_output;
use crate::model::{Call, ErrorCode, Principal};

pub(super) async fn run(
    endpoint: &Arc<Endpoint>,
    principal: Principal,
    request: CallToolRequestParams,
    context: Context,
    log_level: Option<LoggingLevel>,
) -> Result<CallToolResponse, ErrorData> {
    let CallToolRequestParams {
        name,
        arguments,
        input_responses,
        request_state,
        ..
    } = request;
    let host = &endpoint.host;
    let definition = host
        .snapshot()
        .tool(&name)
        .map(|tool| tool.definition.clone());

    let mut call = Call::new(&*name, arguments.map_or(Value::Null, Value::Object))
        .cancel_on(context.ct.clone());
    if let Ok(Some(traceparent)) = carried(&context, "traceparent", "traceparent") {
        call = call.traceparent(traceparent);
    }
    if let Some(key) = carried(&context, "idempotencyKey", "idempotency-key")? {
        call = call.idempotency_key(key);
    }

    let context = Arc::new(context);
    let asker = Asker::new(
        endpoint.clone(),
        context.clone(),
        request_state,
        input_responses,
    )?;
    let approver = asker.clone();
    let call = call
        .principal(principal)
        .on_approval(move |approval| Box::pin(approver.clone().ask(approval)));
    let result = Relay::new(&context, &name, log_level).run(host, call).await;

    match result.outcome {
        Ok(output) => {
            let is_wrapped = match &definition {
                Some(definition) => wraps_output(definition, &output.data),
                None => !output.data.is_object(),
            };
            Ok(content::success(output, is_wrapped).into())
        }
        // `call_tool` exists even if the tool that it names does not, and the model should see suggestions.
        Err(error) if error.code == ErrorCode::ToolNotFound && name != Name::CALL_TOOL => Err(
            ErrorData::invalid_params(error.to_string(), error.details.map(|details| *details)),
        ),
        Err(error) => match asker.question_to_return() {
            Some(question) if error.code == ErrorCode::ApprovalRequired => Ok(question.into()),
            _ => Ok(content::failure(&error).into()),
        },
    }
}

/// Text that travels with a call: in `_meta`, or else in an HTTP header.
fn carried<'a>(
    context: &'a Context,
    key: &str,
    header: &str,
) -> Result<Option<&'a str>, ErrorData> {
    let not_text = |what: String| ErrorData::invalid_params(format!("{what} must be text"), None);
    if let Some(value) = context.meta.get(key).filter(|value| !value.is_null()) {
        return value
            .as_str()
            .map(Some)
            .ok_or_else(|| not_text(format!("`_meta.{key}`")));
    }
    let value = context
        .extensions
        .get::<Parts>()
        .and_then(|parts| parts.headers.get(header));
    value
        .map(|value| {
            value
                .to_str()
                .map_err(|_| not_text(format!("the header `{header}`")))
        })
        .transpose()
}
