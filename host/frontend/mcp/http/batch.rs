//! Answering a batch, by serving each of its messages as a request of its own.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse as _, Response};
use bytes::Bytes;
use futures_util::{StreamExt as _, stream};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use rmcp::ErrorData;
use rmcp::model::ServerJsonRpcMessage;
use serde_json::json;

use super::exchange::Exchange;
use super::{JSON, has_content_type};
use crate::frontend::mcp::batch::{Envelope, split};
use crate::frontend::mcp::{MessageMemory, ReplyOnly};

/// How many of a batch's messages are served at once. This bounds the replies that wait to be sent.
const MAX_IN_FLIGHT: usize = 8;
const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// Gives an array of the replies, each sent as soon as it is ready, or 202 if there are none.
pub(super) async fn serve(exchange: Exchange, mut head: Parts, batch: Bytes) -> Response {
    let messages: Vec<Bytes> = match split(&batch) {
        Ok(messages) => messages
            .into_iter()
            .map(|message| batch.slice_ref(message))
            .collect(),
        Err(error) => {
            let refusal = ServerJsonRpcMessage::error(error, None);
            return (StatusCode::BAD_REQUEST, axum::Json(refusal)).into_response();
        }
    };
    head.extensions.insert(ReplyOnly);
    let mut replies = stream::iter(messages)
        .enumerate()
        .map(move |(index, message)| {
            reply_to(exchange.clone(), head_of_message(&head, index), message)
        })
        .buffer_unordered(MAX_IN_FLIGHT)
        .filter_map(ready)
        .boxed();

    let Some(first) = replies.next().await else {
        return StatusCode::ACCEPTED.into_response();
    };
    let array = stream::iter([Bytes::from("["), first])
        .chain(replies.flat_map(|reply| stream::iter([Bytes::from(","), reply])))
        .chain(stream::iter([Bytes::from("]")]));
    let body = Body::from_stream(array.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, JSON)], body).into_response()
}

/// The head for the message at `index`. Its idempotency key is `KEY#index`, as in an array of REST calls.
fn head_of_message(batch_head: &Parts, index: usize) -> Parts {
    let mut head = batch_head.clone();
    if let Some(key) = head.headers.get_mut(IDEMPOTENCY_KEY) {
        let numbered = [key.as_bytes(), format!("#{index}").as_bytes()].concat();
        *key = HeaderValue::try_from(numbered).expect("a header's value may end in `#` and digits");
    }
    head
}

/// The JSON of the reply to one message. A notification has none, and neither has a cancelled request.
async fn reply_to(exchange: Exchange, mut head: Parts, message: Bytes) -> Option<Bytes> {
    let id = Envelope::of(&message).id();
    let batch_memory: Arc<MessageMemory> = head.extensions.remove().unwrap_or_default();
    let memory = batch_memory.for_one_message();
    head.extensions.insert(memory.clone());
    let serving = exchange.serve_message(head, message);
    let response = memory.poll_blocking_if_large(serving).await;
    let is_json = has_content_type(&response, JSON);
    if !is_json && response.status().is_success() {
        return None;
    }
    let body = to_bytes(response.into_body(), usize::MAX).await.ok()?;
    if is_json {
        return Some(body);
    }
    // rmcp refuses some messages in plain text, which has no place in the array.
    let error = ErrorData::invalid_request(String::from_utf8_lossy(&body).into_owned(), None);
    Some(
        json!(ServerJsonRpcMessage::error(error, id))
            .to_string()
            .into(),
    )
}
