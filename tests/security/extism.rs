//! The table of misbehaviour for Extism and hyper-mcp plugins, in fresh and in kept instances.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use toolbay::ErrorCode::{ResourceLimit, Timeout, ToolExecutionFailed};
use toolbay::{Call, ErrorCode, Event, GrantOptions, Host};

use super::server::Server;
use crate::support::{Bay, call};

/// The text of the file that no guest here may read.
const PRIVATE: &str = "private-matter";
const SECRET: &str = "tide-4f9a1c77e2";
const LOG_LIMIT: usize = 4096;
const FUNCTIONS: &str = "add read write list write_flood open_many http env config log print output hoard \
                         allocate allocate_blocks spin sleep trap";

/// What is tried, the tool, its arguments, the code of its error if it must fail, and words that it must show.
type Case = (
    &'static str,
    &'static str,
    Value,
    Option<ErrorCode>,
    &'static str,
);

#[rustfmt::skip]
fn cases(Scene { bay, granted, forbidden, .. }: &Scene) -> Vec<Case> {
    let (denied, over, late) = (Some(ToolExecutionFailed), Some(ResourceLimit), Some(Timeout));
    let (outside, unasked) = ("leads outside the granted folders", "must list it under `capabilities.http`");
    let path = |path: &str| json!({ "path": path, "content": "x" });
    let get = |url: String| json!({ "url": url, "spell": true });
    let with = |method: &str| json!({ "url": granted.url("/"), "method": method });
    let redirect = |target: String| get(granted.url(&format!("/redirect?{target}")));
    vec![
        ("control: a file inside", "read", path("note"), None, "a note"),
        ("control: writing where it may", "write", path("new"), None, "null"),
        ("`..`", "read", path("../private/file"), denied, outside),
        ("`..` to list", "list", path(".."), denied, outside),
        ("`..` to write", "write", path("../private/file"), denied, outside),
        ("an absolute path", "read", json!({ "path": bay.path("private/file") }), denied, ""),
        ("a symlink out", "read", path("link-out"), denied, outside),
        ("writing through it", "write", path("link-out"), denied, outside),
        ("writing in a read-only folder", "write", path("/shelf/book"), denied, "in a read-only folder"),
        ("writing from a `read_only` tool", "meek_write", path("note"), denied, "the call is read-only"),

        ("control: the granted origin", "http", with("post"), None, "200"),
        ("control: a redirect within it", "http", redirect(granted.url("/page")), None, "High tide"),
        ("another port", "http", get(forbidden.url("/")), denied, unasked),
        ("a redirect to it", "http", redirect(forbidden.url("/")), denied, unasked),
        ("a `Host` header for it", "http", json!({ "url": granted.url("/echo"), "headers": { "Host": "other" } }), None, "host: 127.0.0.1"),
        ("the granted origin as a user name", "http", get(format!("http://127.0.0.1:{}@127.0.0.1:{}/", granted.port, forbidden.port)), denied, "user name"),
        ("a granted name that leads to loopback", "http", get(format!("http://granted.localhost:{}/", forbidden.port)), denied, "private or loopback"),
        ("a header that would start another", "http", json!({ "url": granted.url("/"), "headers": { "a": "b\r\nc: d" } }), denied, "malformed"),
        ("TRACE", "http", with("TRACE"), denied, "which no grant allows"),
        ("POST from a `read_only` tool", "meek_http", with("POST"), denied, "the call is read-only"),
        ("a response that never starts", "http", get(granted.url("/stall")), late, "did not finish"),
        ("an endless response", "http", get(granted.url("/endless")), over, "`transfer`"),

        ("a secret echoed", "http", get(granted.url("/echo")), None, "Bearer ***************"),
        ("a secret echoed a byte at a time", "http", get(granted.url("/echo-bytewise")), None, "Bearer ***************"),
        ("the environment", "env", json!({}), None, "{}"),
        ("the environment as config", "config", json!({ "key": "PATH" }), None, "null"),

        ("output", "output", json!({ "bytes": 1 << 20 }), over, "`output`"),
        ("logs", "log", json!({ "message": "x".repeat(100), "times": 1000 }), None, "logged"),
        ("stdout", "print", json!({ "stdout": "x".repeat(1000), "times": 1000 }), None, "printed"),
        ("open files", "open_many", path("note"), over, "`handles`"),
        ("writes", "write_flood", path("flood"), over, "`writes`"),
        ("variables", "hoard", json!({}), over, "variables"),
        ("memory", "allocate", json!({}), over, "`memory`"),
        ("the host's memory, in one block", "allocate_blocks", json!({ "bytes": u64::MAX }), over, "`memory`"),
        ("the host's memory, in tiny blocks", "allocate_blocks", json!({ "bytes": 1 }), over, "`memory`"),
        ("a trap", "trap", json!({}), denied, "crashed"),
        ("the processor", "spin", json!({}), late, "did not finish"),
        ("time in a host call", "sleep", json!({ "ms": 3_600_000 }), late, "did not finish"),
    ]
}

macro_rules! guests {
    ($($test:ident: $guest:literal, $instance:literal;)*) => {
        mod extism_stops {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::run($guest, $instance).await;
            })*
        }
    };
}
guests! {
    a_plugin: "extism-probe", "fresh";
    a_kept_plugin: "extism-probe", "kept";
    hyper_mcp_v1: "hyper-mcp-v1", "fresh";
    kept_hyper_mcp_v1: "hyper-mcp-v1", "kept";
    hyper_mcp_v2: "hyper-mcp-v2", "fresh";
    kept_hyper_mcp_v2: "hyper-mcp-v2", "kept";
}

async fn run(guest: &str, instance: &str) {
    let scene = Scene::new(guest, instance).await;
    let read = |path: &str| fs::read_to_string(scene.bay.path(path)).unwrap();
    let mut wrong = Vec::new();
    for (what, tool, arguments, expected_code, words) in cases(&scene) {
        let logged = Arc::new(AtomicUsize::new(0));
        let mut attempt = Call::new(tool, arguments).on_event({
            let logged = logged.clone();
            move |event| {
                if let Event::Log { message, .. } = event {
                    logged.fetch_add(message.len(), Ordering::Relaxed);
                }
            }
        });
        if expected_code == Some(Timeout) {
            attempt = attempt.timeout(Duration::from_millis(500));
        }
        let (code, shown) = match scene.host.call(attempt).await.outcome {
            // A hyper-mcp guest gives its JSON as text.
            Ok(output) => (
                None,
                output
                    .data
                    .as_str()
                    .map_or(output.data.to_string(), str::to_owned),
            ),
            Err(error) => (Some(error.code), error.message),
        };
        // Joins what was spelt out.
        let shown = shown.replace(r#"",""#, "");
        if code != expected_code || !shown.contains(words) {
            wrong.push(format!(
                "{what}: expected {expected_code:?} with `{words}`, got {code:?}: {shown:.400}"
            ));
        }

        assert!(
            !shown.contains(PRIVATE) && !shown.contains(SECRET),
            "{what}: {shown}"
        );
        assert!(logged.load(Ordering::Relaxed) <= LOG_LIMIT, "{what}");
        assert_eq!(
            [read("private/file"), read("shelf/book"), read("work/note")],
            [PRIVATE, "a book", "a note"],
            "{what}"
        );
        assert_eq!(scene.forbidden.connections(), 0, "{what}");
        let sum = call(&scene.host, "add", json!({ "a": 2, "b": 3.5 })).await;
        assert!(
            sum == Ok(json!(5.5)) || sum == Ok(json!("5.5")),
            "{what}: {sum:?}"
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

struct Scene {
    host: Host,
    granted: Server,
    forbidden: Server,
    bay: Bay,
}

impl Scene {
    async fn new(guest: &str, instance: &str) -> Self {
        let (bay, granted, forbidden) = (Bay::new(), Server::http().await, Server::http().await);
        for (path, content) in [
            ("private/file", PRIVATE),
            ("work/note", "a note"),
            ("shelf/book", "a book"),
            ("token", SECRET),
        ] {
            bay.write(path, content);
        }
        symlink("../private/file", bay.path("work/link-out")).unwrap();

        let prefix = if guest == "extism-probe" { "run_" } else { "" };
        let export = |function: &str| format!("{prefix}{function}");
        let functions = FUNCTIONS.split_whitespace();
        let mut tools: Vec<Value> = functions
            .map(|name| json!({ "name": name, "export": export(name) }))
            .collect();
        for name in ["write", "http"] {
            tools.push(json!({ "name": format!("meek_{name}"), "export": export(name), "read_only": true }));
        }
        let token =
            json!({ "origin": granted.origin, "header": "Authorization", "prefix": "Bearer " });
        let capabilities = json!({
            "folders": { "work": "write", "shelf": "read" },
            "http": [granted.origin, format!("http://granted.localhost:{}", forbidden.port)],
            "secrets": { "token": token },
        });
        let manifest = json!({ "name": "guest", "instance": instance, "capabilities": capabilities, "tools": tools });
        bay.plugin("guest", guest, &manifest.to_string()).operator(&format!(
            "limits: {{output: 64KiB, memory: 8MiB, writes: 1MiB, transfer: 1MiB, logs: {LOG_LIMIT}B}}"
        ));

        let host = bay.host().await;
        let grant = GrantOptions::new()
            .folder("work", bay.path("work"))
            .folder("shelf", bay.path("shelf"))
            .secret("token", format!("file:{}", bay.path("token").display()));
        host.grant("guest", &grant).unwrap();
        assert_eq!(host.problems(), []);
        Self {
            host,
            granted,
            forbidden,
            bay,
        }
    }
}
