//! A grant that was given to the `files` plugin of an earlier release holds for this one.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Bay, repository};

/// The present plugin, with a state in which release 0.1.0 recorded a grant of that access.
fn upgraded(access: &str) -> Bay {
    let recorded = format!("tests/fixtures/released/0.1.0-files/{access}.db");
    let bay = Bay::new();
    bay.bundled("files");
    bay.write(
        "state/state.db",
        fs::read(repository().join(recorded)).unwrap(),
    );
    bay.write("work/note", "kept");
    bay
}

fn call(bay: &Bay, tool: &str, argument: &str) -> Value {
    bay.run(&["call", tool, argument, "--folder", "workspace=work"])
        .json()
}

#[test]
fn a_grant_to_write_covers_the_tools_that_came_later() {
    let bay = upgraded("write");
    assert_eq!(
        call(&bay, "read_file", "file_path=note")["output"]["content"],
        "kept"
    );
    let deleted = call(&bay, "delete_file", "file_path=note");
    assert_eq!(deleted["output"], json!({ "path": "note", "kind": "file" }));
}

#[test]
fn a_grant_to_read_still_offers_only_the_tools_that_read() {
    let bay = upgraded("read");
    assert_eq!(
        call(&bay, "read_file", "file_path=note")["output"]["content"],
        "kept"
    );
    let deleted = call(&bay, "delete_file", "file_path=note");
    assert_eq!(deleted["error"]["code"], "TOOL_UNAVAILABLE");

    let listed = bay
        .run(&["describe", "--format", "mcp", "--folder", "workspace=work"])
        .json();
    let mut names: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["glob", "grep", "list_files", "read_file"]);
}

#[test]
fn an_operator_who_restricted_the_earlier_tools_by_name_is_warned_of_the_later_ones() {
    let bay = upgraded("write");
    let report = |more: &str| {
        let earlier = "write_file: {enabled: false}, edit_file: {enabled: false}";
        bay.operator(&format!(
            "plugins: {{files: {{tools: {{{earlier}{more}}}}}}}"
        ));
        bay.run(&["check"]).stdout
    };
    assert!(report("").contains("destructive `move_file`, `delete_file`"));
    assert!(!report(", move_file: {}, delete_file: {roles: [admin]}").contains("destructive"));
}
