//! What the call log keeps, and for how long.

use serde_json::{Value, json};
use toolbay::{Call, ErrorKind, Host, Principal};

use crate::support::{Bay, call, wait_until};

async fn logging(policy: &str) -> (Bay, Host) {
    let bay = Bay::new();
    let host = bay
        .bundled("add")
        .operator(&format!("log: {policy}"))
        .host()
        .await;
    (bay, host)
}

async fn add(host: &Host, id: usize) {
    host.call(Call::new("add", json!({ "a": 20_250, "b": 101 })).id(id.to_string()))
        .await
        .outcome
        .unwrap();
}

fn entries(bay: &Bay) -> Vec<Value> {
    serde_json::from_value(
        bay.run(&["log", "--json", "--limit", "100000"])
            .exits(0)
            .json(),
    )
    .unwrap()
}

fn rows(bay: &Bay) -> u64 {
    bay.database()
        .query_one("SELECT count(*) FROM log", [], |row| row.get(0))
        .unwrap()
}

#[tokio::test]
async fn the_oldest_entries_go_when_the_log_is_full() {
    let (bay, host) = logging("{ max_size: 4KiB }").await;
    for id in 0..300 {
        add(&host, id).await;
        if id % 20 == 19 {
            host.flush().unwrap();
        }
    }
    let kept: Vec<_> = entries(&bay)
        .iter()
        .map(|entry| entry["callId"].clone())
        .collect();
    assert!((25..50).contains(&kept.len()), "{}", kept.len());
    assert_eq!(
        kept,
        (300 - kept.len()..300)
            .map(|id| json!(id.to_string()))
            .collect::<Vec<_>>()
    );
    assert_eq!(host.stats().unwrap().total_calls, 300);
}

#[tokio::test]
async fn entries_expire_to_the_last_and_positions_go_on() {
    let (bay, host) = logging("{ max_age: 1h }").await;
    add(&host, 1).await;
    host.flush().unwrap();
    let first = entries(&bay)[0]["position"].as_u64().unwrap();

    bay.database()
        .execute("UPDATE log SET time = time - 3601000", [])
        .unwrap();
    assert!(entries(&bay).is_empty());
    drop(host);
    // A host that only idles removes them from the disk.
    let host = bay.host().await;
    wait_until("the entry is removed", || rows(&bay) == 0);

    add(&host, 2).await;
    host.flush().unwrap();
    assert!(entries(&bay)[0]["position"].as_u64().unwrap() > first);
}

#[tokio::test]
async fn arguments_and_output_are_kept_only_on_request() {
    let (bay, host) = logging("{}").await;
    add(&host, 1).await;
    call(&host, "add", json!({ "a": "private words", "b": 1 }))
        .await
        .unwrap_err();
    host.flush().unwrap();
    for entry in entries(&bay) {
        let has_payload = entry.get("arguments").or(entry.get("output")).is_some();
        assert!(
            !has_payload && !entry.to_string().contains("private"),
            "{entry}"
        );
    }

    bay.operator("log: { payloads: true }");
    host.reload();
    add(&host, 2).await;
    host.flush().unwrap();
    let last = &entries(&bay)[2];
    assert_eq!(
        (&last["arguments"], &last["output"]),
        (&json!({ "a": 20_250, "b": 101 }), &json!(20_351))
    );
}

#[tokio::test]
async fn no_caller_can_push_a_change_out_of_the_log() {
    let bay = Bay::new();
    bay.bundled("add").bundled("fetch").operator(
        "log: { max_size: 4KiB, changes_max_size: 4KiB }\nprincipals: { ann: { permissions: ['tool:disable'] } }",
    );
    bay.run(&["grant", "fetch", "--yes"]).exits(0);
    let host = bay.host().await;
    let ann = host.access(host.principal("ann").unwrap());
    ann.disable("fetch").unwrap();

    let refusal = (0..100).find_map(|_| ann.disable("add").err()).unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    for _ in 0..300 {
        let unknown = Call::new("unknown", json!({})).principal(Principal::new("guest", ["any"]));
        host.call(unknown).await.outcome.unwrap_err();
    }
    host.enable("add").unwrap();

    let log = entries(&bay);
    let summary = |entry: &Value| json!([entry["action"], entry["principal"], entry["tool"]]);
    assert_eq!(summary(&log[0]), json!(["grant", "operator", "fetch"]));
    assert_eq!(summary(&log[1]), json!(["disable", "ann", "fetch"]));
    assert_eq!(
        summary(log.last().unwrap()),
        json!(["enable", "operator", "add"])
    );
    assert!(rows(&bay) < 50, "{}", rows(&bay));
}
