//! Limits on the memory that all request bodies, and all unsent responses, hold together.
//!
//! Each large buffer has a [`Reservation`] in a [`Budget`]. A body that does not fit is refused. A
//! response cannot be refused once it is made, so new requests are refused until it has been sent.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt as _;

use super::error::{ApiError, ApiErrorCode};
use super::server::Server;
use crate::base::units::Size;

/// A buffer up to this size is not counted, so small calls go on while large ones are refused. The
/// limit on connections bounds such buffers.
const UNCOUNTED: usize = 16 << 10;

/// A number of bytes that many buffers share.
pub(super) struct Budget {
    limit: usize,
    held: AtomicUsize,
}

/// Bytes that count against a [`Budget`] until this is dropped.
#[derive(Default)]
pub(super) struct Reservation {
    budget: Option<Arc<Budget>>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(limit: Size) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.bytes(),
            held: AtomicUsize::new(0),
        })
    }

    pub(super) fn is_exceeded(&self) -> bool {
        self.held.load(Relaxed) > self.limit
    }

    /// The same body, with each chunk counted until it is sent, even beyond the limit.
    pub(super) fn count_body(self: &Arc<Self>, body: Body) -> CountedBody {
        CountedBody {
            body,
            budget: self.clone(),
        }
    }
}

/// A response body whose chunks count against a budget.
pub(super) struct CountedBody {
    body: Body,
    budget: Arc<Budget>,
}

/// A chunk that holds its reservation until hyper has sent and dropped it.
struct CountedBytes {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl HttpBody for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let count = |bytes: Bytes| {
            if bytes.len() <= UNCOUNTED {
                return bytes;
            }
            let mut reservation = Reservation::default();
            reservation.grow_to(bytes.len(), &self.budget);
            Bytes::from_owner(CountedBytes {
                bytes,
                _reservation: reservation,
            })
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

impl Reservation {
    /// Grows to `bytes`, and says whether the budget has room for that. A reservation that is the
    /// only one always fits.
    fn grow_to(&mut self, bytes: usize, budget: &Arc<Budget>) -> bool {
        self.budget.get_or_insert_with(|| budget.clone());
        let added = bytes - self.bytes;
        self.bytes = bytes;
        let held = budget.held.fetch_add(added, Relaxed) + added;
        held <= budget.limit.max(bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.held.fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// Reads a whole body. Keep the reservation for as long as anything made from the body lives.
pub(super) async fn read_body(
    server: &Server,
    body: Body,
) -> Result<(Vec<u8>, Reservation), ApiError> {
    check_size(server, body.size_hint().lower())?;
    let timeout = server.limits.client_timeout;
    match tokio::time::timeout(timeout, read_chunks(server, body)).await {
        Ok(read) => read,
        Err(_) => Err(ApiErrorCode::RequestTimeout
            .because(format_args!("the body did not arrive within {timeout:?}"))),
    }
}

/// Reserves memory as the bytes arrive, so that merely announcing a large body reserves nothing.
async fn read_chunks(server: &Server, mut body: Body) -> Result<(Vec<u8>, Reservation), ApiError> {
    let busy = || {
        ApiErrorCode::Busy.because("the server holds too many large requests: try again shortly")
    };
    let mut bytes = Vec::new();
    let mut reservation = Reservation::default();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            ApiErrorCode::BadRequest.because(format_args!("the body cannot be read: {error}"))
        })?;
        let Ok(chunk) = frame.into_data() else {
            continue;
        };
        let size = bytes.len() + chunk.len();
        check_size(server, size as u64)?;
        if size > UNCOUNTED && !reservation.grow_to(size, &server.bodies) {
            return Err(busy());
        }
        bytes.extend_from_slice(&chunk);
        if body.is_end_stream() {
            break;
        }
    }
    if bytes.len() > UNCOUNTED && !reservation.grow_to(parsed_size(&bytes), &server.bodies) {
        return Err(busy());
    }
    Ok((bytes, reservation))
}

/// Roughly the memory that `json` takes once parsed: for `[0,0,…]`, dozens of times its length.
fn parsed_size(json: &[u8]) -> usize {
    let mut values = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b':' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    json.len() + values * size_of::<serde_json::Value>()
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
