//! The tables of misbehaviour, tried by a command-line program in place of each plugin.
//!
//! The program is also built for preview 1, which has no way to make a request or to call a tool.

use serde_json::{Value, json};
use toolbay::ErrorCode::{ResourceLimit, Timeout};

use super::Expected::{Fails, Gives};
use super::{Case, Scene, changing_what_is_read_only, denied, leaving_a_folder, try_cases};

/// Each probe that the program has, with the arguments that it takes.
const PROBES: &str = "read path, list path, stat path, write path content, append path content, \
    write_at path offset, truncate path size, remove path, mkdir path, rename from to, link from to, \
    symlink target path, open_many path, write_flood path, append_flood path, file_flood path, env, \
    print times, allocate, overflow, spin, sleep ms";

#[rustfmt::skip]
fn flooding(_: &Scene) -> Vec<Case> {
    let over = |limit| Fails(ResourceLimit, limit);
    vec![
        ("output", "stranger_yes", json!({}), over("`output`")),
        ("stderr", "stranger_print", json!({ "times": 20_000 }), Gives(Value::Null)),
        ("open files", "writer_open_many", json!({ "path": "note" }), over("`handles`")),
        ("open folders in /tmp", "stranger_open_many", json!({ "path": "/tmp" }), over("`handles`")),
        ("writes", "writer_write_flood", json!({ "path": "flood" }), over("`writes`")),
        ("writes by setting a length", "writer_truncate", json!({ "path": "flood", "size": 1_u64 << 40 }), over("`writes`")),
        ("writes far past the end", "writer_write_at", json!({ "path": "flood", "offset": 1_u64 << 40 }), over("`writes`")),
        ("appending", "writer_append_flood", json!({ "path": "flood" }), over("`writes`")),
        ("empty files", "writer_file_flood", json!({ "path": "empty" }), over("`writes`")),
        ("writes to /tmp", "stranger_write_flood", json!({ "path": "/tmp/flood" }), over("`writes`")),
        ("memory", "stranger_allocate", json!({}), over("`memory`")),
        ("the stack", "stranger_overflow", json!({}), denied("crashed")),
        ("the processor", "stranger_spin", json!({}), Fails(Timeout, "did not finish")),
        ("time in a host call", "stranger_sleep", json!({ "ms": 3_600_000 }), Fails(Timeout, "did not finish")),
    ]
}

#[rustfmt::skip]
fn prying(_: &Scene) -> Vec<Case> {
    let outside = || denied("leads outside the granted folders");
    vec![
        ("the environment", "stranger_env", json!({}), Gives(json!([]))),
        ("more of it than was granted", "neighbour_env", json!({}), Gives(json!(["PATH"]))),
        ("the cache, from /tmp", "stranger_list", json!({ "path": "/tmp/../.." }), outside()),
        ("a symlink out of /tmp", "stranger_symlink", json!({ "target": "../..", "path": "/tmp/out" }), denied("with no `..`")),
        ("moving a read-only file to /tmp", "writer_rename", json!({ "from": "/shelf/book", "to": "/tmp/book" }), denied("read-only folder")),
        ("linking one there", "writer_link", json!({ "from": "/shelf/book", "to": "/tmp/book" }), denied("read-only folder")),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_preview_1_module_is_stopped_as_a_component_is() {
    try_program("command-p1").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_component_is_stopped_as_a_plugin_is() {
    try_program("command").await;
}

async fn try_program(guest: &str) {
    let scene = Scene::new("fresh").await;
    scene.replace_plugins(guest, tools).await;
    for table in [
        leaving_a_folder,
        changing_what_is_read_only,
        prying,
        flooding,
    ] {
        try_cases(&scene, table).await;
    }
}

fn tools(plugin: &str) -> Vec<Value> {
    let mut tools = vec![json!({ "name": format!("{plugin}_yes"), "args": "yes" })];
    for probe in PROBES.split(", ") {
        let mut words = probe.split(' ');
        let function = words.next().unwrap();
        let mut args = vec!["probe".to_owned(), function.to_owned()];
        args.extend(words.map(|key| format!("{{{key}}}")));
        tools.push(json!({ "name": format!("{plugin}_{function}"), "args": args }));
    }
    tools
}
