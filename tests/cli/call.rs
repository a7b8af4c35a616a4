use serde_json::json;

use super::*;

#[test]
fn every_way_to_give_arguments_prints_the_same_line() {
    let bay = bay_with(&["echo"], "");
    let utf16: Vec<u8> = "\u{feff}{\"a\":2,\r\n\"b\":3}\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for ran in [
        bay.sh(r#"call add {"a":2,"b":3} --id 1"#),
        bay.sh("call --id 1 add a=2 b=3 --json"),
        bay.feed("call add - --id 1", r#"{"a":2,"b":3}"#),
        bay.feed("call add - --id 1", utf16),
    ] {
        assert_eq!(
            ran.exits(0).stdout,
            "{\"toolCallId\":\"1\",\"toolName\":\"add\",\"ok\":true,\"output\":5}\n"
        );
    }
}

#[test]
fn a_failed_call_is_a_result_and_wrong_usage_is_not() {
    let bay = bay_with(&["echo"], "");
    bay.sh("call dad a=1")
        .fails_with("TOOL_NOT_FOUND")
        .prints("`add`")
        .says("manifests: ");
    bay.sh("call add {}")
        .fails_with("INVALID_ARGUMENTS")
        .prints("/a")
        .prints("/b");
    bay.sh("call add {a:2}").fails_with("INVALID_ARGUMENTS");
    for (line, fault) in [
        ("call add 2 3", "key=value"),
        ("call add a=1 a=2", "twice"),
        (r#"call add {"a": 2}"#, "single quotes"),
        ("call add --timeout 5", "no unit"),
        ("call add --as nobody", "no principal"),
        ("call", "<TOOL>"),
    ] {
        assert_eq!(bay.sh(line).exits(2).says(fault).stdout, "");
    }
}

#[test]
fn pairs_follow_a_schema_that_only_the_component_knows() {
    let bay = Bay::new();
    bay.plugin("probe", "probe", "name: probe")
        .plugin("types", "types", "name: types");
    bay.sh("call probe_fail message=404")
        .fails_with("TOOL_EXECUTION_FAILED")
        .prints("404");
    assert_eq!(bay.sh("call types_echo_string value=1.10").gives(), "1.10");
    assert_eq!(
        bay.sh("call types_echo_u64 value=18446744073709551615")
            .gives(),
        u64::MAX
    );
    assert_eq!(
        bay.sh("call types_echo_list value=1 value=-2").gives(),
        json!([1, -2])
    );
    assert_eq!(
        bay.sh("call types_area size.width=2 size.height=3").gives(),
        6
    );
    bay.sh("call search_tools query=64").exits(0);
}

#[test]
fn a_broken_manifest_is_shown_beside_the_tool_that_it_lost() {
    let bay = Bay::new();
    bay.plugin("add", "add", "name: add\ndescripton: Add.\n");
    assert_eq!(
        bay.sh("call add a=1 b=2")
            .exits(1)
            .says("add.yaml:2")
            .json()["ok"],
        false
    );
}

#[test]
fn logs_and_traces_show_only_when_asked_for() {
    let bay = bay_with(&["panic"], "");
    let quiet = bay
        .sh("call panic message=boom")
        .fails_with("TOOL_EXECUTION_FAILED")
        .says("--verbose");
    assert!(!quiet.stderr.contains("trace:"), "{quiet:#?}");
    bay.sh("call panic message=boom --verbose")
        .exits(1)
        .says("error: boom")
        .says("trace:");
}

#[test]
fn timeout_shortens_the_limit() {
    bay_with(&["spin"], "limits: { timeout: 5min }")
        .sh("call spin --timeout 50ms")
        .fails_with("TIMEOUT");
}

#[cfg(unix)]
#[test]
fn a_signal_aborts_the_call_and_it_is_counted() {
    use rustix::process::Signal;
    let bay = bay_with(&["spin"], "limits: { timeout: 5min }");
    for signal in [Signal::INT, Signal::TERM] {
        let mut call = bay.start("call spin --verbose");
        line_with(&call.stderr, "progress: 0");
        call.signal(signal);
        line_with(&call.stdout, r#""code":"ABORTED""#);
        assert_eq!(call.exit_code(), Some(1));
    }
    assert_eq!(bay.sh("stats spin --json").json()["totalErrors"], 2);
}

#[test]
fn approval_comes_from_yes_or_from_another_terminal() {
    let bay = bay_with(&["echo"], "requires_approval: true");
    bay.operator("principals: { ci: {} }");
    assert_eq!(bay.sh("call echo n=1 --yes").gives(), json!({ "n": 1 }));

    let waiting = || {
        let result = bay
            .sh("call echo n=2 --as ci --yes")
            .fails_with("APPROVAL_REQUIRED")
            .json();
        result["error"]["details"]["approvalId"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let id = waiting();
    bay.sh("approvals")
        .exits(0)
        .prints(&id)
        .prints("ci calls echo")
        .prints("\"n\": 2");
    assert_eq!(bay.sh("approvals --json").json()[0]["id"], id);
    bay.sh(&format!("approve {id}")).exits(0);
    assert_eq!(bay.sh("call echo n=2 --as ci").gives(), json!({ "n": 2 }));
    bay.sh(&format!("approve {id}")).exits(2);

    bay.sh(&format!("deny {}", waiting())).exits(0);
    bay.sh("call echo n=2 --as ci")
        .fails_with("PERMISSION_DENIED");
    assert_eq!(bay.sh("approvals --json").json(), json!([]));
}

#[test]
fn an_idempotency_key_holds_across_processes() {
    let bay = bay_with(&["echo"], "");
    assert_eq!(bay.sh("call add a=1 b=2 --idempotency-key k").gives(), 3);
    bay.sh("call add a=1 b=3 --idempotency-key k")
        .fails_with("IDEMPOTENCY_CONFLICT");
}
