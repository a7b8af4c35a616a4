//! `build`, where `cargo` is a script that names a ready-made component, so no WebAssembly target is needed.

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

#[test]
fn a_plugin_with_dependencies_is_built_once_they_are_there() {
    let bay = Bay::new();
    let manifest = "{ name: sum, version: 1.10, dependencies: [time] }";
    let refused = run(&bay, "build", &component("add"), manifest).exits(2);
    assert_has(&refused.stderr, &["the dependency `time` is not in"]);

    run(bay.bundled("time"), "build", &component("add"), manifest).exits(0);
    bay.run(&["grant", "sum", "--yes"]).exits(0);
    assert_eq!(sum(&bay, "sum"), 5);
}

#[test]
fn a_tool_that_the_component_lacks_is_refused_though_the_manifest_describes_it() {
    let with_tool = |keys: &str| {
        format!(
            "{{ name: p, tools: [{{ {keys}, description: Adds., input_schema: {{ type: object }} }}] }}"
        )
    };
    // Each case has a cache of its own, since a description that is there already makes it easy.
    let bay = Bay::new();
    bay.plugin("p", "add", &with_tool("name: sum, export: ad"));
    let listed = bay.run(&["list", "--json", "--cache", "cache"]).json();
    assert_eq!(listed[0]["status"], "broken");
    assert_has(&listed[0].to_string(), &["did you mean `export: add`?"]);

    let bay = Bay::new();
    bay.plugin("p", "add", &with_tool("name: sum"));
    let checked = bay
        .run(&["check", "--compile", "--cache", "cache"])
        .exits(1);
    assert_has(&(checked.stdout + &checked.stderr), &["no function `sum`"]);
}
