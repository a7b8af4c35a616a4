//! Too little disk, address space, file handles or processes.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use futures_util::future::join_all;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use super::{assert_still_switched, code, limited, switched, unprivileged};
use crate::served::{SERVE, Served};
use crate::support::{BINARY, Bay, Ran, eventually};
use crate::tiny::{answer, comes_to_report, errors, self_describing};

/// Lowers a limit of a running server, or with `None` puts it back.
fn set_limit(server: &Served, resource: Resource, limit: Option<u64>) {
    let maximum = getrlimit(resource).maximum;
    prlimit(
        Pid::from_raw(server.pid() as i32),
        resource,
        Rlimit {
            current: limit.or(maximum),
            maximum,
        },
    )
    .unwrap();
}

#[test]
fn on_a_full_disk_a_command_says_so_and_changes_nothing() {
    let run = |bay: &Bay, blocks: u32| {
        Ran::from(
            limited(&format!("-f {blocks}"), &bay.command(&["enable", "off"]))
                .output()
                .unwrap(),
        )
    };
    let bay = switched();
    assert!(
        run(&bay, 0)
            .exits(2)
            .stderr
            .contains("full: free some space")
    );
    assert_still_switched(&bay);

    // A state whose making was cut short, at any point, is finished later.
    for blocks in [0, 1, 8, 16, 64] {
        bay.remove("state");
        assert!(
            run(&bay, blocks)
                .exits(2)
                .stderr
                .contains("full: free some space"),
            "{blocks}"
        );
        bay.run(&["disable", "off"]).exits(0);
    }
    assert_still_switched(&bay);
}

#[tokio::test]
async fn on_a_full_disk_a_server_goes_on_and_later_catches_up() {
    let bay = switched();
    let server = Served::start(limited("-f unlimited", &bay.command(SERVE))).await;
    let call = async |call: Value| server.api.call(call).await.unwrap();
    assert_eq!(call(json!({ "name": "on" })).await["output"], 1);
    assert_eq!(server.api.get("/v1/stats").await["totalCalls"], 1);

    set_limit(&server, Resource::Fsize, Some(0));
    for _ in 0..5 {
        assert_eq!(call(json!({ "name": "on" })).await["output"], 1);
    }
    let refusal = server
        .api
        .send("POST /v1/tools/off/enable", Value::Null)
        .await
        .unwrap();
    assert_ne!(code(&refusal), "ok");
    assert_eq!(code(&call(json!({ "name": "off" })).await), "TOOL_DISABLED");
    assert_eq!(
        code(&call(json!({ "name": "on", "idempotencyKey": "k" })).await),
        "TOOL_UNAVAILABLE"
    );
    assert_eq!(server.api.get("/v1/stats").await["totalCalls"], 1);

    set_limit(&server, Resource::Fsize, None);
    assert_eq!(server.api.get("/v1/stats").await["totalCalls"], 8);
    let log = server.api.get("/v1/calls").await;
    let calls = log.to_string().matches(r#""action":"call""#).count();
    assert_eq!(calls, 8, "{log}");
    assert_still_switched(&bay);
}

#[tokio::test]
async fn the_host_runs_in_four_gibibytes_of_address_space() {
    let bay = Bay::new();
    bay.bundled("add").plugin("probe", "probe", "name: probe");
    let call = limited("-v 4194304", &bay.command(&["call", "add", "a=2", "b=3"]))
        .output()
        .unwrap();
    assert_eq!(Ran::from(call).exits(0).json()["output"], 5);

    let server = Served::start(limited("-v 4194304", &bay.command(SERVE))).await;
    let call = async |name: &str, arguments: Value| {
        server
            .api
            .call(json!({ "name": name, "arguments": arguments }))
            .await
            .unwrap()
    };
    for result in
        join_all((0..64).map(|_| call("probe_allocate", json!({ "mib": 4, "hold_ms": 300 })))).await
    {
        assert_eq!(result["output"], 4, "{result}");
    }
    assert_eq!(
        code(&call("probe_allocate", json!({})).await),
        "RESOURCE_LIMIT"
    );
    assert_eq!(
        code(&call("probe_overflow", json!({})).await),
        "TOOL_EXECUTION_FAILED"
    );
    assert_eq!(call("add", json!({ "a": 2, "b": 3 })).await["output"], 5);
}

#[tokio::test]
async fn the_host_runs_more_components_than_it_may_open_files() {
    const OPEN_FILES: u32 = 64;
    let bay = Bay::new();
    let tools = || (0..OPEN_FILES + 8).map(|number| (format!("tool{number}"), number));
    tools()
        .for_each(|(name, number)| _ = bay.pair(&format!("manifests/{name}/tool"), &name, number));
    let server = Served::start(limited(&format!("-n {OPEN_FILES}"), &bay.command(SERVE))).await;
    for (name, number) in tools().chain(tools()) {
        let result = server.api.call(json!({ "name": name })).await.unwrap();
        assert_eq!(result["output"], number, "{result}");
    }
    assert_eq!(server.api.get("/v1/problems").await, json!([]));
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_for_a_while_loses_no_tool() {
    let bay = Bay::new();
    bay.pair("manifests/sub/tool", "tool", 1);
    let server = Served::start(unprivileged(bay.command(SERVE))).await;
    let set_mode = |mode| {
        fs::set_permissions(bay.path("manifests/sub"), fs::Permissions::from_mode(mode)).unwrap()
    };
    let becomes_stale = async |stale: bool| {
        eventually("the scan", async || {
            server.api.get("/v1/tools/tool").await["stale"] == stale
        })
        .await;
        assert_eq!(
            server.api.call(json!({ "name": "tool" })).await.unwrap()["output"],
            1
        );
    };
    // It cannot be listed; then it can, but its files cannot be reached.
    for mode in [0o000, 0o400] {
        set_mode(mode);
        becomes_stale(true).await;
        set_mode(0o700);
        becomes_stale(false).await;
    }
}

#[tokio::test]
async fn a_plugin_loads_once_the_compiler_can_be_started_again() {
    let bay = Bay::new();
    bay.write("manifests/tool.wasm", self_describing());
    bay.write("manifests/tool.yaml", "name: tool");
    let builder = bay
        .builder()
        .cache(bay.path("cache"))
        .compiler(bay.path("compiler"));
    let host = builder.watch(true).open().await.unwrap();
    comes_to_report(&host, "the compiler cannot be run").await;

    bay.link("compiler", BINARY);
    let has_loaded = async || {
        host.reload();
        answer(&host, "tool").await == Some(json!(7))
    };
    eventually("the plugin is tried again", has_loaded).await;
}

#[tokio::test]
async fn a_guests_write_past_the_limit_on_a_files_size_fails_only_that_call() {
    let bay = Bay::new();
    let manifest =
        "{name: p, capabilities: {folders: {data: write}}, tools: [{name: write_flood}]}";
    bay.plugin("p", "probe", manifest).write("work/note", "");
    bay.run(&["grant", "p", "--folder", "data=work", "--yes"])
        .exits(0);
    let server = Served::start(bay.command(SERVE)).await;
    let write = async |bytes: u64| {
        let arguments = json!({ "path": "note", "bytes": bytes });
        let call = json!({ "name": "write_flood", "arguments": arguments });
        server.api.call(call).await.expect("the server has died")
    };
    assert_eq!(code(&write(1).await), "ok");

    set_limit(&server, Resource::Fsize, Some(1 << 20));
    assert_eq!(code(&write(2 << 20).await), "TOOL_EXECUTION_FAILED");
    assert_eq!(code(&write(1).await), "ok");
}

#[test]
fn an_operator_file_that_cannot_be_looked_at_does_not_count_as_absent() {
    let bay = Bay::new();
    bay.pair("manifests/off", "off", 1);
    let folder = "home/.config/toolbay";
    bay.write(
        &format!("{folder}/toolbay.yaml"),
        "plugins: {off: {enabled: false}}",
    );
    let call = || {
        let mut command = bay.command(&["call", "off"]);
        command
            .env_remove("TOOLBAY_CONFIG")
            .env_remove("TOOLBAY_MANIFESTS");
        Ran::from(unprivileged(command).output().unwrap())
    };
    bay.pair("home/.local/share/toolbay/manifests/off", "off", 1);
    assert_eq!(code(&call().exits(1).json()), "TOOL_DISABLED");

    let set_mode = |mode| fs::set_permissions(bay.path(folder), fs::Permissions::from_mode(mode));
    set_mode(0o000).unwrap();
    let refused = call();
    set_mode(0o700).unwrap();
    assert!(refused.exits(2).stderr.contains("ermission denied"));
}

#[tokio::test]
async fn a_refused_component_is_inspected_once() {
    let bay = Bay::new();
    let count = bay.path("inspections");
    let script = format!(
        "#!/bin/sh\necho >>'{}'\nexec '{BINARY}' \"$@\"",
        count.display()
    );
    let compiler = bay.write("compiler", script);
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o700)).unwrap();
    let foreign = r#"(component (import "other:host/api" (instance (export "f" (func)))))"#;
    bay.write("manifests/foreign.wasm", wat::parse_str(foreign).unwrap());
    bay.write("manifests/foreign.yaml", "name: foreign");

    let host = bay.builder().compiler(compiler).open().await.unwrap();
    // The script cannot be run while a process that another test has just forked still has it open.
    eventually("the component is refused", async || {
        host.reload();
        errors(&host).contains("other:host/api")
    })
    .await;
    for _ in 0..3 {
        host.reload();
    }
    assert!(errors(&host).contains("other:host/api"));
    assert_eq!(fs::read_to_string(count).unwrap().lines().count(), 1);
}
