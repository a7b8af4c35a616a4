//! Plugins' keys and values.

use super::*;
use crate::model::KeySpace;
use crate::store::key_values::KEYS_PER_PAGE;

fn bucket_of(plugin: &str, manifest: &str, quota: u64) -> Bucket {
    Bucket {
        space: KeySpace {
            plugin: plugin.parse().unwrap(),
            manifest: manifest.to_owned(),
            principal: String::new(),
            quota: Size(quota),
        },
        name: String::new(),
    }
}

fn bucket(quota: u64) -> Bucket {
    bucket_of("notes", "notes.yaml", quota)
}

fn write<const N: usize>(entries: [(&str, Option<&str>); N]) -> ValueChange {
    let owned = entries.map(|(key, value)| (key.to_owned(), value.map(Vec::from)));
    ValueChange::Write(owned.into())
}

fn increment(key: &str, delta: i64) -> ValueChange {
    let key = key.to_owned();
    ValueChange::Increment { key, delta }
}

pub(super) async fn keys_are_apart_by_plugin_manifest_and_bucket(database: &impl TestDatabase) {
    let store = database.open();
    let own = bucket(KIB);
    store
        .change_values(&own, write([("a", Some(""))]))
        .await
        .unwrap();
    assert_eq!(store.value(&own, "a").await.unwrap(), Some(Vec::new()));

    let other_bucket = Bucket {
        name: "other".to_owned(),
        ..bucket(KIB)
    };
    for other in [
        bucket_of("other", "notes.yaml", KIB),
        bucket_of("notes", "other.yaml", KIB),
        other_bucket,
    ] {
        assert_eq!(store.value(&other, "a").await.unwrap(), None);
        assert!(store.keys(&other, 0).await.unwrap().keys.is_empty());
    }
}

pub(super) async fn concurrent_increments_are_all_counted(database: &impl TestDatabase) {
    thread::scope(|scope| {
        for store in [database.open(), database.open()] {
            scope.spawn(move || {
                for _ in 0..100 {
                    block_on(store.change_values(&bucket(KIB), increment("n", 1))).unwrap();
                }
            });
        }
    });
    let total = database.open().value(&bucket(KIB), "n").await.unwrap();
    assert_eq!(total.as_deref(), Some(&b"200"[..]));
}

pub(super) async fn a_change_that_cannot_apply_changes_nothing(database: &impl TestDatabase) {
    let store = database.open();
    let swap = |expected: Option<&str>, value: &str| ValueChange::Swap {
        key: "a".to_owned(),
        expected: expected.map(Vec::from),
        value: value.into(),
    };
    let large = "x".repeat(KIB as usize);
    for (change, outcome, after) in [
        (swap(None, "text"), ChangeOutcome::Written, "text"),
        (swap(None, "other"), ChangeOutcome::Conflict, "text"),
        (increment("a", 1), ChangeOutcome::NotCountable, "text"),
        (swap(Some("text"), "5"), ChangeOutcome::Written, "5"),
        (increment("a", -7), ChangeOutcome::Counted(-2), "-2"),
        (increment("a", i64::MIN), ChangeOutcome::NotCountable, "-2"),
        (
            write([("a", None), ("b", Some(&large))]),
            ChangeOutcome::OverQuota,
            "-2",
        ),
    ] {
        assert_eq!(
            store.change_values(&bucket(KIB), change).await.unwrap(),
            outcome
        );
        assert_eq!(
            store.value(&bucket(KIB), "a").await.unwrap(),
            Some(after.into())
        );
    }
}

pub(super) async fn room_comes_back_even_under_a_lowered_quota(database: &impl TestDatabase) {
    let store = database.open();
    // Each of these entries costs 64 bytes beside its key and its value.
    for (quota, change, outcome) in [
        (
            140,
            write([("a", Some("12345")), ("b", Some("12345"))]),
            ChangeOutcome::Written,
        ),
        (
            140,
            write([("a", Some("123456"))]),
            ChangeOutcome::OverQuota,
        ),
        (70, write([("a", Some("1234"))]), ChangeOutcome::Written),
        (
            70,
            write([("a", None), ("b", None)]),
            ChangeOutcome::Written,
        ),
        (70, write([("c", Some("12345"))]), ChangeOutcome::Written),
    ] {
        assert_eq!(
            store.change_values(&bucket(quota), change).await.unwrap(),
            outcome
        );
    }
}

pub(super) async fn a_listing_misses_no_key_while_others_are_deleted(database: &impl TestDatabase) {
    let (store, bucket) = (database.open(), bucket(KIB * KIB));
    let all: Vec<String> = (0..KEYS_PER_PAGE + 5).map(|n| format!("{n:05}")).collect();
    let writes = all
        .iter()
        .map(|key| (key.clone(), Some(Vec::new())))
        .collect();
    store
        .change_values(&bucket, ValueChange::Write(writes))
        .await
        .unwrap();

    let first = store.keys(&bucket, 0).await.unwrap();
    let deletions = first.keys.iter().map(|key| (key.clone(), None)).collect();
    store
        .change_values(&bucket, ValueChange::Write(deletions))
        .await
        .unwrap();
    let second = store.keys(&bucket, first.cursor.unwrap()).await.unwrap();
    assert_eq!(second.cursor, None);
    assert_eq!([first.keys, second.keys].concat(), all);
}
