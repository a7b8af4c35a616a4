use std::fs;

use super::*;
use crate::support::component;

#[test]
fn an_error_shows_its_line_and_fails() {
    let bay = Bay::new();
    bay.bundled("add")
        .sh("check")
        .exits(0)
        .prints("1 plugin, 1 tool: no problems");
    bay.plugin("bad", "add", "name: bad\ndescripton: Oops.\n");
    bay.sh("check")
        .exits(1)
        .prints("bad.yaml:2:")
        .prints("2 | descripton: Oops.")
        .prints("`description`");
    assert_eq!(bay.sh("check --json").exits(1).json()[0]["line"], 2);
    bay.sh("check manifests/add.yaml")
        .exits(0)
        .prints("1 plugin");
    bay.sh("check manifests/bad.yaml").exits(1);
    bay.sh("check manifests/add.wasm")
        .exits(2)
        .says("not read as a manifest");
    bay.sh("check nowhere").exits(2).says("nowhere");
    bay.sh("list").exits(0).says("2 | descripton: Oops.");
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    let bay = bay_with(&["echo"], "limits: { timeout: 1d }");
    bay.sh("check").exits(0).prints("0 errors, 1 warning");
    bay.sh("check --strict").exits(1);
}

#[test]
fn a_broken_operator_file_is_a_finding_and_a_pasted_token_is_not_repeated() {
    let bay = Bay::new();
    bay.plugin("bad", "add", "nmae: bad")
        .operator("principals:\n  ci: { token: hunter2 }\n");
    let ran = bay
        .sh("check")
        .exits(1)
        .prints("toolbay.yaml:2:")
        .prints("ci: { token:…")
        .prints("bad.yaml");
    assert!(!format!("{ran:?}").contains("hunter2"));
    bay.sh("list").exits(2).says("toolbay.yaml:2");
    Ran::from(
        bay.command(&["check"])
            .env_remove("TOOLBAY_MANIFESTS")
            .output()
            .unwrap(),
    )
    .exits(1);
}

#[test]
fn checking_another_folder_leaves_no_state() {
    let bay = Bay::new();
    bay.write("other/sum.yaml", "name: sum");
    bay.write("other/sum.wasm", fs::read(component("add")).unwrap());
    bay.sh("check other")
        .exits(0)
        .prints("1 plugin")
        .says("other");
    Ran::from(
        bay.command(&["check", "other/sum.yaml"])
            .env_remove("TOOLBAY_STATE")
            .output()
            .unwrap(),
    )
    .exits(0);
    assert!(!bay.path("state").exists() && !bay.path("home").exists());
}

#[test]
fn compile_fills_the_cache() {
    let bay = Bay::new();
    let cached_bytes = || {
        let mut folders = vec![bay.path("cache")];
        let mut bytes = 0;
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let metadata = entry.metadata().unwrap();
                if metadata.is_dir() {
                    folders.push(entry.path())
                } else {
                    bytes += metadata.len()
                }
            }
        }
        bytes
    };
    bay.bundled("time").sh("check --cache cache").exits(0);
    let before = cached_bytes();
    bay.sh("check --compile --cache cache").exits(0);
    assert!(cached_bytes() > before + 100_000);
}
