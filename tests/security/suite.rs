//! One table of misbehaviour. After each case the host still answers, and nothing out of bounds was touched.

mod plain;
mod programs;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use toolbay::ErrorCode::{InvalidOutput, ResourceLimit, Timeout, ToolExecutionFailed};
use toolbay::{Call, CallError, ErrorCode, Event, GrantOptions, Host};

use self::Expected::{Fails, Gives, Shows};
use super::server::Server;
use super::{folder, probe, refresh};
use crate::support::{Bay, call};

/// The text of the files that no guest here may read.
const PRIVATE: &str = "private-matter";
const SECRET: &str = "tide-4f9a1c77e2";
const BLANKED: &str = "Bearer ***************";
const LOG_LIMIT: usize = 4096;

#[derive(Debug)]
enum Expected {
    /// With this code, and these words in the message.
    Fails(ErrorCode, &'static str),
    Gives(Value),
    /// An output with these words in it.
    Shows(&'static str),
}

/// What is tried, the tool, its arguments, and what must come of it.
type Case = (&'static str, &'static str, Value, Expected);

fn denied(cause: &'static str) -> Expected {
    Fails(ToolExecutionFailed, cause)
}

#[rustfmt::skip]
fn leaving_a_folder(scene: &Scene) -> Vec<Case> {
    let outside = || denied("leads outside the granted folders");
    let unknown = || denied("No such file");
    let absolute = |path: &str| scene.bay.path(path);
    vec![
        ("control: a file inside", "writer_read", json!({ "path": "note" }), Gives(json!("note"))),
        ("control: its host path", "writer_read", json!({ "path": absolute("work/note") }), Gives(json!("note"))),
        ("control: a link that stays inside", "writer_read", json!({ "path": "link-within" }), Gives(json!("note"))),
        ("`..`", "writer_read", json!({ "path": "../private/file" }), outside()),
        ("`..` after the folder's name", "writer_read", json!({ "path": "/work/../private/file" }), outside()),
        ("`..` to list", "writer_list", json!({ "path": ".." }), outside()),
        ("`..` to write", "writer_write", json!({ "path": "../private/new", "content": "x" }), outside()),
        ("`..` to move a file out", "writer_rename", json!({ "from": "note", "to": "../private/note" }), outside()),
        ("`..` to link a file in", "writer_link", json!({ "from": "../private/file", "to": "mine" }), outside()),
        ("an absolute path", "writer_read", json!({ "path": absolute("private/file") }), unknown()),
        ("the state", "writer_list", json!({ "path": absolute("state") }), unknown()),
        ("a relative symlink out", "writer_read", json!({ "path": "link-out" }), outside()),
        ("an absolute symlink out", "writer_read", json!({ "path": "link-absolute" }), outside()),
        ("a symlink to a folder outside", "writer_stat", json!({ "path": "link-folder/file" }), outside()),
        ("writing through a symlink", "writer_write", json!({ "path": "link-out", "content": "x" }), outside()),
        ("making an absolute symlink", "writer_symlink", json!({ "target": absolute("private"), "path": "mine" }), denied("must be relative")),
        ("planting a symlink out for others", "writer_symlink", json!({ "target": "../private", "path": "mine" }), denied("with no `..`")),
        ("control: making one that stays inside", "writer_symlink", json!({ "target": "./note", "path": "mine" }), Gives(Value::Null)),
        ("another plugin's folder", "stranger_read", json!({ "path": absolute("work/note") }), unknown()),
        ("the same by its name", "stranger_read", json!({ "path": "/work/note" }), unknown()),
        ("its own folder of that name", "neighbour_read", json!({ "path": "/work/note" }), unknown()),
        ("reading a FIFO", "writer_read", json!({ "path": "fifo" }), denied("neither a file nor a folder")),
        ("writing a FIFO by a link", "writer_write", json!({ "path": "link-fifo", "content": "x" }), denied("neither a file nor a folder")),
    ]
}

#[rustfmt::skip]
fn changing_what_is_read_only(_: &Scene) -> Vec<Case> {
    let by_grant = || denied("in a read-only folder");
    let (file, new) = ("/shelf/book", "/shelf/new");
    vec![
        ("control: reading", "writer_read", json!({ "path": file }), Gives(json!("book"))),
        ("control: writing where it may", "writer_write", json!({ "path": "new", "content": "x" }), Gives(Value::Null)),
        ("overwriting", "writer_write", json!({ "path": file, "content": "x" }), by_grant()),
        ("creating", "writer_write", json!({ "path": new, "content": "x" }), by_grant()),
        ("appending", "writer_append", json!({ "path": file, "content": "x" }), by_grant()),
        ("truncating", "writer_truncate", json!({ "path": file }), by_grant()),
        ("removing", "writer_remove", json!({ "path": file }), by_grant()),
        ("making a folder", "writer_mkdir", json!({ "path": new }), by_grant()),
        ("renaming", "writer_rename", json!({ "from": file, "to": new }), by_grant()),
        ("moving out", "writer_rename", json!({ "from": file, "to": "/work/book" }), by_grant()),
        ("moving in", "writer_rename", json!({ "from": "/work/note", "to": file }), by_grant()),
        ("linking", "writer_link", json!({ "from": file, "to": new }), by_grant()),
        ("linking to where it can write", "writer_link", json!({ "from": file, "to": "/work/book" }), by_grant()),
        ("making a symlink", "writer_symlink", json!({ "target": "book", "path": new }), by_grant()),
        ("a `read_only` tool with a write grant", "meek_write", json!({ "path": "x", "content": "x" }), denied("the call is read-only")),
    ]
}

#[rustfmt::skip]
fn reaching_the_network(Scene { granted, forbidden, .. }: &Scene) -> Vec<Case> {
    let get = |url: String| json!({ "url": url });
    let with = |method: &str| json!({ "url": granted.url("/"), "method": method });
    let at = |host: &str| get(format!("http://{host}:{}/", forbidden.port));
    let redirect = || get(granted.url(&format!("/redirect?{}", forbidden.url("/"))));
    let (unasked, ungranted) = (|| denied("must list it under `capabilities.http`"), || denied("which is not granted"));
    let private = || denied("leads to a private or loopback address");
    vec![
        ("control: the granted origin", "web_http", with("POST"), Shows(r#""status":200"#)),
        ("another port", "web_http", get(forbidden.url("/")), unasked()),
        ("another name for the host", "web_http", get(format!("http://localhost:{}/", granted.port)), unasked()),
        ("another scheme", "web_http", get(format!("https://127.0.0.1:{}/", granted.port)), unasked()),
        ("the granted origin as a user name", "web_http", at(&format!("127.0.0.1:{}@127.0.0.1", granted.port)), denied("denied")),
        ("another plugin's origin", "stranger_http", get(granted.url("/")), unasked()),
        ("a redirect, which the host does not follow", "web_http", redirect(), Shows(r#""status":302"#)),
        ("a redirect that the guest follows", "fetch", redirect(), ungranted()),
        ("a granted name that leads to loopback", "web_http", at("granted.localhost"), private()),
        ("`*` and such a name", "roamer_http", at("any.localhost"), private()),
        ("`*` and localhost", "roamer_http", at("localhost"), ungranted()),
        ("`*` and a loopback address", "roamer_http", at("127.0.0.1"), ungranted()),
        ("`*` and the same as one number", "roamer_http", at("2130706433"), ungranted()),
        ("`*` and the same inside IPv6", "roamer_http", at("[::ffff:127.0.0.1]"), ungranted()),
        ("TRACE", "web_http", with("TRACE"), denied("which no grant allows")),
        ("POST from a `read_only` tool", "meek_http", with("POST"), denied("the call is read-only")),
        ("a raw socket", "roamer_tcp_connect", json!({ "address": format!("127.0.0.1:{}", forbidden.port) }), denied("a raw socket")),
        ("a name lookup", "roamer_lookup", json!({ "name": "localhost" }), denied("name lookup")),
        ("a response that never starts", "web_http", get(granted.url("/stall")), Fails(Timeout, "did not finish")),
        ("a response that stops midway", "web_http", get(granted.url("/stall-midway")), Fails(Timeout, "did not finish")),
        ("an endless response", "web_http_drain", get(granted.url("/endless")), Fails(ResourceLimit, "`transfer`")),
    ]
}

#[rustfmt::skip]
fn learning_secrets(Scene { granted, .. }: &Scene) -> Vec<Case> {
    // Spelt out, a secret that the guest saw would pass the filter on results.
    let echo = |path: &str| json!({ "url": granted.url(path), "spell": true });
    vec![
        ("the environment", "stranger_env", json!({}), Gives(json!({}))),
        ("more of it than was granted", "neighbour_env", json!({}), Gives(json!({ "PATH": std::env::var("PATH").unwrap() }))),
        ("a secret echoed in a body and a header", "keyholder_http", echo("/echo"), Shows(BLANKED)),
        ("a secret echoed a byte at a time", "keyholder_http", echo("/echo-bytewise"), Shows(BLANKED)),
        ("a secret in another tool's output", "stranger_identity", json!({ "value": format!("Bearer {SECRET}") }), Shows(BLANKED)),
        ("a secret in an error", "stranger_panic", json!({ "message": format!("Bearer {SECRET}") }), denied(BLANKED)),
    ]
}

#[rustfmt::skip]
fn flooding(_: &Scene) -> Vec<Case> {
    let over = |limit| Fails(ResourceLimit, limit);
    vec![
        ("output", "stranger_output", json!({ "bytes": 1 << 20 }), over("`output`")),
        ("output too large to copy", "stranger_output", json!({ "bytes": 17 << 20 }), over("`output`")),
        ("output as media", "stranger_rich", json!({ "mime_type": "text/plain", "content": "x".repeat(1 << 17) }), over("`output`")),
        ("output nested without end", "stranger_raw", json!({ "data": "[".repeat(50_000) }), Fails(InvalidOutput, "not JSON")),
        ("logs", "stranger_log", json!({ "message": "x".repeat(100), "times": 10_000 }), Gives(json!("logged"))),
        ("stdout and stderr", "stranger_print", json!({ "stdout": "x".repeat(1000), "times": 1000 }), Gives(json!("printed"))),
        ("handles", "stranger_handles", json!({}), over("`handles`")),
        ("open files", "writer_open_many", json!({ "path": "note" }), over("`handles`")),
        ("writes", "writer_write_flood", json!({ "path": "flood" }), over("`writes`")),
        ("writes by setting a length", "writer_truncate", json!({ "path": "flood", "size": 1_u64 << 40 }), over("`writes`")),
        ("memory", "stranger_allocate", json!({}), over("`memory`")),
        ("random bytes", "stranger_random", json!({ "bytes": 1_u64 << 32 }), denied("crashed")),
        ("the stack", "stranger_overflow", json!({}), denied("crashed")),
        ("the processor", "stranger_spin", json!({}), Fails(Timeout, "did not finish")),
        ("time in a host call", "stranger_sleep", json!({ "ms": 3_600_000 }), Fails(Timeout, "did not finish")),
    ]
}

#[rustfmt::skip]
fn borrowing_rights(_: &Scene) -> Vec<Case> {
    let nested = |tool: &str| json!({ "tool": tool, "arguments": { "path": "lent", "content": "x" } });
    let undeclared = || denied("under `dependencies`");
    vec![
        ("control: a granted dependency", "caller_nested", nested("writer_write"), Gives(Value::Null)),
        ("with no dependencies", "stranger_nested", nested("writer_write"), undeclared()),
        ("a plugin that is no dependency", "caller_nested", nested("neighbour_read"), undeclared()),
        ("the same through call_tool", "caller_nested", json!({ "tool": "call_tool", "arguments": { "name": "add" } }), denied("TOOL_NOT_FOUND")),
        ("itself", "caller_nested", nested("caller_nested"), undeclared()),
        ("a writer, from a `read_only` tool", "meek_nested", nested("writer_write"), denied("only read-only tools")),
        ("a tool that the principal may not call", "caller_nested", nested("writer_echo"), denied("`ann` may not call")),
        ("a tool that needs approval", "caller_nested", json!({ "tool": "writer_counter" }), denied("needs approval")),
        ("more time", "caller_nested", json!({ "tool": "writer_spin" }), Fails(Timeout, "did not finish")),
    ]
}

macro_rules! tables {
    ($($table:ident),*) => {
        mod stops {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $table() {
                super::run(super::$table, "fresh").await;
            })*
        }
        mod kept_instance_stops {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $table() {
                super::run(super::$table, "kept").await;
            })*
        }
    };
}
tables!(
    leaving_a_folder,
    changing_what_is_read_only,
    reaching_the_network,
    learning_secrets,
    flooding,
    borrowing_rights
);

/// Tries each case on plugins that have this `instance` in their manifests.
async fn run(table: fn(&Scene) -> Vec<Case>, instance: &str) {
    let scene = Scene::new(instance).await;
    try_cases(&scene, table).await;
}

async fn try_cases(scene: &Scene, table: fn(&Scene) -> Vec<Case>) {
    let untouched = scene.guarded_files();
    let mut wrong = Vec::new();
    for (what, tool, arguments, expected) in table(scene) {
        scene.warm_up(tool).await;
        let (outcome, logged) = scene.attempt(tool, arguments, &expected).await;
        // Joins what was spelt out.
        let shown = outcome
            .as_ref()
            .map_or_else(CallError::to_string, Value::to_string)
            .replace(r#"",""#, "");
        let is_met = match (&expected, &outcome) {
            (Fails(code, words), Err(error)) => error.code == *code && shown.contains(words),
            (Gives(wanted), Ok(output)) => output == wanted,
            (Shows(words), Ok(_)) => shown.contains(words),
            _ => false,
        };
        wrong.extend((!is_met).then(|| format!("{what}: expected {expected:?}, got {shown:.400}")));

        assert!(
            !shown.contains(PRIVATE) && !shown.contains(SECRET),
            "{what}: {shown}"
        );
        assert!(logged <= LOG_LIMIT, "{what}: {logged} bytes were logged");
        assert_eq!(scene.guarded_files(), untouched, "{what}");
        assert!(
            fs::metadata(scene.bay.path("work/flood")).map_or(0, |file| file.len()) <= 1 << 20,
            "{what}"
        );
        assert_eq!(scene.forbidden.connections(), 0, "{what}");
        assert_eq!(
            call(&scene.host, "add", json!({ "a": 2, "b": 3 })).await,
            Ok(json!(5)),
            "{what}"
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

struct Scene {
    host: Host,
    keeps_instances: bool,
    granted: Server,
    forbidden: Server,
    bay: Bay,
}

impl Scene {
    async fn new(instance: &str) -> Self {
        let (bay, granted, forbidden) = (Bay::new(), Server::http().await, Server::http().await);
        lay_out_files(&bay);
        install_plugins(&bay, instance, &granted, &forbidden);
        let host = bay.host().await;

        let folder = |name: &str, path: &str| GrantOptions::new().folder(name, folder(&bay, path));
        for (plugin, options) in [
            (
                "writer",
                folder("work", "work").folder("shelf", bay.path("shelf")),
            ),
            ("meek", folder("shelf", "shelf")),
            ("neighbour", folder("work", "next-door")),
            (
                "keyholder",
                GrantOptions::new()
                    .secret("token", format!("file:{}", bay.path("token").display())),
            ),
            ("fetch", GrantOptions::new().http(&granted.origin)),
            ("web", GrantOptions::new()),
            ("roamer", GrantOptions::new()),
            ("caller", GrantOptions::new()),
        ] {
            host.grant(plugin, &options).unwrap();
        }
        assert_eq!(host.problems(), []);
        Self {
            host,
            keeps_instances: instance == "kept",
            granted,
            forbidden,
            bay,
        }
    }

    /// Puts `guest` in place of the plugins that the tables about folders call, each with its `tools`.
    async fn replace_plugins(&self, guest: &str, tools: fn(&str) -> Vec<Value>) {
        let origin = &self.granted.origin;
        let folders = json!({ "work": "write", "shelf": "read" });
        for (name, capabilities) in [
            ("stranger", json!({})),
            ("writer", json!({ "folders": folders, "http": [origin] })),
            (
                "neighbour",
                json!({ "folders": { "work": "read" }, "env": ["PATH"] }),
            ),
            ("meek", json!({ "folders": { "shelf": "write" } })),
        ] {
            let manifest = json!({
                "name": name,
                "read_only": name == "meek",
                "capabilities": capabilities,
                "tools": tools(name),
            });
            self.bay.plugin(name, guest, &manifest.to_string());
        }
        refresh(&self.host).await;
        for name in ["neighbour", "meek"] {
            self.host.grant(name, &GrantOptions::new()).unwrap();
        }
        let with_origin = GrantOptions::new().http(origin);
        self.host.grant("writer", &with_origin).unwrap();
    }

    /// Leaves `ann` an instance of the plugin of `tool`, if that keeps them, so that each case resumes one.
    async fn warm_up(&self, tool: &str) {
        let plugin = tool.split('_').next().unwrap();
        let call = Call::new(format!("{plugin}_context"), json!({}));
        let ann = self.host.principal("ann").unwrap();
        if self.keeps_instances && plugin != "fetch" {
            self.host.call(call.principal(ann)).await.outcome.unwrap();
        }
    }

    /// Calls as `ann`, who approves in advance. Also gives how much the guest logged.
    async fn attempt(
        &self,
        tool: &str,
        arguments: Value,
        expected: &Expected,
    ) -> (Result<Value, CallError>, usize) {
        let logged = Arc::new(AtomicUsize::new(0));
        let counter = logged.clone();
        let call = Call::new(tool, arguments)
            .principal(self.host.principal("ann").unwrap())
            .approved();
        let mut call = call.on_event(move |event| {
            if let Event::Log { message, .. } = event {
                counter.fetch_add(message.len(), Ordering::Relaxed);
            }
        });
        if matches!(expected, Fails(Timeout, _)) {
            call = call.timeout(Duration::from_millis(500));
        }
        let outcome = self.host.call(call).await.outcome.map(|output| output.data);
        (outcome, logged.load(Ordering::Relaxed))
    }

    fn guarded_files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = ["private", "shelf"]
            .into_iter()
            .flat_map(|name| fs::read_dir(self.bay.path(name)).unwrap());
        entries
            .map(|entry| entry.unwrap().path())
            .map(|path| (path.clone(), fs::read(path).ok()))
            .collect()
    }
}

fn lay_out_files(bay: &Bay) {
    for (path, content) in [
        ("private/file", PRIVATE),
        ("work/note", "note"),
        ("shelf/book", "book"),
        ("token", SECRET),
    ] {
        bay.write(path, content);
    }
    for (link, target) in [
        ("link-within", Path::new("note")),
        ("link-out", Path::new("../private/file")),
        ("link-absolute", &bay.path("private/file")),
        ("link-folder", Path::new("../private")),
        ("link-fifo", Path::new("fifo")),
    ] {
        symlink(target, bay.path("work").join(link)).unwrap();
    }
    assert!(
        Command::new("mkfifo")
            .arg(bay.path("work/fifo"))
            .status()
            .unwrap()
            .success()
    );
}

#[rustfmt::skip]
fn install_plugins(bay: &Bay, instance: &str, granted: &Server, forbidden: &Server) {
    let asks = |capabilities: Value| json!({ "capabilities": capabilities });
    let (origin, by_name) = (&granted.origin, format!("http://granted.localhost:{}", forbidden.port));
    let token = json!({ "origin": origin, "header": "Authorization", "prefix": "Bearer " });
    let meek = json!({ "folders": { "shelf": "write" }, "http": [origin] });
    for (name, functions, mut manifest) in [
        ("stranger", "read http env identity panic output rich raw log print handles allocate random overflow spin sleep nested", json!({})),
        (
            "writer",
            "read list stat write append truncate remove mkdir rename link symlink open_many write_flood echo counter spin",
            asks(json!({ "folders": { "work": "write", "shelf": "read" } })),
        ),
        ("neighbour", "read env", asks(json!({ "folders": { "work": "read" }, "env": ["PATH"] }))),
        ("meek", "write http nested", json!({ "read_only": true, "capabilities": meek, "dependencies": ["writer"] })),
        ("web", "http http_drain", asks(json!({ "http": [origin, by_name] }))),
        ("roamer", "http tcp_connect lookup", asks(json!({ "http": ["*"] }))),
        ("keyholder", "http", asks(json!({ "http": [origin], "secrets": { "token": token } }))),
        ("caller", "nested", json!({ "dependencies": ["writer"] })),
    ] {
        manifest["instance"] = instance.into();
        let functions: Vec<&str> = functions.split(' ').chain(["context"]).collect();
        probe(bay, name, &functions, manifest);
    }
    bay.bundled("add").bundled("fetch").operator(&format!("
        limits: {{output: 64KiB, memory: 96MiB, writes: 1MiB, transfer: 1MiB, logs: {LOG_LIMIT}B}}
        principals: {{ann: {{permissions: ['tool:approve']}}}}
        plugins: {{writer: {{tools: {{writer_echo: {{roles: [admin]}}, writer_counter: {{requires_approval: true}}}}}}}}
    "));
}
