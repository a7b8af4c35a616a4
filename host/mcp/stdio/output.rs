//! Messages on their way to the client.

use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::{AsyncWrite, AsyncWriteExt as _};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

/// Roomy, since a simple client may write all its requests before it reads a reply.
const BACKLOG_LIMIT: usize = 16 << 20;
const KEPT_CAPACITY: usize = 64 << 10;

/// Lines that wait to be written. All that gather during one write go out in the next.
#[derive(Default)]
pub(super) struct Output {
    backlog: Mutex<Backlog>,
    has_news: Notify,
    is_behind: watch::Sender<bool>,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    has_ended: bool,
}

impl Output {
    pub(super) fn push(&self, message: &ServerJsonRpcMessage) -> serde_json::Result<()> {
        let lines = &mut self.backlog.lock().lines;
        let start = lines.len();
        serde_json::to_writer(&mut *lines, message).inspect_err(|_| lines.truncate(start))?;
        lines.push(b'\n');
        if lines.len() > BACKLOG_LIMIT {
            self.set_behind(true);
        }
        self.has_news.notify_one();
        Ok(())
    }

    /// Lets the writer finish when it has written what there is.
    pub(super) fn end(&self) {
        self.backlog.lock().has_ended = true;
        self.has_news.notify_one();
    }

    /// Runs `work`, and leaves it unpolled whenever the backlog is past its limit.
    pub(super) async fn while_client_keeps_up<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let step = std::future::poll_fn(|context| {
                let is_behind = *self.is_behind.borrow();
                if is_behind { None.into() } else { work.as_mut().poll(context).map(Some) }
            });
            match step.await {
                Some(done) => return done,
                None => _ = self.is_behind.subscribe().wait_for(|is_behind| !is_behind).await,
            }
        }
    }

    /// Writes until the end. If the client has gone, it cancels `stop` and discards the rest.
    pub(super) async fn write_to(
        self: Arc<Self>,
        mut stream: impl AsyncWrite + Unpin,
        stop: CancellationToken,
    ) {
        let mut lines = Vec::new();
        loop {
            self.has_news.notified().await;
            let has_ended = {
                let mut backlog = self.backlog.lock();
                std::mem::swap(&mut backlog.lines, &mut lines);
                self.set_behind(false);
                backlog.has_ended
            };
            if stream.write_all(&lines).await.is_err() || stream.flush().await.is_err() {
                stop.cancel();
            }
            if has_ended {
                return;
            }
            lines.clear();
            lines.shrink_to(KEPT_CAPACITY);
        }
    }

    fn set_behind(&self, now: bool) {
        self.is_behind.send_if_modified(|was| std::mem::replace(was, now) != now);
    }
}
