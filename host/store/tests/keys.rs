//! Idempotency keys, their leases and their outcomes.

use super::*;

pub(super) async fn one_of_many_claims_of_a_key_wins(database: &impl TestDatabase) {
    let statuses = in_parallel(database, async |_, store| {
        claim(&*store, &key("ann", "key")).await
    });
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    assert_eq!(
        (count(KeyStatus::Claimed), count(KeyStatus::Running)),
        (1, 7)
    );
}

pub(super) async fn a_completed_key_gives_its_outcome_to_the_same_call_only(
    database: &impl TestDatabase,
) {
    let store = database.open();
    for (name, outcome) in [
        ("success", Ok(Output::from(json!({ "sum": 5 })))),
        ("failure", Err(ErrorCode::Timeout.because("too slow"))),
    ] {
        let own = key("ann", name);
        claim(&*store, &own).await;
        let outcome = StoredOutcome::of(&outcome);
        store.complete_key(&own, outcome.clone()).await.unwrap();
        assert_eq!(claim(&*store, &own).await, KeyStatus::Completed(outcome));

        let other_call = IdempotencyKey {
            fingerprint: fingerprint("another call"),
            ..own
        };
        assert_eq!(
            claim(&*store, &other_call).await,
            KeyStatus::UsedForAnotherCall
        );
        assert_eq!(claim(&*store, &key("bob", name)).await, KeyStatus::Claimed);
    }
}

pub(super) async fn a_released_key_is_free(database: &impl TestDatabase) {
    let store = database.open();
    let key = key("ann", "key");
    claim(&*store, &key).await;
    store.release_key(&key).await.unwrap();
    assert_eq!(claim(&*store, &key).await, KeyStatus::Claimed);
}

pub(super) async fn a_lease_expires_unless_it_is_renewed(database: &impl TestDatabase) {
    let store = database.open();
    let renewed = key("ann", "renewed");
    let abandoned = key("ann", "abandoned");
    store.claim_key(&renewed, Duration::ZERO).await.unwrap();
    store.claim_key(&abandoned, Duration::ZERO).await.unwrap();
    store.renew_key(&renewed, MINUTE).await.unwrap();

    // Leases are kept to the millisecond.
    thread::sleep(Duration::from_millis(2));
    assert_eq!(claim(&*store, &abandoned).await, KeyStatus::LeaseExpired);
    assert_eq!(claim(&*store, &renewed).await, KeyStatus::Running);
}

pub(super) async fn the_oldest_outcomes_are_dropped_and_their_keys_stay(
    database: &impl TestDatabase,
) {
    let store = database.open();
    let is_kept = async |key| match claim(&*store, &key).await {
        KeyStatus::Completed(_) => true,
        KeyStatus::OutcomeDropped => false,
        other => panic!("{other:?}"),
    };
    complete(&*store, &key("bob", "small"), 1).await;
    for name in ["first", "second", "third"] {
        complete(&*store, &key("ann", name), MAX_OUTCOME_BYTES / 3).await;
    }
    complete(&*store, &key("ann", "too large"), MAX_OUTCOME_BYTES).await;

    assert!(!is_kept(key("ann", "first")).await);
    assert!(is_kept(key("ann", "second")).await);
    assert!(is_kept(key("ann", "third")).await);
    assert!(!is_kept(key("ann", "too large")).await);
    assert!(is_kept(key("bob", "small")).await);
}
