//! What any [`Store`] must do. The tests use nothing but the interface, so `suite!` runs them all on
//! each kind of database.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::approvals::MAX_WAITING;
use super::idempotency::MAX_OUTCOME_BYTES;
use super::*;
use crate::base::digest::Digest;
use crate::base::error::ErrorKind;
use crate::base::units::{KIB, Size, Span};
use crate::model::Output;
use crate::model::{Action, CallRecord, Change, ErrorCode, NameKind, Owner};

/// An empty database. Each store opened on it stands for another process.
trait TestDatabase: Sync {
    fn open(&self) -> Arc<dyn Store>;
}

impl TestDatabase for tempfile::TempDir {
    fn open(&self) -> Arc<dyn Store> {
        open(self.path()).unwrap()
    }
}

/// Makes a module that runs each test on a database of its own, with no Tokio runtime.
macro_rules! suite {
    ($module:ident, $database:expr) => {
        suite!($module, $database, [
            settings_are_replaced_only_at_the_revision_that_was_read,
            concurrent_updates_are_all_kept,
            a_refused_update_changes_and_logs_nothing,
            settings_that_could_not_be_read_back_are_refused,
            the_first_to_claim_a_name_keeps_it,
            file_digests_are_added_and_removed,
            an_answer_is_spent_once,
            an_expired_approval_cannot_be_answered,
            each_principal_has_its_own_room_for_approvals,
            one_of_many_claims_of_a_key_wins,
            a_completed_key_gives_its_outcome_to_the_same_call_only,
            a_released_key_is_free,
            a_lease_expires_unless_it_is_renewed,
            statistics_add_up_across_processes,
            the_log_is_filtered_and_paged,
            the_log_is_trimmed_and_its_positions_go_on,
                calls_and_changes_are_read_as_one_log,
                no_flood_of_calls_removes_a_change,
                a_principal_that_fills_its_room_is_refused_and_erases_nothing,
                changes_expire_by_their_own_age,
                repeating_a_change_keeps_the_revision,
                the_oldest_outcomes_are_dropped_and_their_keys_stay,
            a_store_can_be_waited_for_inside_a_runtime,
        ]);
    };
    ($module:ident, $database:expr, [$($test:ident,)*]) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::block_on(super::$test(&$database));
            })*
        }
    };
}

suite!(sqlite, tempfile::tempdir().unwrap());

const MINUTE: Duration = Duration::from_secs(60);

fn disable(settings: &mut Settings, tool: &str) {
    let off = Change {
        value: false,
        by_operator: true,
    };
    settings.tools.insert(tool.parse().unwrap(), off);
}

fn change_entry(action: Action) -> LogEntry {
    LogEntry::change(action, &Principal::operator(), "tool", None)
}

/// The record of a successful call by the operator.
pub(super) fn call_record(tool: &str, id: &str) -> CallRecord {
    CallRecord {
        finished: SystemTime::now(),
        id: id.to_owned(),
        principal: Principal::operator(),
        tool: Ok(tool.parse().unwrap()),
        version: None,
        digest: None,
        duration: Duration::from_millis(2),
        error: None,
        detail: None,
    }
}

pub(super) async fn record(store: &dyn Store, calls: Vec<CallRecord>, policy: LogPolicy) {
    let mut batch = CallBatch::default();
    for call in &calls {
        call.count(&mut batch.tallies);
    }
    batch.calls = calls;
    store.record_calls(batch, policy).await.unwrap();
}

fn everything() -> LogFilter {
    LogFilter {
        limit: usize::MAX,
        ..LogFilter::default()
    }
}

pub(super) async fn whole_log(store: &dyn Store) -> Vec<LogEntry> {
    store
        .log(&everything(), LogPolicy::default())
        .await
        .unwrap()
}

async fn logged_actions(store: &dyn Store) -> Vec<Action> {
    whole_log(store)
        .await
        .iter()
        .map(|entry| entry.action)
        .collect()
}

fn approval(id: &str, principal: &str, lifetime: Duration) -> Approval {
    let now = Timestamp::now();
    Approval {
        id: id.to_owned(),
        principal: principal.to_owned(),
        tool: "tool".to_owned(),
        arguments: json!({ "path": "note" }),
        digest: None,
        requested_at: now,
        expires_at: now + lifetime,
    }
}

fn fingerprint(call: &str) -> Fingerprint {
    Fingerprint {
        current: Digest::of(call),
        without_folders: Digest::of(format!("{call}, in any folder")),
    }
}

/// Takes the steps of a call that needs approval and gets its turn at once.
async fn request(store: &dyn Store, call: &str, approval: &Approval) -> ApprovalStatus {
    loop {
        let status = store.check_or_request_approval(fingerprint(call), approval.clone());
        let status = status.await.unwrap();
        if status != ApprovalStatus::Approved
            || store.spend_approval(fingerprint(call)).await.unwrap()
        {
            return status;
        }
    }
}

pub(super) fn key(principal: &str, key: &str) -> IdempotencyKey {
    IdempotencyKey {
        principal: principal.to_owned(),
        key: key.to_owned(),
        fingerprint: fingerprint("call"),
    }
}

pub(super) async fn claim(store: &dyn Store, key: &IdempotencyKey) -> KeyStatus {
    store.claim_key(key, MINUTE).await.unwrap()
}

/// Runs `work` on eight threads at once, each with its number and a store of its own.
fn in_parallel<T: Send>(
    database: &impl TestDatabase,
    work: impl AsyncFn(usize, Arc<dyn Store>) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let start = |number| scope.spawn(move || block_on(work(number, database.open())));
        let threads: Vec<_> = (0..8).map(start).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

async fn settings_are_replaced_only_at_the_revision_that_was_read(database: &impl TestDatabase) {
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

async fn concurrent_updates_are_all_kept(database: &impl TestDatabase) {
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

async fn a_refused_update_changes_and_logs_nothing(database: &impl TestDatabase) {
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

async fn settings_that_could_not_be_read_back_are_refused(database: &impl TestDatabase) {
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

async fn the_first_to_claim_a_name_keeps_it(database: &impl TestDatabase) {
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

async fn file_digests_are_added_and_removed(database: &impl TestDatabase) {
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

async fn an_answer_is_spent_once(database: &impl TestDatabase) {
    let store = database.open();
    let operator = Principal::operator();
    for (verdict, answer) in [
        (Verdict::Approve, ApprovalStatus::Approved),
        (Verdict::Deny, ApprovalStatus::Denied),
    ] {
        let call = format!("{verdict:?}");
        let first = approval(&format!("first {call}"), "ann", MINUTE);
        let repeat = approval(&format!("repeat {call}"), "ann", MINUTE);
        let waiting = ApprovalStatus::Waiting(Box::new(first.clone()));
        assert_eq!(request(&*store, &call, &first).await, waiting);
        assert_eq!(request(&*store, &call, &repeat).await, waiting);
        assert!(store.waiting_approvals().await.unwrap().contains(&first));

        let answered = store.answer_approval(&first.id, verdict, &operator, LogPolicy::default());
        assert_eq!(answered.await.unwrap(), first);
        assert!(!store.waiting_approvals().await.unwrap().contains(&first));
        let again = store.answer_approval(&first.id, verdict, &operator, LogPolicy::default());
        assert_eq!(again.await.unwrap_err().kind(), ErrorKind::NotFound);

        let statuses = in_parallel(database, async |_, store| {
            request(&*store, &call, &repeat).await
        });
        assert_eq!(
            statuses.iter().filter(|status| **status == answer).count(),
            1
        );
    }
    assert_eq!(
        logged_actions(&*store).await,
        [Action::Approve, Action::Deny]
    );
}

async fn an_expired_approval_cannot_be_answered(database: &impl TestDatabase) {
    let store = database.open();
    request(&*store, "call", &approval("old", "ann", Duration::ZERO)).await;
    assert_eq!(store.waiting_approvals().await.unwrap(), []);
    let operator = Principal::operator();
    let answered = store.answer_approval("old", Verdict::Approve, &operator, LogPolicy::default());
    assert_eq!(answered.await.unwrap_err().kind(), ErrorKind::NotFound);

    let new = approval("new", "ann", MINUTE);
    assert_eq!(
        request(&*store, "call", &new).await,
        ApprovalStatus::Waiting(Box::new(new))
    );
}

async fn each_principal_has_its_own_room_for_approvals(database: &impl TestDatabase) {
    let store = database.open();
    let is_refused = async |id: &str, principal: &str| {
        let status = request(&*store, id, &approval(id, principal, MINUTE)).await;
        status == ApprovalStatus::TooManyWaiting
    };
    for number in 0..MAX_WAITING {
        assert!(!is_refused(&number.to_string(), "ann").await);
    }
    assert!(is_refused("one more", "ann").await);
    assert!(!is_refused("the first", "bob").await);
}

async fn one_of_many_claims_of_a_key_wins(database: &impl TestDatabase) {
    let statuses = in_parallel(database, async |_, store| {
        claim(&*store, &key("ann", "key")).await
    });
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    assert_eq!(
        (count(KeyStatus::Claimed), count(KeyStatus::Running)),
        (1, 7)
    );
}

async fn a_completed_key_gives_its_outcome_to_the_same_call_only(database: &impl TestDatabase) {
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

async fn a_released_key_is_free(database: &impl TestDatabase) {
    let store = database.open();
    let key = key("ann", "key");
    claim(&*store, &key).await;
    store.release_key(&key).await.unwrap();
    assert_eq!(claim(&*store, &key).await, KeyStatus::Claimed);
}

async fn a_lease_expires_unless_it_is_renewed(database: &impl TestDatabase) {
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

async fn statistics_add_up_across_processes(database: &impl TestDatabase) {
    in_parallel(database, async |_, store| {
        let failed = CallRecord {
            error: Some(ErrorCode::Timeout),
            ..call_record("a", "2")
        };
        let calls = vec![call_record("a", "1"), failed, call_record("b", "3")];
        record(&*store, calls, LogPolicy::default()).await;
    });
    let store = database.open();
    let all = store.tallies(None).await.unwrap().by_tool();
    assert_eq!((all["a"].call_count, all["a"].error_count), (16, 8));
    assert_eq!((all["b"].call_count, all["b"].total_duration_ms), (8, 16.0));
    let only_b = store.tallies(Some("b")).await.unwrap().by_tool();
    assert_eq!((only_b.len(), &only_b["b"]), (1, &all["b"]));
}

async fn the_log_is_filtered_and_paged(database: &impl TestDatabase) {
    let store = database.open();
    let an_hour_ago = SystemTime::now() - 60 * MINUTE;
    let calls = vec![
        CallRecord {
            finished: an_hour_ago,
            ..call_record("a", "old")
        },
        CallRecord {
            principal: Principal::new("ann", ["any"]),
            ..call_record("b", "ann's")
        },
        CallRecord {
            error: Some(ErrorCode::Timeout),
            ..call_record("a", "failed")
        },
    ];
    record(&*store, calls, LogPolicy::default()).await;
    let first = whole_log(&*store).await[0].position;
    let a_minute_ago = Timestamp::now() - MINUTE;

    let ids = async |narrow: &dyn Fn(&mut LogFilter)| {
        let mut filter = everything();
        narrow(&mut filter);
        let entries = store.log(&filter, LogPolicy::default()).await.unwrap();
        Vec::from_iter(entries.into_iter().filter_map(|entry| entry.call_id))
    };
    assert_eq!(ids(&|f| f.tool = Some("a".into())).await, ["old", "failed"]);
    assert_eq!(ids(&|f| f.principal = Some("ann".into())).await, ["ann's"]);
    assert_eq!(
        ids(&|f| f.outcome = Some("ok".into())).await,
        ["old", "ann's"]
    );
    assert_eq!(ids(&|f| f.outcome = Some("error".into())).await, ["failed"]);
    assert_eq!(
        ids(&|f| f.outcome = Some("timeout".into())).await,
        ["failed"]
    );
    assert_eq!(
        ids(&|f| f.since = Some(a_minute_ago)).await,
        ["ann's", "failed"]
    );
    assert_eq!(ids(&|f| f.until = Some(a_minute_ago)).await, ["old"]);
    assert_eq!(ids(&|f| f.limit = 2).await, ["ann's", "failed"]);
    let next_page = |filter: &mut LogFilter| {
        filter.after = Some(first);
        filter.limit = 1;
    };
    assert_eq!(ids(&next_page).await, ["ann's"]);
}

async fn the_log_is_trimmed_and_its_positions_go_on(database: &impl TestDatabase) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(4 * KIB),
        ..LogPolicy::default()
    };
    let old_call = |id: u32| CallRecord {
        finished: SystemTime::now() - 2 * MINUTE,
        ..call_record("tool", &id.to_string())
    };
    record(&*store, (0..100).map(old_call).collect(), small).await;
    let kept = whole_log(&*store).await;
    let newest = kept.last().unwrap();
    assert!((25..50).contains(&kept.len()), "{}", kept.len());
    assert_eq!(newest.call_id.as_deref(), Some("99"));

    let brief = LogPolicy {
        max_age: Span(MINUTE),
        ..LogPolicy::default()
    };
    assert_eq!(store.log(&everything(), brief).await.unwrap(), []);
    store.prune(brief).await.unwrap();
    assert_eq!(whole_log(&*store).await, []);

    record(&*store, vec![call_record("tool", "next")], brief).await;
    assert!(whole_log(&*store).await[0].position > newest.position);
}

/// The synchronous methods of `Host` do this when an embedder calls them from asynchronous code.
async fn a_store_can_be_waited_for_inside_a_runtime(database: &impl TestDatabase) {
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

/// Disables `tool` as the principal `by`.
pub(super) async fn disable_as(
    store: &Arc<dyn Store>,
    by: &Principal,
    policy: LogPolicy,
) -> Result<(), Error> {
    let entry = LogEntry::change(Action::Disable, by, "tool", None);
    let updated = store.update_settings(Some(&entry), policy, |settings| {
        disable(settings, "tool");
        Ok(())
    });
    updated.await
}

async fn calls_and_changes_are_read_as_one_log(database: &impl TestDatabase) {
    let store = database.open();
    let policy = LogPolicy::default();
    for by in [Principal::operator(), Principal::new("ann", ["any"])] {
        disable_as(&store, &by, policy).await.unwrap();
        record(&*store, vec![call_record("tool", "1")], policy).await;
    }
    let all = whole_log(&*store).await;
    assert_eq!(
        logged_actions(&*store).await,
        [Action::Disable, Action::Call].repeat(2)
    );

    let read = async |narrow: &dyn Fn(&mut LogFilter)| {
        let mut filter = everything();
        narrow(&mut filter);
        store.log(&filter, policy).await.unwrap()
    };
    assert_eq!(read(&|f| f.limit = 3).await, all[1..]);
    assert_eq!(read(&|f| f.principal = Some("ann".into())).await, all[2..3]);
    assert_eq!(
        read(&|f| f.outcome = Some("ok".into())).await,
        [all[1].clone(), all[3].clone()]
    );
    for pair in all.windows(2) {
        let next = |filter: &mut LogFilter| {
            filter.after = Some(pair[0].position);
            filter.limit = 1;
        };
        assert_eq!(read(&next).await, pair[1..]);
    }
}

async fn no_flood_of_calls_removes_a_change(database: &impl TestDatabase) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(4 * KIB),
        ..LogPolicy::default()
    };
    disable_as(&store, &Principal::operator(), small)
        .await
        .unwrap();
    record(
        &*store,
        (0..1000).map(|_| call_record("tool", "1")).collect(),
        small,
    )
    .await;
    store.prune(small).await.unwrap();
    let actions = logged_actions(&*store).await;
    assert!(actions.len() < 50, "{}", actions.len());
    assert_eq!(actions[0], Action::Disable);
}

async fn a_principal_that_fills_its_room_is_refused_and_erases_nothing(
    database: &impl TestDatabase,
) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(KIB),
        changes_max_size: Size(KIB),
        ..LogPolicy::default()
    };
    let operator = Principal::operator();
    let ann = Principal::new("ann", ["any"]);
    let mut accepted = 0;
    for _ in 0..30 {
        disable_as(&store, &operator, small).await.unwrap();
        match disable_as(&store, &ann, small).await {
            Ok(()) => accepted += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Refused),
        }
    }
    assert!((8..13).contains(&accepted), "{accepted}");

    let waiting = approval("id", "bob", MINUTE);
    request(&*store, "call", &waiting).await;
    let refusal = store
        .answer_approval("id", Verdict::Approve, &ann, small)
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("`log.changes_max_size`"),
        "{refusal}"
    );
    assert_eq!(store.waiting_approvals().await.unwrap(), [waiting]);

    disable_as(&store, &Principal::new("bob", ["any"]), small)
        .await
        .unwrap();
    store.prune(small).await.unwrap();
    assert_eq!(whole_log(&*store).await.len(), 30 + accepted + 1);
}

async fn changes_expire_by_their_own_age(database: &impl TestDatabase) {
    let store = database.open();
    let operator = Principal::operator();
    let keeping = |calls, changes| LogPolicy {
        max_age: Span(calls),
        changes_max_age: Span(changes),
        ..LogPolicy::default()
    };
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    let first = whole_log(&*store).await;
    // Times are kept to the millisecond.
    thread::sleep(Duration::from_millis(2));

    for policy in [
        keeping(Duration::ZERO, MINUTE),
        keeping(MINUTE, Duration::ZERO),
    ] {
        store.prune(policy).await.unwrap();
        assert_eq!(store.log(&everything(), policy).await.unwrap(), first);
    }
    store
        .prune(keeping(Duration::ZERO, Duration::ZERO))
        .await
        .unwrap();
    assert_eq!(whole_log(&*store).await, []);
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    assert!(whole_log(&*store).await[0].position > first[0].position);
}

async fn repeating_a_change_keeps_the_revision(database: &impl TestDatabase) {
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

/// Claims `key`, and completes it with a text of `len` bytes.
pub(super) async fn complete(store: &dyn Store, key: &IdempotencyKey, len: u64) {
    assert_eq!(claim(store, key).await, KeyStatus::Claimed);
    let output = Output::from(json!("x".repeat(len as usize)));
    store
        .complete_key(key, StoredOutcome::of(&Ok(output)))
        .await
        .unwrap();
}

async fn the_oldest_outcomes_are_dropped_and_their_keys_stay(database: &impl TestDatabase) {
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
