//! A program's command line, input, output and exit status.

use serde_json::{Value, json};
use toolbay::{Call, ErrorCode};

use super::{FORMS, assert_fails, assert_has_problem, manifest, run};
use crate::support::{Bay, call};

#[tokio::test]
async fn stdin_and_stdout_are_what_the_manifest_says() {
    let manifest = r#"
name: filter
tools:
  - { name: text, stdin: "{text}", stdout: text }
  - { name: guess, stdin: "{text}" }
  - { name: strict, stdin: "{text}", stdout: json }
  - { name: lines, stdin: "{title}:\n{lines...}{print}" }
  - { name: silent, stdin: "", args: count }
  - { name: image, stdin: "{text}", stdout: image/svg+xml }"#;
    for form in FORMS {
        let bay = Bay::new();
        let host = bay.plugin("filter", form, manifest).host().await;
        let with = |tool, text: &str| call(&host, tool, json!({ "text": text }));

        let long = "añb {text}\n".repeat(100_000);
        assert_eq!(with("text", &long).await, Ok(json!(long)));
        assert_eq!(with("text", "[1]").await, Ok(json!("[1]")));
        assert_eq!(with("guess", "[1]").await, Ok(json!([1])));
        assert_eq!(with("strict", "[1]").await, Ok(json!([1])));
        assert_fails(with("strict", "[1").await, "not JSON");
        assert_eq!(with("silent", "x").await, Ok(json!("0 bytes\n")));
        let lines = call(&host, "lines", json!({ "title": "t", "lines": ["a", 2] }));
        assert_eq!(lines.await, Ok(json!("t:\na\n2\n")));

        let image = host.call(Call::new("image", json!({ "text": "<svg/>" })));
        let image = image.await.outcome.unwrap();
        assert_eq!(image.data, Value::Null);
        assert_eq!(image.media[0].mime_type, "image/svg+xml");
        assert_eq!(image.media[0].bytes, b"<svg/>");
        assert_fails(with("image", "").await, "no output");
    }
}

#[tokio::test]
async fn a_status_that_the_manifest_accepts_keeps_the_output() {
    let bay = Bay::new();
    let manifest = manifest("ok_exit_codes: [10, 200]");
    let host = bay.plugin("run", "command-p1", &manifest).host().await;

    let words = json!({ "words": ["exit", "10", "note", "sat"] });
    let output = host.call(Call::new("run", words)).await.outcome.unwrap();
    assert_eq!(output.data, "sat");
    assert_eq!(output.messages, ["The program exited with status 10."]);
    assert_eq!(run(&host, "exit 200 note high").await, Ok(json!("high")));

    let error = run(&host, "exit 20 wrong unsat").await.unwrap_err();
    assert_eq!(error.message, "the tool exited with status 20: wrong");
    assert_eq!(json!(error.details), json!({ "exitStatus": 20 }));
    assert_fails(run(&host, "exit 3  only-stdout").await, "3: only-stdout");
    assert_fails(run(&host, "count").await, "status 0");
}

#[tokio::test]
async fn a_failure_shows_the_end_of_stderr_even_past_the_logs_limit() {
    for form in FORMS {
        let bay = Bay::new();
        let manifest = manifest("limits: { logs: 1KiB }");
        let host = bay.plugin("run", form, &manifest).host().await;
        let message = run(&host, "fail-after 5000").await.unwrap_err().message;
        assert!(message.ends_with("line 4998\nline 4999"), "{message}");
        assert!(message.len() < 2200, "{message}");
    }
}

#[tokio::test]
async fn a_value_that_would_be_a_flag_is_refused_before_the_program_runs() {
    let bay = Bay::new();
    let manifest = manifest("refuse_flags: true");
    let host = bay.plugin("run", "command-p1", &manifest).host().await;
    assert_eq!(
        run(&host, "args a-b ./-c").await,
        Ok(json!(["a-b", "./-c"]))
    );
    let error = run(&host, "args a --force").await.unwrap_err();
    assert_eq!(error.code, ErrorCode::InvalidArguments);
    assert_fails(Err(error), "`words` must not start with `-`");

    let file = bay.path("manifests/run.wasm");
    let draft = bay.run(&["inspect", file.to_str().unwrap(), "--manifest"]);
    assert!(draft.exits(0).stdout.contains("refuse_flags: true"));
}

#[tokio::test]
async fn a_key_that_cannot_work_is_named() {
    let bay = Bay::new();
    let host = bay.host().await;
    for (guest, keys, words) in [
        ("command", "ok_exit_codes: []", "every call would fail"),
        ("command", "stdout: png", "such as `image/png`"),
        ("command", "args: '{a...}{b...}'", "spreads two lists"),
        (
            "command",
            "mounts: { /: work }",
            "asks for no folder `work`",
        ),
        ("command", "assets: { share: share }", "such as `/share`"),
        ("command", "assets: { /a/../b: share }", "such as `/share`"),
        (
            "command",
            "assets: { /: share }",
            "kept for a granted folder",
        ),
        ("add", "stdin: ''", "only a WASI command takes `stdin`"),
        ("add", "ok_exit_codes: [1]", "takes `ok_exit_codes`"),
    ] {
        bay.plugin("run", guest, &format!("name: run\n{keys}"));
        host.reload();
        assert_has_problem(&host, words);
    }
}

#[tokio::test]
async fn a_placeholder_that_no_call_could_fill_earns_a_warning() {
    let schema =
        "input_schema: { properties: { word: { type: string } }, additionalProperties: false }";
    let bay = Bay::new();
    let host = bay
        .plugin("run", "command-p1", &manifest(schema))
        .host()
        .await;
    assert_has_problem(&host, "`words` is no argument of `run`");
}
