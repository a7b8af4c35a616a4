//! A server that cannot work says why, and leaves the others alone.

use std::time::Duration;

use serde_json::json;
use toolbay::{Call, ErrorCode};

use super::{assert_broken, package, returned, value_of};
use crate::support::{Bay, call};

const REQUIRE: &str =
    "const require = (await import('node:module')).createRequire(import.meta.url);";

#[tokio::test]
async fn a_server_that_does_not_start_is_listed_with_the_cause() {
    let cases = [
        (
            "addon",
            "require('./fast.node');",
            "loading the native addon `fast.node`",
        ),
        (
            "child",
            "require('child_process').execSync('git status');",
            "starting the program `git",
        ),
        (
            "socket",
            "require('net').connect(5432, 'db.test');",
            "a raw socket",
        ),
        (
            "listener",
            "require('http').createServer().listen(80);",
            "a raw socket",
        ),
        (
            "variable",
            "console.error('\\x1b[31mSet API_KEY\\x1b[0m'); process.exit(1);",
            "said: Set API_KEY",
        ),
        ("thrower", "null.length;", "TypeError"),
        ("syntax", "let 1;", "SyntaxError"),
        (
            "missing",
            "await import('left-pad');",
            "Cannot find module 'left-pad'",
        ),
        ("silent", "", "has not answered on stdio"),
        (
            "spinner",
            "for (;;);",
            "did not list its tools within the 2s of `limits.timeout`",
        ),
        (
            "sleeper",
            "setInterval(() => {}, 100);",
            "did not list its tools within the 2s of `limits.timeout`",
        ),
    ];
    let bay = Bay::new();
    bay.write("manifests/addon/fast.node", "\x7fELF");
    for (name, source, cause) in cases {
        let limits = if cause.contains("2s") {
            json!({ "timeout": "2s" })
        } else {
            json!({})
        };
        package(
            &bay,
            name,
            &format!("{REQUIRE}{source}"),
            json!({ "limits": limits }),
        );
    }
    package(&bay, "sound", "serve({ one: () => 1 });", json!({}));
    let host = bay.host().await;

    for (name, _, cause) in cases {
        assert_broken(&host, name, cause);
    }
    assert_eq!(value_of(&host, "one").await, 1);
}

const UNRULY: &str = r#"
let count = 0;
console.log("Server running on stdio");
serve({
  count: () => ++count,
  noisy() {
    console.log('{"level": 30, "msg": "working"}');
    process.stdout.write("no line break");
    return "heard";
  },
  exit: () => process.exit(3),
  crash: () => new Promise(() => setTimeout(() => { throw new Error("lost the thread"); })),
  spin() { for (;;); },
  grow() { for (const all = []; ; ) all.push(new Uint8Array(1 << 24)); },
  flood() { for (;;) process.stdout.write("x".repeat(1 << 16)); },
});"#;

#[tokio::test]
async fn a_call_that_ends_the_server_says_how_and_the_next_call_starts_it_again() {
    let bay = Bay::new();
    package(&bay, "p", UNRULY, json!({}));
    let host = bay.host().await;

    for (tool, code, cause) in [
        (
            "exit",
            ErrorCode::ToolExecutionFailed,
            "exited with status 3",
        ),
        ("crash", ErrorCode::ToolExecutionFailed, "lost the thread"),
        ("flood", ErrorCode::ResourceLimit, "output"),
    ] {
        assert_eq!(value_of(&host, "count").await, 1, "before {tool}");
        let error = call(&host, tool, json!({})).await.unwrap_err();
        assert!(
            error.code == code && error.message.contains(cause),
            "{tool}: {error}"
        );
    }

    assert_eq!(value_of(&host, "count").await, 1);
    let spin = Call::new("spin", json!({})).timeout(Duration::from_millis(200));
    assert_eq!(
        returned(&host, spin).await.unwrap_err().code,
        ErrorCode::Timeout
    );
    assert_eq!(value_of(&host, "count").await, 1);
    assert_eq!(value_of(&host, "noisy").await, "heard");
    assert_eq!(value_of(&host, "count").await, 2);
    // The server catches this one itself.
    let error = call(&host, "grow", json!({})).await.unwrap_err();
    assert!(error.message.contains("`limits.memory`"), "{error}");
}

#[test]
fn a_manifest_that_names_its_server_wrongly_is_refused() {
    let bay = Bay::new();
    bay.write("manifests/empty/readme.txt", "");
    bay.write("outside/package.json", "{}");
    let remote = "url: 'https://a.test/mcp'";
    let asks = "capabilities: {http: ['https://a.test']}";
    for (keys, cause) in [
        ("mcp: {command: [sh]}".to_owned(), "command"),
        (
            "mcp: {}".to_owned(),
            "Only the operator file can start a process",
        ),
        ("mcp: {package: ./absent}".to_owned(), "absent"),
        ("mcp: {package: ../outside}".to_owned(), "subfolder"),
        ("mcp: {package: .}".to_owned(), "subfolder"),
        ("mcp: {package: ./empty}".to_owned(), "package.json"),
        (
            format!("mcp: {{{remote}}}"),
            "is not under `capabilities.http`",
        ),
        (
            format!("mcp: {{{remote}, args: [a]}}, {asks}"),
            "only a `package` takes this key",
        ),
        (
            format!("mcp: {{{remote}}}, {asks}, read_only: true"),
            "read_only",
        ),
        (
            format!("mcp: {{url: 'https://u:p@a.test'}}, {asks}"),
            "holds a password",
        ),
    ] {
        bay.write("manifests/p.yaml", format!("{{name: p, {keys}}}"));
        let ran = bay.run(&["check"]).exits(1);
        assert!(ran.stdout.contains(cause), "{keys}: {ran:#?}");
    }
}
