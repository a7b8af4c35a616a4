//! Bodies that are counted, and cleared of secrets, as they pass.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use wasmtime_wasi_http::{Error, WasiBody};

use crate::backend::wasm::Session;
use crate::policy::Redactor;

pub(super) struct Metered {
    inner: WasiBody,
    session: Arc<Session>,
    redactor: Option<Arc<Redactor>>,
    /// The end of the last chunk, if it could be the start of a secret.
    held: Vec<u8>,
    has_ended: bool,
}

impl Metered {
    pub(super) fn new(
        inner: WasiBody,
        session: Arc<Session>,
        redactor: Option<Arc<Redactor>>,
    ) -> Self {
        Self {
            inner,
            session,
            redactor,
            held: Vec::new(),
            has_ended: false,
        }
    }

    /// The part of what has come so far that is safe to pass on.
    fn cleared(&mut self, chunk: Bytes) -> Bytes {
        let Some(redactor) = &self.redactor else {
            return chunk;
        };
        let mut bytes = mem::take(&mut self.held);
        bytes.extend_from_slice(&chunk);
        redactor.redact_bytes(&mut bytes);
        self.held = bytes.split_off(bytes.len() - redactor.undecided_len(&bytes));
        bytes.into()
    }
}

impl Body for Metered {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        while !self.has_ended {
            match ready!(Pin::new(&mut self.inner).poll_frame(context))
                .transpose()?
                .map(Frame::into_data)
            {
                Some(Ok(chunk)) => {
                    self.session
                        .count_transfer(chunk.len() as u64)
                        .map_err(|_| Error::HttpResponseBodySize(None))?;
                    let chunk = self.cleared(chunk);
                    if !chunk.is_empty() {
                        return Poll::Ready(Some(Ok(Frame::data(chunk))));
                    }
                }
                Some(Err(trailers)) if self.redactor.is_none() => {
                    return Poll::Ready(Some(Ok(trailers)));
                }
                // Trailers could echo a secret too, and are rare enough to drop.
                Some(Err(_)) | None => self.has_ended = true,
            }
        }
        let rest = mem::take(&mut self.held);
        Poll::Ready((!rest.is_empty()).then(|| Ok(Frame::data(rest.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && (self.has_ended || self.inner.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        if self.held.is_empty() {
            self.inner.size_hint()
        } else {
            SizeHint::default()
        }
    }
}
