//! What is particular to SQLite: its locks, its journal, the size of its file, and its older schemas.

use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

use futures_util::FutureExt as _;
use rusqlite::{Connection, params};
use serde_json::json;

use crate::model::{Action, CallError, LogPolicy, Output, Principal};
use crate::store::idempotency::MAX_KEYS;
use crate::store::tests::{call_record, claim, complete, disable_as, key, record, whole_log};
use crate::store::time::now_ms;
use crate::store::{KeyStatus, Store, StoredOutcome, block_on, open_folder};

const MIB: u64 = 1 << 20;

fn connect(folder: &Path) -> Connection {
    Connection::open(folder.join("state.db")).unwrap()
}

fn size_on_disk(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).unwrap();
    files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum()
}

fn expire_keys(folder: &Path) {
    connect(folder)
        .execute("UPDATE idempotency SET created = 0", [])
        .unwrap();
}

fn disable(store: &Arc<dyn Store>) {
    block_on(disable_as(
        store,
        &Principal::operator(),
        LogPolicy::default(),
    ))
    .unwrap();
}

fn prune(store: &dyn Store) {
    block_on(store.prune(LogPolicy::default())).unwrap();
}

#[test]
fn reads_go_on_while_a_write_waits_for_a_lock() {
    let folder = tempfile::tempdir().unwrap();
    let store = open_folder(folder.path()).unwrap();
    let other_process = connect(folder.path());
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();

    let key = key("ann", "key");
    let mut write = Box::pin(claim(&*store, &key));
    assert_eq!(write.as_mut().now_or_never(), None);
    for _ in 0..100 {
        block_on(store.settings()).unwrap();
        block_on(store.tallies(None)).unwrap();
    }
    // Had the reads waited, the write would have given up by now.
    other_process.execute_batch("COMMIT").unwrap();
    assert_eq!(block_on(write), KeyStatus::Claimed);
}

#[cfg(unix)]
#[test]
fn a_journal_that_is_deleted_while_open_loses_and_hides_nothing() {
    for deleted in [
        &["state.db-wal", "state.db-shm"][..],
        &["state.db-wal"],
        &["state.db-shm"],
    ] {
        let folder = tempfile::tempdir().unwrap();
        let servers = [
            open_folder(folder.path()).unwrap(),
            open_folder(folder.path()).unwrap(),
        ];
        block_on(complete(&*servers[0], &key("ann", "key"), 1));
        block_on(record(
            &*servers[1],
            vec![call_record("tool", "1")],
            LogPolicy::default(),
        ));
        for name in deleted {
            fs::remove_file(folder.path().join(name)).unwrap();
        }

        thread::scope(|scope| {
            scope.spawn(|| disable(&open_folder(folder.path()).unwrap()));
            for server in &servers {
                scope.spawn(|| {
                    while block_on(server.settings())
                        .unwrap()
                        .settings
                        .tools
                        .is_empty()
                    {}
                });
            }
        });
        block_on(record(
            &*servers[0],
            vec![call_record("tool", "2")],
            LogPolicy::default(),
        ));
        drop(servers);

        let store = open_folder(folder.path()).unwrap();
        block_on(store.check_integrity()).unwrap();
        let log = block_on(whole_log(&*store));
        let actions = Vec::from_iter(log.iter().map(|entry| entry.action));
        assert_eq!(
            actions,
            [Action::Call, Action::Disable, Action::Call],
            "{deleted:?}"
        );
        let status = block_on(claim(&*store, &key("ann", "key")));
        assert!(
            matches!(status, KeyStatus::Completed(_)),
            "{deleted:?}: {status:?}"
        );
    }
}

#[test]
fn a_principal_with_too_many_keys_is_refused_until_some_expire() {
    let folder = tempfile::tempdir().unwrap();
    let store = open_folder(folder.path()).unwrap();
    let status = |principal, name| block_on(claim(&*store, &key(principal, name)));
    status("ann", "first");
    let pretend = "UPDATE idempotency_usage SET keys = ?1";
    connect(folder.path())
        .execute(pretend, [MAX_KEYS - 1])
        .unwrap();

    assert_eq!(status("ann", "last"), KeyStatus::Claimed);
    assert_eq!(status("ann", "one more"), KeyStatus::TooManyKeys);
    assert_eq!(status("ann", "first"), KeyStatus::Running);
    assert_eq!(status("bob", "first"), KeyStatus::Claimed);
    expire_keys(folder.path());
    assert_eq!(status("ann", "one more"), KeyStatus::Claimed);
}

#[test]
fn the_file_shrinks_when_its_contents_expire() {
    let folder = tempfile::tempdir().unwrap();
    let store = open_folder(folder.path()).unwrap();
    block_on(complete(&*store, &key("ann", "key"), 12 * MIB));
    prune(&*store);
    assert!(size_on_disk(folder.path()) > 12 * MIB);

    expire_keys(folder.path());
    prune(&*store);
    assert!(
        size_on_disk(folder.path()) < 2 * MIB,
        "{}",
        size_on_disk(folder.path())
    );
}

#[test]
fn a_database_of_schema_1_keeps_its_log_and_its_keys_and_can_shrink() {
    let folder = tempfile::tempdir().unwrap();
    let old = connect(folder.path());
    old.execute_batch("PRAGMA journal_mode = WAL; PRAGMA user_version = 1")
        .unwrap();
    old.execute_batch(include_str!("schema-1.sql")).unwrap();
    let actions = ["grant", "call", "dropped", "approve", "call", "disable"];
    for (index, action) in actions.iter().enumerate() {
        let log = "INSERT INTO log (position, time, action, principal, tool) VALUES (?1, ?2, ?3, 'ann', 'tool')";
        old.execute(log, params![100 * (index + 1), now_ms(), action])
            .unwrap();
    }
    let outcome = Ok::<_, CallError>(Output::from(json!("x".repeat(10 * MIB as usize))));
    let old_key = key("ann", "old");
    old.execute(
        "INSERT INTO idempotency VALUES ('ann', 'old', ?1, ?2, 0, ?3)",
        params![
            old_key.fingerprint.without_folders.as_bytes(),
            now_ms(),
            serde_json::to_string(&outcome).unwrap()
        ],
    )
    .unwrap();
    drop(old);

    let store = open_folder(folder.path()).unwrap();
    block_on(store.check_integrity()).unwrap();
    disable(&store);
    let log = block_on(whole_log(&*store));
    assert_eq!(
        json!(Vec::from_iter(log[..6].iter().map(|entry| entry.action))),
        json!(actions)
    );
    assert_eq!((log[5].position, log.len()), (600, 7));
    assert!(
        block_on(claim(&*store, &old_key)) == KeyStatus::Completed(StoredOutcome::of(&outcome))
    );

    // The old outcome counts towards its principal's room.
    block_on(complete(&*store, &key("ann", "new"), 7 * MIB));
    assert_eq!(
        block_on(claim(&*store, &old_key)),
        KeyStatus::OutcomeDropped
    );

    expire_keys(folder.path());
    prune(&*store);
    assert!(
        size_on_disk(folder.path()) < 2 * MIB,
        "{}",
        size_on_disk(folder.path())
    );
}
