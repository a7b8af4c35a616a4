use super::*;

#[test]
fn a_flag_wins_over_its_variable_before_or_after_the_command() {
    let (bay, other) = (Bay::new(), Bay::new());
    let folder = other.bundled("add").path("manifests").display().to_string();
    bay.sh("call add a=1 b=2").fails_with("TOOL_NOT_FOUND");
    assert_eq!(
        bay.run(&["--manifests", &folder, "call", "add", "a=1", "b=2"])
            .gives(),
        3
    );
    bay.run(&["list", "--manifests", &folder])
        .exits(0)
        .prints("add")
        .says(&format!("manifests: {folder}\n"));
    bay.sh("list --manifests nowhere")
        .exits(2)
        .says("nowhere does not exist");
    bay.sh("list --config nowhere.yaml")
        .exits(2)
        .says("nowhere.yaml")
        .says("create this operator file");
}

#[test]
fn with_nothing_set_the_bundled_tools_work_and_the_working_directory_is_ignored() {
    let bay = bay_with(&["echo"], "");
    bay.operator("not: [valid");
    let run = |args: &[&str]| {
        let mut command = bay.command(args);
        command
            .env("TOOLBAY_MANIFESTS", "")
            .env_remove("TOOLBAY_CONFIG")
            .env_remove("TOOLBAY_STATE");
        Ran::from(command.output().unwrap())
    };
    assert_eq!(run(&["call", "add", "a=2", "b=3"]).gives(), 5);
    run(&["call", "echo"]).fails_with("TOOL_NOT_FOUND");
}

#[cfg(unix)]
#[test]
fn a_suggested_command_works_in_another_shell() {
    let bay = Bay::new();
    let folder = "it's here";
    for file in ["fetch.yaml", "fetch.wasm"] {
        bay.write(
            &format!("{folder}/{file}"),
            std::fs::read(crate::support::repository().join("manifests").join(file)).unwrap(),
        );
    }
    let fetch = || {
        bay.run(&["show", "fetch", "--json", "--manifests", folder])
            .json()
    };
    let suggested = fetch()["command"]
        .as_str()
        .unwrap()
        .replacen("toolbay", "\"$0\"", 1);
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .args(["-c", &format!("{suggested} --yes"), crate::support::BINARY]);
    Ran::from(shell.env("HOME", bay.path("home")).output().unwrap()).exits(0);
    assert_eq!(fetch()["status"], "ready");
}

/// Runs a command on the folder `manifests`, with the per-user state and operator file.
#[cfg(unix)]
fn run_in(bay: &Bay, manifests: &str, args: &[&str]) -> Ran {
    let mut command = bay.command(args);
    command
        .env("TOOLBAY_MANIFESTS", bay.path(manifests))
        .env_remove("TOOLBAY_CONFIG")
        .env_remove("TOOLBAY_STATE");
    Ran::from(command.output().unwrap())
}

#[cfg(unix)]
#[test]
fn a_manifests_folder_has_one_state_by_whichever_path_it_is_reached() {
    for first in ["v1", "current"] {
        let bay = Bay::new();
        bay.pair("v1/tool", "tool", 1)
            .pair("v2/tool", "tool", 2)
            .pair("unrelated/tool", "tool", 3);
        bay.link("current", "v1");
        bay.link("other", "v1");
        run_in(&bay, first, &["disable", "tool"]).exits(0);
        for path in ["v1", "current", "other"] {
            run_in(&bay, path, &["call", "tool"]).fails_with("TOOL_DISABLED");
        }

        bay.link("current", "v2");
        for path in ["current", "v2"] {
            run_in(&bay, path, &["call", "tool"]).fails_with("TOOL_DISABLED");
        }
        assert_eq!(run_in(&bay, "unrelated", &["call", "tool"]).gives(), 3);
        bay.link("current", "unrelated");
        run_in(&bay, "current", &["call", "tool"]).fails_with("TOOL_DISABLED");
    }
}

#[cfg(unix)]
#[test]
fn a_state_that_0_1_0_named_after_a_symlink_is_still_found() {
    use sha2::{Digest as _, Sha256};

    let bay = Bay::new();
    bay.pair("manifests/tool", "tool", 1)
        .link("current", "manifests");
    let hash = Sha256::digest(bay.path("current").as_os_str().as_encoded_bytes());
    let name = data_encoding::HEXLOWER.encode(&hash[..6]);
    let state = format!("home/.local/state/toolbay/state/{name}");
    bay.run(&["disable", "tool", "--state", &state]).exits(0);

    for path in ["current", "manifests"] {
        run_in(&bay, path, &["call", "tool"]).fails_with("TOOL_DISABLED");
    }
}

#[cfg(unix)]
#[test]
fn the_per_user_operator_file_applies_through_a_symlink() {
    const OFF: &str = "plugins: { tool: { enabled: false } }";
    for (folder, operator) in [
        ("home/.local/share/toolbay/manifests", OFF.to_owned()),
        ("home/own", format!("manifests: ../../own\n{OFF}")),
    ] {
        let bay = Bay::new();
        bay.pair(&format!("{folder}/tool"), "tool", 1)
            .link("link", folder);
        bay.write("home/.config/toolbay/toolbay.yaml", operator);
        run_in(&bay, "link", &["call", "tool"]).fails_with("TOOL_DISABLED");
    }
}
