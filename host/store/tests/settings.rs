//! Settings, names and digests.

use super::*;

pub(super) async fn settings_are_replaced_only_at_the_revision_that_was_read(
    database: &impl TestDatabase,
) {
    let store = database.open();
    let mut first = store.settings().await.unwrap();
    let mut second = store.settings().await.unwrap();
    let original = first.revision;
    assert_eq!(first.settings, Settings::default());
    disable(&mut first.settings, "first");
    disable(&mut second.settings, "second");
    let expected = first.settings.clone();

    let replaced = store.replace_settings(
        first,
        Some(change_entry(Action::Disable)),
        LogPolicy::default(),
    );
    assert_eq!(replaced.await.unwrap(), Replacement::Done);
    let replaced = store.replace_settings(
        second,
        Some(change_entry(Action::Reset)),
        LogPolicy::default(),
    );
    assert_eq!(replaced.await.unwrap(), Replacement::Conflict);

    let other = database.open();
    assert_ne!(other.revision().await.unwrap(), original);
    assert_eq!(other.settings().await.unwrap().settings, expected);
    assert_eq!(logged_actions(&*other).await, [Action::Disable]);
}

pub(super) async fn concurrent_updates_are_all_kept(database: &impl TestDatabase) {
    in_parallel(database, async |number, store| {
        let entry = change_entry(Action::Disable);
        let updated = store.update_settings(Some(&entry), LogPolicy::default(), |settings| {
            disable(settings, &format!("tool{number}"));
            Ok(())
        });
        updated.await.unwrap();
    });
    let store = database.open();
    assert_eq!(store.settings().await.unwrap().settings.tools.len(), 8);
    assert_eq!(logged_actions(&*store).await, [Action::Disable; 8]);
}

pub(super) async fn a_refused_update_changes_and_logs_nothing(database: &impl TestDatabase) {
    let store = database.open();
    let entry = change_entry(Action::Disable);
    let updated = store.update_settings(Some(&entry), LogPolicy::default(), |settings| {
        disable(settings, "tool");
        Err(ErrorKind::Refused.because("no"))
    });
    assert_eq!(updated.await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(
        store.settings().await.unwrap().settings,
        Settings::default()
    );
    assert_eq!(whole_log(&*store).await, []);
}

pub(super) async fn settings_that_could_not_be_read_back_are_refused(database: &impl TestDatabase) {
    let store = database.open();
    let too_deep = Change {
        value: (0..200).fold(Value::Null, |inner, _| json!([inner])),
        by_operator: true,
    };
    let updated = store.update_settings(None, LogPolicy::default(), |settings| {
        let config = &mut settings.plugin_mut(&"plugin".parse().unwrap()).config;
        config.insert("key".to_owned(), too_deep.clone());
        Ok(())
    });
    assert_eq!(updated.await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(
        store.settings().await.unwrap().settings,
        Settings::default()
    );
}

pub(super) async fn repeating_a_change_keeps_the_revision(database: &impl TestDatabase) {
    let store = database.open();
    let operator = Principal::operator();
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    let revision = store.revision().await.unwrap();
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    assert_eq!(store.revision().await.unwrap(), revision);
    assert_eq!(logged_actions(&*store).await, [Action::Disable; 2]);
}

pub(super) async fn the_first_to_claim_a_name_keeps_it(database: &impl TestDatabase) {
    let store = database.open();
    let owned_by = |manifest: &str| {
        let owner = Owner {
            manifest: manifest.to_owned(),
            since: Timestamp::from_second(1_000).unwrap(),
        };
        vec![((NameKind::Tool, "tool".parse().unwrap()), owner)]
    };
    let change = async |released, claimed| {
        store
            .change_owners(OwnerChanges { released, claimed })
            .await
            .unwrap();
        Vec::from_iter(store.owners().await.unwrap())
    };

    let original = store.revision().await.unwrap();
    assert_eq!(change(vec![], owned_by("a.yaml")).await, owned_by("a.yaml"));
    assert_ne!(store.revision().await.unwrap(), original);
    assert_eq!(change(vec![], owned_by("b.yaml")).await, owned_by("a.yaml"));
    assert_eq!(change(owned_by("b.yaml"), vec![]).await, owned_by("a.yaml"));
    assert_eq!(
        change(owned_by("a.yaml"), owned_by("b.yaml")).await,
        owned_by("b.yaml")
    );
}

pub(super) async fn file_digests_are_added_and_removed(database: &impl TestDatabase) {
    let store = database.open();
    let entry = |stamp: &str, content: &str| (stamp.to_owned(), Digest::of(content));
    let mut old = FileDigests::new();
    for new in [
        FileDigests::from([
            entry("kept", "1"),
            entry("changed", "2"),
            entry("gone", "3"),
        ]),
        FileDigests::from([entry("kept", "1"), entry("changed", "4"), entry("new", "5")]),
    ] {
        store
            .change_file_digests(FileDigestChanges::between(&old, &new))
            .await
            .unwrap();
        assert_eq!(store.file_digests().await.unwrap(), new);
        old = new;
    }
}

/// The synchronous methods of `Host` do this when an embedder calls them from asynchronous code.
pub(super) async fn a_store_can_be_waited_for_inside_a_runtime(database: &impl TestDatabase) {
    let store = database.open();
    let revision = store.revision().await.unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(async {
        // Tokio's own futures stop making progress after 128 steps without a yield.
        for _ in 0..500 {
            assert_eq!(block_on(store.revision()).unwrap(), revision);
        }
    });
}
