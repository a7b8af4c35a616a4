//! `backup`, `restore`, and a `--state` that is no folder. `external/test_replicas.py` has PostgreSQL itself.

use std::fs;

use crate::support::Bay;

fn with_add() -> Bay {
    let bay = Bay::new();
    bay.bundled("add");
    bay
}

#[test]
fn a_restore_brings_the_state_back_and_asks_before_it_overwrites() {
    let bay = with_add();
    bay.sh("call add a=1 b=2").exits(0);
    bay.sh("disable add").exits(0);
    let log = bay.sh("log --json").json();
    bay.sh("backup copy").exits(0).says("It leaves out:");
    bay.sh("enable add").exits(0);

    bay.sh("restore copy").exits(2).says("--yes");
    assert_eq!(bay.sh("call add a=1 b=2").gives(), 3);
    bay.sh("restore copy --yes").exits(0);
    assert_eq!(bay.sh("log --json").json(), log);
    bay.sh("call add a=1 b=2").fails_with("TOOL_DISABLED");

    bay.sh("restore copy --state empty").exits(0);
    assert_eq!(bay.sh("log --json --state empty").json(), log);
}

#[test]
fn what_is_no_backup_is_neither_restored_nor_overwritten() {
    let bay = with_add();
    bay.sh("disable add").exits(0);
    bay.sh("backup whole").exits(0);
    let whole = fs::read(bay.path("whole")).unwrap();
    bay.write("half", &whole[..whole.len() / 2]);
    bay.write("empty", "");
    let notes = bay.write("notes", "mine");
    for file in ["half", "empty", "notes", "missing", "manifests"] {
        bay.run(&["restore", file, "--yes"]).exits(2).says("backup");
    }
    bay.sh("call add a=1 b=2").fails_with("TOOL_DISABLED");

    bay.sh("backup notes").exits(2).says("is no backup");
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    bay.sh("backup state/state.db")
        .exits(2)
        .says("state folder");
}

#[test]
fn a_database_that_cannot_be_used_makes_no_folder_and_shows_no_password() {
    let bay = with_add();
    // This accepts connections, and ends each at once.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for (url, cause) in [
        (
            format!("postgres://u:hunter2@{address}/db"),
            "cannot reach the state",
        ),
        (
            format!("postgres://u:hunter2@{address}/db?colour=red"),
            "unknown parameter",
        ),
        (format!("mysql://u:hunter2@{address}/db"), "give a folder"),
    ] {
        let listed = bay.run(&["list", "--state", &url]).exits(2).says(cause);
        let help = bay
            .command(&["list", "--help"])
            .env("TOOLBAY_STATE", &url)
            .output()
            .unwrap();
        assert!(
            !format!("{listed:?} {help:?}").contains("hunter2"),
            "{listed:?} {help:?}"
        );
    }
    assert!(!bay.path("postgres:").exists() && !bay.path("mysql:").exists());
}
