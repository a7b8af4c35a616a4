//! The commands for authors. Builds with the real toolchains are in external/test_authoring.py.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Bay, Ran, component, repository};

const LANGUAGES: [&str; 3] = ["rust", "python", "javascript"];

fn files_under(root: &Path) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if !entry.path().is_dir() {
            files.insert(name);
        } else if name != "__pycache__" {
            files.extend(
                files_under(&entry.path())
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            );
        }
    }
    files
}

/// Makes `project/`, with a manifest and a guest's component beside it.
fn prebuilt(bay: &Bay, guest: &str, manifest: &str) {
    bay.write("project/demo.wasm", fs::read(component(guest)).unwrap());
    bay.write("project/demo.yaml", manifest);
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn a_new_project_holds_its_whole_template_and_sdk() {
    for language in LANGUAGES {
        let bay = Bay::new();
        bay.run(&["new", "tools/my-tool", "--lang", language])
            .exits(0);
        let project = bay.path("tools/my-tool");
        let files = files_under(&project);
        assert_eq!(
            files.len(),
            files_under(&repository().join("templates").join(language)).len()
        );
        assert!(
            files.contains("my-tool.yaml") && files.contains(".gitignore"),
            "{files:?}"
        );
        for file in &files {
            assert!(
                !fs::read_to_string(project.join(file))
                    .unwrap()
                    .contains("{{name}}"),
                "{file}"
            );
        }
        if language != "rust" {
            let sdk = repository()
                .join("plugins/sdk")
                .join(language)
                .join("toolbay");
            assert_eq!(files_under(&project.join("toolbay")), files_under(&sdk));
        }
    }
}

#[test]
fn new_refuses_a_bad_name_and_overwrites_nothing() {
    let bay = Bay::new();
    let work = bay.write("taken/main.py", "my work");
    for name in ["taken", "9lives", "two words", "call_tool", ".."] {
        bay.run(&["new", name, "--lang", "python"]).exits(2);
    }
    assert_eq!(fs::read_to_string(work).unwrap(), "my work");
    assert_eq!(
        files_under(&bay.path("")),
        ["taken/main.py", "toolbay.yaml"].map(String::from).into()
    );
}

#[test]
fn build_says_what_to_install() {
    for (language, remedy) in
        LANGUAGES
            .into_iter()
            .zip(["rustup", "install Python", "install Node.js"])
    {
        let bay = Bay::new();
        bay.run(&["new", "demo", "--lang", language]).exits(0);
        let ran = bay
            .command(&["build", "demo"])
            .env("PATH", bay.path("nowhere"))
            .output()
            .unwrap();
        assert_has(&Ran::from(ran).exits(2).stderr, &[remedy]);
    }
}

#[test]
fn build_says_why_a_folder_is_no_project() {
    let bay = Bay::new();
    bay.write("project/pnpm-lock.yaml", "lockfileVersion: 9");
    assert_has(
        &bay.run(&["build", "project"]).exits(2).stderr,
        &["no manifest", "toolbay new"],
    );
    bay.write("project/a.yaml", "name: a\nruntim: rust");
    assert_has(
        &bay.run(&["build", "project"]).exits(1).stderr,
        &["a.yaml:2", "`runtime`"],
    );
    bay.write("project/b.yaml", "{ name: b, runtime: python }");
    assert_has(
        &bay.run(&["build", "project"]).exits(2).stderr,
        &["`a.yaml`, `b.yaml`"],
    );
    assert_has(
        &bay.run(&["build", "project/b.yaml"]).exits(2).stderr,
        &["main.py"],
    );
}

/// Here `cargo` is a script that names a ready-made component, so no WebAssembly target is needed.
#[cfg(unix)]
mod with_a_scripted_toolchain {
    use std::os::unix::fs::PermissionsExt as _;

    use super::*;

    fn run(bay: &Bay, command: &str, artifact: &Path, manifest: &str) -> Ran {
        let message = json!({ "filenames": [artifact] });
        for (program, answer) in [("rustc", "/".to_owned()), ("cargo", message.to_string())] {
            let script = bay.write(
                &format!("bin/{program}"),
                format!("#!/bin/sh\necho '{answer}'\n"),
            );
            fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
        }
        if !bay.path("project").exists() {
            bay.write("project/Cargo.toml", "");
        }
        bay.write("project/plugin.yaml", manifest);
        bay.command(&[command, "project"])
            .env("PATH", bay.path("bin"))
            .output()
            .unwrap()
            .into()
    }

    fn sum(bay: &Bay, tool: &str) -> Value {
        bay.run(&["call", tool, "a=2", "b=3"]).json()["output"].take()
    }

    #[test]
    fn what_does_not_load_never_replaces_what_does() {
        let bay = Bay::new();
        run(&bay, "build", &component("add"), "name: sum").exits(0);
        let page = bay.write("page.wasm", "<html>");
        assert_has(
            &run(&bay, "build", &page, "name: sum").exits(1).stderr,
            &["plugin.yaml", "HTML"],
        );
        run(
            &bay,
            "build",
            &component("add"),
            "name: sum\nexport: subtract",
        )
        .exits(1);
        run(
            &bay,
            "build",
            &component("add"),
            "name: sum\ncomponent: ../sum.wasm",
        )
        .exits(2);

        assert_eq!(sum(&bay, "sum"), 5);
        assert_eq!(
            files_under(&bay.path("manifests")),
            ["sum.wasm", "sum.yaml"].map(String::from).into()
        );
    }

    #[test]
    fn a_plugin_is_updated_where_it_is_and_another_is_left_alone() {
        let bay = Bay::new();
        bay.plugin("maths/old", "time", "name: sum")
            .plugin("other", "add", "name: plus");
        assert_has(
            &run(&bay, "build", &component("add"), "name: sum")
                .exits(0)
                .stdout,
            &["maths/old.yaml"],
        );
        assert_eq!(sum(&bay, "sum"), 5);

        for manifest in ["name: other", "name: clock\ncomponent: other.wasm"] {
            assert_has(
                &run(&bay, "build", &component("time"), manifest)
                    .exits(2)
                    .stderr,
                &["`plus`"],
            );
        }
        assert_eq!(sum(&bay, "plus"), 5);
    }

    #[test]
    fn build_gives_the_command_that_grants() {
        let ran = run(
            &Bay::new(),
            "build",
            &component("add"),
            "name: sum\ncapabilities: { env: [TZ] }",
        );
        assert_has(&ran.exits(0).stderr, &["toolbay grant sum"]);
    }

    #[test]
    fn test_builds_only_what_has_changed_and_installs_nothing() {
        let (bay, manifest) = (
            Bay::new(),
            "name: sum\nexamples: [{ arguments: { a: 2, b: 3 } }]",
        );
        let builds = || {
            run(&bay, "test", &component("add"), manifest)
                .exits(0)
                .stderr
                .contains("Building")
        };
        assert!(builds());
        assert!(!builds());
        bay.write("project/src/lib.rs", "// An edit.");
        assert!(builds());
        assert!(files_under(&bay.path("manifests")).is_empty());
    }
}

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

#[test]
fn the_schemas_and_the_parser_agree() {
    let manifests = [
        (
            "{ name: a, x-mine: 1, read_only: true, limits: { timeout: 5s }, config: { any: 1 } }",
            true,
        ),
        (
            "{ name: a, commands: [{ name: plus, export: add, risk_level: high, x-mine: 1 }] }",
            true,
        ),
        (
            "{ name: a, capabilities: { folders: { work: read }, http: ['*'] } }",
            true,
        ),
        ("{ description: nameless }", false),
        ("{ name: a, descripton: misspelt }", false),
        ("{ name: a, tools: [{ name: add, readonly: true }] }", false),
        ("{ name: a, limits: { time: 5s } }", false),
        (
            "{ name: a, capabilities: { folders: { work: own } } }",
            false,
        ),
    ];
    let operator_files = [
        (
            "{ locked: true, plugins: { a: { roles: [b], grant: { folders: { c: { access: read } } } } } }",
            true,
        ),
        ("{ plugins: { a: { role: [b] } } }", false),
        (
            "{ principals: { ci: { permissions: ['tool:own'] } } }",
            false,
        ),
    ];
    let kinds = [
        ("manifest", "manifests/a.yaml", &manifests[..]),
        ("operator", "toolbay.yaml", &operator_files),
    ];
    for (kind, file, cases) in kinds {
        let bay = Bay::new();
        let schema = bay
            .plugin("a", "add", "name: a")
            .run(&["schema", kind])
            .exits(0)
            .json();
        let validator = jsonschema::validator_for(&schema).unwrap();
        for &(yaml, is_valid) in cases {
            assert_eq!(
                validator.is_valid(&serde_yaml::from_str(yaml).unwrap()),
                is_valid,
                "{yaml}"
            );
            bay.write(file, yaml);
            bay.run(&["check"]).exits(i32::from(!is_valid));
        }
    }
}
