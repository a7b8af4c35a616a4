//! The tables of misbehaviour, tried by a plain component in place of each plugin.

use serde_json::{Value, json};
use toolbay::ErrorCode::{ResourceLimit, Timeout};

use super::Expected::{Fails, Gives};
use super::{Case, Scene, changing_what_is_read_only, denied, leaving_a_folder, try_cases};

const STEPS: &str = "read list stat write append truncate remove mkdir rename link symlink \
                     open_many write_flood allocate overflow spin sleep";

#[rustfmt::skip]
fn flooding_and_reaching_out(Scene { granted, forbidden, .. }: &Scene) -> Vec<Case> {
    let over = |limit| Fails(ResourceLimit, limit);
    let at = |port: u16| json!({ "authority": format!("127.0.0.1:{port}") });
    let unasked = || denied("must list it under `capabilities.http`");
    vec![
        ("control: the granted origin", "writer_get", at(granted.port), Gives(json!(200))),
        ("another port", "writer_get", at(forbidden.port), unasked()),
        ("another plugin's origin", "stranger_get", at(granted.port), unasked()),
        ("output", "stranger_output", json!({ "size": 1 << 20 }), over("`output`")),
        ("open files", "writer_open_many", json!({ "path": "note" }), over("`handles`")),
        ("writes", "writer_write_flood", json!({ "path": "flood" }), over("`writes`")),
        ("memory", "stranger_allocate", json!({}), over("`memory`")),
        ("the stack", "stranger_overflow", json!({}), denied("crashed")),
        ("the processor", "stranger_spin", json!({}), Fails(Timeout, "did not finish")),
        ("time in a host call", "stranger_sleep", json!({ "ms": 3_600_000 }), Fails(Timeout, "did not finish")),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_component_is_stopped_as_a_plugin_is() {
    let scene = Scene::new("fresh").await;
    scene.replace_plugins("plain-probe", tools).await;
    for table in [
        leaving_a_folder,
        changing_what_is_read_only,
        flooding_and_reaching_out,
    ] {
        try_cases(&scene, table).await;
    }
}

fn tools(plugin: &str) -> Vec<Value> {
    let tool =
        |name: &str, export: &str| json!({ "name": format!("{plugin}_{name}"), "export": export });
    let mut tools = vec![tool("get", "get"), tool("output", "output")];
    for step in STEPS.split_whitespace() {
        let mut probe = tool(step, "probe");
        probe["input_schema"] = json!({ "properties": { "step": { "default": step } } });
        tools.push(probe);
    }
    tools
}
