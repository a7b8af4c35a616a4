//! The routes of `/mcp`. They pass the same checks as REST, and then go to the MCP service.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse as _, Response};
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use tower_service::Service as _;

use super::error::{ApiError, ApiErrorCode};
use super::route::ApiRequest;

/// The most of the MCP service's plain-text error that is read.
const MAX_REFUSAL_LEN: usize = 4096;

pub(super) async fn send_mcp_message(
    mut request: ApiRequest<(), Vec<u8>>,
) -> Result<Response, ApiError> {
    let body = std::mem::take(&mut request.body).into();
    Ok(forward(request, body).await)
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
    // The service keeps the head while it works on the message, so the body's memory stays reserved.
    head.extensions.insert(Arc::new(request.reservation));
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
