//! Lines from the client, as messages or as the errors that answer them.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage,
    JsonRpcError, JsonRpcVersion2_0, RequestId,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt as _, AsyncRead, AsyncReadExt as _, BufReader};

use crate::base::units::Size;

const BUFFER: usize = 64 << 10;
/// How much is read between checks of a line's length.
const STRIDE: usize = 1 << 20;
/// How much of each end of a bad line is searched for its id.
const EDGE: usize = 512;

type Received = Result<ClientJsonRpcMessage, Box<JsonRpcError>>;

pub(super) struct Input<R> {
    stream: BufReader<R>,
    /// The line so far; only its two ends, once it is too long.
    line: Vec<u8>,
    exceeded: Option<Size>,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub(super) fn new(stream: R) -> Self {
        Self {
            stream: BufReader::with_capacity(BUFFER, stream),
            line: Vec::new(),
            exceeded: None,
        }
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub(super) async fn next(&mut self, limit: impl Fn() -> Size) -> Option<Received> {
        loop {
            let room = STRIDE - self.line.len() % STRIDE;
            let read = (&mut self.stream)
                .take(room as u64)
                .read_until(b'\n', &mut self.line)
                .await;
            let has_ended = !read.is_ok_and(|count| count > 0);
            if self.line.len() >= STRIDE {
                self.exceeded = self
                    .exceeded
                    .or_else(|| Some(limit()).filter(|limit| self.line.len() > limit.bytes()));
                if self.exceeded.is_some() {
                    self.line.drain(EDGE..self.line.len() - EDGE);
                }
            }
            if !has_ended && !self.line.ends_with(b"\n") {
                continue;
            }

            let line = self
                .line
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(&self.line)
                .trim_ascii();
            let received = match self.exceeded.take() {
                Some(limit) => Some(Err(too_long(line, limit).into())),
                None => (!line.is_empty()).then(|| parse(line)),
            };
            self.line.clear();
            self.line.shrink_to(BUFFER);
            if received.is_some() || has_ended {
                return received;
            }
        }
    }
}

/// The message that is sent by the thousand. rmcp's general parser copies it, and tries shape after shape.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: CallToolRequestParams,
}

fn parse(line: &[u8]) -> Received {
    if let Ok(ToolCall { id, mut params, .. }) = serde_json::from_slice(line) {
        let meta = params.meta.take();
        let mut request = CallToolRequest::new(params);
        if let Some(meta) = meta {
            request.extensions.insert(meta);
        }
        return Ok(ClientJsonRpcMessage::request(request.into(), id));
    }
    serde_json::from_slice(line)
        .map_err(|_| JsonRpcError::new(find_id(line), diagnose(line)).into())
}

fn diagnose(line: &[u8]) -> ErrorData {
    let remedy = "send one message on each line";
    match serde_json::from_slice(line) {
        Err(error) => {
            ErrorData::parse_error(format!("the line is not JSON ({error}): {remedy}"), None)
        }
        Ok(Value::Array(_)) => {
            ErrorData::invalid_request(format!("MCP has no batches: {remedy}"), None)
        }
        Ok(_) => ErrorData::invalid_request(
            "this is not a JSON-RPC message: a request has `\"jsonrpc\": \"2.0\"`, \
             an integer or a string as `id`, a `method`, and an object as `params`",
            None,
        ),
    }
}

fn too_long(line: &[u8], limit: Size) -> JsonRpcError {
    let message = format!(
        "the message is longer than {limit}: send less, or have the operator raise `limits.arguments`"
    );
    JsonRpcError::new(find_id(line), ErrorData::invalid_request(message, None))
}

/// The id of a message whose middle cannot be read, so that the client does not wait for ever.
///
/// Clients write it first or last. Cut at a comma and closed with a brace, an end of the line is an
/// object only if that comma was at the top level.
fn find_id(line: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Identified {
        id: RequestId,
    }

    let (head, tail) = (
        &line[..line.len().min(EDGE)],
        &line[line.len().saturating_sub(EDGE)..],
    );
    let commas = |edge: &[u8]| {
        (0..edge.len())
            .filter(|&at| edge[at] == b',')
            .collect::<Vec<_>>()
    };
    let heads = commas(head)
        .into_iter()
        .map(|comma| [&head[..comma], b"}"].concat());
    let tails = commas(tail)
        .into_iter()
        .map(|comma| [b"{", &tail[comma + 1..]].concat());
    heads
        .chain(tails)
        .find_map(|object| serde_json::from_slice::<Identified>(&object).ok())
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
    fn the_short_way_reads_a_call_as_rmcp_does() {
        let line = br#"{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"add",
            "arguments":{"a":18446744073709551615,"b":0.1},"_meta":{"progressToken":3}}}"#;
        assert!(serde_json::from_slice::<ToolCall>(line).is_ok());
        let general: ClientJsonRpcMessage = serde_json::from_slice(line).unwrap();
        assert_eq!(
            serde_json::json!(parse(line).unwrap()),
            serde_json::json!(general)
        );
    }
}
