//! Writing messages to the client, with backpressure.
//!
//! A message is serialised into a backlog, and all that gather during one write go out together in the
//! next. While the backlog is past its limit, the server neither reads requests nor works on them.

use std::io::Cursor;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use rmcp::model::{ContentBlock, ResourceContents, ServerResult};
use rmcp::transport::StdioWriter;
use serde::Serialize;
use tokio::io::AsyncWriteExt as _;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::frontend::mcp::memory::RESERVATION_TIMEOUT;

/// The limit is generous, since a simple client may write all its requests before it reads a reply.
const MAX_BACKLOG: usize = 16 << 20;
/// How much memory a buffer keeps after a write.
const IDLE_CAPACITY: usize = 64 << 10;
/// A result of this size counts towards the backlog even before it is serialised.
const LARGE_RESULT: usize = 64 << 10;
/// About how many bytes one tool takes in a listing.
const TYPICAL_TOOL_SIZE: usize = 512;

/// The lines that wait to be written to stdout.
pub(super) struct OutputQueue {
    backlog: Mutex<Backlog>,
    writer: tokio::sync::Mutex<Writer>,
    /// Wakes [`Self::write_until_closed`].
    has_work: Notify,
    /// Whether the backlog is past [`MAX_BACKLOG`].
    is_full: watch::Sender<bool>,
    client_gone: CancellationToken,
}

struct Writer {
    stream: StdioWriter,
    /// The lines that are being written, and how far the write has come.
    batch: Cursor<Vec<u8>>,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    /// The estimated size of the results that are on their way through rmcp.
    reserved: usize,
    is_closed: bool,
}

impl OutputQueue {
    /// Once a write fails, the queue cancels `client_gone` and discards what it cannot write.
    pub(super) fn new(stream: StdioWriter, client_gone: CancellationToken) -> Self {
        let writer = Writer {
            stream,
            batch: Cursor::default(),
        };
        Self {
            backlog: Mutex::default(),
            writer: tokio::sync::Mutex::new(writer),
            has_work: Notify::new(),
            is_full: watch::Sender::new(false),
            client_gone,
        }
    }

    /// Adds `message` to the backlog, where it waits for [`Self::write_now`].
    pub(super) fn push(&self, message: &impl Serialize) -> serde_json::Result<()> {
        self.update_backlog(|backlog| {
            let start = backlog.lines.len();
            if let Err(error) = serde_json::to_writer(&mut backlog.lines, message) {
                backlog.lines.truncate(start);
                return Err(error);
            }
            backlog.lines.push(b'\n');
            Ok(())
        })
    }

    /// Counts a large result towards the backlog until rmcp takes it, at which it cancels `request_done`.
    ///
    /// Tools can make results faster than rmcp's one task serialises them, so they would pile up uncounted.
    pub(super) fn reserve_for(
        self: &Arc<Self>,
        result: &ServerResult,
        request_done: CancellationToken,
    ) {
        let size = estimated_size(result);
        if size < LARGE_RESULT {
            return;
        }
        self.update_backlog(|backlog| backlog.reserved += size);
        let queue = self.clone();
        tokio::spawn(async move {
            _ = tokio::time::timeout(RESERVATION_TIMEOUT, request_done.cancelled()).await;
            queue.update_backlog(|backlog| backlog.reserved -= size);
        });
    }

    /// Lets [`Self::write_until_closed`] return once it has written the backlog.
    pub(super) fn close(&self) {
        self.backlog.lock().is_closed = true;
        self.has_work.notify_one();
    }

    /// Runs `work`, but does not poll it while the backlog is past its limit.
    pub(super) async fn with_backpressure<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let output_unless_full = std::future::poll_fn(|context| {
                if *self.is_full.borrow() {
                    return Poll::Ready(None);
                }
                work.as_mut().poll(context).map(Some)
            });
            if let Some(output) = output_unless_full.await {
                return output;
            }
            _ = self.is_full.subscribe().wait_for(|is_full| !is_full).await;
        }
    }

    /// Writes what the client can take at once, and leaves the rest to [`Self::write_until_closed`].
    ///
    /// Handing every reply to that task would add the waking of a thread to each call.
    pub(super) fn write_now(&self) {
        let wrote_all = match self.writer.try_lock() {
            Ok(mut writer) => self.drain(&mut writer).now_or_never().is_some(),
            Err(_) => false,
        };
        if !wrote_all {
            self.has_work.notify_one();
        }
    }

    /// The background task that finishes the writes which would have blocked.
    pub(super) async fn write_until_closed(self: Arc<Self>) {
        loop {
            self.has_work.notified().await;
            // The flag is read first, so that whatever was pushed before closing is written.
            let is_closed = self.backlog.lock().is_closed;
            let mut writer = self.writer.lock().await;
            self.drain(&mut writer).await;
            if is_closed {
                return;
            }
        }
    }

    /// Writes until the backlog is empty. Dropping the future loses nothing.
    async fn drain(&self, writer: &mut Writer) {
        let Writer { stream, batch } = writer;
        loop {
            if stream.write_all_buf(batch).await.is_err() || stream.flush().await.is_err() {
                self.client_gone.cancel();
            }
            // The two buffers change places, so that a small reply needs no allocation.
            batch.set_position(0);
            let lines = batch.get_mut();
            lines.clear();
            lines.shrink_to(IDLE_CAPACITY);
            self.update_backlog(|backlog| std::mem::swap(&mut backlog.lines, lines));
            if lines.is_empty() {
                return;
            }
        }
    }

    /// Changes the backlog, and keeps `is_full` in step with it.
    fn update_backlog<T>(&self, update: impl FnOnce(&mut Backlog) -> T) -> T {
        let mut backlog = self.backlog.lock();
        let result = update(&mut backlog);
        let is_full = backlog.lines.len() + backlog.reserved > MAX_BACKLOG;
        self.is_full.send_if_modified(|flag| {
            let was_full = std::mem::replace(flag, is_full);
            was_full != is_full
        });
        result
    }
}

/// About how many bytes `result` will take as JSON.
fn estimated_size(result: &ServerResult) -> usize {
    match result {
        ServerResult::CallToolResult(result) => result.content.iter().map(block_size).sum(),
        ServerResult::ListToolsResult(result) => result.tools.len() * TYPICAL_TOOL_SIZE,
        _ => 0,
    }
}

fn block_size(block: &ContentBlock) -> usize {
    match block {
        // A tool's value is sent a second time as structured content.
        ContentBlock::Text(block) => 2 * block.text.len(),
        ContentBlock::Image(block) => block.data.len(),
        ContentBlock::Audio(block) => block.data.len(),
        ContentBlock::Resource(block) => match &block.resource {
            ResourceContents::TextResourceContents { text, .. } => text.len(),
            ResourceContents::BlobResourceContents { blob, .. } => blob.len(),
            _ => 0,
        },
        _ => 0,
    }
}
