//! A guest's stdout and stderr, which never reach the host's own.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError};

use crate::backend::payload::output_dropped;
use crate::backend::{CurrentInvocation, Invocation};
use crate::base::budget::{Purpose, Reservation};

/// How much a guest may write at once.
const CHUNK_BYTES: usize = 64 << 10;

/// A stream that keeps what a guest writes to it.
#[derive(Clone)]
pub(in crate::backend) struct Capture {
    current: CurrentInvocation,
    /// The buffer for a command's output. Without one, the text goes to the call log's trace.
    output: Option<Arc<Mutex<Buffer>>>,
}

/// A command's output so far, which counts against the host's memory budget.
#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    reservation: Reservation,
}

impl Capture {
    /// Keeps what fits the `logs` limit, and drops the rest.
    pub(in crate::backend) fn trace(current: &CurrentInvocation) -> Self {
        Self {
            current: current.clone(),
            output: None,
        }
    }

    /// Keeps everything, and stops the guest at the `output` limit.
    pub(in crate::backend) fn output(invocation: &Arc<Invocation>) -> Self {
        Self {
            current: CurrentInvocation::new(invocation.clone()),
            output: Some(Arc::default()),
        }
    }

    /// Takes the output so far.
    pub(in crate::backend) fn take(&self) -> Vec<u8> {
        match &self.output {
            Some(output) => std::mem::take(&mut *output.lock()).bytes,
            None => Vec::new(),
        }
    }

    pub(super) fn keep(&self, bytes: &[u8]) -> wasmtime::Result<()> {
        let invocation = self.current.get();
        let Some(output) = &self.output else {
            invocation.print(bytes);
            return Ok(());
        };
        let mut output = output.lock();
        let fits = invocation.check_output_size(output.bytes.len() + bytes.len());
        fits.map_err(|limit| invocation.exceed(limit))?;
        output.append(bytes, &invocation)
    }
}

impl Buffer {
    fn append(&mut self, bytes: &[u8], invocation: &Invocation) -> wasmtime::Result<()> {
        // Reserving in steps spares most writes the budget's lock.
        let len = self.bytes.len() + bytes.len();
        let whole_chunks = len / CHUNK_BYTES * CHUNK_BYTES;
        invocation
            .account()
            .grow(&mut self.reservation, whole_chunks, Purpose::RunningCall)
            .map_err(|shortage| invocation.exceed(output_dropped(&shortage)))?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

impl IsTerminal for Capture {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Capture {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Capture {
    async fn ready(&mut self) {}
}

impl OutputStream for Capture {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.keep(&bytes).map_err(StreamError::Trap)
    }

    fn flush(&mut self) -> Result<(), StreamError> {
        Ok(())
    }

    fn check_write(&mut self) -> Result<usize, StreamError> {
        Ok(CHUNK_BYTES)
    }
}

impl AsyncWrite for Capture {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(
            self.keep(bytes)
                .map(|()| bytes.len())
                .map_err(io::Error::other),
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
