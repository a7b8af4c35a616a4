//! What each release left on a user's disk still opens, and means what it meant.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bay, repository};

const FILES: [&str; 6] = [
    "toolbay.yaml",
    "state/state.db",
    "manifests/probe.wasm",
    "manifests/kept.yaml",
    "manifests/withdrawn.yaml",
    "manifests/written.yaml",
];

/// Every entry of the log as one array, by position.
const LOG_OF_SCHEMA_1: &str =
    "SELECT json_group_array(json_array(position, action, principal, tool, call_id, outcome))
    FROM (SELECT * FROM log ORDER BY position)";

fn restored(release: &str) -> Bay {
    let (bay, folder) = (
        Bay::new(),
        repository().join("tests/fixtures/released").join(release),
    );
    FILES
        .iter()
        .for_each(|file| _ = bay.write(file, fs::read(folder.join(file)).unwrap()));
    bay.write("workspace/note", "kept");
    bay
}

#[test]
fn the_files_of_0_1_0_keep_their_meaning() {
    let bay = restored("0.1.0");
    let stats = bay.run(&["stats", "--json"]).exits(0).json();
    assert_eq!(
        (&stats["tools"]["echo"]["callCount"], &stats["totalErrors"]),
        (&json!(2), &json!(1))
    );

    let log = bay.run(&["log", "--json"]).exits(0).json();
    let column = |key: &str| -> Value {
        log.as_array()
            .unwrap()
            .iter()
            .map(|entry| entry[key].clone())
            .collect()
    };
    assert_eq!(
        column("action"),
        json!([
            "grant",
            "revoke",
            "configure",
            "disable",
            "call",
            "call",
            "call"
        ])
    );
    assert_eq!(
        (&log[4]["principal"], &log[4]["output"]),
        (&json!("ci"), &json!({ "word": "first" }))
    );
    assert_eq!(log[6]["outcome"], "TOOL_EXECUTION_FAILED");

    // A newcomer that sorts first does not take the name that the state records.
    bay.pair("manifests/a", "kept", 1);
    let call = |words: &str| {
        let words: Vec<_> = ["call", "--folder", "workspace=workspace"]
            .into_iter()
            .chain(words.split(' '))
            .collect();
        let result = bay.run(&words).json();
        result
            .get("output")
            .unwrap_or(&result["error"]["code"])
            .clone()
    };
    assert_eq!(
        call("context")["config"],
        json!({ "from": "manifest", "colour": "green", "size": 3 })
    );
    let expectations = [
        ("read path=note", json!("kept")),
        ("write path=note content=changed", json!("TOOL_UNAVAILABLE")),
        ("counter", json!("TOOL_DISABLED")),
        ("trap", json!("TOOL_DISABLED")),
        ("withdrawn", json!("TOOL_UNAVAILABLE")),
        ("staff_only --as ci", json!({})),
        ("staff_only --as guest", json!("PERMISSION_DENIED")),
    ];
    for (words, expected) in expectations {
        assert_eq!(call(words), expected, "{words}");
    }
    assert!(call("written").is_object());

    bay.run(&["enable", "counter"]).exits(0);
    assert_eq!(call("counter"), 1);
}

#[test]
fn the_state_of_0_1_0_is_migrated_with_every_log_entry() {
    let bay = restored("0.1.0");
    let before: Value = bay
        .database()
        .query_one(LOG_OF_SCHEMA_1, [], |row| row.get(0))
        .unwrap();

    let log = bay.run(&["log", "--json"]).exits(0).json();
    let keys = [
        "position",
        "action",
        "principal",
        "tool",
        "callId",
        "outcome",
    ];
    let after: Value = log
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| json!(keys.map(|key| &entry[key])))
        .collect();
    assert_eq!(after, before);

    let ask = |pragma: &str| -> String {
        let query = format!("SELECT '' || {pragma} FROM pragma_{pragma}");
        bay.database()
            .query_one(&query, [], |row| row.get(0))
            .unwrap()
    };
    assert_eq!(ask("integrity_check"), "ok");
    assert_eq!(ask("auto_vacuum"), "2", "the file can shrink");
}
