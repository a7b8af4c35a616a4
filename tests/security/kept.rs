//! Kept instances: whose they are, and when they end. The probe's `counter` tells which instance served a call.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use toolbay::{Call, CallError, CallResult, ErrorCode, GrantOptions, Host, Principal, Status};

use super::{assert_fails, assert_stopped, folder, probe, refresh};
use crate::support::{Bay, call, eventually};

const FUNCTIONS: &[&str] = &[
    "counter", "fail", "trap", "exit", "spin", "sleep", "allocate", "print", "log", "context",
    "nested",
];

/// Adds the probe as the kept plugin `name`, with these further keys in its manifest.
fn kept(bay: &Bay, name: &str, mut manifest: Value) {
    manifest["instance"] = "kept".into();
    probe(bay, name, FUNCTIONS, manifest);
}

fn named(name: &str) -> Principal {
    Principal::new(name, [""; 0])
}

async fn call_as(
    host: &Host,
    who: &Principal,
    tool: &str,
    arguments: Value,
) -> Result<Value, CallError> {
    let call = Call::new(tool, arguments).principal(who.clone());
    host.call(call).await.outcome.map(|output| output.data)
}

/// How many times the instance that serves `who` has been asked this.
async fn count(host: &Host, who: &Principal, plugin: &str) -> u64 {
    let counted = call_as(host, who, &format!("{plugin}_counter"), json!({})).await;
    counted.unwrap().as_u64().unwrap()
}

/// Starts a call that reports progress, and waits until its guest runs.
async fn start(host: &Host, call: Call) -> JoinHandle<CallResult> {
    let started = Arc::new(Notify::new());
    let call = call.on_event({
        let started = started.clone();
        move |_| started.notify_one()
    });
    let host = host.clone();
    let mut task = tokio::spawn(async move { host.call(call).await });
    tokio::select! {
        biased;
        () = started.notified() => task,
        result = &mut task => panic!("{result:?}"),
    }
}

#[tokio::test]
async fn each_principal_has_an_instance_of_its_own() {
    let bay = Bay::new();
    kept(&bay, "p", json!({}));
    kept(&bay, "twin", json!({}));
    probe(&bay, "fresh", &["counter"], json!({}));
    let host = bay.host().await;

    let (ann, bob, anonymous) = (named("ann"), named("bob"), named("anonymous"));
    for (who, plugin, expected) in [
        (&ann, "p", 1),
        (&ann, "p", 2),
        (&bob, "p", 1),
        (&ann, "twin", 1),
        (&ann, "p", 3),
        (&Principal::operator(), "p", 1),
        (&named("operator"), "p", 1),
        (&anonymous, "p", 1),
        (&anonymous, "p", 1),
        (&ann, "fresh", 1),
        (&ann, "fresh", 1),
    ] {
        assert_eq!(
            count(&host, who, plugin).await,
            expected,
            "{} {plugin}",
            who.name()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_principals_calls_take_turns_and_hold_up_nobody_else() {
    let bay = Bay::new();
    kept(&bay, "p", json!({ "limits": { "timeout": "5min" } }));
    let host = bay.host().await;
    let operator = Principal::operator();

    let at_once = (0..20).map(|_| count(&host, &operator, "p"));
    let mut counts = futures_util::future::join_all(at_once).await;
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=20));

    let batch = host
        .batch(vec![Call::new("p_counter", json!({})); 20])
        .await;
    let counts = batch.into_iter().map(|result| result.outcome.unwrap().data);
    assert_eq!(counts.collect::<Vec<_>>(), Vec::from_iter(21..=40));

    let sleeping = start(&host, Call::new("p_sleep", json!({ "ms": 250_000 }))).await;
    let waiting = Call::new("p_counter", json!({})).timeout(Duration::from_millis(50));
    assert_fails(
        host.call(waiting).await.outcome,
        ErrorCode::Timeout,
        "within 50ms",
    );
    assert_eq!(count(&host, &named("bob"), "p").await, 1);
    sleeping.abort();
}

#[tokio::test]
async fn a_read_only_call_does_not_meet_an_instance_that_can_write() {
    let bay = Bay::new();
    for (name, access) in [("writer", "write"), ("reader", "read")] {
        let manifest = json!({
            "name": name,
            "instance": "kept",
            "export": "counter",
            "capabilities": { "folders": { "work": access } },
            "tools": [{ "name": format!("{name}_any") }, { "name": format!("{name}_meek"), "read_only": true }],
        });
        bay.plugin(name, "probe", &manifest.to_string());
    }
    let host = bay.host().await;
    for name in ["writer", "reader"] {
        let options = GrantOptions::new().folder("work", folder(&bay, name));
        host.grant(name, &options).unwrap();
    }

    // Where being read-only takes nothing away, there is only one set of rights.
    for (tool, expected) in [
        ("writer_any", 1),
        ("writer_meek", 1),
        ("writer_any", 2),
        ("writer_meek", 2),
        ("reader_any", 1),
        ("reader_meek", 2),
    ] {
        assert_eq!(
            call(&host, tool, json!({})).await,
            Ok(json!(expected)),
            "{tool}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_survives_an_error_and_ends_when_it_is_stopped() {
    let bay = Bay::new();
    kept(&bay, "p", json!({}));
    let host = bay.host().await;
    let operator = Principal::operator();

    assert_eq!(count(&host, &operator, "p").await, 1);
    call(&host, "p_fail", json!({ "message": "no" }))
        .await
        .unwrap_err();
    call(&host, "p_fail", json!({})).await.unwrap_err();
    assert_eq!(count(&host, &operator, "p").await, 2);

    let briefly = Duration::from_millis(500);
    for stopped in [
        Call::new("p_trap", json!({})),
        Call::new("p_exit", json!({ "code": 0 })),
        Call::new("p_allocate", json!({})),
        Call::new("p_spin", json!({})).timeout(briefly),
        Call::new("p_sleep", json!({ "ms": 250_000 })).timeout(briefly),
    ] {
        let result = host.call(stopped).await;
        assert!(result.outcome.is_err(), "{result:?}");
        assert_eq!(count(&host, &operator, "p").await, 1, "{result:?}");
    }

    start(&host, Call::new("p_spin", json!({}))).await.abort();
    assert_eq!(count(&host, &operator, "p").await, 1);
}

#[tokio::test]
async fn an_instance_ends_with_any_change_even_one_that_is_undone() {
    let bay = Bay::new();
    let manifest = json!({ "capabilities": { "folders": { "work": "write" } } });
    kept(&bay, "p", manifest.clone());
    let with_ann = "principals: {ann: {roles: []}}";
    let host = bay.operator(with_ann).host().await;
    let grant = |path: &str| {
        let options = GrantOptions::new().folder("work", folder(&bay, path));
        host.grant("p", &options).unwrap();
    };
    let configure = |value: u32| {
        let values = [("key".to_owned(), json!(value))].into_iter().collect();
        host.configure("p", values).unwrap();
    };
    grant("work");
    configure(1);
    let ann = host.principal("ann").unwrap();
    assert_eq!(count(&host, &ann, "p").await, 1);

    bay.bundled("add")
        .operator("principals: {ann: {roles: []}, bob: {roles: []}}");
    refresh(&host).await;
    assert_eq!(
        count(&host, &ann, "p").await,
        2,
        "what concerns others changes nothing"
    );

    host.revoke("p").unwrap();
    grant("work");
    assert_eq!(count(&host, &ann, "p").await, 1, "revoked");

    grant("elsewhere");
    grant("work");
    assert_eq!(count(&host, &ann, "p").await, 1, "granted anew");

    configure(2);
    configure(1);
    assert_eq!(count(&host, &ann, "p").await, 1, "configured");

    host.disable("p").unwrap();
    host.enable("p").unwrap();
    assert_eq!(count(&host, &ann, "p").await, 1, "switched off");

    for operator_file in ["{}", with_ann] {
        bay.operator(operator_file);
        refresh(&host).await;
    }
    assert_eq!(count(&host, &ann, "p").await, 1, "its principal removed");

    let mut updated = manifest;
    updated["version"] = "2.0.0".into();
    kept(&bay, "p", updated);
    refresh(&host).await;
    assert_eq!(count(&host, &ann, "p").await, 1, "updated");
    assert_eq!(count(&host, &ann, "p").await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_runs_across_a_change_leaves_nothing() {
    let bay = Bay::new();
    kept(&bay, "p", json!({ "config": { "key": 1 } }));
    let host = bay.host().await;
    let operator = Principal::operator();
    assert_eq!(count(&host, &operator, "p").await, 1);

    let running = start(&host, Call::new("p_sleep", json!({ "ms": 1000 }))).await;
    for value in [2, 1] {
        let values = [("key".to_owned(), json!(value))].into_iter().collect();
        host.configure("p", values).unwrap();
    }
    running.await.unwrap();
    assert_eq!(count(&host, &operator, "p").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_waits_for_an_instance_starts_with_the_config_then_in_force() {
    let bay = Bay::new();
    kept(&bay, "p", json!({ "config": { "key": 1 } }));
    let host = bay.host().await;
    let running = start(&host, Call::new("p_sleep", json!({ "ms": 250_000 }))).await;
    let mut waiting = std::pin::pin!(call(&host, "p_context", json!({})));
    let early = tokio::time::timeout(Duration::from_millis(50), &mut waiting).await;
    assert!(early.is_err());

    let values = [("key".to_owned(), json!(2))].into_iter().collect();
    host.configure("p", values).unwrap();
    running.abort();
    assert_eq!(waiting.await.unwrap()["config"]["key"], 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_instance_lets_go_of_its_folder_when_revoked_idle_or_its_host_is_dropped() {
    for ending in ["revoked", "idle", "dropped"] {
        let bay = Bay::new();
        kept(
            &bay,
            "p",
            json!({ "capabilities": { "folders": { "work": "read" } } }),
        );
        if ending == "idle" {
            bay.operator("host: {kept_timeout: 100ms}");
        }
        let host = bay.host().await;
        let work = folder(&bay, "work");
        host.grant("p", &GrantOptions::new().folder("work", &work))
            .unwrap();
        let is_open = || {
            let mut descriptors = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
            descriptors.any(|entry| entry.path().read_link().is_ok_and(|target| target == work))
        };
        assert_eq!(count(&host, &named("ann"), "p").await, 1);
        assert!(is_open() || ending == "idle");

        match ending {
            "revoked" => host.revoke("p").unwrap(),
            "dropped" => drop(host),
            _ => {}
        }
        eventually(&format!("the folder is closed once {ending}"), async || {
            !is_open()
        })
        .await;
    }
}

#[cfg(unix)]
#[tokio::test]
async fn an_instance_does_not_keep_a_folder_that_was_replaced() {
    let bay = Bay::new();
    let asks = json!({ "folders": { "work": "write" } });
    let manifest = json!({ "instance": "kept", "capabilities": asks });
    probe(&bay, "p", &["write"], manifest);
    let host = bay.host().await;
    let options = GrantOptions::new().folder("work", folder(&bay, "work"));
    host.grant("p", &options).unwrap();
    let write = |path: &str| call(&host, "p_write", json!({ "path": path, "content": "" }));
    write("before").await.unwrap();

    std::fs::rename(bay.path("work"), bay.path("archive")).unwrap();
    folder(&bay, "work");
    write("after").await.unwrap();
    assert!(bay.path("work/after").exists() && !bay.path("archive/after").exists());
}

#[tokio::test]
async fn each_call_has_its_own_context_limits_and_log() {
    let bay = Bay::new();
    kept(&bay, "p", json!({ "limits": { "logs": "1KiB" } }));
    let host = bay.host().await;
    for id in ["first", "second", "third"] {
        let result = host.call(Call::new("p_context", json!({})).id(id)).await;
        assert_eq!(result.outcome.unwrap().data["callId"], id);

        // The guest opened its stdout during the first call, and each call nearly fills the `logs` limit.
        let line = id.repeat(150);
        call(&host, "p_print", json!({ "stdout": line }))
            .await
            .unwrap();
        host.flush().unwrap();
        assert!(
            bay.run(&["log", "--json"]).exits(0).stdout.contains(&line),
            "{id}"
        );
    }
}

#[tokio::test]
async fn idle_instances_give_way_to_a_call_that_needs_memory() {
    let bay = Bay::new();
    kept(&bay, "p", json!({}));
    probe(&bay, "fresh", &["allocate"], json!({}));
    let host = bay.operator("host: {memory: 128MiB}").host().await;
    let (large, small) = (named("large"), named("small"));
    for (who, mib) in [(&small, 1), (&large, 64)] {
        call_as(&host, who, "p_allocate", json!({ "mib": mib }))
            .await
            .unwrap();
        assert_eq!(count(&host, who, "p").await, 1);
    }

    let allocated = call_as(&host, &named("bob"), "fresh_allocate", json!({ "mib": 80 })).await;
    assert_eq!(allocated, Ok(json!(80)));
    assert_eq!(count(&host, &large, "p").await, 1);
    assert_eq!(count(&host, &small, "p").await, 2);
}

#[tokio::test]
async fn whoever_keeps_the_most_loses_first() {
    let bay = Bay::new();
    let plugins = ["a", "b", "c", "d"];
    for name in plugins {
        kept(&bay, name, json!({}));
    }
    let host = bay.operator("host: {kept_instances: 3}").host().await;
    let (modest, greedy) = (named("modest"), named("greedy"));
    assert_eq!(count(&host, &modest, "a").await, 1);
    for name in plugins {
        assert_eq!(count(&host, &greedy, name).await, 1);
    }
    assert_eq!(count(&host, &modest, "a").await, 2);
    assert_eq!(count(&host, &greedy, "d").await, 2);
    assert_eq!(count(&host, &greedy, "a").await, 1);
}

#[tokio::test]
async fn a_nested_call_reaches_the_instance_of_its_principal() {
    let bay = Bay::new();
    kept(&bay, "inner", json!({}));
    kept(&bay, "outer", json!({ "dependencies": ["inner"] }));
    let host = bay.host().await;
    host.grant("outer", &GrantOptions::new()).unwrap();
    let ann = named("ann");
    assert_eq!(count(&host, &ann, "inner").await, 1);
    for (who, expected) in [(&ann, 2), (&named("bob"), 1), (&ann, 3)] {
        let counted = call_as(
            &host,
            who,
            "outer_nested",
            json!({ "tool": "inner_counter" }),
        )
        .await;
        assert_eq!(counted, Ok(json!(expected)));
    }
}

#[tokio::test]
async fn a_plain_component_can_be_kept_and_a_command_cannot() {
    let counter = r#"
        (component
          (core module $code
            (global $count (mut i32) (i32.const 0))
            (func (export "add") (param i32) (result i32)
              (global.set $count (i32.add (global.get $count) (local.get 0)))
              (global.get $count)))
          (core instance $instance (instantiate $code))
          (func (export "add") (param "amount" u32) (result u32) (canon lift (core func $instance "add"))))"#;
    let bay = Bay::new();
    bay.write("manifests/total.wasm", wat::parse_str(counter).unwrap());
    bay.write("manifests/total.yaml", "{name: total, instance: kept}");
    bay.plugin("program", "command", "{name: program, instance: kept}");
    let host = bay.host().await;

    for expected in [5, 10] {
        assert_eq!(
            call(&host, "total", json!({ "amount": 5 })).await,
            Ok(json!(expected))
        );
    }
    assert_stopped(&host, "program", Status::Broken, "no instance to keep");
}
