//! `test`, on projects whose component is built already.

use super::*;

#[test]
fn test_reports_each_example() {
    let bay = Bay::new();
    let manifest = "
name: demo
enabled: false
requires_approval: true
tools:
  - name: identity
    examples:
      - { description: equal by value, arguments: { value: { a: 5, b: 1 } }, output: { b: 1, a: 5.0 } }
      - { description: any output, arguments: { value: 1 } }
      - { description: wrong, arguments: { value: 1 }, output: 2 }
  - name: panic
    examples: [{ arguments: { message: oops } }]";
    prebuilt(&bay, "probe", manifest);
    let report = bay.run(&["test", "project"]).exits(1).stdout;
    assert_has(
        &report,
        &[
            "ok     identity: equal by value",
            "ok     identity: any output",
        ],
    );
    assert_has(
        &report,
        &["FAILED identity: wrong", "expected:  2", "got:       1"],
    );
    assert_has(
        &report,
        &[
            "FAILED panic: example 1",
            "TOOL_EXECUTION_FAILED",
            "trace:",
            "2 passed, 2 failed",
        ],
    );
}

#[test]
fn test_keeps_the_operators_limits_and_none_of_their_other_settings() {
    let bay = Bay::new();
    prebuilt(
        &bay,
        "add",
        "name: demo\nexamples: [{ arguments: { a: 200, b: 300 } }]",
    );
    bay.operator("{ locked: true, plugins: { demo: { enabled: false } } }")
        .run(&["test", "project"])
        .exits(0);
    let ran = bay
        .operator("limits: { output: 2B }")
        .run(&["test", "project"]);
    assert_has(&ran.exits(1).stdout, &["RESOURCE_LIMIT"]);
}

#[test]
fn having_no_examples_is_no_pass() {
    let bay = Bay::new();
    prebuilt(&bay, "add", "name: demo");
    assert_has(
        &bay.run(&["test", "project"]).exits(1).stderr,
        &["no examples"],
    );
}

#[test]
fn test_gives_an_empty_folder_unless_told_otherwise_and_keeps_no_grant() {
    let bay = Bay::new();
    let manifest = "
name: demo
component: ../manifests/files.wasm
capabilities: { folders: { workspace: write } }
tools: [{ name: read_file, examples: [{ arguments: { file_path: note.txt } }] }]";
    bay.bundled("files").write("project/demo.yaml", manifest);
    bay.write("samples/note.txt", "a note");
    assert_has(
        &bay.run(&["test", "project"]).exits(1).stdout,
        &["note.txt"],
    );
    bay.run(&["test", "project", "--folder", "workspace=samples"])
        .exits(0);
    assert_has(
        &bay.run(&["test", "project", "--folder", "work=samples"])
            .exits(2)
            .stderr,
        &["`workspace`"],
    );
    assert!(!bay.path("state").exists());
}

#[test]
fn test_gives_a_placeholder_secret_and_only_the_variables_that_are_named() {
    let bay = Bay::new();
    let manifest = "
name: demo
capabilities:
  env: [COLOUR, PRIVATE]
  http: ['https://api.example.com']
  secrets: { token: { origin: 'https://api.example.com', header: Authorization } }
tools: [{ name: env, examples: [{ output: { COLOUR: red } }] }]";
    prebuilt(&bay, "probe", manifest);
    let test = |args: &[&str]| {
        Ran::from(
            bay.command(args)
                .env("COLOUR", "red")
                .env("PRIVATE", "mine")
                .output()
                .unwrap(),
        )
    };
    assert_has(
        &test(&["test", "project"]).exits(1).stdout,
        &["got:       {}"],
    );
    test(&["test", "project", "--env", "COLOUR"]).exits(0);
    assert!(
        !test(&["test", "project", "--secret", "token=hunter2"])
            .exits(2)
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn test_finds_dependencies_in_the_manifests_folder() {
    let bay = Bay::new();
    let manifest = "
name: demo
dependencies: [add]
tools: [{ name: nested, examples: [{ arguments: { tool: add, arguments: { a: 2, b: 3 } }, output: 5 }] }]";
    prebuilt(&bay, "probe", manifest);
    assert_has(
        &bay.run(&["test", "project"]).exits(2).stderr,
        &["the dependency `add`"],
    );
    bay.bundled("add").run(&["test", "project"]).exits(0);
}
