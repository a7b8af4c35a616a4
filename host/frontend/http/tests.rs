//! The limits, on a real server whose figures are small enough to reach.

mod connections;

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::HttpOptions;
use super::limits::ServerLimits;
use crate::api::Host;
use crate::api::NativeTool;
use crate::base::error::Error;
use crate::base::units::MIB;

/// Longer than the tests wait, so that only the limit under test can end anything.
const NEVER: Duration = Duration::from_secs(3600);
const BRIEF: Duration = Duration::from_millis(300);
const TEST_TIMEOUT: Duration = Duration::from_secs(120);

struct Fixture {
    host: Host,
    address: std::net::SocketAddr,
    shutdown: CancellationToken,
    served: JoinHandle<Result<(), Error>>,
    home: TempDir,
}

impl Fixture {
    async fn new(change: impl FnOnce(&mut ServerLimits)) -> Self {
        let home = TempDir::new().unwrap();
        let path = |name: &str| home.path().join(name);
        std::fs::create_dir(path("manifests")).unwrap();
        std::fs::write(path("toolbay.yaml"), "limits: { output: 16MiB }").unwrap();
        let builder = Host::builder()
            .manifests(path("manifests"))
            .config(path("toolbay.yaml"));
        let host = builder
            .state(path("state"))
            .cache(path("cache"))
            .open()
            .await
            .unwrap();
        let tool = NativeTool::new(
            "tool",
            "",
            json!({ "type": "object" }),
            async |arguments: Value| {
                if arguments["hang"] == true {
                    sleep(NEVER).await;
                }
                Ok(json!(
                    "x".repeat(arguments["bytes"].as_u64().unwrap_or(0) as usize)
                ))
            },
        );
        host.register(tool.concurrency_safe()).unwrap();

        let mut server = host
            .bind_http(HttpOptions::new("127.0.0.1:0").no_auth())
            .await
            .unwrap();
        server.limits.client_timeout = NEVER;
        server.limits.drain = NEVER;
        change(&mut server.limits);
        let address = server.listener.local_addr().unwrap();
        let shutdown = CancellationToken::new();
        Self {
            host,
            address,
            served: tokio::spawn(server.serve(shutdown.clone())),
            shutdown,
            home,
        }
    }

    async fn send(&self, bytes: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        // So that the system cannot take a large response off the server's hands.
        socket.set_recv_buffer_size(16 << 10).unwrap();
        let mut stream = socket.connect(self.address).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream
    }

    async fn until_answer_has(&self, request: &str, part: &str) {
        // A connection that is turned away may be reset.
        until(async || {
            try_answer(self.send(request).await)
                .await
                .is_ok_and(|text| text.contains(part))
        })
        .await;
    }

    async fn until_running(&self) {
        until(async || self.running() == 1).await;
    }

    fn running(&self) -> usize {
        self.host.as_operator().metrics().unwrap().running
    }
}

fn call(arguments: Value) -> String {
    let body = json!({ "name": "tool", "arguments": arguments }).to_string();
    format!(
        "POST /v1/calls HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// All that the server says until it hangs up.
async fn answer(stream: TcpStream) -> String {
    try_answer(stream).await.unwrap()
}

async fn try_answer(mut stream: TcpStream) -> std::io::Result<String> {
    let mut text = String::new();
    timeout(TEST_TIMEOUT, stream.read_to_string(&mut text))
        .await
        .unwrap()?;
    Ok(text)
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(TEST_TIMEOUT, polling).await.unwrap();
}

#[tokio::test]
async fn idle_and_slow_clients_are_dropped_but_a_slow_call_is_not() {
    let server = Fixture::new(|limits| limits.client_timeout = BRIEF).await;
    let _slow_call = server.send(&call(json!({ "hang": true }))).await;
    server.until_running().await;

    let request = call(json!({}));
    assert_eq!(answer(server.send("").await).await, "");
    assert_eq!(answer(server.send(&request[..20]).await).await, "");
    assert!(
        answer(server.send(&request[..request.len() - 1]).await)
            .await
            .contains("REQUEST_TIMEOUT")
    );
    assert!(
        answer(server.send(&request.replace("close", "keep-alive")).await)
            .await
            .contains("200 OK")
    );
    assert_eq!(server.running(), 1);
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_place() {
    let server = Fixture::new(|limits| {
        limits.client_timeout = BRIEF;
        limits.connections = 2;
    })
    .await;
    let unread = server.send(&call(json!({ "bytes": 15 * MIB }))).await;
    unread.readable().await.unwrap();
    server.until_answer_has(&call(json!({})), "200 OK").await;
    assert!(answer(unread).await.ends_with("xx"));
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_is_stopped_and_recorded() {
    let server = Fixture::new(|limits| limits.drain = BRIEF).await;
    let stuck = server.send(&call(json!({ "hang": true }))).await;
    server.until_running().await;
    server.shutdown.cancel();
    assert_eq!(answer(stuck).await, "");
    server.served.await.unwrap().unwrap();
    assert_eq!(server.host.stats().unwrap().total_errors, 1);
}

#[test]
fn an_address_may_be_a_port_or_the_url_that_the_server_prints() {
    for written in [
        "8080",
        ":8080",
        "127.0.0.1:8080",
        "http://127.0.0.1:8080",
        "http://127.0.0.1:8080/",
    ] {
        assert_eq!(HttpOptions::new(written).address, "127.0.0.1:8080");
    }
}
