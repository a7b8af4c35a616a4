//! Keeping the bytes that all requests and responses hold within bounds.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt as _;

use super::failure::{Code, Failure};
use super::server::Server;
use crate::base::units::Size;

/// A buffer up to this size is not counted: the limit on connections bounds those, and small calls go on
/// while large ones are refused.
const UNCOUNTED: usize = 16 << 10;

pub(super) struct Budget {
    limit: usize,
    held: AtomicUsize,
}

/// Bytes that count against a [`Budget`] until this is dropped.
#[derive(Default)]
pub(super) struct Share {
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

    pub(super) fn is_overdrawn(&self) -> bool {
        self.held.load(Relaxed) > self.limit
    }

    /// The same body, with each piece counted until it is sent. What is already made cannot be refused.
    pub(super) fn count_body(self: &Arc<Self>, body: Body) -> CountedBody {
        CountedBody {
            body,
            budget: self.clone(),
        }
    }
}

pub(super) struct CountedBody {
    body: Body,
    budget: Arc<Budget>,
}

struct CountedBytes {
    bytes: Bytes,
    _share: Share,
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
            let mut share = Share::default();
            share.grow_to(bytes.len(), &self.budget);
            Bytes::from_owner(CountedBytes {
                bytes,
                _share: share,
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

impl Share {
    /// Whether the budget has room for that. A share that is alone always fits.
    fn grow_to(&mut self, bytes: usize, budget: &Arc<Budget>) -> bool {
        let more = bytes - std::mem::replace(&mut self.bytes, bytes);
        let held = self
            .budget
            .get_or_insert_with(|| budget.clone())
            .held
            .fetch_add(more, Relaxed)
            + more;
        held <= budget.limit.max(bytes)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.held.fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// Reads a whole body. Keep the share for as long as anything made from the body lives.
pub(super) async fn read_body(
    server: &Server,
    mut body: Body,
) -> Result<(Vec<u8>, Share), Failure> {
    check_size(server, body.size_hint().lower())?;
    let read = async {
        // Bytes count as they come, so that announcing a large body reserves nothing.
        let (mut bytes, mut share) = (Vec::new(), Share::default());
        let mut hold = |size: usize, weight: usize| {
            if size > UNCOUNTED && !share.grow_to(weight, &server.bodies) {
                return Err(Code::Busy
                    .because("the server holds too many large requests: try again shortly"));
            }
            Ok(())
        };
        while let Some(frame) = body.frame().await {
            let broken =
                |error| Code::BadRequest.because(format_args!("the body cannot be read: {error}"));
            let Ok(chunk) = frame.map_err(broken)?.into_data() else {
                continue;
            };
            let size = bytes.len() + chunk.len();
            check_size(server, size as u64)?;
            hold(size, size)?;
            bytes.extend_from_slice(&chunk);
            if body.is_end_stream() {
                break;
            }
        }
        hold(bytes.len(), parsed_size(&bytes))?;
        Ok((bytes, share))
    };
    let patience = server.bounds.patience;
    tokio::time::timeout(patience, read)
        .await
        .unwrap_or_else(|_| {
            Err(Code::RequestTimeout
                .because(format_args!("the body did not arrive within {patience:?}")))
        })
}

/// Roughly the memory that `json` takes once parsed: for `[0,0,…]`, dozens of times its length.
fn parsed_size(json: &[u8]) -> usize {
    let (mut values, mut in_string, mut bytes) = (0, false, json.iter());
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

fn check_size(server: &Server, bytes: u64) -> Result<(), Failure> {
    if Size(bytes) <= server.bounds.body {
        return Ok(());
    }
    // Arguments may double in size when a client escapes them.
    let arguments = server.host.snapshot().operator.ceilings().arguments;
    let limit = server.bounds.body.max(Size(arguments.0.saturating_mul(2)));
    if Size(bytes) <= limit {
        return Ok(());
    }
    Err(Code::TooLarge.because(format_args!(
        "the body is larger than {limit}: send less, or have the operator raise `limits.arguments`"
    )))
}
