//! Reading lines from stdin, good and bad.

use std::io::Write as _;
use std::process::Stdio;

use serde_json::{Value, json};

use super::client::initialize;
use super::{STDIO, assert_answers, bay, code, connect, text};
use crate::support::Ran;

#[test]
fn a_bad_line_gets_an_error_and_the_server_goes_on() {
    let bay = bay();
    let mut client = connect(&bay, STDIO);
    let call = |arguments: &str| {
        format!(
            r#""method":"tools/call","params":{{"name":"identity","arguments":{{"value":{arguments}}}}}"#
        )
    };
    let huge = call(&format!("\"{}\"", "x".repeat(9 << 20)));
    let deep = call(&("[".repeat(500) + &"]".repeat(500)));
    for (line, id, code, cause) in [
        (b"hello".to_vec(), json!(null), -32700, "not JSON"),
        (
            b"{\"id\":1,\"method\":\"\xff\"}".to_vec(),
            json!(1),
            -32700,
            "not JSON",
        ),
        (
            br#"[{"jsonrpc":"2.0","id":2,"method":"ping"}"#.to_vec(),
            json!(null),
            -32700,
            "not JSON",
        ),
        (
            br#"{"id":3,"method":"ping"}"#.to_vec(),
            json!(3),
            -32600,
            "not a JSON-RPC message",
        ),
        (
            br#"{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{}}"#.to_vec(),
            json!(4),
            -32602,
            "tools/call",
        ),
        (
            br#"{"jsonrpc":"2.0","id":5,"method":"tools/dance"}"#.to_vec(),
            json!(5),
            -32601,
            "tools/dance",
        ),
        (
            format!(r#"{{"jsonrpc":"2.0","id":6,{deep}}}"#).into(),
            json!(6),
            -32700,
            "recursion limit",
        ),
        (
            format!(r#"{{"jsonrpc":"2.0","id":7,{huge}}}"#).into(),
            json!(7),
            -32600,
            "longer than 8MiB",
        ),
        (
            format!(r#"{{{huge},"jsonrpc":"2.0","id":"last"}}"#).into(),
            json!("last"),
            -32600,
            "longer than 8MiB",
        ),
    ] {
        client.write_line(&line);
        let reply = client.take(|_| true);
        assert_eq!(
            (&reply["id"], &reply["error"]["code"]),
            (&id, &json!(code)),
            "{reply}"
        );
        assert!(
            reply["error"]["message"].as_str().unwrap().contains(cause),
            "{reply}"
        );
    }
    assert_answers(&mut client);
    assert_eq!(
        code(&client.call("identity", json!({ "value": "x".repeat(5 << 20) }))),
        "INVALID_ARGUMENTS"
    );
}

#[test]
fn requests_from_a_file_are_answered_however_it_was_saved() {
    let bay = bay();
    bay.run(&["call", "add", "a=1", "b=1"]).exits(0);
    let stray_answer = json!({ "jsonrpc": "2.0", "id": 9, "result": {} });
    let params = json!({ "name": "add", "arguments": { "a": 2, "b": 3 } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(
        file,
        "\u{feff}{stray_answer}\r\n{}\r\n\r\n{call}",
        initialize(&json!({}))
    )
    .unwrap();

    let served = bay
        .command(&["serve"])
        .stdin(file.reopen().unwrap())
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    let stdout = Ran::from(served).exits(0).stdout;
    let messages = stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let replies: Vec<Value> = messages
        .filter(|message| message.get("method").is_none())
        .collect();
    assert_eq!((replies.len(), text(&replies[1]["result"])), (2, "5"));
}
