//! `serve --http` with a client that keeps its connections, and outlives the server without a panic.

use std::process::{Command, Stdio};

use http_body_util::BodyExt as _;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::Child;

pub(crate) const SERVE: &[&str] = &["serve", "--http", "127.0.0.1:0"];

pub(crate) struct Served {
    pub(crate) process: Child,
    pub(crate) api: Api,
}

/// The operator's way in.
#[derive(Clone)]
pub(crate) struct Api {
    client: Client<HttpConnector, String>,
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Served {
    /// Starts a command that runs [`SERVE`].
    pub(crate) async fn start(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut line = async || lines.next_line().await.unwrap().expect("the server starts");
        let (url, token) = (
            line().await,
            line().await.split_once("#token=").unwrap().1.to_owned(),
        );
        let client = Client::builder(TokioExecutor::new()).build_http();
        Self {
            process,
            api: Api { client, url, token },
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }
}

impl Api {
    /// The body of the answer, unless the connection failed. `route` is a method and a path.
    pub(crate) async fn send(&self, route: &str, body: Value) -> Option<Value> {
        let (method, path) = route.split_once(' ').unwrap();
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .body(if body.is_null() {
                String::new()
            } else {
                body.to_string()
            });
        let response = self.client.request(request.unwrap()).await.ok()?;
        let bytes = response.into_body().collect().await.ok()?.to_bytes();
        Some(
            serde_json::from_slice(&bytes)
                .unwrap_or_else(|error| panic!("{route}: {error}: {bytes:?}")),
        )
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), Value::Null)
            .await
            .unwrap()
    }

    pub(crate) async fn call(&self, call: Value) -> Option<Value> {
        self.send("POST /v1/calls", call).await
    }
}
