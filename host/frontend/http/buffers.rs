//! Reading request bodies, and counting unsent responses, within the host's memory budget.
//!
//! A body that does not fit is refused. A response cannot be refused once it is made, so a principal
//! that has too many unread ones is refused more until it has read them.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt as _;

use super::error::{ApiError, ApiErrorCode};
use super::openapi::Operation;
use super::route::{ApiResponse, malformed};
use super::server::Server;
use crate::api::Access;
use crate::base::budget::{Account, Purpose, Reservation, Shortage, UNCOUNTED};
use crate::base::json::Rejection;
use crate::base::units::Size;

impl From<Shortage> for ApiError {
    fn from(shortage: Shortage) -> Self {
        let code = match shortage {
            Shortage::TooLarge(_) => ApiErrorCode::TooLarge,
            Shortage::Busy => ApiErrorCode::Busy,
        };
        code.because(format_args!("the request is refused: {shortage}"))
    }
}

impl From<Rejection> for ApiError {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Malformed(error) => malformed("JSON body", &error),
            Rejection::NoRoom(shortage) => shortage.into(),
        }
    }
}

/// The same response, with each large chunk counted against the caller until it is sent.
pub(super) fn count_response(response: Response, access: Access) -> Response {
    let size = response.body().size_hint().upper();
    if size.is_some_and(|size| size <= UNCOUNTED as u64) {
        return response;
    }
    response.map(|body| Body::new(CountedBody { body, access }))
}

/// A response whose handler has made its body count against the caller.
pub(super) struct CountedResponse(pub(super) Response);

impl IntoResponse for CountedResponse {
    fn into_response(self) -> Response {
        self.0
    }
}

impl ApiResponse for CountedResponse {
    const IS_COUNTED: bool = true;

    fn document(operation: &mut Operation<'_>) {
        Response::document(operation);
    }
}

/// A response body that counts its chunks. Unlike a mapped body, it keeps its known length.
struct CountedBody {
    body: Body,
    access: Access,
}

impl HttpBody for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let count = |chunk: Bytes| {
            if chunk.len() <= UNCOUNTED {
                return chunk;
            }
            self.access.account().count_bytes(chunk)
        };
        polled.map_ok(|frame| frame.map_data(count))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Reads a whole body, and reserves the memory of its text.
pub(super) async fn read_body(
    server: &Server,
    account: Account<'_>,
    body: Body,
) -> Result<(Bytes, Reservation), ApiError> {
    check_size(server, body.size_hint().lower())?;
    let timeout = server.limits.client_timeout;
    match tokio::time::timeout(timeout, read_chunks(server, account, body)).await {
        Ok(read) => read,
        Err(_) => Err(ApiErrorCode::RequestTimeout
            .because(format_args!("the body did not arrive within {timeout:?}"))),
    }
}

/// Reserves memory as the bytes arrive, so that merely announcing a large body reserves nothing.
async fn read_chunks(
    server: &Server,
    account: Account<'_>,
    mut body: Body,
) -> Result<(Bytes, Reservation), ApiError> {
    let mut bytes = Vec::new();
    let mut reservation = Reservation::default();
    let announced = body.size_hint().upper().unwrap_or(u64::MAX);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            ApiErrorCode::BadRequest.because(format_args!("the body cannot be read: {error}"))
        })?;
        let Ok(chunk) = frame.into_data() else {
            continue;
        };
        let size = bytes.len() + chunk.len();
        check_size(server, size as u64)?;
        if size > bytes.capacity() {
            // Spare room takes memory too, so it is counted, and none is made past the announced length.
            let capacity = announced.min(2 * bytes.len() as u64).max(size as u64) as usize;
            account.grow(&mut reservation, capacity, Purpose::Request)?;
            bytes.reserve_exact(capacity - bytes.len());
        }
        bytes.extend_from_slice(&chunk);
        if body.is_end_stream() {
            break;
        }
    }
    Ok((bytes.into(), reservation))
}

/// Refuses a body of this size if it is larger than one request may be.
fn check_size(server: &Server, bytes: u64) -> Result<(), ApiError> {
    if Size(bytes) <= server.limits.body {
        return Ok(());
    }
    // Arguments may double in size when a client escapes them.
    let arguments = server.host.arguments_ceiling();
    let limit = server.limits.body.max(Size(arguments.0.saturating_mul(2)));
    if Size(bytes) <= limit {
        return Ok(());
    }
    Err(ApiErrorCode::TooLarge.because(format_args!(
        "the body is larger than {limit}: send less, or have the operator raise `limits.arguments`"
    )))
}
