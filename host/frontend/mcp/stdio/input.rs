//! Reading the client's messages, one from each line.
//!
//! tokio-util's `FramedRead` does the reading and buffering, but neither of its line codecs fits. A client
//! waits for ever unless the error for a bad line carries that line's id, which may be at its very end.
//! `LinesCodec` and `AnyDelimiterCodec` both discard a line that is too long, and fix the limit when they
//! are made. `LinesCodec` also discards a line that is not UTF-8.

use std::io;
use std::sync::Arc;

use bytes::{Buf as _, BytesMut};
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, GetExtensions as _, JsonRpcError, JsonRpcMessage,
    RequestId,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio_util::codec::{Decoder, FramedRead};

use crate::base::budget::{Account, MemoryBudget, Reservation};
use crate::base::json::{Rejection, SHORT_TEXT};
use crate::base::units::Size;
use crate::frontend::mcp::batch;
use crate::frontend::mcp::call::ToolCall;
use crate::frontend::mcp::loose_arguments;
use crate::frontend::mcp::memory::MessageMemory;
use crate::model::{CallError, Principal};

const BUFFER_CAPACITY: usize = 64 << 10;
/// A line up to this length is within any limit, so the limit need not be looked up for it.
const SHORT_LINE: usize = 1 << 20;
/// How many bytes at each end of a bad line are searched for its id.
const ID_SEARCH_LENGTH: usize = 512;
const REMEDY: &str = "send one message on each line";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A message, or the error with which to answer a line that holds none.
pub(super) type Received = Result<ClientJsonRpcMessage, Box<JsonRpcError>>;

/// What a line holds.
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every line is a single message"
)]
pub(super) enum Line {
    Single(Received),
    Batch(Vec<Received>),
}

/// The stream of what `reader` sends. `line_limit` is asked again for each long line, so it may change.
pub(super) fn messages<R: AsyncRead>(
    reader: R,
    budget: Arc<MemoryBudget>,
    client: Principal,
    line_limit: impl Fn() -> Size + Send + 'static,
) -> FramedRead<R, MessageDecoder> {
    let decoder = MessageDecoder {
        budget,
        client,
        line_limit: Box::new(line_limit),
        line: PartialLine::default(),
    };
    FramedRead::with_capacity(reader, decoder, BUFFER_CAPACITY)
}

/// Decodes each line that is not blank. A bad line is an item and not an error, which would end the stream.
pub(super) struct MessageDecoder {
    budget: Arc<MemoryBudget>,
    client: Principal,
    line_limit: Box<dyn Fn() -> Size + Send>,
    line: PartialLine,
}

/// What is known of the line at the start of the buffer.
#[derive(Default)]
struct PartialLine {
    /// How many of its bytes have been searched for a newline.
    searched: usize,
    /// Its limit, once it is long enough to need one.
    limit: Option<Size>,
    is_too_long: bool,
}

impl MessageDecoder {
    fn parse_line(&self, line: &[u8]) -> Line {
        // A batch's messages are all in memory at once, so each stays reserved until the last is parsed.
        let mut reserved = Vec::new();
        let mut parse_message = |message: &[u8]| {
            if line.len() <= SHORT_TEXT {
                return parse(message);
            }
            let memory = reserve(message, self.budget.account(self.client.name()))?;
            reserved.push(memory.clone());
            parse_reserved(message, memory)
        };
        if !batch::is_batch(line) {
            return Line::Single(parse_message(line));
        }
        match batch::split(line) {
            Ok(messages) => Line::Batch(messages.into_iter().map(parse_message).collect()),
            Err(error) => Line::Single(Err(Box::new(JsonRpcError::new(None, error)))),
        }
    }

    /// The limit that the current line has passed, if any, given that `length` bytes of it are buffered.
    fn exceeded_limit(&mut self, length: usize) -> Option<Size> {
        if length > SHORT_LINE {
            let limit = self.line.limit.get_or_insert_with(&self.line_limit);
            self.line.is_too_long |= length > limit.bytes();
        }
        self.line.limit.filter(|_| self.line.is_too_long)
    }

    /// Removes the first `length` bytes, which are a whole line, and decodes them. A blank line gives `None`.
    fn take_line(&mut self, buffer: &mut BytesMut, length: usize) -> Option<Line> {
        let line = &buffer[..length];
        let line = line
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(line)
            .trim_ascii();
        let received = match self.exceeded_limit(length) {
            Some(limit) => Some(Line::Single(Err(too_long(line, limit)))),
            None if line.is_empty() => None,
            None => Some(self.parse_line(line)),
        };
        buffer.advance(length);
        if self.line.limit.is_some() {
            // The buffer has grown to hold a long line, and would otherwise keep that memory.
            let mut smaller = BytesMut::with_capacity(BUFFER_CAPACITY);
            smaller.extend_from_slice(buffer);
            *buffer = smaller;
        }
        self.line = PartialLine::default();
        received
    }
}

impl Decoder for MessageDecoder {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        while let Some(offset) = memchr::memchr(b'\n', &buffer[self.line.searched..]) {
            let length = self.line.searched + offset + 1;
            if let Some(received) = self.take_line(buffer, length) {
                return Ok(Some(received));
            }
        }
        if self.exceeded_limit(buffer.len()).is_some() {
            // Only the line's id is still wanted, so keep its two ends and drop the middle.
            let tail_start = buffer.len() - ID_SEARCH_LENGTH;
            buffer.copy_within(tail_start.., ID_SEARCH_LENGTH);
            buffer.truncate(2 * ID_SEARCH_LENGTH);
        }
        self.line.searched = buffer.len();
        Ok(None)
    }

    /// The last line needs no newline.
    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        let received = self.decode(buffer)?;
        Ok(received.or_else(|| self.take_line(buffer, buffer.len())))
    }
}

/// Reserves what it takes to parse a message, if the budget has room for that.
fn reserve(line: &[u8], account: Account<'_>) -> Result<Arc<MessageMemory>, Box<JsonRpcError>> {
    let reserved = MessageMemory::reserve(account, line, Reservation::default());
    reserved.map_err(|rejection| match rejection {
        Rejection::Malformed(error) => error_reply(line, not_json(&error)),
        Rejection::NoRoom(shortage) => {
            let refusal = CallError::no_room_for_call(&shortage).to_string();
            error_reply(line, ErrorData::invalid_request(refusal, None))
        }
    })
}

/// Parses a message for which `memory` was reserved. A request takes that along.
fn parse_reserved(line: &[u8], memory: Arc<MessageMemory>) -> Received {
    let mut message = parse(line)?;
    if let JsonRpcMessage::Request(request) = &mut message {
        request.request.extensions_mut().insert(memory);
    }
    Ok(message)
}

fn parse(line: &[u8]) -> Received {
    if let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(line) {
        // rmcp looks for a request's `_meta` among its extensions.
        let meta = params.meta.take();
        let mut request = CallToolRequest::new(params);
        if let Some(meta) = meta {
            request.extensions.insert(meta);
        }
        return Ok(ClientJsonRpcMessage::request(request.into(), id));
    }
    if let Some(corrected) = loose_arguments::corrected(line) {
        return parse(&corrected);
    }
    serde_json::from_slice(line).map_err(|_| error_reply(line, diagnose(line)))
}

/// Says why `line` is no message. rmcp's own error says only that none of its shapes matched.
fn diagnose(line: &[u8]) -> ErrorData {
    match serde_json::from_slice::<Value>(line) {
        Err(error) => not_json(&error),
        Ok(_) => ErrorData::invalid_request(
            "this is not a JSON-RPC message: a request has `\"jsonrpc\": \"2.0\"`, \
             an integer or a string as `id`, a `method`, and an object as `params`",
            None,
        ),
    }
}

fn not_json(error: &serde_json::Error) -> ErrorData {
    ErrorData::parse_error(format!("the line is not JSON ({error}): {REMEDY}"), None)
}

fn too_long(line: &[u8], limit: Size) -> Box<JsonRpcError> {
    let message = format!(
        "the message is longer than {limit}: send less, or have the operator raise `limits.arguments`"
    );
    error_reply(line, ErrorData::invalid_request(message, None))
}

fn error_reply(line: &[u8], error: ErrorData) -> Box<JsonRpcError> {
    Box::new(JsonRpcError::new(find_id(line), error))
}

/// Finds the id of a message whose middle cannot be parsed.
///
/// Clients write the id before or after the parameters. So each end of the line is cut off at a comma and
/// completed with a brace. The piece parses as an object only if that comma was at the top level, which
/// keeps an argument named `id` from being mistaken for the message's own.
fn find_id(line: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct WithId {
        id: RequestId,
    }

    let head = &line[..line.len().min(ID_SEARCH_LENGTH)];
    let tail = &line[line.len().saturating_sub(ID_SEARCH_LENGTH)..];
    let from_head = memchr::memchr_iter(b',', head).map(|comma| [&head[..comma], b"}"].concat());
    let from_tail =
        memchr::memchr_iter(b',', tail).map(|comma| [b"{", &tail[comma + 1..]].concat());
    from_head
        .chain(from_tail)
        .find_map(|piece| serde_json::from_slice::<WithId>(&piece).ok())
        .map(|found| found.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_at_either_end_and_only_at_the_top_level() {
        for (line, id) in [
            (r#"{"jsonrpc":"2.0","id":7,"params":{"id":8,"#, Some(7)),
            (
                r#"{"params":{"id":8,"x":?},"jsonrpc":"2.0","id":7}"#,
                Some(7),
            ),
            (r#"{"params":{"id":8,"x":?,"id":9}}"#, None),
            (r#"[{"id":8,"x":1},{"x":1,"id":9}]"#, None),
        ] {
            assert_eq!(
                find_id(line.as_bytes()),
                id.map(RequestId::Number),
                "{line}"
            );
        }
    }

    #[test]
    fn the_fast_path_reads_a_call_as_rmcp_does() {
        let line = br#"{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"add",
            "arguments":{"a":18446744073709551615,"b":0.1},"_meta":{"progressToken":3}}}"#;
        assert!(serde_json::from_slice::<ToolCall>(line).is_ok());
        let general: ClientJsonRpcMessage = serde_json::from_slice(line).unwrap();
        assert_eq!(
            serde_json::json!(parse(line).unwrap()),
            serde_json::json!(general)
        );
    }

    #[test]
    fn a_line_past_the_limit_is_not_kept_in_memory() {
        const LIMIT: usize = 2 * SHORT_LINE;
        let budget = MemoryBudget::new(Size(0));
        let mut input = messages(tokio::io::empty(), budget, Principal::operator(), || {
            Size(LIMIT as u64)
        });
        let decoder = input.decoder_mut();
        let mut buffer = BytesMut::from(r#"{"params":""#);
        for _ in 0..8 {
            buffer.extend_from_slice(&vec![b'x'; SHORT_LINE]);
            assert!(decoder.decode(&mut buffer).unwrap().is_none());
            assert!(buffer.len() <= LIMIT);
        }

        buffer.extend_from_slice(b"\",\"id\":7}\n");
        buffer.extend_from_slice(br#"{"jsonrpc":"2.0","id":8,"method":"ping"}"#);
        let Ok(Some(Line::Single(Err(refusal)))) = decoder.decode(&mut buffer) else {
            panic!("the line was not refused");
        };
        assert_eq!(refusal.id, Some(RequestId::Number(7)));
        assert!(buffer.capacity() <= BUFFER_CAPACITY);
        let last = decoder.decode_eof(&mut buffer);
        assert!(matches!(last, Ok(Some(Line::Single(Ok(_))))));
    }
}
