//! A call starts with the rights in force when it starts, however long it has waited.

use std::fs;
use std::path::PathBuf;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use toolbay::{Call, CallError, ErrorCode, GrantOptions, Host, Severity};

use super::budgets::{AN_HOUR_MS, Occupant};
use super::{assert_fails, folder, probe, refresh};
use crate::support::{Bay, call};

const ANN: &str = "principals: {ann: {roles: [writer]}}";

/// The serial plugin `p`, which may write in the folder that this gives.
async fn writable() -> (Bay, Host, PathBuf) {
    let bay = Bay::new();
    write_manifest(&bay, json!({}));
    let work = folder(&bay, "work");
    let host = bay.operator(ANN).host().await;
    host.grant("p", &GrantOptions::new().folder("data", &work))
        .unwrap();
    (bay, host, work)
}

fn write_manifest(bay: &Bay, mut manifest: Value) {
    manifest["capabilities"] = json!({ "folders": { "data": "write" } });
    manifest["roles"] = json!(["writer"]);
    probe(bay, "p", &["sleep", "write"], manifest);
}

async fn hold(host: &Host) -> Occupant {
    Occupant::of(host, Call::new("p_sleep", json!({ "ms": AN_HOUR_MS }))).await
}

/// Makes a call that has to wait, and gives the rest of it.
pub(super) fn enqueue(host: &Host, call: Call) -> BoxFuture<'_, Result<Value, CallError>> {
    let result = host.call(call);
    let mut waiting = async { result.await.outcome.map(|output| output.data) }.boxed();
    assert_eq!((&mut waiting).now_or_never(), None);
    waiting
}

fn write_note(host: &Host) -> Call {
    let arguments = json!({ "path": "note", "content": "written" });
    Call::new("p_write", arguments).principal(host.principal("ann").unwrap())
}

/// Queues a write behind a slow call, makes a change, and sees the write fail with this code and cause.
async fn assert_withdraws(change: impl FnOnce(&Bay, &Host), code: ErrorCode, cause: &str) {
    let (bay, host, work) = writable().await;
    let occupant = hold(&host).await;
    let waiting = enqueue(&host, write_note(&host));
    change(&bay, &host);
    refresh(&host).await;
    occupant.stop().await;
    assert_fails(waiting.await, code, cause);
    assert!(!work.join("note").exists());
}

#[tokio::test]
async fn a_waiting_write_does_not_outlast_a_narrower_grant() {
    let narrow = |_: &Bay, host: &Host| host.grant("p", &GrantOptions::new().read_only()).unwrap();
    assert_withdraws(narrow, ErrorCode::ToolExecutionFailed, "read").await;
}

#[tokio::test]
async fn a_waiting_call_does_not_outlast_its_manifest_its_role_or_its_principal() {
    let delete = |bay: &Bay, _: &Host| bay.remove("manifests/p.yaml");
    assert_withdraws(delete, ErrorCode::ToolNotFound, "p_write").await;
    let demote = |bay: &Bay, _: &Host| _ = bay.operator("principals: {ann: {}}");
    assert_withdraws(demote, ErrorCode::PermissionDenied, "may not call").await;
    let dismiss = |bay: &Bay, _: &Host| _ = bay.operator("{}");
    assert_withdraws(dismiss, ErrorCode::PermissionDenied, "no longer").await;
}

#[tokio::test]
async fn a_waiting_call_needs_the_approval_that_was_required_meanwhile() {
    let guard = |bay: &Bay, _: &Host| {
        bay.operator(&format!(
            "{ANN}\nplugins: {{p: {{requires_approval: true}}}}"
        ));
    };
    assert_withdraws(guard, ErrorCode::ApprovalRequired, "needs approval").await;
}

#[tokio::test]
async fn a_waiting_call_follows_an_update_and_a_moved_folder() {
    let (bay, host, work) = writable().await;
    let occupant = hold(&host).await;
    let waiting = enqueue(&host, write_note(&host));
    write_manifest(&bay, json!({ "version": "2.0.0" }));
    refresh(&host).await;
    let moved = folder(&bay, "moved");
    host.grant("p", &GrantOptions::new().folder("data", &moved))
        .unwrap();
    occupant.stop().await;

    waiting.await.unwrap();
    assert_eq!(fs::read_to_string(moved.join("note")).unwrap(), "written");
    assert!(!work.join("note").exists());
}

#[tokio::test]
async fn a_revocation_stops_running_calls_even_once_the_manifest_is_gone() {
    let (bay, host, work) = writable().await;
    let occupant = hold(&host).await;
    let waiting = enqueue(&host, write_note(&host));
    bay.remove("manifests/p.yaml");
    refresh(&host).await;

    bay.run(&["revoke", "p"]).exits(0);
    assert_fails(occupant.outcome().await, ErrorCode::Aborted, "was revoked");
    assert_fails(waiting.await, ErrorCode::ToolNotFound, "p_write");
    assert!(!work.join("note").exists());
}

#[tokio::test]
async fn a_new_grant_does_not_save_a_call_from_the_revocation_before_it() {
    let (_bay, host, work) = writable().await;
    let occupant = hold(&host).await;
    // This runtime has one thread, so the running call sees neither change until both are made.
    host.revoke("p").unwrap();
    host.grant("p", &GrantOptions::new().folder("data", work))
        .unwrap();
    assert_fails(occupant.outcome().await, ErrorCode::Aborted, "was revoked");
}

#[tokio::test]
async fn a_lock_brings_back_no_more_than_the_operator_was_shown() {
    let bay = Bay::new();
    write_manifest(&bay, json!({}));
    let work = folder(&bay, "work");
    let grant = format!(
        "{ANN}\nplugins: {{p: {{grant: {{folders: {{data: {{path: work, access: write}}}}}}}}}}"
    );
    let host = bay.operator(&grant).host().await;
    host.revoke("p").unwrap();
    bay.operator(&format!("locked: true\n{grant}"));
    refresh(&host).await;

    let narrowing = bay.run(&["grant", "p", "--read-only", "--yes"]);
    assert!(
        narrowing.code != Some(0) && narrowing.stderr.contains("`locked`"),
        "{narrowing:?}"
    );
    refresh(&host).await;
    let outcome = host.call(write_note(&host)).await.outcome;
    assert!(!format!("{outcome:?}").contains("--folder"), "{outcome:?}");
    assert_fails(outcome, ErrorCode::ToolUnavailable, "needs a grant");

    let restoring = bay.run(&["grant", "p", "--yes"]).exits(0);
    assert!(
        restoring.stderr.contains("to read and change"),
        "{restoring:?}"
    );
    refresh(&host).await;
    host.call(write_note(&host)).await.outcome.unwrap();
    assert!(work.join("note").exists());
}

#[tokio::test]
async fn a_waiting_nested_call_does_not_outlast_its_callers_dependency() {
    let bay = Bay::new();
    probe(&bay, "app", &["nested"], json!({ "dependencies": ["lib"] }));
    probe(
        &bay,
        "lib",
        &["sleep", "echo"],
        json!({ "limits": { "concurrency": 1 } }),
    );
    let granting = |names| format!("plugins: {{app: {{grant: {{dependencies: [{names}]}}}}}}");
    let host = bay.operator(&granting("lib")).host().await;
    let through = || call(&host, "app_nested", json!({ "tool": "lib_echo" }));
    through().await.unwrap();

    let sleep = Call::new("lib_sleep", json!({ "ms": AN_HOUR_MS }));
    let occupant = Occupant::of(&host, sleep).await;
    let mut waiting = through().boxed();
    // With `app` compiled, one poll takes it as far as its nested call, unless its time slice ends first.
    assert_eq!((&mut waiting).now_or_never(), None);
    bay.operator(&granting(""));
    refresh(&host).await;
    occupant.stop().await;
    assert_fails(
        waiting.await,
        ErrorCode::ToolExecutionFailed,
        "no longer includes `lib`",
    );
}

#[tokio::test]
async fn a_list_of_tools_with_every_item_commented_out_means_none() {
    let bay = Bay::new();
    bay.bundled("add")
        .operator("principals:\n  ann:\n    tools:\n      # - add\n  bob: {}\n");
    let host = bay.host().await;
    let add = async |name| {
        let call = Call::new("add", json!({ "a": 2, "b": 3 }));
        host.call(call.principal(host.principal(name).unwrap()))
            .await
            .outcome
    };
    assert_fails(
        add("ann").await,
        ErrorCode::PermissionDenied,
        "may not call",
    );
    assert_eq!(add("bob").await.unwrap().data, 5);

    let [warning] = &host.problems()[..] else {
        panic!("{:?}", host.problems());
    };
    assert_eq!(
        (warning.severity, warning.line),
        (Severity::Warning, Some(3))
    );
    assert!(warning.message.contains("may call no tool"), "{warning}");
}
