//! The commands for authors. Builds with the real toolchains are in external/test_authoring.py.

#[cfg(unix)]
mod building;
mod inspecting;
mod testing;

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
        let is_own = |file: &&String| !file.starts_with("sdk/") && !file.starts_with("toolbay/");
        assert_eq!(
            files.iter().filter(is_own).count(),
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
        if language == "rust" {
            for sources in ["sdk/rust/src", "sdk/rust-macros/src"] {
                assert_eq!(
                    files_under(&project.join(sources)),
                    files_under(&repository().join(sources))
                );
            }
        } else {
            let sdk = repository().join("sdk").join(language).join("toolbay");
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
