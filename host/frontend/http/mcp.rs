//! The routes of `/mcp`. They pass the same checks as REST, and then go to the MCP service.

use std::sync::Arc;

use axum::body::{Body, HttpBody as _, to_bytes};
use axum::response::{IntoResponse as _, Response};
use bytes::Bytes;
use futures_util::StreamExt as _;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tower_service::Service as _;

use super::buffers::{CountedResponse, count_response};
use super::error::{ApiError, ApiErrorCode};
use super::route::ApiRequest;
use crate::api::Access;
use crate::base::offload::{LARGE, offload_if};
use crate::frontend::mcp::MessageMemory;

/// The most of the MCP service's plain-text error that is read.
const MAX_REFUSAL_LEN: usize = 4096;

pub(super) async fn send_mcp_message(
    mut request: ApiRequest<(), Bytes>,
) -> Result<CountedResponse, ApiError> {
    let text = std::mem::take(&mut request.body);
    let reservation = std::mem::take(&mut request.reservation);
    let access = request.access.clone();
    let reserving = offload_if(text.len() > LARGE, {
        let access = access.clone();
        let text = text.clone();
        move || MessageMemory::reserve(access.account(), &text, reservation)
    });
    let memory = reserving.await?;
    request.head.extensions.insert(memory.clone());

    let response = memory
        .poll_blocking_if_large(forward(request, text.into()))
        .await;
    if response.body().size_hint().exact().is_some() {
        return Ok(CountedResponse(count_response(response, access)));
    }
    Ok(CountedResponse(
        response.map(|events| read_ahead(events, memory, access)),
    ))
}

/// Takes a request's events from rmcp as they come, whether or not the client reads them.
///
/// rmcp writes an event only when it is asked for one. The reply would otherwise wait for the client in
/// its parsed form, and hold a turn that others wait for. The tool's limits bound what is queued.
fn read_ahead(events: Body, memory: Arc<MessageMemory>, access: Access) -> Body {
    let (sender, mut queue) = mpsc::unbounded_channel();
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut events = events.into_data_stream();
        while let Some(event) = memory.poll_blocking_if_large(events.next()).await {
            _ = sender.send(event.map(|event| access.account().count_bytes(event)));
        }
    }));
    Body::from_stream(futures_util::stream::poll_fn(move |context| {
        let _reader = &reader;
        queue.poll_recv(context)
    }))
}

pub(super) async fn open_mcp_stream(request: ApiRequest) -> Result<Response, ApiError> {
    Ok(forward(request, Body::empty()).await)
}

pub(super) async fn end_mcp_session(request: ApiRequest) -> Result<Response, ApiError> {
    Ok(forward(request, Body::empty()).await)
}

async fn forward<B>(request: ApiRequest<(), B>, body: Body) -> Response {
    let mut head = request.head;
    head.headers.remove(AUTHORIZATION);
    head.extensions.insert(request.access.principal().clone());
    let mut service = request.server.mcp.clone();
    let Ok(response) = service.call(Request::from_parts(head, body)).await;

    let is_json = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().ends_with(b"json"));
    if response.status().as_u16() < 400 || is_json {
        response
    } else {
        refusal_as_json(response).await
    }
}

/// Turns the MCP service's plain-text error into the JSON that this server promises.
async fn refusal_as_json(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, MAX_REFUSAL_LEN).await.unwrap_or_default();
    let code = ApiErrorCode::nearest(head.status);
    let error = if text.is_empty() {
        code.because(head.status)
    } else {
        code.because(String::from_utf8_lossy(&text))
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_TYPE);
    (head, error).into_response()
}
