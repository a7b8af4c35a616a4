//! An approval or an idempotency key is for one call, which includes where that call's folders are.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::support::Bay;

/// The plugin `p`, whose folder each process binds for itself.
fn unbound(append: Value) -> Bay {
    let bay = Bay::new();
    let capabilities = json!({ "folders": { "data": "write" } });
    let manifest = json!({ "name": "p", "capabilities": capabilities, "tools": [append] });
    bay.plugin("p", "probe", &manifest.to_string());
    bay.write("one/note", "");
    bay.write("two/note", "");
    bay.run(&["grant", "p", "--yes"]).exits(0);
    bay
}

/// Appends to the note in `folder`, and gives the error's code and details, or null.
fn append(bay: &Bay, folder: &str, flags: &[&str]) -> Value {
    let binding = format!("data={folder}");
    let words = [
        "call",
        "append",
        "path=note",
        "content=x",
        "--folder",
        &binding,
    ];
    bay.run(&[&words, flags].concat()).json()["error"].take()
}

fn notes(bay: &Bay) -> [String; 2] {
    ["one/note", "two/note"].map(|note| fs::read_to_string(bay.path(note)).unwrap())
}

const KEY: &[&str] = &["--idempotency-key", "k"];

#[test]
fn a_key_is_not_honoured_with_another_folder() {
    let bay = unbound(json!({ "name": "append" }));
    assert_eq!(append(&bay, "one", KEY), Value::Null);
    assert_eq!(append(&bay, "two", KEY)["code"], "IDEMPOTENCY_CONFLICT");
    assert_eq!(append(&bay, "./one/", KEY), Value::Null);
    assert_eq!(notes(&bay), ["x", ""]);
}

#[test]
fn a_key_that_was_stored_without_its_folders_matches_as_it_did() {
    let bay = unbound(json!({ "name": "append" }));
    append(&bay, "one", KEY);
    let released = Sha256::digest(r#"["append",{"content":"x","path":"note"}]"#);
    let rewrite = "UPDATE idempotency SET fingerprint = ?1";
    assert_eq!(bay.database().execute(rewrite, [&released[..]]), Ok(1));

    assert_eq!(append(&bay, "one", KEY), Value::Null);
    assert_eq!(append(&bay, "two", KEY), Value::Null);
    assert_eq!(notes(&bay), ["x", ""]);
}

#[test]
fn an_approval_is_not_honoured_with_another_folder() {
    let bay = unbound(json!({ "name": "append", "requires_approval": true }));
    let asked = append(&bay, "one", &[]);
    let id = asked["details"]["approvalId"].as_str().unwrap();
    bay.run(&["approve", id]).exits(0);

    assert_eq!(append(&bay, "two", &[])["code"], "APPROVAL_REQUIRED");
    assert_eq!(append(&bay, "one", &[]), Value::Null);
    assert_eq!(notes(&bay), ["x", ""]);
}
