//! Plain components and WASI commands.

use serde_json::{Value, json};
use toolbay::{ErrorCode, GrantOptions, Severity, ToolFilter};

use crate::support::{Bay, call};

#[tokio::test]
async fn every_wit_type_has_its_json() {
    let bay = Bay::new();
    let host = bay.plugin("types", "types", "name: types").host().await;
    let same = |function: &'static str, value: Value| (function, value.clone(), value);
    for (function, given, expected) in [
        same("bool", json!(true)),
        same("u64", json!(u64::MAX)),
        same("s64", json!(i64::MIN)),
        same("f32", json!(0.1)),
        same("char", json!("é")),
        same("bytes", json!("AAH/")),
        same("list", json!([1, -2])),
        same("tuple", json!(["a", 1, false])),
        same("enum", json!("dark-blue")),
        same("flags", json!(["read", "run-as-root"])),
        same("variant", json!({ "tag": "point" })),
        same("variant", json!({ "tag": "named-box", "value": [1, 2] })),
        same("option", Value::Null),
        same("nested_option", json!({ "some": null })),
        same("nested_option", json!({ "some": 4 })),
        same(
            "results",
            json!([{ "tag": "ok", "value": 1 }, { "tag": "err", "value": "no" }]),
        ),
        ("u8", json!(2.0), json!(2)),
        ("f64", json!(2), json!(2)),
        ("enum", json!("dark_blue"), json!("dark-blue")),
        (
            "record",
            json!({ "full-name": "A", "age": 3 }),
            json!({ "full_name": "A", "age": 3, "nick_name": null }),
        ),
    ] {
        let output = call(
            &host,
            &format!("types_echo_{function}"),
            json!({ "value": given }),
        )
        .await;
        assert_eq!(
            output.map(|output| output.to_string()),
            Ok(expected.to_string()),
            "{function}"
        );
    }
    for (function, given) in [
        ("u8", json!(256)),
        ("s8", json!(1.5)),
        ("bytes", json!("*")),
        ("f32", json!(1e99)),
    ] {
        let error = call(
            &host,
            &format!("types_echo_{function}"),
            json!({ "value": given }),
        )
        .await
        .unwrap_err();
        assert!(
            error.code == ErrorCode::InvalidArguments && error.message.contains("/value"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn results_interfaces_docs_and_config_work_as_on_other_hosts() {
    let bay = Bay::new();
    let host = bay
        .plugin(
            "types",
            "types",
            "name: types\nconfig: { text: plain, list: [1] }",
        )
        .host()
        .await;
    let failure = async |tool, arguments| call(&host, tool, arguments).await.unwrap_err();

    assert_eq!(
        call(
            &host,
            "types_divide",
            json!({ "dividend": 6, "divisor": 3 })
        )
        .await,
        Ok(json!(2))
    );
    assert_eq!(
        failure("types_divide", json!({ "dividend": 6, "divisor": 0 }))
            .await
            .message,
        "division by zero"
    );
    assert!(
        failure("types_check", json!({ "pass": false }))
            .await
            .message
            .contains(r#""error_code":7"#)
    );
    assert_eq!(
        failure("types_not_a_number", json!({})).await.code,
        ErrorCode::InvalidOutput
    );
    assert_eq!(
        call(&host, "types_nothing", Value::Null).await,
        Ok(Value::Null)
    );
    assert_eq!(
        call(
            &host,
            "types_area",
            json!({ "size": { "width": 2, "height": 3 } })
        )
        .await,
        Ok(json!(6))
    );
    assert_eq!(
        call(&host, "types_config_draft", json!({ "key": "text" })).await,
        Ok(json!("plain"))
    );
    assert_eq!(
        call(&host, "types_config_rc", json!({ "key": "list" })).await,
        Ok(json!("[1]"))
    );
    assert!(
        ["types_greet", "types_area"].iter().all(|tool| !host
            .tool(tool)
            .unwrap()
            .description
            .is_empty())
    );

    assert!(
        call(&host, "types_beside_resource", json!({}))
            .await
            .is_ok()
    );
    let problems = host.problems();
    assert!(
        problems
            .iter()
            .all(|problem| problem.severity == Severity::Warning),
        "{problems:?}"
    );
    assert!(
        problems
            .iter()
            .any(|problem| problem.message.contains("`is-tally` is skipped")),
        "{problems:?}"
    );
}

#[tokio::test]
async fn the_manifest_picks_and_names_functions() {
    let bay = Bay::new();
    bay.bundled("time")
        .plugin("hello", "types", "name: hello\nexport: greet");
    bay.plugin(
        "shapes",
        "types",
        "name: shapes\ncommands: [{ name: size, export: 'test:types/geometry@1.2.3#area' }]",
    );
    let host = bay.host().await;

    let names: Vec<_> = host
        .list(&ToolFilter::all())
        .unwrap()
        .into_iter()
        .map(|tool| tool.name)
        .collect();
    assert_eq!(names, ["convert_time", "current_time", "hello", "size"]);
    assert_eq!(
        call(
            &host,
            "hello",
            json!({ "first_name": "A", "last_name": "B" })
        )
        .await,
        Ok(json!("Hello, A B!"))
    );
    assert!(
        call(&host, "current_time", json!({ "timezone": "Asia/Tokyo" }))
            .await
            .unwrap()
            .to_string()
            .contains("+09:00")
    );
    let proven = host.tool("hello").unwrap();
    assert!(proven.read_only && proven.concurrency_safe);
}

#[tokio::test]
async fn command_line_programs_run_unchanged() {
    let manifest = "
name: command
capabilities: { folders: { work: write } }
tools:
  - { name: cat }
  - { name: argv, args: [args, '{first}', 'n={n}'] }
  - { name: count, args: count }
  - { name: save, args: [write, '{path}', '{text}'] }
  - { name: quit, args: [exit, 3, gave up] }
  - { name: endless, args: 'yes', limits: { output: 64KiB } }";
    for guest in ["command", "command-p1"] {
        let bay = Bay::new();
        let saved = bay.write("work/note.txt", "");
        let host = bay.plugin("command", guest, manifest).host().await;
        host.grant(
            "command",
            &GrantOptions::new().folder("work", bay.path("work")),
        )
        .unwrap();

        assert_eq!(
            call(&host, "cat", json!({ "a": [1] })).await,
            Ok(json!({ "a": [1] })),
            "{guest}"
        );
        assert_eq!(
            call(&host, "argv", json!({ "first": "a b; c", "n": 2 })).await,
            Ok(json!(["a b; c", "n=2"]))
        );
        assert_eq!(
            call(&host, "count", json!({})).await,
            Ok(json!("2 bytes\n"))
        );
        call(&host, "save", json!({ "path": "note.txt", "text": "kept" }))
            .await
            .unwrap();
        assert_eq!(std::fs::read_to_string(&saved).unwrap(), "kept");

        let quit = call(&host, "quit", json!({})).await.unwrap_err();
        assert!(
            quit.code == ErrorCode::ToolExecutionFailed && quit.message.contains("gave up"),
            "{quit}"
        );
        assert_eq!(
            call(&host, "endless", json!({})).await.unwrap_err().code,
            ErrorCode::ResourceLimit
        );
    }
}

#[test]
fn a_failure_to_compile_outlasts_the_next_scan() {
    let bay = Bay::new();
    bay.operator("host: { compile_timeout: 1ms }")
        .plugin("probe", "probe", "name: probe");
    let report = bay
        .run(&["check", "--compile", "--cache", "empty"])
        .exits(1)
        .stdout;
    assert!(report.contains("`host.compile_timeout`"), "{report}");
}
