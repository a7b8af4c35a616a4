//! `new`, `test` and `build`, for a script.

use std::fs;

use super::*;
use crate::support::Ran;

#[test]
fn a_new_script_is_tested_and_called_with_no_program_on_the_path() {
    let bay = Bay::new();
    let run = |args: &[&str]| Ran::from(bay.command(args).env("PATH", "").output().unwrap());
    assert_contains(
        &run(&["new", "greet", "--lang", "typescript"])
            .exits(0)
            .stdout,
        "mv greet ",
    );
    for path in ["greet", "greet/greet.tool.ts"] {
        assert_contains(&run(&["test", path]).exits(0).stdout, "1 passed");
    }
    assert_contains(&run(&["build", "greet"]).exits(2).stderr, "needs no build");

    fs::rename(bay.path("greet"), bay.path("manifests/greet")).unwrap();
    assert_eq!(
        run(&["call", "greet", "name=Ada"]).json()["output"],
        "Hello, Ada!"
    );
    run(&["check", "--strict"]).exits(0);

    let file = bay.path("manifests/greet/greet.tool.ts");
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, text.replace("`Hello", "`Welcome")).unwrap();
    assert_contains(
        &run(&["test", "manifests/greet"]).exits(1).stdout,
        "Welcome, Ada!",
    );
}

#[test]
fn a_test_has_its_own_keys_a_folder_in_the_project_and_a_script_as_a_dependency() {
    let bay = Bay::new();
    bay.write("manifests/one/main.ts", source("one", "", "() => 1"));
    bay.write("manifests/one/one.yaml", "{ name: one, script: main.ts }");
    let execute = "() => { fs.writeFileSync('out', ''); return toolbay.keyValue.increment('n', toolbay.call('one')) }";
    bay.write(
        "project/main.ts",
        source("count", "import fs from 'node:fs';", execute),
    );
    bay.write("project/samples/in", "");
    bay.write(
        "project/count.yaml",
        "name: count\nscript: main.ts\ndependencies: [one]\ncapabilities: { key_value: 1KiB, folders: { work: write } }\n\
         examples: [{ arguments: {}, output: 1 }, { arguments: {}, output: 2 }]",
    );
    for _ in 0..2 {
        let ran = bay.run(&["test", "project", "--folder", "work=project/samples"]);
        assert_contains(&ran.exits(0).stdout, "2 passed");
    }
}
