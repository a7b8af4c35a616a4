//! A server under strain, with large values, and at rest.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bay::{Bay, in_repository, peer};
use crate::client::Client;
use crate::{ROUNDS, TURN, median, millis, percentile, timings};

const SPINNERS: usize = 8;
const DEADLINE_MS: f64 = 200.0;

fn with_probe() -> (Bay, Client) {
    let bay = Bay::new();
    let manifest = format!(
        "name: probe\nlimits: {{ timeout: 5min }}\n\
         tools: [{{ name: spin }}, {{ name: echo }}, {{ name: brief, export: spin, limits: {{ timeout: {DEADLINE_MS}ms }} }}]"
    );
    bay.add(
        "probe",
        &manifest,
        &fs::read(in_repository("tests/fixtures/components/probe.wasm")).unwrap(),
    );
    let bay = bay.warm();
    let mut client = Client::start(bay.command(&["serve"]));
    client.add();
    (bay, client)
}

/// Calls come apart, as an agent's do, so that each must win a core anew.
fn report_latency(during: &str, client: &mut Client, mut goes_on: impl FnMut(&mut Client) -> bool) {
    let mut latencies = Vec::new();
    while goes_on(client) {
        std::thread::sleep(Duration::from_millis(3));
        let before = Instant::now();
        client.add();
        latencies.push(millis(before.elapsed()));
    }
    let [p50, p95, worst] =
        [50, 95, 100].map(|percent| percentile(latencies.iter().copied(), percent));
    println!(
        "add, {during}: p50 {p50:.2} ms   p95 {p95:.2} ms   worst {worst:.2} ms   ({} calls)",
        latencies.len()
    );
}

pub(crate) fn run() {
    let (_bay, mut client) = with_probe();
    (0..SPINNERS).for_each(|_| client.send("tools/call", r#"{"name":"spin"}"#));
    let start = Instant::now();
    report_latency(
        &format!("while {SPINNERS} guests spin"),
        &mut client,
        |_| start.elapsed().as_secs() < 5,
    );
    let overshoots = (0..ROUNDS).map(|_| {
        let before = Instant::now();
        assert!(
            client
                .request("tools/call", r#"{"name":"brief"}"#)
                .contains("TIMEOUT")
        );
        millis(before.elapsed()) - DEADLINE_MS
    });
    println!(
        "a deadline among them is met within {:.1} ms at worst",
        percentile(overshoots, 100)
    );
    drop(client);

    let Some(python) = peer("python.wasm") else {
        return;
    };
    let (bay, mut client) = with_probe();
    // A custom section of its own keeps it out of the cache.
    let unseen = [
        &fs::read(python).unwrap()[..],
        &[0, 9, 0],
        &fastrand::u64(..).to_le_bytes(),
    ]
    .concat();
    bay.add("python", "name: python", &unseen);
    let is_compiling = |client: &mut Client| {
        client
            .request("tools/list", "{}")
            .matches("inputSchema")
            .count()
            < 5
    };
    let start = Instant::now();
    report_latency(
        "while a Python component compiles",
        &mut client,
        is_compiling,
    );
    println!(
        "that compilation took {:.1} s",
        start.elapsed().as_secs_f64()
    );
}

pub(crate) fn size() {
    let (_bay, mut client) = with_probe();
    let mut echo = |bytes: usize| {
        let call =
            json!({ "name": "echo", "arguments": { "text": "x".repeat(bytes) } }).to_string();
        median(timings(TURN, || {
            assert!(client.request("tools/call", &call).len() > bytes)
        }))
    };
    let (small, large): (Vec<_>, Vec<_>) = (0..ROUNDS)
        .map(|_| (echo(100 << 10), echo(1 << 20)))
        .unzip();
    let (small, large) = (median(small) / 1e3, median(large) / 1e3);
    println!(
        "echo over MCP: 100 KiB {small:.2} ms   1 MiB {large:.2} ms   {:.1}x",
        large / small
    );
}

pub(crate) fn idle() {
    let (_bay, client) = with_probe();
    println!(
        "an idle server uses {:.2}% of a core",
        idle_percent(&client, Duration::from_secs(30))
    );
}

pub(crate) fn idle_percent(client: &Client, period: Duration) -> f64 {
    std::thread::sleep(Duration::from_secs(1));
    let before = client.cpu_time();
    std::thread::sleep(period);
    100.0 * (client.cpu_time() - before).as_secs_f64() / period.as_secs_f64()
}
