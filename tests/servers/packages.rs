//! A package's tools are ordinary tools.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolbay::{Call, ErrorCode, Event, GrantOptions, Media, Status};

use super::{assert_broken, call_by, package, returned, tool_names, value_of};
use crate::support::{Bay, call, eventually};

const COUNTER: &str = "let count = 0; serve({ count: () => ++count });";

#[tokio::test]
async fn each_principal_keeps_its_own_state_until_it_is_idle() {
    let bay = Bay::new();
    package(&bay, "p", COUNTER, json!({}));
    let host = bay.host().await;
    for (who, expected) in [("ann", 1), ("ann", 2), ("bob", 1), ("ann", 3)] {
        assert_eq!(
            returned(&host, call_by(who, "count")).await,
            Ok(json!(expected))
        );
    }
    drop(host);

    let host = bay.operator("host: {kept_timeout: 1ms}").host().await;
    assert_eq!(value_of(&host, "count").await, 1);
    eventually("the idle instance is dropped", async || {
        value_of(&host, "count").await == 1
    })
    .await;
}

#[tokio::test]
async fn a_server_is_left_to_fill_in_its_own_defaults() {
    let bay = Bay::new();
    let source = "const inputSchema = { properties: { depth: { default: 1 } } };
                  serve({ echo: Object.assign((args) => args, { inputSchema }) });";
    package(&bay, "p", source, json!({}));
    assert_eq!(value_of(&bay.host().await, "echo").await, json!({}));
}

#[tokio::test]
async fn progress_logs_images_and_errors_pass_through() {
    let source = r#"serve({
      draw(_, notify) {
        notify("progress", { progress: 1, total: 2, message: "half" });
        notify("message", { level: "warning", data: "low on ink" });
        return { content: [{ type: "text", text: "done" }, { type: "image", data: "AQID", mimeType: "image/png" }] };
      },
      fail() { throw new Error("no such page"); },
    });"#;
    let bay = Bay::new();
    package(&bay, "p", source, json!({}));
    let host = bay.host().await;

    let events = Arc::new(Mutex::new(Vec::new()));
    let draw = Call::new("draw", json!({})).on_event({
        let events = events.clone();
        move |event| events.lock().unwrap().push(event)
    });
    let output = host.call(draw).await.outcome.unwrap();
    assert_eq!(output.data, "done");
    assert_eq!(output.media, [Media::new("image/png", vec![1, 2, 3])]);
    let events = events.lock().unwrap().clone();
    assert!(
        matches!(&events[..], [Event::Progress { done: 1.0, total: Some(2.0), .. }, Event::Log { message, .. }] if message == "low on ink"),
        "{events:?}"
    );

    let error = call(&host, "fail", json!({})).await.unwrap_err();
    assert_eq!(
        (error.code, &*error.message),
        (ErrorCode::ToolExecutionFailed, "Error: no such page")
    );
}

#[tokio::test]
async fn a_server_that_is_cancelled_while_it_waits_is_told_and_keeps_its_state() {
    let source = r#"serve({
      wait: (_, notify) => new Promise((resolve) => { notify("progress", { progress: 0 }); setTimeout(resolve, 1e6); }),
      cancellations: () => cancelled.length,
    });"#;
    let bay = Bay::new();
    package(&bay, "p", source, json!({}));
    let host = bay.host().await;

    let token = CancellationToken::new();
    let wait = Call::new("wait", json!({})).cancel_on(token.clone());
    let outcome = host
        .call(wait.on_event(move |_| token.cancel()))
        .await
        .outcome;
    assert_eq!(outcome.unwrap_err().code, ErrorCode::Aborted);
    assert_eq!(value_of(&host, "cancellations").await, 1);
}

const DESCRIBED: &str = r#"
const tool = (keys) => Object.assign((args) => args, keys);
serve({
  "pages.find": tool({ annotations: { readOnlyHint: true } }),
  twice: tool({ inputSchema: { properties: { n: { type: "integer" }, pair: { pattern: "(.)\\1" } } } }),
  unfit: tool({ inputSchema: { type: "array" } }),
});"#;

#[tokio::test]
async fn tools_are_named_validated_and_picked() {
    let bay = Bay::new();
    package(&bay, "all", DESCRIBED, json!({}));
    let tools = json!([{ "name": "twice", "description": "Ours.", "requires_approval": true }]);
    package(
        &bay,
        "some",
        DESCRIBED,
        json!({ "prefix": "my_", "tools": tools }),
    );
    let host = bay.host().await;

    assert_eq!(tool_names(&host), ["my_twice", "pages_find", "twice"]);
    let problems = host.problems();
    assert!(
        matches!(&problems[..], [only] if only.message.contains("`unfit` is left out")),
        "{problems:?}"
    );
    // A hint takes no right away, and so must not be shown as a fact.
    assert!(!host.tool("pages_find").unwrap().read_only);
    assert_eq!(host.tool("my_twice").unwrap().description, "Ours.");

    let code_of = async |tool, arguments| {
        call(&host, tool, arguments)
            .await
            .map_err(|error| error.code)
    };
    assert_eq!(
        code_of("twice", json!({ "n": "x" })).await,
        Err(ErrorCode::InvalidArguments)
    );
    assert_eq!(
        code_of("twice", json!({ "pair": "aa" })).await,
        Ok(json!({ "value": { "pair": "aa" } }))
    );
    assert_eq!(
        code_of("my_twice", json!({})).await,
        Err(ErrorCode::ApprovalRequired)
    );
    host.disable("twice").unwrap();
    assert_eq!(
        code_of("twice", json!({})).await,
        Err(ErrorCode::ToolDisabled)
    );
}

#[tokio::test]
async fn a_changed_package_is_reloaded_and_loses_a_pinned_grant() {
    let bay = Bay::new();
    let asks = json!({ "capabilities": { "env": ["TZ"] } });
    package(&bay, "free", "serve({ free: () => 1 });", asks.clone());
    package(&bay, "pinned", "serve({ pinned: () => 1 });", asks);
    let host = bay.host().await;
    host.grant("free", &GrantOptions::new()).unwrap();
    host.grant("pinned", &GrantOptions::new().pin()).unwrap();
    host.loaded().await;
    assert_eq!(value_of(&host, "pinned").await, 1);

    for name in ["free", "pinned"] {
        let file = format!("manifests/{name}/main.mjs");
        let source = fs::read_to_string(bay.path(&file)).unwrap();
        bay.write(&file, source.replace("=> 1", "=> 22"));
    }
    host.reload();
    host.loaded().await;
    assert_eq!(value_of(&host, "free").await, 22);
    assert_eq!(host.tool("pinned").unwrap().status, Status::NeedsGrant);
}

#[test]
fn listing_starts_no_server_once_its_tools_are_recorded() {
    let source = "import fs from 'node:fs'; fs.appendFileSync('/work/starts', '.'); serve({ one: () => 1 });";
    let bay = Bay::new();
    package(
        &bay,
        "p",
        source,
        json!({ "capabilities": { "folders": { "work": "write" } } }),
    );
    let starts = bay.write("work/starts", "");
    bay.run(&["grant", "p", "--yes", "--folder", "work=work"])
        .exits(0);

    for _ in 0..3 {
        assert_eq!(
            bay.run(&["list", "--json"]).exits(0).json()[0]["name"],
            "one"
        );
    }
    assert_eq!(fs::read_to_string(starts).unwrap(), ".");
}

#[tokio::test]
async fn the_program_is_found_as_npx_would_find_it() {
    let bay = Bay::new();
    let programs = r#"{"name": "@acme/tides", "bin": {"helper": "b.js", "tides": "a.js"}}"#;
    for (name, bin) in [
        ("namesake", json!(null)),
        ("chosen", json!("helper")),
        ("mistyped", json!("help")),
    ] {
        package(
            &bay,
            name,
            "",
            json!({ "prefix": format!("{name}_"), "mcp": { "bin": bin } }),
        );
        let write = |path: &str, text: &str| bay.write(&format!("manifests/{name}/{path}"), text);
        write("package.json", r#"{"dependencies": {"@acme/tides": "1"}}"#);
        write("node_modules/@acme/tides/package.json", programs);
        for file in ["a", "b"] {
            let source = format!(
                "#!/usr/bin/env node\nrequire('../../../stdio.mjs').serve({{ {file}() {{}} }});"
            );
            write(&format!("node_modules/@acme/tides/{file}.js"), &source);
        }
    }
    let host = bay.host().await;
    assert_eq!(tool_names(&host), ["chosen_b", "mistyped", "namesake_a"]);
    assert_broken(
        &host,
        "mistyped",
        "set `mcp.bin` to one of its programs: `helper`, `tides`",
    );
}
