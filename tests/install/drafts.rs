//! Drafted manifests: the flags that fill them in, and `allow`.

use serde_json::json;

use super::registry::Registry;
use crate::support::Bay;

/// `get` puts the variable `TOKEN` in the header that it is told, and hides any failure as many servers do.
const TOOLS: &str = "{ env: () => process.env.MODE ?? process.exit(1),
    get: ({ url, header = 'authorization' }) =>
        fetch(url, { headers: { [header]: process.env.TOKEN } }).then((reply) => reply.status, () => 'failed') }";

#[test]
fn a_denied_origin_is_offered_to_the_operator_alone_and_adds_nothing_else() {
    let bay = Bay::new();
    bay.operator("principals: { ada: {} }");
    let (npm, api, extra) = (
        Registry::npm_for(&bay),
        Registry::start(),
        Registry::start(),
    );
    npm.server("demo@1.0.0", TOOLS, json!({}));
    let (origin, extra) = (
        format!("http://{}", api.host),
        format!("http://{}", extra.host),
    );
    bay.write("notes/a", "");
    bay.write("token", "s3cret-value");
    let install = format!(
        "install npm:demo --http {origin} --secret TOKEN --folder notes=./notes --env MODE=quiet"
    );
    bay.sh(&install)
        .exits(0)
        .says("toolbay grant demo --folder notes=./notes --secret TOKEN=-");
    let allow = format!("allow demo {extra}");
    bay.refuses(&format!("{allow} --yes"), "has no grant to add to");
    bay.sh("grant demo --folder notes=notes --secret TOKEN=file:token --read-only --yes")
        .exits(0);

    assert_eq!(bay.sh("call env").gives()["value"], "quiet");
    assert_eq!(
        bay.sh(&format!("call get url={origin}/a")).gives()["value"],
        404
    );
    assert_eq!(api.contents().requests, ["GET /a Bearer s3cret-value "]);
    let misplaced = bay.sh(&format!("call get url={origin} header=x-api-key --verbose"));
    misplaced.says("a secret in the header `x-api-key`");

    let denied = format!("call get url={extra}");
    assert!(
        !bay.sh(&denied)
            .says(&allow)
            .stdout
            .contains("toolbay allow")
    );
    assert!(!format!("{:?}", bay.sh(&format!("{denied} --as ada"))).contains("toolbay allow"));
    bay.sh("log").says(&allow);

    bay.refuses(&allow, "add `--yes`")
        .says("as `notes`, to read")
        .says("`TOKEN` from file:");
    bay.refuses(
        "allow demo https://*.example.com --yes",
        "not one exact host",
    );
    bay.sh(&format!("{allow} --yes")).exits(0);
    assert_eq!(bay.sh(&denied).gives()["value"], 404);
    assert!(!bay.sh("log").stderr.contains("toolbay allow"));
    bay.sh("show demo --json").prints(r#""access": "read""#);
    assert_eq!(
        bay.lock()["plugins"]["demo"]["draft"]["capabilities"]["http"],
        json!([origin, extra])
    );
}

#[test]
fn a_draft_keeps_its_flags_and_edits_through_every_version() {
    let bay = Bay::new();
    let npm = Registry::npm_for(&bay);
    let needs_mode = "process.env.MODE ? { mode: () => [process.env.MODE, VERSION] } : (console.error('set MODE'), process.exit(1))";
    npm.server("demo@1.0.0", &needs_mode.replace("VERSION", "1"), json!({}));
    bay.sh("install npm:demo@1")
        .exits(0)
        .says("set MODE")
        .says("install it again with `--env`");
    npm.server("demo@1.1.0", &needs_mode.replace("VERSION", "2"), json!({}));
    bay.sh("install npm:demo@1 --env MODE=1.10").exits(0);
    bay.write(
        "manifests/demo.yaml",
        bay.text("manifests/demo.yaml") + "prefix: my_\n",
    );
    assert_eq!(bay.sh("call my_mode").gives()["value"], json!(["1.10", 1]));

    npm.server("demo@2.0.0", "{}", json!({}));
    bay.sh("update --yes")
        .exits(0)
        .says("1.0.0 -> 1.1.0")
        .says("Its tools are the same.");
    assert_eq!(bay.sh("call my_mode").gives()["value"], json!(["1.10", 2]));
    bay.sh("rollback demo").exits(0);
    assert_eq!(bay.sh("call my_mode").gives()["value"], json!(["1.10", 1]));

    npm.server("demo@1.2.0", "process.exit(1)", json!({}));
    bay.refuses("update --yes", "it does not load");
}

#[test]
fn a_second_server_with_the_same_tools_gets_a_prefix() {
    let bay = Bay::new();
    let npm = Registry::npm_for(&bay);
    npm.server("demo@1.0.0", TOOLS, json!({}));
    bay.sh("install npm:demo").exits(0);
    bay.sh("install npm:demo --name second")
        .exits(0)
        .prints("second_env, second_get");
    bay.sh("check --strict").exits(0);
}

#[test]
fn a_bare_component_asks_for_nothing_until_an_origin_is_allowed() {
    let (bay, api) = (Bay::new(), Registry::start());
    super::author(&bay, "1", &["http"], "");
    bay.refuses(
        "install author/demo.wasm -- argument",
        "only an npm package takes",
    );
    let pasted = bay.refuses(
        "install author/demo.wasm --secret TOKEN=hunter2",
        "say where the secret goes",
    );
    assert!(!pasted.stderr.contains("hunter2"));
    bay.sh("install author/demo.wasm").exits(0);

    let (call, allow) = (
        format!("call demo_http url=http://{}", api.host),
        format!("allow demo http://{}", api.host),
    );
    bay.sh(&call).exits(1).says(&allow);
    bay.sh(&format!("{allow} --yes"))
        .exits(0)
        .says("It has no folder and no secret");
    bay.sh(&call).exits(0);
}
