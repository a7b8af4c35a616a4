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
