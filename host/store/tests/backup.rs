//! Backups, through a SQLite store and back.

use super::*;
use crate::model::KeySpace;

fn backup_of(store: &dyn Store, folder: &Path) -> Backup {
    let file = folder.join("backup");
    let backup = block_on(store.export(Backup::create(folder).unwrap())).unwrap();
    backup.save_as(&file).unwrap();
    Backup::open(&file).unwrap()
}

pub(super) async fn a_restored_store_has_all_but_the_answers_to_approvals(
    database: &impl TestDatabase,
) {
    let (store, policy, operator) = (database.open(), LogPolicy::default(), Principal::operator());
    let space = KeySpace {
        plugin: "plugin".parse().unwrap(),
        manifest: "plugin.yaml".to_owned(),
        principal: "ann".to_owned(),
        quota: Size(KIB),
    };
    let bucket = Bucket {
        space,
        name: "a\0".to_owned(),
    };
    let count_up = |key: &str| ValueChange::Increment {
        key: key.to_owned(),
        delta: 1,
    };
    let waiting = approval("waiting", "ann", MINUTE);
    disable_as(&store, &operator, policy).await.unwrap();
    record(
        &*store,
        (0..2500)
            .map(|n| call_record("tool", &n.to_string()))
            .collect(),
        policy,
    )
    .await;
    store.change_values(&bucket, count_up("k\0")).await.unwrap();
    complete(&*store, &key("ann", "k\0"), MAX_OUTCOME_BYTES / 2).await;
    request(&*store, "waiting", &waiting).await;
    request(&*store, "answered", &approval("answered", "ann", MINUTE)).await;
    store
        .answer_approval("answered", Verdict::Approve, &operator, policy)
        .await
        .unwrap();
    let before = (
        store.settings().await.unwrap(),
        whole_log(&*store).await,
        store.tallies(None).await.unwrap(),
    );

    let folder = tempfile::tempdir().unwrap();
    let between = folder.open();
    between
        .import(backup_of(&*store, folder.path()))
        .await
        .unwrap();
    record(&*store, vec![call_record("later", "1")], policy).await;
    store.change_values(&bucket, count_up("k\0")).await.unwrap();
    store
        .import(backup_of(&*between, folder.path()))
        .await
        .unwrap();

    assert_eq!(store.settings().await.unwrap().settings, before.0.settings);
    assert_ne!(store.revision().await.unwrap(), before.0.revision);
    assert_eq!(whole_log(&*store).await, before.1);
    assert_eq!(store.tallies(None).await.unwrap().0, before.2.0);
    assert_eq!(store.waiting_approvals().await.unwrap(), [waiting]);
    assert!(!store.spend_approval(fingerprint("answered")).await.unwrap());
    assert!(matches!(
        claim(&*store, &key("ann", "k\0")).await,
        KeyStatus::Completed(_)
    ));

    // It goes on from there.
    assert_eq!(
        store.change_values(&bucket, count_up("k\0")).await.unwrap(),
        ChangeOutcome::Counted(2)
    );
    store.change_values(&bucket, count_up("new")).await.unwrap();
    assert_eq!(store.keys(&bucket, 0).await.unwrap().keys, ["k\0", "new"]);
    complete(&*store, &key("ann", "next"), MAX_OUTCOME_BYTES / 2).await;
    assert_eq!(
        claim(&*store, &key("ann", "k\0")).await,
        KeyStatus::OutcomeDropped
    );
    record(&*store, vec![call_record("tool", "last\0")], policy).await;
    assert!(
        whole_log(&*store)
            .await
            .last()
            .unwrap()
            .call_id
            .as_ref()
            .unwrap()
            .starts_with("last")
    );
}

pub(super) async fn a_backup_is_of_one_moment_while_others_write(database: &impl TestDatabase) {
    in_parallel(database, async |number, store| {
        let folder = tempfile::tempdir().unwrap();
        for _ in 0..if number == 0 { 3 } else { 30 } {
            if number > 0 {
                record(
                    &*store,
                    vec![call_record("tool", "1")],
                    LogPolicy::default(),
                )
                .await;
                continue;
            }
            let copy = folder.open();
            copy.import(backup_of(&*store, folder.path()))
                .await
                .unwrap();
            let counted: u64 = copy
                .tallies(None)
                .await
                .unwrap()
                .0
                .values()
                .map(|tally| tally.calls)
                .sum();
            assert_eq!(counted, whole_log(&*copy).await.len() as u64);
        }
    });
}
