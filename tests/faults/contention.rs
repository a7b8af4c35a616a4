//! Withdrawing a right while another program holds the state, or has deleted its journal.

use std::time::{Duration, Instant};

use serde_json::json;
use toolbay::{Call, ErrorCode, Host};

use super::{assert_still_switched, switched};
use crate::support::{call, eventually};

/// Less than the ten seconds for which the host waits for a lock. The benchmark measures the real time.
const WITHOUT_WAITING: Duration = Duration::from_secs(9);

async fn comes_to_refuse(host: &Host, tool: &str) {
    eventually("the host hears of it", async || {
        let outcome = call(host, tool, json!({})).await;
        outcome.is_err_and(|error| error.code == ErrorCode::ToolDisabled)
    })
    .await;
}

#[tokio::test]
async fn a_reader_of_the_state_does_not_hold_up_a_disable() {
    let bay = switched();
    let host = bay.host().await;
    host.enable("off").unwrap();
    let reader = bay.database();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM settings")
        .unwrap();

    let start = Instant::now();
    host.disable("off").unwrap();
    bay.run(&["disable", "on"]).exits(0);
    comes_to_refuse(&host, "on").await;
    assert!(start.elapsed() < WITHOUT_WAITING, "{:?}", start.elapsed());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_lock_on_the_state_does_not_hold_up_the_removal_of_a_token() {
    let bay = switched();
    bay.write("ann.token", "the-token-of-ann");
    bay.write("bob.token", "the-token-of-bob");
    bay.operator(
        "principals: { ann: { token: 'file:ann.token' }, bob: { token: 'file:bob.token' } }",
    );
    let host = bay.host().await;
    let is_known = |token: &str| host.authenticate(token).is_some();
    assert!(is_known("the-token-of-ann") && is_known("the-token-of-bob"));
    call(&host, "on", json!({})).await.unwrap();

    // A call and a scan both wait to write.
    let writer = bay.database();
    writer.busy_timeout(WITHOUT_WAITING).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let keyed = tokio::spawn({
        let host = host.clone();
        async move {
            host.call(Call::new("on", json!({})).idempotency_key("key"))
                .await
        }
    });
    let changes = host.changes();
    bay.pair("manifests/new", "new", 3);
    eventually("the scan has published", async || {
        changes.has_changed().unwrap()
    })
    .await;

    bay.operator("principals: { bob: { token: 'file:bob.token' } }");
    eventually("the entry is gone", async || !is_known("the-token-of-ann")).await;
    bay.remove("bob.token");
    eventually("the file is gone", async || !is_known("the-token-of-bob")).await;

    // Had the removals waited for the lock, the call would have given up by now.
    writer.execute_batch("COMMIT").unwrap();
    assert_eq!(keyed.await.unwrap().outcome.unwrap().data, 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_journal_that_is_deleted_under_a_server_loses_and_hides_no_change() {
    let bay = switched();
    let host = bay.host().await;
    host.enable("off").unwrap();
    call(&host, "on", json!({})).await.unwrap();
    host.flush().unwrap();

    bay.remove("state/state.db-wal");
    // The server may have noticed by now, and be starting a new journal.
    _ = std::fs::remove_file(bay.path("state/state.db-shm"));
    bay.run(&["disable", "off"]).exits(0);
    comes_to_refuse(&host, "off").await;

    host.enable("on").unwrap();
    drop(host);
    assert_eq!(
        bay.run(&["stats", "--json"]).json()["tools"]["on"]["callCount"],
        1
    );
    assert_still_switched(&bay);
    bay.run(&["check"]).exits(0);
}
