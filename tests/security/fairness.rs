//! One principal takes all that it can of something that calls share, and another is still served.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolbay::{Call, CallResult, ErrorCode, GrantOptions, Host, NativeTool, Principal};

use super::budgets::{AN_HOUR_MS, Occupant};
use super::{assert_fails, probe, refresh};
use crate::support::{Bay, eventually};

/// A host with two native tools whose calls last until the test lets them end. `held` is
/// concurrency-safe, and `serial` is not. `quick` ends at once.
struct Contest {
    host: Host,
    /// One permit lets one running call end.
    endings: Arc<Semaphore>,
    /// How many calls of the lasting tools have begun to run.
    started: Arc<AtomicUsize>,
    bay: Bay,
}

type Pending<'a> = BoxFuture<'a, CallResult>;

impl Contest {
    async fn new(operator_file: &str) -> Self {
        let bay = Bay::new();
        let host = bay.operator(operator_file).host().await;
        let endings = Arc::new(Semaphore::new(0));
        let started = Arc::new(AtomicUsize::new(0));
        let lasting = |name: &str| {
            let endings = endings.clone();
            let started = started.clone();
            NativeTool::new(name, "", json!({ "type": "object" }), move |_| {
                started.fetch_add(1, Ordering::SeqCst);
                let ending = endings.clone().acquire_owned();
                async move {
                    ending.await?.forget();
                    Ok(Value::Null)
                }
            })
        };
        let quick = NativeTool::new("quick", "", json!({ "type": "object" }), async |_| {
            Ok(Value::Null)
        });
        host.register(lasting("held").concurrency_safe()).unwrap();
        host.register(lasting("serial")).unwrap();
        host.register(quick.concurrency_safe()).unwrap();
        Self {
            host,
            endings,
            started,
            bay,
        }
    }

    fn call(&self, principal: &str, tool: &str) -> Pending<'_> {
        let call = Call::new(tool, json!({})).principal(named(principal));
        tokio::task::unconstrained(self.host.call(call)).boxed()
    }

    /// Makes calls, none of which ends or is refused at once.
    #[track_caller]
    fn start(&self, principal: &str, tool: &str, count: usize) -> Vec<Pending<'_>> {
        let mut calls: Vec<_> = (0..count).map(|_| self.call(principal, tool)).collect();
        for call in &mut calls {
            let result = call.now_or_never();
            assert!(result.is_none(), "{result:?}");
        }
        calls
    }

    /// The result of a call that does not wait.
    #[track_caller]
    fn at_once(&self, principal: &str, tool: &str) -> CallResult {
        self.call(principal, tool).now_or_never().unwrap()
    }

    /// Whether a call of a lasting tool would run without waiting for its turn.
    fn has_room(&self, principal: &str, tool: &str) -> bool {
        let before = self.started();
        let _call = self.start(principal, tool, 1);
        self.started() > before
    }

    fn started(&self) -> usize {
        self.started.load(Ordering::SeqCst)
    }
}

fn named(name: &str) -> Principal {
    match name {
        "operator" => Principal::operator(),
        name => Principal::new(name, [""; 0]),
    }
}

#[tokio::test]
async fn a_principal_cannot_take_every_slot_or_the_whole_queue() {
    let contest = Contest::new("host: {calls: 4, queue: 8}").await;
    let _running_and_waiting = contest.start("greedy", "held", 3 + 6);
    assert_fails(
        contest.at_once("greedy", "quick").outcome,
        ErrorCode::Busy,
        "share of the queue",
    );

    contest.at_once("other", "quick").outcome.unwrap();
    let _also_running_and_waiting = contest.start("other", "held", 1 + 2);
}

#[tokio::test]
async fn the_operator_can_take_every_slot_and_the_whole_queue() {
    let contest = Contest::new("host: {calls: 4, queue: 8}").await;
    let _running_and_waiting = contest.start("operator", "held", 4 + 8);
    assert_fails(
        contest.at_once("operator", "quick").outcome,
        ErrorCode::Busy,
        "the queue is full",
    );
}

#[tokio::test]
async fn a_principal_cannot_take_all_of_a_plugins_concurrency() {
    let contest = Contest::new("limits: {concurrency: 4}").await;
    let _calls = contest.start("greedy", "held", 10);
    assert!(!contest.has_room("greedy", "held"));
    assert!(contest.has_room("other", "held"));
}

#[tokio::test]
async fn a_call_that_waits_for_a_slot_does_not_hold_its_plugins_turn() {
    let contest = Contest::new("host: {calls: 4}").await;
    let _running = contest.start("greedy", "held", 3);
    let _waiting = contest.start("greedy", "serial", 1);
    assert!(contest.has_room("other", "serial"));
}

#[tokio::test]
async fn principals_take_turns_at_a_plugin_that_runs_one_call_at_a_time() {
    let contest = Contest::new("").await;
    let mut calls = Vec::new();
    for (principal, count) in [("a", 3), ("b", 2), ("c", 1)] {
        let started = contest.start(principal, "serial", count);
        calls.extend(started.into_iter().map(|call| (principal, call)));
    }

    let mut order = String::new();
    while !calls.is_empty() {
        contest.endings.add_permits(1);
        let ended = calls
            .iter_mut()
            .position(|(_, call)| call.now_or_never().is_some());
        let (principal, _) = calls.remove(ended.unwrap());
        order.push_str(principal);
    }
    assert_eq!(order, "abcaba");
}

#[tokio::test]
async fn a_call_that_leaves_just_as_its_turn_begins_passes_the_turn_on() {
    let contest = Contest::new("").await;
    let running = contest.start("a", "serial", 1);
    let next = contest.start("b", "serial", 1);
    let last = contest.start("c", "serial", 1);
    drop(last);
    drop(running);
    assert!(!contest.has_room("d", "serial"));
    drop(next);
    assert!(contest.has_room("d", "serial"));
}

#[tokio::test]
async fn a_principals_own_limits_follow_the_operator_file() {
    let contest = Contest::new("principals: {ci: {}}").await;
    let set_limits = async |limits: &str| {
        let file = format!("principals: {{ci: {{limits: {limits}}}}}");
        contest.bay.operator(&file);
        refresh(&contest.host).await;
    };
    let _running = contest.start("ci", "held", 2);

    set_limits("{concurrency: 2}").await;
    let mut waiting = contest.start("ci", "quick", 1);
    contest.at_once("other", "quick").outcome.unwrap();

    set_limits("{concurrency: 4, rate: 1/h}").await;
    contest.at_once("ci", "quick").outcome.unwrap();
    waiting.remove(0).await.outcome.unwrap();
    assert_fails(
        contest.at_once("ci", "held").outcome,
        ErrorCode::Busy,
        "1/h",
    );
    contest.at_once("other", "quick").outcome.unwrap();

    set_limits("{}").await;
    contest.at_once("ci", "quick").outcome.unwrap();
}

#[tokio::test]
async fn a_principals_guests_cannot_take_all_the_memory() {
    let bay = Bay::new();
    probe(&bay, "p", &["allocate"], json!({}));
    let host = bay.operator("host: {memory: 64MiB}").host().await;
    let allocate =
        |principal, arguments| Call::new("p_allocate", arguments).principal(named(principal));
    let holding = allocate("greedy", json!({ "mib": 40, "hold_ms": AN_HOUR_MS }));
    let _occupant = Occupant::of(&host, holding).await;

    let more = json!({ "mib": 10 });
    assert_fails(
        host.call(allocate("greedy", more.clone())).await.outcome,
        ErrorCode::ResourceLimit,
        "its part of the 64MiB",
    );
    host.call(allocate("other", more)).await.outcome.unwrap();
}

#[tokio::test]
async fn a_principal_cannot_take_every_nested_slot() {
    // Each call of `p0` makes a chain of four nested calls, which ends in `held`.
    let contest = Contest::new("host: {calls: 16}").await;
    let host = &contest.host;
    for (plugin, next) in [("p0", "p1"), ("p1", "p2"), ("p2", "p3"), ("p3", "held")] {
        let manifest = json!({ "dependencies": [next], "concurrency_safe": true });
        probe(&contest.bay, plugin, &["nested"], manifest);
        refresh(host).await;
        host.grant(plugin, &GrantOptions::new()).unwrap();
    }
    let mut chain = json!({ "tool": "held" });
    for tool in ["p3_nested", "p2_nested", "p1_nested"] {
        chain = json!({ "tool": tool, "arguments": chain });
    }
    let start = |principal, tool, arguments: &Value| {
        let host = host.clone();
        let call = Call::new(tool, arguments.clone()).principal(named(principal));
        tokio::spawn(async move { host.call(call).await })
    };
    let start_chain = |principal| start(principal, "p0_nested", &chain);

    let mut chains = Vec::new();
    for running in 1..=3 {
        chains.push(start_chain("greedy"));
        eventually("the chain is whole", async || contest.started() == running).await;
    }
    assert_fails(
        start_chain("greedy").await.unwrap().outcome,
        ErrorCode::ToolExecutionFailed,
        "too many nested calls",
    );
    // Of the four slots that are left, the next principal's share is three.
    chains.push(start("other", "p1_nested", &chain["arguments"]));
    eventually("the other chain is whole", async || contest.started() == 4).await;

    contest.endings.add_permits(chains.len());
    for chain in chains {
        chain.await.unwrap().outcome.unwrap();
    }
}
