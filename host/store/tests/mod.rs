//! What any [`Store`] must do. The tests use nothing but the interface, so `suite!` runs them all on
//! each kind of database.

mod approvals;
mod backup;
mod key_values;
mod keys;
mod log;
mod settings;
mod tool_records;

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
use crate::model::{Action, CallRecord, Change, ErrorCode, NameKind, Output, Owner};

/// An empty database. Each store opened on it stands for another process.
trait TestDatabase: Sync {
    fn open(&self) -> Arc<dyn Store>;
}

impl TestDatabase for tempfile::TempDir {
    fn open(&self) -> Arc<dyn Store> {
        open_folder(self.path()).unwrap()
    }
}

#[cfg(feature = "postgres")]
impl TestDatabase for super::postgres::testing::TestSchema {
    fn open(&self) -> Arc<dyn Store> {
        self.open()
    }
}

/// Makes a module that runs each test on a database of its own, with no Tokio runtime.
macro_rules! suite {
    ($module:ident, $database:expr, #[$mark:meta]) => {
        suite!($module, $database, #[$mark], [
            settings::settings_are_replaced_only_at_the_revision_that_was_read,
            settings::concurrent_updates_are_all_kept,
            settings::a_refused_update_changes_and_logs_nothing,
            settings::settings_that_could_not_be_read_back_are_refused,
            settings::repeating_a_change_keeps_the_revision,
            settings::the_first_to_claim_a_name_keeps_it,
            settings::file_digests_are_added_and_removed,
            settings::a_store_can_be_waited_for_inside_a_runtime,
            approvals::an_answer_is_spent_once,
            approvals::an_expired_approval_cannot_be_answered,
            approvals::approvals_fill_their_room_at_their_parsed_size,
            approvals::each_principal_has_its_own_room_for_approvals,
            keys::one_of_many_claims_of_a_key_wins,
            keys::a_completed_key_gives_its_outcome_to_the_same_call_only,
            keys::a_released_key_is_free,
            keys::a_lease_expires_unless_it_is_renewed,
            keys::the_oldest_outcomes_are_dropped_and_their_keys_stay,
            key_values::keys_are_apart_by_plugin_manifest_and_bucket,
            key_values::concurrent_increments_are_all_counted,
            key_values::a_change_that_cannot_apply_changes_nothing,
            key_values::room_comes_back_even_under_a_lowered_quota,
            key_values::a_listing_misses_no_key_while_others_are_deleted,
            log::statistics_add_up_across_processes,
            log::the_log_is_filtered_and_paged,
            log::calls_are_summed_by_tool_and_step,
            log::errors_and_denials_are_picked_out,
            log::the_log_is_trimmed_and_its_positions_go_on,
            log::calls_and_changes_are_read_as_one_log,
            log::no_flood_of_calls_removes_a_change,
            log::a_principal_that_fills_its_room_is_refused_and_erases_nothing,
            log::changes_expire_by_their_own_age,
            tool_records::a_changed_list_is_held_back_until_it_is_accepted,
            tool_records::only_a_plugins_latest_records_are_kept,
            backup::a_restored_store_has_all_but_the_answers_to_approvals,
            backup::a_backup_is_of_one_moment_while_others_write,
        ]);
    };
    ($module:ident, $database:expr, #[$mark:meta], [$($file:ident::$test:ident,)*]) => {
        mod $module {
            $(#[test]
            #[$mark]
            fn $test() {
                super::block_on(super::$file::$test(&$database));
            })*
        }
    };
}

suite!(sqlite, tempfile::tempdir().unwrap(), #[cfg(test)]);
#[cfg(feature = "postgres")]
suite!(
    on_postgres,
    crate::store::postgres::testing::TestSchema::new(),
    #[ignore = "it needs a server: run tests/external/run test_replicas.py"]
);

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
    store.record_calls(Arc::new(batch), policy).await.unwrap();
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

/// Claims `key`, and completes it with a text of `len` bytes.
pub(super) async fn complete(store: &dyn Store, key: &IdempotencyKey, len: u64) {
    assert_eq!(claim(store, key).await, KeyStatus::Claimed);
    let output = Output::from(json!("x".repeat(len as usize)));
    store
        .complete_key(key, StoredOutcome::of(&Ok(output)))
        .await
        .unwrap();
}
