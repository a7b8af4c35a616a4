//! Calls that wait for approval: whose yes counts, for which call, and for how long.

use std::fs;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolbay::{Call, CallResult, ErrorCode, ErrorKind, Host};

use super::{code, counter, with_tools};
use crate::support::{Bay, component, eventually};

const PRINCIPALS: &str = "principals: {ann: {}, bob: {permissions: ['tool:execute']}, boss: {permissions: ['tool:approve']}}";

fn guarded_bay() -> Bay {
    let bay = Bay::new();
    with_tools(
        &bay,
        "bank",
        ["pay", "refund"].map(|name| json!({ "name": name, "requires_approval": true })),
    );
    bay.operator(PRINCIPALS);
    bay
}

fn pay(host: &Host, principal: &str, amount: u32) -> Call {
    Call::new("pay", json!({ "amount": amount })).principal(host.principal(principal).unwrap())
}

/// The id of the approval that the call waits for.
#[track_caller]
fn waiting(result: CallResult) -> String {
    let error = result.outcome.unwrap_err();
    assert_eq!(error.code, ErrorCode::ApprovalRequired, "{error}");
    error.details.unwrap()["approvalId"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn an_approval_serves_one_identical_retry_and_nothing_else() {
    let bay = guarded_bay();
    let host = bay.host().await;
    let id = waiting(host.call(pay(&host, "ann", 5)).await);
    assert_eq!(waiting(host.call(pay(&host, "ann", 5)).await), id);
    assert_eq!(host.approve(&id).unwrap().arguments, json!({ "amount": 5 }));

    let other_tool =
        Call::new("refund", json!({ "amount": 5 })).principal(host.principal("ann").unwrap());
    for other in [pay(&host, "ann", 500), pay(&host, "bob", 5), other_tool] {
        assert_ne!(waiting(host.call(other).await), id);
    }
    assert_eq!(code(&host.call(pay(&host, "ann", 5)).await), None);
    assert_ne!(waiting(host.call(pay(&host, "ann", 5)).await), id);
    assert!(host.approve(&id).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn of_twenty_retries_at_once_one_runs() {
    let bay = Bay::new();
    let hosts = [bay.host().await, bay.host().await];
    let runs = hosts.each_ref().map(|host| {
        let (tool, runs) = counter("count");
        host.register(tool.requires_approval()).unwrap();
        runs
    });
    let count = || Call::new("count", json!({}));
    hosts[0]
        .approve(&waiting(hosts[1].call(count()).await))
        .unwrap();

    let retries = join_all(hosts.iter().cycle().take(20).map(|host| host.call(count()))).await;
    assert_eq!(
        retries
            .iter()
            .filter(|retry| code(retry) == Some(ErrorCode::ApprovalRequired))
            .count(),
        19
    );
    assert_eq!(runs[0]() + runs[1](), 1);
}

#[tokio::test]
async fn an_approval_does_not_pass_to_a_changed_component() {
    let bay = guarded_bay();
    let host = bay.host().await;
    let id = waiting(host.call(pay(&host, "ann", 5)).await);
    host.approve(&id).unwrap();

    let empty_custom_section = b"\x00\x02\x01x".to_vec();
    bay.write(
        "manifests/bank.wasm",
        [fs::read(component("probe")).unwrap(), empty_custom_section].concat(),
    );
    let restarted = bay.host().await;
    assert_ne!(waiting(restarted.call(pay(&host, "ann", 5)).await), id);
}

#[tokio::test]
async fn a_callers_own_yes_counts_only_with_the_right() {
    let bay = guarded_bay();
    let host = bay.host().await;
    for (principal, expected) in [
        ("ann", Some(ErrorCode::ApprovalRequired)),
        ("bob", Some(ErrorCode::ApprovalRequired)),
        ("boss", None),
    ] {
        assert_eq!(
            code(&host.call(pay(&host, principal, 5).approved()).await),
            expected,
            "{principal}"
        );
    }
    waiting(
        host.call(Call::new("call_tool", json!({ "name": "pay" })))
            .await,
    );
}

#[tokio::test]
async fn a_denial_refuses_the_retry() {
    let bay = guarded_bay();
    let host = bay.host().await;
    let id = waiting(host.call(pay(&host, "ann", 5)).await);
    host.deny(&id).unwrap();
    assert!(host.approve(&id).is_err());
    assert_eq!(
        code(&host.call(pay(&host, "ann", 5)).await),
        Some(ErrorCode::PermissionDenied)
    );
}

/// A bay in which an approval, and the answer to one, lasts for a second.
fn hasty_bay() -> Bay {
    let bay = guarded_bay();
    bay.operator(&format!("{PRINCIPALS}\nhost: {{approval_timeout: 1s}}"));
    bay
}

async fn wait_until_none_waits(host: &Host) {
    eventually("every approval has expired", async || {
        host.approvals().unwrap().is_empty()
    })
    .await;
}

#[tokio::test]
async fn an_approval_expires() {
    let bay = hasty_bay();
    let host = bay.host().await;
    let asked = SystemTime::now();
    let id = waiting(host.call(pay(&host, "ann", 5)).await);

    wait_until_none_waits(&host).await;
    // An approval that was never listed would get here at once. The state rounds times to milliseconds.
    assert!(asked.elapsed().unwrap() >= Duration::from_millis(999));
    assert_eq!(host.approve(&id).unwrap_err().kind(), ErrorKind::NotFound);
    assert_ne!(waiting(host.call(pay(&host, "ann", 5)).await), id);
}

#[tokio::test]
async fn a_yes_that_is_not_used_expires() {
    let bay = hasty_bay();
    let host = bay.host().await;
    // On a busy machine, the question may expire before it is answered.
    eventually("a call is approved", async || {
        let id = waiting(host.call(pay(&host, "ann", 5)).await);
        host.approve(&id).is_ok()
    })
    .await;

    // An answered approval is not listed, so a later question shows when its time has passed.
    waiting(host.call(pay(&host, "ann", 6)).await);
    wait_until_none_waits(&host).await;
    waiting(host.call(pay(&host, "ann", 5)).await);
}

#[tokio::test]
async fn the_operator_can_demand_approval_by_risk() {
    let bay = Bay::new();
    let tool = |risk| json!({ "name": risk, "risk_level": risk, "requires_approval": false });
    with_tools(&bay, "risky", ["medium", "high"].map(tool));
    let host = bay.operator("approve_from: high").host().await;
    assert_eq!(code(&host.call(Call::new("medium", json!({}))).await), None);
    waiting(host.call(Call::new("high", json!({}))).await);
}

#[test]
fn approval_passes_between_commands() {
    let bay = guarded_bay();
    let pay = ["call", "pay", "amount=5", "--as", "ann", "--yes"];
    let asked = |result: Value| {
        result["error"]["details"]["approvalId"]
            .as_str()
            .unwrap()
            .to_owned()
    };

    let id = asked(bay.run(&pay).exits(1).json());
    assert_eq!(
        bay.run(&["approvals", "--json"]).exits(0).json()[0]["id"],
        id
    );
    bay.run(&["approve", &id]).exits(0);
    assert_eq!(
        bay.run(&pay).exits(0).json()["output"],
        json!({ "amount": 5 })
    );

    let again = asked(bay.run(&pay).exits(1).json());
    bay.run(&["deny", &again]).exits(0);
    assert_eq!(
        bay.run(&pay).exits(1).json()["error"]["code"],
        "PERMISSION_DENIED"
    );
    bay.run(&["call", "pay", "amount=5", "--yes"]).exits(0);
}

#[tokio::test]
async fn arguments_that_are_heavy_once_parsed_are_not_kept_for_approval() {
    let bay = guarded_bay();
    let host = bay.host().await;
    let heavy = Call::new("pay", json!({ "amounts": vec![0; 200_000] }));
    let error = host.call(heavy).await.outcome.unwrap_err();
    assert!(error.message.contains("too many values"), "{error}");
    waiting(
        host.call(Call::new("pay", json!({ "memo": "x".repeat(4_000_000) })))
            .await,
    );
}
