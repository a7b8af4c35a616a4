//! Draining.

#![cfg(unix)]

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::client::Pending;
use super::server::{Server, team};
use crate::support::wait_until;

#[test]
fn sigterm_lets_requests_in_flight_finish() {
    let bay = team("");
    let mut server = Server::start(&bay, &[]);
    let ann = server.principal("ann").with("Connection", "keep-alive");
    let idle = ann.start("GET", "/healthz", "");
    idle.0.peek(&mut [0]).unwrap();
    let call = json!({ "name": "echo" }).to_string();
    let unsent = ann.open(
        "POST",
        "/v1/calls",
        &format!("Content-Length: {}", call.len()),
    );
    let running = ann.start_call(json!({ "name": "sleep", "arguments": { "ms": 3000 } }));
    server.reaches("calls_in_flight", 1);

    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    // Its end shows that the server has begun to drain.
    idle.reply().ok();
    assert!(server.process.try_wait().unwrap().is_none());

    let replies = [unsent.write(call), running].map(Pending::reply);
    assert_eq!(
        replies.each_ref().map(|reply| reply.ok()["output"].clone()),
        [json!({}), json!(3000)]
    );
    wait_until("the server exits", || {
        server.process.try_wait().unwrap().is_some()
    });
    assert_eq!(server.process.wait().unwrap().code(), Some(0));
    assert_eq!(bay.run(&["stats", "--json"]).json()["totalCalls"], 2);
}
