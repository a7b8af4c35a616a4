//! `inspect`, and the manifests that it drafts.

use super::*;

fn inspect(bay: &Bay, file: &Path, flags: &[&str]) -> Ran {
    bay.run(&[&["inspect", file.to_str().unwrap()], flags].concat())
}

#[test]
fn inspect_shows_tools_schemas_and_what_may_be_asked_for() {
    let bay = Bay::new();
    let report = |guest| {
        inspect(&bay, &component(guest), &["--json"])
            .exits(0)
            .json()
    };
    let asks = |report: &Value, key| {
        report["mayAskFor"]
            .as_array()
            .unwrap()
            .iter()
            .any(|ask| ask["key"] == key)
    };

    let (add, fetch, command) = (report("add"), report("fetch"), report("command-p1"));
    assert_eq!(
        add["tools"][0]["inputSchema"]["required"],
        json!(["a", "b"])
    );
    assert_eq!(
        [&fetch["kind"], &report("time")["kind"], &command["kind"]],
        ["plugin", "plain", "command"]
    );
    assert!(asks(&fetch, "capabilities.http") && !asks(&add, "capabilities.http"));
    assert!(asks(&report("files"), "capabilities.folders"));
    assert_has(
        &inspect(&bay, &component("fetch"), &[]).exits(0).stdout,
        &["\"url\"", "wasi:http/outgoing-handler"],
    );
}

#[test]
fn a_drafted_manifest_loads_as_it_stands_and_with_its_suggestions() {
    for guest in [
        "add",
        "files",
        "fetch",
        "time",
        "types",
        "command",
        "command-p1",
    ] {
        let bay = Bay::new();
        let file = bay.bundled("add").write(
            "manifests/1 my.tool.wasm",
            fs::read(component(guest)).unwrap(),
        );
        let draft = inspect(&bay, &file, &["--manifest"]).exits(0).stdout;
        let tools = inspect(&bay, &file, &["--json"]).json()["tools"]
            .as_array()
            .unwrap()
            .len();
        for manifest in [draft.replace("# Its", "#Its").replace("\n# ", "\n"), draft] {
            bay.write("manifests/draft.yaml", manifest);
            bay.run(&["check"]).exits(0);
            assert_eq!(
                bay.run(&["list", "--json"])
                    .json()
                    .as_array()
                    .unwrap()
                    .len(),
                tools + 1,
                "{guest}"
            );
        }
    }
}

#[test]
fn inspect_says_why_a_file_cannot_run_here() {
    let bay = Bay::new();
    let foreign = wat::parse_str(
        r#"(component (import "other:host/clock" (instance (export "now" (func)))))"#,
    );
    let foreign = bay.write("foreign.wasm", foreign.unwrap());
    assert_has(
        &inspect(&bay, &foreign, &[]).exits(1).stdout,
        &["`other:host/clock`", "does not provide"],
    );
    assert!(
        inspect(&bay, &foreign, &["--manifest"])
            .exits(1)
            .stdout
            .is_empty()
    );
    assert_has(
        &inspect(&bay, &bay.write("page.wasm", "<html>"), &[])
            .exits(1)
            .stderr,
        &["HTML"],
    );
    inspect(&bay, &bay.path("absent.wasm"), &[]).exits(2);
}
