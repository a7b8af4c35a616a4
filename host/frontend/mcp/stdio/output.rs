//! Messages on their way to the client.

use std::io::Cursor;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use rmcp::model::{ContentBlock, ResourceContents, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::StdioWriter;
use tokio::io::AsyncWriteExt as _;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

/// Roomy, since a simple client may write all its requests before it reads a reply.
const BACKLOG_LIMIT: usize = 16 << 20;
const KEPT_CAPACITY: usize = 64 << 10;
const LARGE_RESULT: usize = 64 << 10;
const TYPICAL_TOOL: usize = 512;
/// rmcp loses track of a request whose id the client uses twice at once.
const LONGEST_HANDOVER: Duration = Duration::from_secs(10);

/// Lines that wait to be written. All that gather during one write go out in the next.
pub(super) struct Output {
    backlog: Mutex<Backlog>,
    pipe: tokio::sync::Mutex<Pipe>,
    has_news: Notify,
    is_behind: watch::Sender<bool>,
    client_gone: CancellationToken,
}

struct Pipe {
    stream: StdioWriter,
    /// The lines that are being written, and how far that has come.
    batch: Cursor<Vec<u8>>,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    /// About how large the replies are that rmcp has yet to hand over.
    expected: usize,
    has_ended: bool,
}

impl Output {
    /// Once a write fails, it cancels `client_gone`, and discards what it cannot write.
    pub(super) fn new(stream: StdioWriter, client_gone: CancellationToken) -> Self {
        let (backlog, has_news, is_behind, batch) = Default::default();
        Self {
            backlog,
            pipe: Pipe { stream, batch }.into(),
            has_news,
            is_behind,
            client_gone,
        }
    }

    /// Adds a line, which waits for [`Self::write_now`].
    pub(super) fn push(&self, message: &ServerJsonRpcMessage) -> serde_json::Result<()> {
        self.change(|Backlog { lines, .. }| {
            let start = lines.len();
            serde_json::to_writer(&mut *lines, message).inspect_err(|_| lines.truncate(start))?;
            lines.push(b'\n');
            Ok(())
        })
    }

    /// Counts a large result as backlog until rmcp takes it, which cancels its `request`.
    ///
    /// Tools can make results faster than one task turns them into lines.
    pub(super) fn anticipate(self: &Arc<Self>, result: &ServerResult, request: CancellationToken) {
        let size = rough_size(result);
        if size < LARGE_RESULT {
            return;
        }
        self.change(|backlog| backlog.expected += size);
        let output = self.clone();
        tokio::spawn(async move {
            _ = tokio::time::timeout(LONGEST_HANDOVER, request.cancelled()).await;
            output.change(|backlog| backlog.expected -= size);
        });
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
                if is_behind {
                    None.into()
                } else {
                    work.as_mut().poll(context).map(Some)
                }
            });
            match step.await {
                Some(done) => return done,
                None => {
                    _ = self
                        .is_behind
                        .subscribe()
                        .wait_for(|is_behind| !is_behind)
                        .await
                }
            }
        }
    }

    /// Writes what the client can take at once, and leaves the rest to [`Self::write_to_the_end`].
    ///
    /// Handing every reply to another task would add the waking of a thread to each call.
    pub(super) fn write_now(&self) {
        let written = self
            .pipe
            .try_lock()
            .ok()
            .and_then(|mut pipe| self.drain(&mut pipe).now_or_never());
        if written.is_none() {
            self.has_news.notify_one();
        }
    }

    pub(super) async fn write_to_the_end(self: Arc<Self>) {
        loop {
            self.has_news.notified().await;
            let has_ended = self.backlog.lock().has_ended;
            self.drain(&mut *self.pipe.lock().await).await;
            if has_ended {
                return;
            }
        }
    }

    /// Writes until the backlog is empty. Dropping the future loses nothing.
    async fn drain(&self, Pipe { stream, batch }: &mut Pipe) {
        loop {
            if stream.write_all_buf(batch).await.is_err() || stream.flush().await.is_err() {
                self.client_gone.cancel();
            }
            batch.set_position(0);
            let lines = batch.get_mut();
            lines.clear();
            lines.shrink_to(KEPT_CAPACITY);
            self.change(|backlog| std::mem::swap(&mut backlog.lines, lines));
            if lines.is_empty() {
                return;
            }
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Backlog) -> T) -> T {
        let mut backlog = self.backlog.lock();
        let given = change(&mut backlog);
        let is_behind = backlog.lines.len() + backlog.expected > BACKLOG_LIMIT;
        self.is_behind
            .send_if_modified(|was| std::mem::replace(was, is_behind) != is_behind);
        given
    }
}

fn rough_size(result: &ServerResult) -> usize {
    let block_size = |block: &ContentBlock| match block {
        // The value is there again as structured content.
        ContentBlock::Text(block) => 2 * block.text.len(),
        ContentBlock::Image(block) => block.data.len(),
        ContentBlock::Audio(block) => block.data.len(),
        ContentBlock::Resource(block) => match &block.resource {
            ResourceContents::TextResourceContents { text, .. } => text.len(),
            ResourceContents::BlobResourceContents { blob, .. } => blob.len(),
            _ => 0,
        },
        _ => 0,
    };
    match result {
        ServerResult::CallToolResult(result) => result.content.iter().map(block_size).sum(),
        ServerResult::ListToolsResult(result) => result.tools.len() * TYPICAL_TOOL,
        _ => 0,
    }
}
