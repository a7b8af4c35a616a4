use std::fs::{self, File};

use futures_util::future::join_all;
use serde_json::json;
use toolbay::{Call, ErrorCode, Principal};

use super::{code, counter};
use crate::support::{Bay, Ran};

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
