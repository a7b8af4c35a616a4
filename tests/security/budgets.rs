//! Limits that calls share.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use toolbay::{
    Call, CallError, CallResult, CancellationToken, ErrorCode, GrantOptions, Host, Output,
};

use super::{assert_fails, probe};
use crate::support::{Bay, call, eventually};
use crate::tiny::{comes_to_answer, comes_to_report, self_describing_in};

pub(super) const AN_HOUR_MS: u64 = 3_600_000;

/// A call whose guest has started, and goes on until it is stopped.
pub(super) struct Occupant(CancellationToken, JoinHandle<CallResult>);

impl Occupant {
    async fn start(host: &Host, tool: &str, arguments: Value) -> Self {
        Self::of(host, Call::new(tool, arguments)).await
    }

    pub(super) async fn of(host: &Host, call: Call) -> Self {
        let (host, stop, started) = (
            host.clone(),
            CancellationToken::new(),
            Arc::new(Notify::new()),
        );
        let signal = started.clone();
        let call = call
            .cancel_on(stop.clone())
            .on_event(move |_| signal.notify_one());
        let mut task = tokio::spawn(async move { host.call(call).await });
        tokio::select! {
            () = started.notified() => Self(stop, task),
            result = &mut task => panic!("{result:?}"),
        }
    }

    async fn sleeping(host: &Host, tool: &str) -> Self {
        Self::start(host, tool, json!({ "ms": AN_HOUR_MS })).await
    }

    pub(super) async fn stop(self) {
        self.0.cancel();
        assert_fails(self.outcome().await, ErrorCode::Aborted, "cancelled");
    }

    /// Waits for something else to end the call.
    pub(super) async fn outcome(self) -> Result<Output, CallError> {
        self.1.await.unwrap().outcome
    }
}

#[tokio::test]
async fn a_rate_is_shared_by_a_plugins_tools_and_held_to_the_ceiling() {
    let bay = Bay::new();
    probe(
        &bay,
        "p",
        &["echo", "counter"],
        json!({ "limits": { "rate": "1000/s" } }),
    );
    probe(&bay, "other", &["echo"], json!({}));
    let host = bay.operator("ceilings: {rate: 2/h}").host().await;
    for tool in ["p_echo", "p_counter", "other_echo"] {
        call(&host, tool, json!({})).await.unwrap();
    }
    // An update does not refill the allowance.
    probe(&bay, "p", &["echo"], json!({}));
    super::refresh(&host).await;
    let refused = call(&host, "p_echo", json!({})).await;
    assert!(
        refused.as_ref().unwrap_err().details.as_ref().unwrap()["retryAfterMs"]
            .as_u64()
            .unwrap()
            > 60_000
    );
    assert_fails(refused, ErrorCode::Busy, "2/h");
}

#[tokio::test]
async fn a_full_queue_is_busy_at_once_and_then_drains() {
    let bay = Bay::new();
    probe(&bay, "p", &["sleep", "echo"], json!({}));
    let host = bay.operator("host: {calls: 1, queue: 2}").host().await;
    let occupant = Occupant::sleeping(&host, "p_sleep").await;

    let mut waiting = [1, 2].map(|n| Box::pin(call(&host, "p_echo", json!({ "n": n }))));
    assert!(waiting.iter_mut().all(|call| call.now_or_never().is_none()));
    assert_fails(
        call(&host, "p_echo", json!({})).now_or_never().unwrap(),
        ErrorCode::Busy,
        "queue is full",
    );

    occupant.stop().await;
    for (call, n) in waiting.into_iter().zip(1..) {
        assert_eq!(call.await.unwrap(), json!({ "n": n }));
    }
}

#[tokio::test]
async fn calls_that_are_not_concurrency_safe_take_turns_and_hold_up_no_other_plugin() {
    let bay = Bay::new();
    probe(
        &bay,
        "p",
        &["sleep", "echo"],
        json!({ "concurrency_safe": false }),
    );
    probe(
        &bay,
        "other",
        &["echo"],
        json!({ "concurrency_safe": false }),
    );
    let host = bay.host().await;
    let occupant = Occupant::sleeping(&host, "p_sleep").await;

    let impatient = Call::new("p_echo", json!({})).timeout(Duration::from_millis(100));
    assert_fails(
        host.call(impatient).await.outcome,
        ErrorCode::Timeout,
        "did not get its turn",
    );
    call(&host, "other_echo", json!({})).await.unwrap();
    occupant.stop().await;
    call(&host, "p_echo", json!({})).await.unwrap();
}

#[tokio::test]
async fn all_calls_share_one_memory_budget() {
    let bay = Bay::new();
    probe(&bay, "p", &["allocate"], json!({}));
    probe(&bay, "other", &["allocate"], json!({}));
    let host = bay.operator("host: {memory: 64MiB}").host().await;
    let allocate = async |mib| call(&host, "other_allocate", json!({ "mib": mib })).await;
    let occupant = Occupant::start(
        &host,
        "p_allocate",
        json!({ "mib": 40, "hold_ms": AN_HOUR_MS }),
    )
    .await;

    assert_fails(
        allocate(40).await,
        ErrorCode::ResourceLimit,
        "`host.memory`",
    );
    assert_eq!(allocate(4).await.unwrap(), 4);
    occupant.stop().await;
    eventually("the memory is given back", async || {
        allocate(40).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_manifest_cannot_raise_a_limit_past_its_ceiling() {
    let bay = Bay::new();
    probe(
        &bay,
        "p",
        &["allocate"],
        json!({ "limits": { "memory": "1GiB" } }),
    );
    let host = bay.operator("ceilings: {memory: 16MiB}").host().await;
    assert_fails(
        call(&host, "p_allocate", json!({ "mib": 32 })).await,
        ErrorCode::ResourceLimit,
        "16MiB",
    );
    assert!(host.problems()[0].to_string().contains("ceiling"));
}

#[tokio::test]
async fn a_waiting_call_does_not_start_once_its_grant_is_revoked() {
    let bay = Bay::new();
    probe(
        &bay,
        "p",
        &["sleep", "env"],
        json!({ "capabilities": { "env": ["PATH"] } }),
    );
    let host = bay.operator("host: {calls: 1}").host().await;
    host.grant("p", &GrantOptions::new()).unwrap();
    let occupant = Occupant::sleeping(&host, "p_sleep").await;
    let mut waiting = Box::pin(call(&host, "p_env", json!({})));
    assert!((&mut waiting).now_or_never().is_none());

    host.revoke("p").unwrap();
    assert_fails(occupant.outcome().await, ErrorCode::Aborted, "was revoked");
    assert_fails(waiting.await, ErrorCode::ToolUnavailable, "needs a grant");
}

#[tokio::test]
async fn an_approval_outlasts_a_call_that_did_not_get_its_turn() {
    let bay = Bay::new();
    probe(&bay, "slow", &["sleep"], json!({}));
    probe(&bay, "p", &["echo"], json!({ "requires_approval": true }));
    let host = bay.operator("host: {calls: 1, queue: 1}").host().await;
    let echo = || Call::new("p_echo", json!({}));
    host.call(echo().approved()).await.outcome.unwrap();
    let asked = host.call(echo()).await.outcome;
    assert_fails(asked, ErrorCode::ApprovalRequired, "needs approval");
    host.approve(&host.approvals().unwrap()[0].id).unwrap();

    let occupant = Occupant::sleeping(&host, "slow_sleep").await;
    let hurried = host.call(echo().timeout(Duration::from_millis(1))).await;
    assert_fails(hurried.outcome, ErrorCode::Timeout, "did not get its turn");
    let mut waiting = Box::pin(call(&host, "slow_sleep", json!({ "ms": 0 })));
    assert!((&mut waiting).now_or_never().is_none());
    assert_fails(host.call(echo()).await.outcome, ErrorCode::Busy, "queue");
    drop(waiting);
    occupant.stop().await;

    host.call(echo()).await.outcome.unwrap();
    let again = host.call(echo()).await.outcome;
    assert_fails(again, ErrorCode::ApprovalRequired, "needs approval");
}

#[tokio::test]
async fn a_plugin_that_failed_to_describe_itself_is_asked_again() {
    let bay = Bay::new();
    probe(&bay, "p", &["allocate"], json!({}));
    let host = bay.operator("host: {memory: 100MiB}").host().await;
    let arguments = json!({ "mib": 60, "hold_ms": AN_HOUR_MS });
    let occupant = Occupant::start(&host, "p_allocate", arguments).await;
    // A description is cached for good, so no run may have the bytes of an earlier one.
    let mut late = self_describing_in(800);
    late.extend([0, 17, 0]);
    late.extend(fastrand::u128(..).to_le_bytes());
    bay.write("manifests/late.wasm", late);
    bay.write("manifests/late.yaml", "name: late");
    comes_to_report(&host, "late.").await;

    occupant.stop().await;
    comes_to_answer(&host, "late", 7).await;
}
