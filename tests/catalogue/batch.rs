use std::fs::File;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::Barrier;
use toolbay::{Call, ErrorCode, NativeTool};

use super::{code, with_tools};
use crate::support::{Bay, Ran, eventually};

type Journal = Arc<Mutex<Vec<String>>>;

/// A tool that notes its start and its end, and ends only when `party` of its calls are running.
fn meeting(name: &'static str, party: usize, journal: &Journal) -> NativeTool {
    let (barrier, journal) = (Arc::new(Barrier::new(party)), journal.clone());
    NativeTool::new(name, "Meet.", json!({}), move |arguments| {
        let (barrier, journal) = (barrier.clone(), journal.clone());
        async move {
            journal.lock().unwrap().push(format!("+{name}"));
            barrier.wait().await;
            // Gives a call that ought to wait every chance to start.
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
            journal.lock().unwrap().push(format!("-{name}"));
            Ok(arguments)
        }
    })
}

#[tokio::test]
async fn safe_calls_run_side_by_side_and_another_alone_in_its_turn() {
    let (bay, journal) = (Bay::new(), Journal::default());
    let host = bay.host().await;
    host.register(meeting("safe", 3, &journal).concurrency_safe())
        .unwrap();
    host.register(meeting("a", 1, &journal)).unwrap();
    host.register(meeting("b", 1, &journal)).unwrap();

    let direct = |name| Call::new(name, json!({}));
    let carried = |name| Call::new("call_tool", json!({ "name": name }));
    let safe = || vec![direct("safe"), carried("safe"), direct("safe")];
    let results = host
        .batch([safe(), vec![direct("a"), carried("b")], safe()].concat())
        .await;

    assert!(
        results.iter().all(|result| result.outcome.is_ok()),
        "{results:?}"
    );
    let together = "+safe +safe +safe -safe -safe -safe";
    assert_eq!(
        journal.lock().unwrap().join(" "),
        format!("{together} +a -a +b -b {together}")
    );
}

#[tokio::test]
async fn results_keep_their_order_and_no_failure_stops_the_rest() {
    let bay = Bay::new();
    let tools = ["echo", "sleep", "trap"].map(|name| json!({ "name": name, "export": name }));
    with_tools(&bay, "probe", tools);
    let host = bay.host().await;

    let kinds = [
        ("sleep", json!({ "ms": 20 }), None),
        ("trap", json!({}), Some(ErrorCode::ToolExecutionFailed)),
        ("missing", json!({}), Some(ErrorCode::ToolNotFound)),
        ("call_tool", json!({}), Some(ErrorCode::InvalidArguments)),
        ("echo", json!({}), None),
    ];
    let plan: Vec<_> = kinds.iter().cycle().take(100).enumerate().collect();
    let calls = plan
        .iter()
        .map(|(n, (name, arguments, _))| Call::new(*name, arguments.clone()).id(n.to_string()));
    let results = host.batch(calls.collect()).await;

    let answers: Vec<_> = results
        .iter()
        .map(|result| (result.tool_call_id.clone(), code(result)))
        .collect();
    assert_eq!(
        answers,
        plan.iter()
            .map(|(n, (.., code))| (n.to_string(), *code))
            .collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn dropping_a_batch_stops_its_calls() {
    let (bay, journal) = (Bay::new(), Journal::default());
    let host = bay.host().await;
    host.register(meeting("lonely", 3, &journal).concurrency_safe())
        .unwrap();
    tokio::select! {
        results = host.batch(vec![Call::new("lonely", json!({})); 2]) => panic!("{results:?}"),
        () = eventually("both have started", async || journal.lock().unwrap().len() == 2) => {}
    }
    eventually("both have stopped", async || {
        host.tool("lonely").unwrap().stats.error_count == 2
    })
    .await;
}

#[test]
fn calls_are_taken_in_each_providers_shape() {
    let bay = Bay::new();
    bay.bundled("add");
    let (arguments, text) = (json!({ "a": 2, "b": 3 }), r#"{"a": 2, "b": 3}"#);
    let calls = [
        json!({ "id": "ours", "name": "add", "arguments": arguments }),
        json!({ "id": "chat", "type": "function", "function": { "name": "add", "arguments": text } }),
        json!({ "id": "item", "call_id": "responses", "type": "function_call", "name": "add", "arguments": text }),
        json!({ "id": "malformed", "name": "add", "argument": arguments }),
        json!({ "id": "anthropic", "type": "tool_use", "name": "add", "input": arguments }),
        json!({ "functionCall": { "id": "gemini", "name": "add", "args": arguments }, "thoughtSignature": "x" }),
        json!({ "id": "bare", "name": "add", "args": arguments }),
    ];
    let input = bay.write(
        "calls.jsonl",
        calls.map(|call| format!("{call}\n")).concat(),
    );
    let ran = Ran::from(
        bay.command(&["batch"])
            .stdin(File::open(input).unwrap())
            .output()
            .unwrap(),
    );

    let results = ran
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let answers = results.map(|r| {
        json!([
            r["toolCallId"],
            r.get("output").unwrap_or(&r["error"]["code"])
        ])
    });
    let expected = json!([
        ["ours", 5],
        ["chat", 5],
        ["responses", 5],
        ["malformed", "INVALID_ARGUMENTS"],
        ["anthropic", 5],
        ["gemini", 5],
        ["bare", 5],
    ]);
    assert_eq!(answers.collect::<Value>(), expected, "{ran:?}");
}
