use std::fs::{self, File};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;
use toolbay::{Call, ErrorCode, NativeTool, Principal};

use super::{code, counter};
use crate::support::{Bay, Ran, eventually};

fn keyed(name: &str, n: u32) -> Call {
    Call::new(name, json!({ "n": n })).idempotency_key("key")
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_calls_at_once_with_one_key_run_once() {
    let bay = Bay::new();
    let (host, (tool, runs)) = (bay.host().await, counter("count"));
    host.register(tool).unwrap();

    let calls = (0..20).map(|id| {
        let host = host.clone();
        tokio::spawn(async move { host.call(keyed("count", 1).id(id.to_string())).await })
    });
    for (id, result) in join_all(calls)
        .await
        .into_iter()
        .map(Result::unwrap)
        .enumerate()
    {
        assert_eq!(
            (result.tool_call_id, result.outcome.unwrap().data),
            (id.to_string(), json!(1))
        );
    }
    assert_eq!(runs(), 1);
}

#[tokio::test]
async fn a_key_belongs_to_one_call_of_one_principal() {
    let bay = Bay::new();
    let (host, (tool, runs)) = (bay.host().await, counter("count"));
    host.register(tool).unwrap();
    host.register(counter("other").0).unwrap();

    assert_eq!(code(&host.call(keyed("count", 1)).await), None);
    for different in [keyed("count", 2), keyed("other", 1)] {
        assert_eq!(
            code(&host.call(different).await),
            Some(ErrorCode::IdempotencyConflict)
        );
    }
    let as_ann = host
        .call(keyed("count", 1).principal(Principal::new("ann", ["any"])))
        .await;
    assert_eq!((as_ann.outcome.unwrap().data, runs()), (json!(2), 2));
}

#[tokio::test]
async fn a_key_outlasts_an_approval_and_needs_no_second() {
    let bay = Bay::new();
    let (host, (tool, runs)) = (bay.host().await, counter("count"));
    host.register(tool.requires_approval()).unwrap();

    assert_eq!(
        code(&host.call(keyed("count", 1)).await),
        Some(ErrorCode::ApprovalRequired)
    );
    host.approve(&host.approvals().unwrap()[0].id).unwrap();
    for _ in 0..2 {
        assert_eq!(host.call(keyed("count", 1)).await.outcome.unwrap().data, 1);
    }
    assert_eq!(runs(), 1);
}

#[test]
fn processes_that_share_a_key_run_once() {
    let bay = Bay::new();
    let ledger = bay.write("work/ledger", "");
    bay.plugin(
        "append",
        "probe",
        "{name: append, export: append, capabilities: {folders: {work: write}}}",
    );
    bay.run(&["grant", "append", "--folder", "work=work", "--yes"])
        .exits(0);
    let call = json!({ "name": "append", "arguments": { "path": "ledger", "content": "x" }, "idempotencyKey": "key" });
    let calls = bay.write("calls.jsonl", format!("{call}\n").repeat(5));

    let batch = || {
        Ran::from(
            bay.command(&["batch"])
                .stdin(File::open(&calls).unwrap())
                .output()
                .unwrap(),
        )
    };
    std::thread::scope(|scope| {
        for process in [(); 4].map(|()| scope.spawn(batch)) {
            assert_eq!(
                process
                    .join()
                    .unwrap()
                    .exits(0)
                    .stdout
                    .matches(r#""ok":true"#)
                    .count(),
                5
            );
        }
    });
    assert_eq!(fs::read_to_string(ledger).unwrap(), "x");
}

/// A tool that runs one call at a time, each of which waits for a permit of `gate`. Also how many have started.
fn gated(gate: &Arc<Semaphore>) -> (NativeTool, impl Fn() -> u32 + use<>) {
    let gate = gate.clone();
    let starts = Arc::new(AtomicU32::new(0));
    let counted = starts.clone();
    let tool = NativeTool::new("gated", "Wait.", json!({}), move |_| {
        let run = counted.fetch_add(1, Ordering::SeqCst) + 1;
        let gate = gate.clone();
        async move {
            gate.acquire().await.unwrap().forget();
            Ok(json!(run))
        }
    });
    (tool, move || starts.load(Ordering::SeqCst))
}

fn spawn_call(host: &toolbay::Host, call: Call) -> tokio::task::JoinHandle<toolbay::CallResult> {
    let host = host.clone();
    tokio::spawn(async move { host.call(call).await })
}

#[tokio::test]
async fn a_cancelled_call_can_be_retried_only_if_its_tool_had_not_started() {
    let bay = Bay::new();
    let host = bay.host().await;
    let gate = Arc::new(Semaphore::new(0));
    let (tool, starts) = gated(&gate);
    host.register(tool).unwrap();
    let with_key = |key: &str| Call::new("gated", json!({})).idempotency_key(key);

    let running = spawn_call(&host, with_key("running"));
    eventually("the first call starts", async || starts() == 1).await;
    let queued = spawn_call(&host, with_key("queued"));
    let keys = || {
        bay.database()
            .query_one("SELECT count(*) FROM idempotency", [], |row| row.get(0))
    };
    eventually("the second key is claimed", async || keys() == Ok(2)).await;
    // This repeat returns once the store has answered it, and so has answered the call before it.
    host.call(with_key("queued").timeout(Duration::from_millis(1)))
        .await;
    for call in [queued, running] {
        call.abort();
        call.await.unwrap_err();
    }

    gate.add_permits(2);
    assert_eq!(host.call(with_key("queued")).await.outcome.unwrap().data, 2);
    assert_eq!(
        code(&host.call(with_key("running")).await),
        Some(ErrorCode::Aborted)
    );
    assert_eq!(starts(), 2);
}

#[tokio::test]
async fn a_repeat_waits_no_longer_than_its_own_timeout() {
    let bay = Bay::new();
    let host = bay.host().await;
    let gate = Arc::new(Semaphore::new(0));
    let (tool, starts) = gated(&gate);
    host.register(tool).unwrap();
    let first = spawn_call(&host, keyed("gated", 1));
    eventually("the first call starts", async || starts() == 1).await;

    let impatient = keyed("gated", 1).timeout(Duration::from_millis(50));
    assert_eq!(code(&host.call(impatient).await), Some(ErrorCode::Timeout));
    gate.add_permits(1);
    assert_eq!(first.await.unwrap().outcome.unwrap().data, 1);
    assert_eq!(host.call(keyed("gated", 1)).await.outcome.unwrap().data, 1);
}

#[tokio::test]
async fn a_call_whose_outcome_was_dropped_for_room_is_not_run_again() {
    let bay = Bay::new();
    let host = bay.host().await;
    let runs = Arc::new(AtomicU32::new(0));
    let counted = runs.clone();
    let tool = NativeTool::new("large", "Give 3.5 MB.", json!({}), move |_| {
        counted.fetch_add(1, Ordering::SeqCst);
        async { Ok(json!("x".repeat(3_500_000))) }
    });
    host.register(tool).unwrap();
    let call = async |key: u32| {
        host.call(Call::new("large", json!({})).idempotency_key(key.to_string()))
            .await
    };
    for key in 0..10 {
        assert_eq!(code(&call(key).await), None);
    }

    let error = call(0).await.outcome.unwrap_err();
    assert_eq!(error.code, ErrorCode::IdempotencyConflict);
    assert!(error.message.contains("its outcome was dropped"), "{error}");
    assert_eq!(code(&call(9).await), None);
    assert_eq!(runs.load(Ordering::SeqCst), 10);
    let size = std::fs::metadata(bay.path("state/state.db")).unwrap().len();
    assert!(size < 20 << 20, "{size}");
}
