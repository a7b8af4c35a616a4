//! The ways in which one principal overloads a server. The benchmark uses this file too.
//!
//! Each function sends `count` requests at once, and returns when the server has done all that it will.

use std::io::{BufRead as _, BufReader, ErrorKind, Write as _};
use std::net::TcpStream;
use std::thread;

use serde_json::{Value, json};

use super::server::{BLOCK_LEN, GREEDY, Outcomes, ROW, Server, read_all, status_of};

/// The calls in one array. That is as many as run side by side.
pub(crate) const ARRAY_LEN: usize = 32;
/// The length of a reply that is not read. The system would take a much shorter one off the server's hands.
const UNREAD_LEN: usize = 4_000_000;
const CALLS: &str = "POST /v1/calls";

/// What came of a flood.
#[derive(Default)]
pub(crate) struct Flood {
    pub(crate) outcomes: Outcomes,
    /// The connections that keep up the load until they are dropped.
    pub(crate) held: Vec<TcpStream>,
}

impl Flood {
    fn note(&mut self, outcome: &str) {
        *self.outcomes.entry(outcome.to_owned()).or_default() += 1;
    }
}

/// Arrays of calls that each give rows.
pub(crate) fn arrays_of_large_results(server: &Server, count: usize) -> Flood {
    let calls = vec![call_for("rows", server.value_len); ARRAY_LEN];
    send_and_read(server, count, &json!(calls).to_string())
}

/// Batches of MCP calls that each give rows.
pub(crate) fn mcp_batches_of_large_results(server: &Server, count: usize) -> Flood {
    let session = open_session(server);
    let batch = |number: usize| {
        let params = call_for("rows", server.value_len);
        let ids = (0..ARRAY_LEN).map(|index| number * ARRAY_LEN + index);
        Value::from_iter(ids.map(|id| mcp_request(id, "tools/call", &params))).to_string()
    };
    read_at_once(count, |number| {
        server.send(GREEDY, "POST /mcp", &session, &batch(number))
    })
}

/// Calls whose arguments are rows, and which must wait since their principal's slots are taken.
pub(crate) fn queued_large_arguments(server: &Server, count: usize) -> Flood {
    /// One principal's share of the default slots.
    const SLOTS: usize = 48;
    let sleepers = fill_slots(server, SLOTS / 16, 16, "sleep").held;
    let answered_before = server.progress("text").finished_count();
    let rows = ROW.repeat(server.value_len / ROW.len());
    let call = format!(r#"{{"name":"text","arguments":{{"blocks":0,"rows":[{rows}0]}}}}"#);

    let streams: Vec<TcpStream> = at_once(count, |_| server.send(GREEDY, CALLS, "", &call));
    let progress = server.wait_for("text", |progress| {
        let answered = streams.iter().filter(|stream| is_readable(stream)).count();
        answered + progress.waiting == count
    });
    assert_eq!(progress.finished_count(), answered_before);
    drop(sleepers);
    let mut flood = Flood::default();
    for stream in streams {
        note_results(&mut flood, &read_all(stream));
    }
    flood
}

/// Bodies of twice the usual length, made of what takes the most memory once parsed.
pub(crate) fn nested_bodies(server: &Server, count: usize) -> Flood {
    let items = "[[[0]]],".repeat(server.value_len / 4);
    let body = format!(r#"{{"name":"text","arguments":{{"rows":[{items}0]}}}}"#);
    read_at_once(count, |number| {
        let route = [CALLS, "POST /mcp"][number % 2];
        server.send(GREEDY, route, "", &body)
    })
}

/// Arrays of calls whose large replies are never read.
pub(crate) fn unread_arrays(server: &Server, count: usize) -> Flood {
    let calls = vec![call_for("text", UNREAD_LEN); ARRAY_LEN];
    leave_unread(server, count, &json!(calls), count * ARRAY_LEN)
}

/// Single calls whose large replies are never read.
pub(crate) fn unread_replies(server: &Server, count: usize) -> Flood {
    leave_unread(server, count, &call_for("text", UNREAD_LEN), count)
}

/// MCP sessions that each open a stream of notifications.
pub(crate) fn mcp_streams(server: &Server, count: usize) -> Flood {
    let mut flood = Flood::default();
    for _ in 0..count {
        let stream = server.send(GREEDY, "GET /mcp", &open_session(server), "");
        let mut status_line = String::new();
        BufReader::new(&stream).read_line(&mut status_line).unwrap();
        flood.note(match status_of(&status_line) {
            "200" => "open",
            "429" => "BUSY",
            _ => panic!("{status_line}"),
        });
        flood.held.push(stream);
    }
    flood
}

/// Connections that send the start of a request, with no token, and then nothing.
pub(crate) fn half_sent_requests(server: &Server, count: usize) -> Flood {
    let mut flood = Flood::default();
    for _ in 0..count {
        let mut stream = server.connect();
        stream.write_all(b"POST /v1/calls HTTP/1.1\r\nHo").unwrap();
        flood.held.push(stream);
    }
    // Connections are accepted in order, so this reply shows that all of them have been.
    server.assert_healthy();
    let closed: Vec<bool> = flood.held.iter().map(is_readable).collect();
    for is_closed in closed {
        flood.note(if is_closed { "closed" } else { "open" });
    }
    flood
}

/// Arrays of calls of `tool`, which is `sleep` or `spin`. None of the calls ends by itself.
pub(crate) fn fill_slots(server: &Server, count: usize, array_len: usize, tool: &str) -> Flood {
    let finished_before = server.wait_for(tool, |progress| progress.running == 0);
    let call = json!({ "name": tool, "arguments": { "ms": 3_600_000 } });
    let calls = json!(vec![call; array_len]).to_string();
    let held = (0..count)
        .map(|_| server.send(GREEDY, CALLS, "", &calls))
        .collect();
    let refused = |finished: usize| finished - finished_before.finished_count();
    let progress = server.wait_for(tool, |progress| {
        progress.running + progress.waiting + refused(progress.finished_count())
            == count * array_len
    });
    let outcomes = [
        ("running", progress.running),
        ("waiting", progress.waiting),
        ("BUSY", progress.finished.get("BUSY").copied().unwrap_or(0)),
    ];
    Flood {
        outcomes: outcomes
            .map(|(name, count)| (name.to_owned(), count))
            .into(),
        held,
    }
}

/// Sends the same call or array `count` times at once, and reads the replies.
pub(crate) fn send_and_read(server: &Server, count: usize, body: &str) -> Flood {
    read_at_once(count, |_| server.send(GREEDY, CALLS, "", body))
}

fn read_at_once(count: usize, send: impl Fn(usize) -> TcpStream + Sync) -> Flood {
    let mut flood = Flood::default();
    for reply in at_once(count, |number| read_all(send(number))) {
        note_results(&mut flood, &reply);
    }
    flood
}

fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count)
            .map(|number| scope.spawn(move || work(number)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// Sends `body`, which has calls of `text`, and waits until `calls` in all have ended.
fn leave_unread(server: &Server, count: usize, body: &Value, calls: usize) -> Flood {
    let before = server.progress("text").finished;
    let body = body.to_string();
    let held = (0..count)
        .map(|_| server.send(GREEDY, CALLS, "", &body))
        .collect();
    let expected = before.values().sum::<usize>() + calls;
    let progress = server.wait_for("text", |progress| progress.finished_count() == expected);
    let mut outcomes = progress.finished;
    for (outcome, earlier) in before {
        outcomes
            .entry(outcome)
            .and_modify(|count| *count -= earlier);
    }
    Flood { outcomes, held }
}

/// Notes the outcome of each result in a reply. The reply is not parsed, since that would take gigabytes.
fn note_results(flood: &mut Flood, reply: &str) {
    let is_mcp = start_of(reply).contains(r#""jsonrpc":"#);
    let separator = if is_mcp { r#""jsonrpc":"# } else { r#""ok":"# };
    for result in reply.split(separator).skip(1) {
        match start_of(result).split_once(r#""code":"#) {
            Some((_, code)) => flood.note(code.split([',', '}']).next().unwrap().trim_matches('"')),
            None => flood.note("ok"),
        }
    }
}

/// As much of `text` as holds any error.
fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(2000)]
}

/// Whether the server has answered or hung up.
fn is_readable(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let peeked = stream.peek(&mut [0]);
    stream.set_nonblocking(false).unwrap();
    !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

/// A call of `rows` or `text` that gives about `len` bytes.
pub(crate) fn call_for(tool: &str, len: usize) -> Value {
    json!({ "name": tool, "arguments": { "blocks": len / BLOCK_LEN } })
}

fn mcp_request(id: usize, method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// Opens a session of the one revision that has batches, and gives the header that names it.
fn open_session(server: &Server) -> String {
    let client = json!({ "name": "flood", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client });
    let initialize = mcp_request(0, "initialize", &params).to_string();
    let reply = read_all(server.send(GREEDY, "POST /mcp", "", &initialize));
    let header = reply
        .lines()
        .find(|line| line.starts_with("mcp-session-id"));
    format!("{}\r\n", header.expect(&reply))
}
