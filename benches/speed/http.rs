//! REST and MCP over HTTP, beside the same server's /healthz.

use std::io::{BufRead as _, BufReader};
use std::process::Stdio;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use crate::bay::Bay;
use crate::client::ADD;
use crate::{ROUNDS, TURN, median};

const CONNECTIONS: usize = 16;
const TOKEN: &str = "a-token-for-the-benchmark-alone";
const ERA: &str = "2026-07-28";

/// Sends `request` again and again on one connection, and counts the replies.
async fn repeat(address: &str, request: &str, expected: &str, start: Instant) -> usize {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let (mut reply, mut count) = (Vec::with_capacity(4096), 0);
    while start.elapsed() < TURN {
        stream.write_all(request.as_bytes()).await.unwrap();
        reply.clear();
        while !is_whole(&reply) {
            assert!(
                stream.read_buf(&mut reply).await.unwrap() > 0,
                "{}",
                String::from_utf8_lossy(&reply)
            );
        }
        let reply = str::from_utf8(&reply).unwrap();
        assert!(
            reply.starts_with("HTTP/1.1 200") && reply.contains(expected),
            "{reply}"
        );
        count += 1;
    }
    count
}

fn is_whole(reply: &[u8]) -> bool {
    let Some((head, body)) = str::from_utf8(reply)
        .ok()
        .and_then(|reply| reply.split_once("\r\n\r\n"))
    else {
        return false;
    };
    match head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
    {
        Some(length) => length.parse() == Ok(body.len()),
        None => body.ends_with("0\r\n\r\n"),
    }
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run() {
    let bay = Bay::new().warm();
    std::fs::write(
        bay.path("toolbay.yaml"),
        "principals: { bench: { token: 'env:BENCH_TOKEN' } }",
    )
    .unwrap();
    let mut command = bay.command(&["serve", "--http", "127.0.0.1:0"]);
    let (said, writer) = std::io::pipe().unwrap();
    command
        .env("BENCH_TOKEN", TOKEN)
        .stdin(Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer);
    let mut server = command.spawn().unwrap();
    let mut lines = BufReader::new(said).lines().map(Result::unwrap);
    let address = lines
        .find_map(|line| {
            Some(
                line.split_once("http://")?
                    .1
                    .split(['/', ' '])
                    .next()?
                    .to_owned(),
            )
        })
        .unwrap();

    let post = |path: &str, headers: &str, body: &str| {
        format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {TOKEN}\r\n{headers}\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let mut params: serde_json::Value = serde_json::from_str(ADD).unwrap();
    params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": ERA, "io.modelcontextprotocol/clientCapabilities": {} });
    let mcp_body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let mcp_headers = format!(
        "accept: application/json, text/event-stream\r\nmcp-protocol-version: {ERA}\r\nmcp-method: tools/call\r\nmcp-name: add\r\n"
    );
    let routes = [
        (
            "GET /healthz",
            format!("GET /healthz HTTP/1.1\r\nhost: {address}\r\n\r\n"),
            "ok",
        ),
        (
            "POST /v1/calls",
            post("/v1/calls", "", ADD),
            r#""output":5"#,
        ),
        (
            "POST /mcp",
            post("/mcp", &mcp_headers, &mcp_body),
            r#""text":"5""#,
        ),
    ];

    let mut turns = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for ((_, request, expected), turns) in routes.iter().zip(&mut turns) {
            let start = Instant::now();
            let counts =
                join_all((0..CONNECTIONS).map(|_| repeat(&address, request, expected, start)))
                    .await;
            turns.push(counts.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64());
        }
    }
    server.kill().unwrap();
    server.wait().unwrap();
    let rates = turns.map(median);
    for ((name, ..), rate) in routes.iter().zip(rates) {
        println!(
            "{name:15} {rate:7.0} requests/s   {:.2}x /healthz",
            rate / rates[0]
        );
    }
}
