//! The list of tools, and announcing its changes.

use serde_json::json;

use super::client::{Client, Mode, serve_stdio};
use super::{HTTP, PRINCIPALS, STDIO, add_as, assert_answers, bay, connect};
use crate::support::{Bay, wait_until};
use crate::tiny::self_describing;

on_every_transport_and_era!(only_changes_to_the_principals_own_list_are_announced,);

fn only_changes_to_the_principals_own_list_are_announced(mode: Mode) {
    let bay = bay();
    std::fs::remove_file(bay.path("manifests/probe.yaml")).unwrap();
    let mut client = connect(&bay, mode);
    client.listen();
    assert_eq!(client.tool_names(), ["add"]);

    bay.plugin("secret", "add", &add_as("secret", "roles: [admin]"));
    wait_until("the server has the hidden tool", || {
        client.call("secret", json!({}))["isError"] == true
    });
    assert_eq!(client.tool_names(), ["add"]);
    assert!(client.unread.is_empty(), "{:?}", client.unread);

    bay.plugin("sum", "add", &add_as("sum", ""));
    client.heard("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["add", "sum"]);

    bay.operator(&PRINCIPALS.replace("permissions", "roles: [admin], permissions"));
    client.heard("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["add", "secret", "sum"]);
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
fn the_first_listing_waits_for_a_plugin_to_describe_itself() {
    let bay = Bay::new();
    bay.write("manifests/new.wasm", self_describing());
    bay.write("manifests/new.yaml", "name: new");
    // With an empty cache, the host has to compile and run the component to learn its tools.
    let mut command = bay.command(&["serve"]);
    command.env("TOOLBAY_CACHE", bay.path("empty-cache"));
    let mut client = Client::attach(serve_stdio(command), STDIO, "", json!({}));
    assert_eq!(client.tool_names(), ["new"]);
}

/// The process in which `server` is compiling a component, if there is one.
#[cfg(target_os = "linux")]
fn compiler_of(server: &std::process::Child) -> Option<rustix::process::Pid> {
    let parent_line = format!("PPid:\t{}\n", server.id());
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |file| std::fs::read_to_string(process.path().join(file)).unwrap_or_default();
        if read("status").contains(&parent_line) && read("cmdline").contains("--internal-compile") {
            return rustix::process::Pid::from_raw(process.file_name().to_str()?.parse().ok()?);
        }
    }
    None
}

#[cfg(target_os = "linux")]
#[test]
fn the_first_listing_gives_up_on_a_plugin_that_never_loads() {
    use rustix::process::{Signal, kill_process};

    let bay = Bay::new();
    bay.operator("host: { compile_timeout: 1h }");
    // With `add` in the cache already, the only compiler that the server starts is the new plugin's.
    let cache = bay.path("own-cache");
    let mut warm_up = bay.bundled("add").command(&["check", "--compile"]);
    assert!(
        warm_up
            .env("TOOLBAY_CACHE", &cache)
            .output()
            .unwrap()
            .status
            .success()
    );
    bay.plugin("new", "conformance", "name: new");
    let mut command = bay.command(&["serve"]);
    command.env("TOOLBAY_CACHE", cache);
    let mut client = Client::attach(serve_stdio(command), STDIO, "", json!({}));

    let id = client.send("tools/list", json!({}));
    let mut compiler = None;
    wait_until("the component is being compiled", || {
        compiler = compiler_of(&client.server.process);
        compiler.is_some()
    });
    let compiler = compiler.unwrap();
    kill_process(compiler, Signal::STOP).unwrap();
    // The stopped compiler must be ended even if no reply comes.
    let reply = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| client.reply(id)));
    kill_process(compiler, Signal::KILL).unwrap();

    let tools = &reply.unwrap()["result"]["tools"];
    assert_eq!(tools.as_array().unwrap().len(), 1, "{tools}");
    assert_eq!(tools[0]["name"], "add");
}

#[test]
fn a_change_is_kept_for_a_session_that_listens_late() {
    let bay = bay();
    let mut client = connect(&bay, HTTP);
    bay.run(&["disable", "add"]).exits(0);
    wait_until("the tool is hidden", || {
        !client.tool_names().contains(&"add".to_owned())
    });
    client.listen();
    client.heard("notifications/tools/list_changed");
}

#[test]
fn a_principal_that_is_removed_is_refused() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    assert_answers(&mut client);
    bay.operator("{}");
    wait_until("calls are refused", || {
        client.call("add", json!({})).get("error").is_some()
    });
    let refusal = &client.request("tools/list", json!({}))["error"]["message"];
    assert_eq!(
        refusal,
        "PERMISSION_DENIED: `owner` is no longer a principal in the operator file"
    );
}
