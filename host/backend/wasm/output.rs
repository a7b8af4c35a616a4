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

use super::Session;
use crate::model::CallError;

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Capture {
    session: Arc<Session>,
    /// A command's output. Without it, the text goes to the trace.
    output: Option<Arc<Mutex<Vec<u8>>>>,
}

impl Capture {
    /// Keeps what fits the `logs` limit, and drops the rest.
    pub(super) fn trace(session: &Arc<Session>) -> Self {
        Self {
            session: session.clone(),
            output: None,
        }
    }

    /// Keeps everything, and stops the guest at the `output` limit.
    pub(super) fn output(session: &Arc<Session>) -> Self {
        Self {
            session: session.clone(),
            output: Some(Arc::default()),
        }
    }

    pub(super) fn take(&self) -> Vec<u8> {
        self.output
            .as_ref()
            .map(|output| std::mem::take(&mut *output.lock()))
            .unwrap_or_default()
    }

    fn keep(&self, bytes: &[u8]) -> wasmtime::Result<()> {
        let limit = self.session.context.limits.output;
        match self.output.as_ref().map(|output| output.lock()) {
            None => self.session.print(bytes),
            Some(mut output) if output.len() + bytes.len() <= limit.bytes() => {
                output.extend_from_slice(bytes)
            }
            Some(_) => return Err(self.session.exceed(CallError::over_limit("output", limit))),
        }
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
