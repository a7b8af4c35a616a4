//! Gathering the replies to a batch, so that they go out as one array on one line.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use serde_json::value::{RawValue, to_raw_value};

use super::input::Received;
use super::output::OutputQueue;

/// How many bytes of replies may wait for the rest of their batches. Past this, a batch is answered
/// in several arrays, since one slow call must not make the server hold any amount.
const MAX_HELD: usize = 16 << 20;

/// The batches that have been read and not yet answered in full.
pub(super) struct Batches {
    output: Arc<OutputQueue>,
    /// The messages that rmcp has yet to be given.
    unread: VecDeque<ClientJsonRpcMessage>,
    /// The open batches, by their serial numbers.
    open: HashMap<u64, Batch>,
    /// The serial number of the batch that each unanswered request came in.
    batch_of: HashMap<RequestId, u64>,
    next_serial: u64,
    held_bytes: usize,
}

#[derive(Default)]
struct Batch {
    unanswered: usize,
    replies: Vec<Box<RawValue>>,
}

impl Batches {
    pub(super) fn new(output: Arc<OutputQueue>) -> Self {
        Self {
            output,
            unread: VecDeque::new(),
            open: HashMap::new(),
            batch_of: HashMap::new(),
            next_serial: 0,
            held_bytes: 0,
        }
    }

    /// Takes in a batch, whose messages [`Self::next_message`] then gives.
    pub(super) fn add(&mut self, messages: Vec<Received>) {
        let serial = self.next_serial;
        self.next_serial += 1;
        let mut unanswered = 0;
        let mut refusals = Vec::new();
        for received in messages {
            match received {
                Ok(JsonRpcMessage::Request(request)) if self.batch_of.contains_key(&request.id) => {
                    let problem = "a request with this id is running: use another";
                    let error = ErrorData::invalid_request(problem, None);
                    refusals.push(JsonRpcMessage::error(error, Some(request.id)));
                }
                Ok(message) => {
                    if let JsonRpcMessage::Request(request) = &message {
                        self.batch_of.insert(request.id.clone(), serial);
                        unanswered += 1;
                    }
                    self.unread.push_back(message);
                }
                Err(error_reply) => refusals.push(JsonRpcMessage::Error(*error_reply)),
            }
        }
        let batch = Batch {
            unanswered,
            replies: Vec::new(),
        };
        self.open.insert(serial, batch);
        for refusal in &refusals {
            self.hold(serial, refusal);
        }
        self.send_if_due(serial);
    }

    pub(super) fn next_message(&mut self) -> Option<ClientJsonRpcMessage> {
        self.unread.pop_front()
    }

    /// Takes `message` if it is the reply to a request of a batch, and says whether it did.
    pub(super) fn claim(&mut self, message: &ServerJsonRpcMessage) -> bool {
        let id = match message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let Some(serial) = id.and_then(|id| self.settle(id)) else {
            return false;
        };
        self.hold(serial, message);
        self.send_if_due(serial);
        true
    }

    /// If `message` cancels a request, its batch stops waiting, since a cancelled request gets no reply.
    pub(super) fn note_cancellation(&mut self, message: &ClientJsonRpcMessage) {
        if let JsonRpcMessage::Notification(message) = message
            && let ClientNotification::CancelledNotification(cancelled) = &message.notification
            && let Some(id) = &cancelled.params.request_id
            && let Some(serial) = self.settle(id)
        {
            self.send_if_due(serial);
        }
    }

    /// Sends the replies that there are, since no more will come.
    pub(super) fn close(&mut self) {
        for batch in std::mem::take(&mut self.open).into_values() {
            self.send(&batch.replies);
        }
    }

    /// Stops waiting for the reply to `id`, and gives the serial number of its batch.
    fn settle(&mut self, id: &RequestId) -> Option<u64> {
        let serial = self.batch_of.remove(id)?;
        self.open.get_mut(&serial)?.unanswered -= 1;
        Some(serial)
    }

    fn hold(&mut self, serial: u64, reply: &ServerJsonRpcMessage) {
        if let Some(batch) = self.open.get_mut(&serial)
            && let Ok(reply) = to_raw_value(reply)
        {
            self.held_bytes += reply.get().len();
            batch.replies.push(reply);
        }
    }

    /// Sends a batch's replies if they are complete, or if too much is held.
    fn send_if_due(&mut self, serial: u64) {
        let Some(batch) = self.open.get_mut(&serial) else {
            return;
        };
        let is_complete = batch.unanswered == 0;
        if is_complete || self.held_bytes > MAX_HELD {
            let replies = std::mem::take(&mut batch.replies);
            self.send(&replies);
        }
        if is_complete {
            self.open.remove(&serial);
        }
    }

    /// JSON-RPC allows no empty array, so a batch without replies gets no line.
    fn send(&mut self, replies: &[Box<RawValue>]) {
        if !replies.is_empty() {
            self.held_bytes -= replies.iter().map(|reply| reply.get().len()).sum::<usize>();
            _ = self.output.push(&replies);
            self.output.write_now();
        }
    }
}
