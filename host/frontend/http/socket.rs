//! A TCP stream with a write timeout and a lingering close.
//!
//! hyper has neither. Without the first, a client could hold a connection by not reading. Without
//! the second, a client that is still sending could lose the server's last response.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};

/// A client that has sent nothing for this long is taken to have finished.
const LINGER_TIMEOUT: Duration = Duration::from_secs(1);

/// One client's connection.
pub(super) struct Socket {
    stream: TcpStream,
    client_timeout: Duration,
    /// The timer that runs while a write is blocked.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, client_timeout: Duration) -> Self {
        // If this fails, the events of a stream only arrive a little later.
        _ = stream.set_nodelay(true);
        Self {
            stream,
            client_timeout,
            stall: None,
        }
    }

    /// Closing with bytes unread resets the connection, and a client that is still sending a refused body
    /// would never see why. So those bytes are read and dropped first.
    pub(super) async fn close(mut self) {
        _ = self.stream.shutdown().await;
        let mut discarded = vec![0; 16 << 10];
        let discard = async {
            while let Ok(Ok(1..)) = timeout(LINGER_TIMEOUT, self.stream.read(&mut discarded)).await
            {
            }
        };
        _ = timeout(self.client_timeout, discard).await;
    }

    /// Passes on the outcome of a write, or fails it once it has been blocked for `client_timeout`.
    fn time_out_if_stalled(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            self.stall = None;
            return write;
        }
        let timer = self
            .stall
            .get_or_insert_with(|| Box::pin(sleep(self.client_timeout)));
        ready!(timer.as_mut().poll(cx));
        Poll::Ready(Err(io::Error::new(
            io::ErrorKind::TimedOut,
            "the client stopped reading",
        )))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.time_out_if_stalled(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.time_out_if_stalled(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
