//! One client takes all the connections that it can, and the others are still served.

use serde_json::json;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::{Fixture, answer, call, try_answer, until};

/// Of this many connections, 14 can be claimed. One principal can have 11 of them, and 9 for streams.
const CONNECTIONS: usize = 16;

/// A server with the principals `ann`, `bob` and `admin`, each of which has its name as its token.
async fn shared_server() -> Fixture {
    let server = Fixture::new(|limits| limits.connections = CONNECTIONS).await;
    let home = server.home.path();
    for name in ["ann", "bob", "admin"] {
        std::fs::write(home.join(name), name).unwrap();
    }
    let principals = "principals:
        ann: { token: 'file:ann' }
        bob: { token: 'file:bob' }
        admin: { token: 'file:admin', permissions: ['tool:disable', 'tool:enable'] }";
    std::fs::write(home.join("toolbay.yaml"), principals).unwrap();
    server.host.reload();
    server
}

fn from(principal: &str, request: &str) -> String {
    let token = format!("\r\nAuthorization: Bearer {principal}\r\n");
    request.replacen("\r\n", &token, 1)
}

fn request(line: &str, headers: &str, body: &str) -> String {
    format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// The status line and the headers of the next response.
async fn head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

impl Fixture {
    async fn head_of(&self, principal: &str, request: &str) -> String {
        head(&mut self.send(&from(principal, request)).await).await
    }

    /// Sends each request on a connection that stays open. It gives those, and how many were served.
    async fn hold(&self, principal: &str, requests: &[String]) -> (Vec<TcpStream>, usize) {
        let mut streams = Vec::new();
        let mut served = 0;
        for request in requests {
            let mut stream = self.send(&from(principal, request)).await;
            let head = head(&mut stream).await;
            if head.starts_with("HTTP/1.1 200") {
                served += 1;
            } else {
                assert!(head.starts_with("HTTP/1.1 429"), "{head}");
            }
            streams.push(stream);
        }
        (streams, served)
    }

    async fn assert_serves(&self, principal: &str, request: &str) {
        let head = self.head_of(principal, request).await;
        assert!(head.starts_with("HTTP/1.1 200"), "{request}\n{head}");
    }

    async fn assert_serves_health_and_admin(&self) {
        for line in [
            "GET /healthz",
            "POST /v1/tools/tool/disable",
            "POST /v1/tools/tool/enable",
        ] {
            self.assert_serves("admin", &request(line, "", "")).await;
        }
    }
}

fn keep_alive_requests() -> Vec<String> {
    vec![request("GET /v1/me", "", ""); 2 * CONNECTIONS]
}

#[tokio::test]
async fn half_sent_requests_make_way_for_new_connections_and_stop_no_call() {
    let server = shared_server().await;
    let hanging = from("ann", &call(json!({ "hang": true })));
    let _slow_call = server.send(&hanging).await;
    server.until_running().await;
    let mut flood = Vec::new();
    for _ in 0..2 * CONNECTIONS {
        flood.push(server.send("POST /v1/calls HTTP/1.1\r\nHo").await);
    }

    server.assert_serves("bob", &call(json!({}))).await;
    assert_eq!(server.running(), 1);
    server.assert_serves_health_and_admin().await;
    // The connection may be reset, since its bytes were never read.
    assert_eq!(try_answer(flood.remove(0)).await.unwrap_or_default(), "");
}

#[tokio::test]
async fn connections_past_a_principals_share_are_told_to_wait() {
    let server = shared_server().await;
    let (idle, served) = server.hold("ann", &keep_alive_requests()).await;
    assert_eq!(served, 11);
    let own_call = from("ann", &call(json!({})));
    let refusal = answer(server.send(&own_call).await).await;
    assert!(
        refusal.starts_with("HTTP/1.1 429") && refusal.contains("too many connections"),
        "{refusal}"
    );

    server.assert_serves("bob", &call(json!({}))).await;
    server.assert_serves_health_and_admin().await;
    drop(idle);
    server.until_answer_has(&own_call, "200 OK").await;
}

#[tokio::test]
async fn health_and_admin_requests_are_served_when_every_share_is_taken() {
    let server = shared_server().await;
    let (_admins, first) = server.hold("admin", &keep_alive_requests()).await;
    let (_anns, second) = server.hold("ann", &keep_alive_requests()).await;
    assert_eq!(first + second, 14);
    server.assert_serves_health_and_admin().await;
}

#[tokio::test]
async fn a_connection_counts_for_the_principal_of_its_last_request() {
    let server = shared_server().await;
    let (mut streams, _) = server.hold("ann", &keep_alive_requests()[..11]).await;
    let own_call = from("ann", &call(json!({})));
    assert!(answer(server.send(&own_call).await).await.contains("BUSY"));

    let next = from("bob", &request("GET /v1/me", "", ""));
    for stream in &mut streams {
        stream.write_all(next.as_bytes()).await.unwrap();
    }
    until(async || {
        answer(server.send(&own_call).await)
            .await
            .contains("200 OK")
    })
    .await;
}

#[tokio::test]
async fn streams_of_sessions_leave_room_even_for_their_own_principal() {
    let server = shared_server().await;
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let initialize = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let initialize = request(
        "POST /mcp",
        "Connection: close\r\n",
        &initialize.to_string(),
    );
    let mut listens = Vec::new();
    for _ in 0..2 * CONNECTIONS {
        let reply = answer(server.send(&from("ann", &initialize)).await).await;
        let session = reply
            .lines()
            .find(|line| line.starts_with("mcp-session-id"));
        listens.push(request(
            "GET /mcp",
            &format!("{}\r\n", session.unwrap()),
            "",
        ));
    }
    assert_streams_leave_room(&server, &listens).await;
}

#[tokio::test]
async fn subscriptions_leave_room_even_for_their_own_principal() {
    let server = shared_server().await;
    let params = json!({
        "notifications": { "toolsListChanged": true },
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    });
    let body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params });
    let headers = "Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: subscriptions/listen\r\n";
    let listen = request("POST /mcp", headers, &body.to_string());
    assert_streams_leave_room(&server, &vec![listen; 2 * CONNECTIONS]).await;
}

async fn assert_streams_leave_room(server: &Fixture, listens: &[String]) {
    let (_streams, served) = server.hold("ann", listens).await;
    assert_eq!(served, 9);
    for principal in ["ann", "bob"] {
        server.assert_serves(principal, &call(json!({}))).await;
    }
    server.assert_serves_health_and_admin().await;
}
