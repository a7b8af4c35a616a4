//! A broken edit leaves the last good version serving.

use serde_json::json;
use toolbay::{ErrorCode, Status};

use crate::support::{Bay, call, eventually};
use crate::tiny::{answer, answering, comes_to_answer, comes_to_report, errors, uncompilable};

#[tokio::test]
async fn a_server_goes_on_with_the_last_good_version_while_a_command_fails() {
    let wrong_pin = format!("name: tool\nsha256: {}", "a".repeat(64));
    let edits: [(&str, Vec<u8>, &str); 7] = [
        ("yaml", "name: [tool".into(), "tool.yaml:"),
        ("yaml", "name: tool\ndescriptoin: x".into(), "descriptoin"),
        (
            "yaml",
            "name: tool\nexport: question".into(),
            "no function `question`",
        ),
        (
            "yaml",
            "name: tool\ncomponent: other.wasm".into(),
            "is missing",
        ),
        ("yaml", wrong_pin.into(), "restore the pinned file"),
        ("wasm", "<html>".into(), "an HTML page"),
        ("wasm", uncompilable(0), "does not compile"),
    ];
    let bay = Bay::new();
    let host = bay.host().await;
    for (version, (half, content, complaint)) in (1..).zip(edits) {
        bay.pair("manifests/tool", "tool", version);
        comes_to_answer(&host, "tool", version).await;
        host.reload();
        assert_eq!(errors(&host), "");

        bay.write(&format!("manifests/tool.{half}"), content);
        comes_to_report(&host, complaint).await;
        let tool = host.tool("tool").unwrap();
        assert_eq!(
            (tool.stale, tool.status),
            (true, Status::Ready),
            "{complaint}"
        );
        assert_eq!(answer(&host, "tool").await, Some(json!(version)));
        assert_eq!(bay.run(&["call", "tool"]).exits(1).json()["ok"], false);
    }
}

#[tokio::test]
async fn no_call_fails_while_the_host_finds_out_that_an_update_does_not_compile() {
    let bay = Bay::new();
    // With no watching, nothing is compiled ahead, and so the call is the first to find out.
    let host = bay
        .pair("manifests/tool", "tool", 1)
        .builder()
        .cache(bay.path("cache"))
        .open()
        .await
        .unwrap();
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));

    for variant in [1, 3] {
        bay.write("manifests/tool.wasm", uncompilable(variant));
        host.reload();
    }
    // The other half of an update must not make a good version of its first.
    bay.write("manifests/tool.yaml", "name: tool\nversion: 2.0.0");
    host.reload();
    assert_eq!(call(&host, "tool", json!({})).await, Ok(json!(1)));
    assert!(host.tool("tool").unwrap().stale && errors(&host).contains("does not compile"));
}

#[tokio::test]
async fn a_last_good_version_runs_even_if_its_file_went_before_it_was_compiled() {
    let bay = Bay::new();
    let host = bay
        .pair("manifests/tool", "tool", 1)
        .builder()
        .cache(bay.path("cache"))
        .open()
        .await
        .unwrap();
    bay.remove("manifests/tool.wasm");
    host.reload();
    assert_eq!(answer(&host, "tool").await, Some(json!(1)));
}

#[tokio::test]
async fn a_new_plugin_that_does_not_compile_is_broken_until_it_is_mended() {
    let bay = Bay::new();
    bay.write("manifests/tool.wasm", uncompilable(2));
    bay.write("manifests/tool.yaml", "name: tool");
    let host = bay.pair("manifests/other", "other", 2).host().await;
    eventually("the tool is broken", async || {
        host.tool("tool").unwrap().status == Status::Broken
    })
    .await;
    assert_eq!(
        call(&host, "tool", json!({})).await.unwrap_err().code,
        ErrorCode::ToolUnavailable
    );
    assert_eq!(answer(&host, "other").await, Some(json!(2)));

    bay.write("manifests/tool.wasm", answering(1));
    comes_to_answer(&host, "tool", 1).await;
}
