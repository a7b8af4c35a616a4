use serde_json::json;

use super::*;

fn add(id: &str) -> Value {
    json!({ "id": id, "name": "add", "arguments": { "a": 2, "b": 3 } })
}

#[test]
fn input_is_read_as_people_save_it() {
    let bay = bay_with(&["echo"], "");
    let text = format!("\u{feff}{}\r\n\r\n  \r\n{}", add("上"), add("2"));
    let utf16 =
        |bytes_of: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes_of).collect::<Vec<_>>();
    for bytes in [
        text.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        bay.write("calls.jsonl", &bytes);
        for ran in [bay.feed("batch", &bytes), bay.sh("batch calls.jsonl")] {
            assert_eq!(
                column(&ran.exits(0).json_lines(), "/toolCallId"),
                ["上", "2"]
            );
        }
    }
    assert_eq!(bay.feed("batch", "").exits(0).stdout, "");
    bay.sh("batch missing.jsonl").exits(2).says("missing.jsonl");
    bay.sh("batch manifests")
        .exits(2)
        .says("cannot read manifests");
}

#[test]
fn no_bad_line_stops_the_rest() {
    let bay = bay_with(&["sleep"], "");
    let slow = json!({ "name": "sleep", "arguments": { "ms": 200 } });
    let huge = "x".repeat(17 << 20);
    let mut input = format!("{slow}\n{{oops\n{huge}\n{{\"name\":\"nope\"}}\n7\n").into_bytes();
    input.extend(
        b"\xff\xff\n"
            .iter()
            .chain(add("last").to_string().as_bytes()),
    );

    let ran = bay
        .feed("batch", input)
        .exits(1)
        .prints("line 2 is not a call")
        .prints("longer than 16MiB");
    let (results, bad) = (ran.json_lines(), "INVALID_ARGUMENTS");
    assert_eq!(
        column(&results, "/error/code"),
        ["-", bad, bad, "TOOL_NOT_FOUND", bad, bad, "-"]
    );
    assert_eq!(
        (&results[0]["output"], &results[6]["output"]),
        (&json!(200), &json!(5))
    );
}

#[test]
fn each_line_is_answered_before_the_next_arrives() {
    let bay = bay_with(&["echo"], "");
    let mut batch = bay.start("batch");
    for id in ["first", "second"] {
        batch.send(add(id));
        line_with(&batch.stdout, id);
    }
    drop(batch.child.stdin.take());
    assert_eq!(batch.exit_code(), Some(0));
}

#[test]
fn flags_apply_to_every_call() {
    let bay = bay_with(&["echo", "spin"], "requires_approval: true\nroles: [admin]");
    bay.operator("principals: { ci: {} }");
    let input = "{\"name\":\"echo\"}\n{\"name\":\"spin\",\"timeoutMs\":600000}";
    let codes = |line| column(&bay.feed(line, input).json_lines(), "/error/code").join(" ");
    assert_eq!(codes("batch"), "APPROVAL_REQUIRED APPROVAL_REQUIRED");
    assert_eq!(codes("batch --yes --timeout 2s"), "- TIMEOUT");
    assert_eq!(
        codes("batch --as ci"),
        "PERMISSION_DENIED PERMISSION_DENIED"
    );
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_batch_whose_input_is_still_open() {
    let bay = bay_with(&["echo"], "");
    let mut batch = bay.start("batch");
    batch.send(add("first"));
    line_with(&batch.stdout, "first");
    batch.signal(rustix::process::Signal::INT);
    assert_eq!(batch.exit_code(), Some(1));
}
