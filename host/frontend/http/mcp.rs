//! Handing admitted requests to the MCP service.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::response::{IntoResponse as _, Response};
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use tower_service::Service as _;

use super::failure::{Code, Failure};
use super::route::Asked;

const MAX_REFUSAL_LEN: usize = 4096;

pub(super) async fn send_mcp_message(mut asked: Asked<(), Vec<u8>>) -> Result<Response, Failure> {
    let body = std::mem::take(&mut asked.body).into();
    Ok(forward(asked, body).await)
}

pub(super) async fn open_mcp_stream(asked: Asked) -> Result<Response, Failure> {
    Ok(forward(asked, Body::empty()).await)
}

pub(super) async fn end_mcp_session(asked: Asked) -> Result<Response, Failure> {
    Ok(forward(asked, Body::empty()).await)
}

async fn forward<B>(asked: Asked<(), B>, body: Body) -> Response {
    let Asked {
        server,
        caller,
        mut head,
        share,
        ..
    } = asked;
    head.headers.remove(AUTHORIZATION);
    head.extensions.insert(caller);
    // The service keeps the head for as long as it works on the message.
    head.extensions.insert(Arc::new(share));
    let Ok(response) = server
        .mcp
        .clone()
        .call(Request::from_parts(head, body))
        .await;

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

/// The transport refuses in plain text, where this server promises JSON.
async fn refusal_as_json(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, MAX_REFUSAL_LEN).await.unwrap_or_default();
    let failure = match String::from_utf8_lossy(&text) {
        text if text.is_empty() => Code::nearest(head.status).because(head.status),
        text => Code::nearest(head.status).because(text),
    };
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_TYPE);
    (head, failure).into_response()
}
