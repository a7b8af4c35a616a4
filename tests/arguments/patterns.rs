//! Patterns that look around, and patterns that are slow.

use std::time::Duration;

use futures_util::future::select_all;
use serde_json::{Value, json};
use toolbay::{Call, ErrorCode, NativeTool};

use super::{echo_host, received, refusal};
use crate::support::call;

/// It has two million states as a DFA, so no engine can read a random text quickly.
const SLOW: &str = "[ab]*a[ab]{20}c";

fn text_matching(pattern: &str) -> Value {
    json!({ "properties": { "text": { "type": "string", "pattern": pattern } } })
}

fn random_text() -> Value {
    let mut rng = fastrand::Rng::with_seed(1);
    let letters = (0..4_000_000).map(|_| if rng.bool() { 'a' } else { 'b' });
    json!({ "text": letters.collect::<String>() })
}

#[tokio::test]
async fn a_pattern_may_look_ahead() {
    let schema = text_matching(r"^(?!\.)(?!.*\.\.)[\w.]+@\w+$");
    let (_bay, host) = echo_host(json!({ "input_schema": schema }), "").await;
    let address = json!({ "text": "a.b@c" });
    assert_eq!(received(&host, address.clone()).await, address);
    for text in [".a@c", "a..b@c"] {
        let message = refusal(&host, "echo", json!({ "text": text })).await;
        assert!(message.contains("does not match"), "{message}");
    }
}

#[tokio::test]
async fn a_slow_check_of_arguments_or_output_ends_at_the_deadline() {
    let (_bay, host) = echo_host(json!({ "input_schema": text_matching(SLOW) }), "").await;
    let impatient = Call::new("echo", random_text()).timeout(Duration::from_millis(5));
    let error = host.call(impatient).await.outcome.unwrap_err();
    assert_eq!(error.code, ErrorCode::Timeout, "{error}");
    assert!(
        error
            .message
            .starts_with("the arguments could not be checked within 5ms"),
        "{error}"
    );

    // A native tool that never waits has its output before any deadline can stop it.
    let echo = NativeTool::new("native", "Repeat.", json!({}), async |sent| Ok(sent));
    host.register(echo.output_schema(text_matching(SLOW)))
        .unwrap();
    let impatient = Call::new("native", random_text()).timeout(Duration::from_millis(5));
    let error = host.call(impatient).await.outcome.unwrap_err();
    assert_eq!(error.code, ErrorCode::Timeout, "{error}");
    assert!(
        error.message.starts_with("the output could not be checked"),
        "{error}"
    );
}

/// The runtime has one thread, so a check that ran on it would end before anything else could.
#[tokio::test]
async fn slow_checks_hold_up_nobody_else() {
    let keys = json!({ "input_schema": text_matching(SLOW), "limits": { "timeout": "5min" } });
    let (_bay, host) = echo_host(keys, "principals: { greedy: {} }").await;
    received(&host, json!({})).await;
    let greedy = Call::new("echo", random_text()).principal(host.principal("greedy").unwrap());
    let slow_calls = (0..8).map(|_| Box::pin(host.call(greedy.clone())));

    // This one is too long for a quick check as well, so it needs a thread of its own.
    let long = json!({ "text": "b".repeat(20_000) + "a" + &"b".repeat(20) + "c" });
    tokio::select! {
        biased;
        (result, ..) = select_all(slow_calls) => panic!("a slow call ended first: {:?}", result.outcome.err()),
        outcome = call(&host, "echo", long.clone()) => assert!(outcome == Ok(long)),
    }
}
