//! A state that is damaged, read-only, replaced, or from a newer version.

use std::fs;

use serde_json::{Value, json};
use toolbay::{ErrorCode, ErrorKind};

use super::{assert_still_switched, code, switched};
use crate::served::{SERVE, Served};
use crate::support::{call, eventually};

const PAGE: usize = 4096;

#[test]
fn a_damaged_state_is_refused_and_left_as_it_is() {
    let bay = switched();
    bay.database()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let whole = fs::read(bay.path("state/state.db")).unwrap();
    let mut flipped = whole.clone();
    for at in (0..whole.len()).filter(|at| whole[*at..].starts_with(br#""value":false"#)) {
        flipped[at..at + 13].copy_from_slice(br#""value":true "#);
    }
    let damages = [
        ("emptied", Vec::new()),
        ("one byte", whole[..1].to_vec()),
        ("cut in its header", whole[..50].to_vec()),
        ("cut after a page", whole[..PAGE].to_vec()),
        ("cut in half", whole[..whole.len() / 2].to_vec()),
        ("zeroed", vec![0; whole.len()]),
        ("another kind of file", b"name: add\n".repeat(500)),
        ("a switch flipped", flipped),
    ];
    for (damage, bytes) in damages {
        bay.write("state/state.db", &bytes);
        let stderr = bay.run(&["call", "off"]).exits(2).stderr;
        assert!(
            stderr.contains("state.db") && stderr.contains("it is damaged. Restore"),
            "{damage}: {stderr}"
        );
        assert!(
            fs::read(bay.path("state/state.db")).unwrap() == bytes,
            "{damage}"
        );
    }

    // Both of the remedies that the message names.
    bay.write("state/state.db", whole);
    assert_still_switched(&bay);
    bay.remove("state/state.db");
    bay.run(&["call", "off"]).exits(0);
}

#[test]
fn damage_to_any_page_switches_nothing_on() {
    let bay = switched();
    bay.database()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let whole = fs::read(bay.path("state/state.db")).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    for page in 0..whole.len() / PAGE {
        let mut bytes = whole.clone();
        random.fill(&mut bytes[page * PAGE..][..PAGE]);
        bay.remove("state");
        bay.write("state/state.db", bytes);
        let ran = bay.run(&["call", "off"]);
        let is_refused = ran.code == Some(2) && ran.stderr.contains("it is damaged");
        assert!(
            is_refused || code(&ran.json()) == "TOOL_DISABLED",
            "page {page}: {ran:#?}"
        );
    }
}

#[tokio::test]
async fn a_journal_that_is_lost_after_a_crash_undoes_no_switch() {
    let bay = switched();
    bay.run(&["enable", "off"]).exits(0);
    let mut server = Served::start(bay.command(SERVE)).await;
    server
        .api
        .send("POST /v1/tools/off/disable", Value::Null)
        .await
        .unwrap();
    server.process.kill().await.unwrap();
    bay.write("state/state.db-wal", "torn");
    assert_still_switched(&bay);
}

#[tokio::test]
async fn a_state_from_a_newer_version_is_neither_read_nor_changed() {
    let bay = switched();
    let host = bay.host().await;
    let version: u32 = bay
        .database()
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    bay.database()
        .pragma_update(None, "user_version", version + 1)
        .unwrap();

    assert!(
        bay.run(&["call", "off"])
            .exits(2)
            .stderr
            .contains("a newer Toolbay wrote it: upgrade")
    );
    let refusal = host.enable("off").unwrap_err();
    assert!(
        refusal.kind() == ErrorKind::State && refusal.to_string().contains("newer"),
        "{refusal}"
    );
    assert_eq!(call(&host, "on", json!({})).await, Ok(json!(1)));

    bay.database()
        .pragma_update(None, "user_version", version)
        .unwrap();
    assert_still_switched(&bay);
}

#[cfg(unix)]
#[tokio::test]
async fn a_running_host_keeps_its_switches_without_a_state_and_follows_the_next_one() {
    for deleted in ["state", "state/state.db"] {
        let bay = switched();
        let host = bay.host().await;
        bay.remove(deleted);
        host.reload();
        assert_eq!(
            call(&host, "off", json!({})).await.unwrap_err().code,
            ErrorCode::ToolDisabled
        );

        bay.run(&["disable", "on"]).exits(0);
        eventually("the host hears of it", async || {
            !host.tool("on").unwrap().enabled
        })
        .await;
        host.disable("off").unwrap();
        assert_eq!(
            bay.run(&["stats", "--json"]).json()["enabledTools"],
            0,
            "{deleted}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_state_is_refused_with_its_remedy() {
    use std::os::unix::fs::PermissionsExt as _;

    let bay = switched();
    for (path, read_only, writable) in [("state/state.db", 0o400, 0o600), ("state", 0o500, 0o700)] {
        // The last connection to close removes the journal, which then cannot be made again.
        bay.database()
            .execute_batch("SELECT * FROM settings")
            .unwrap();
        let set_mode =
            |mode| fs::set_permissions(bay.path(path), fs::Permissions::from_mode(mode)).unwrap();
        set_mode(read_only);
        let ran = crate::support::Ran::from(
            super::unprivileged(bay.command(&["enable", "off"]))
                .output()
                .unwrap(),
        );
        set_mode(writable);
        assert!(
            ran.exits(2)
                .stderr
                .contains("make it and its folder writable"),
            "{path}"
        );
        assert_still_switched(&bay);
    }
}

#[test]
fn check_finds_damage_to_any_page() {
    let bay = switched();
    bay.run(&["check"]).exits(0);
    bay.database()
        .execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let whole = fs::read(bay.path("state/state.db")).unwrap();
    let mut random = fastrand::Rng::with_seed(4);
    for page in 0..whole.len() / PAGE {
        let mut bytes = whole.clone();
        random.fill(&mut bytes[page * PAGE..][..PAGE]);
        bay.remove("state");
        bay.write("state/state.db", bytes);
        let ran = bay.run(&["check"]);
        let says_so = format!("{}{}", ran.stdout, ran.stderr).contains("it is damaged");
        assert!(ran.code != Some(0) && says_so, "page {page}: {ran:#?}");
    }
}
