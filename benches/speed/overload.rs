//! A server with default limits under one principal's floods: its memory, and the others' latency.

#[path = "../../tests/overload/floods.rs"]
mod floods;
#[path = "../../tests/overload/server.rs"]
mod server;

use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use serde_json::json;

use self::floods::{ARRAY_LEN, Flood};
use self::server::{Outcomes, Server};
use crate::{millis, percentile};

const VALUE_LEN: usize = 4_000_000;
/// A flood is repeated or kept up for at least this long while latency is measured.
const LEAST_DURATION: Duration = Duration::from_secs(3);

/// One way to overload the server.
struct Case {
    name: &'static str,
    /// How many requests or manifests it has.
    count: usize,
    /// The plugins that it needs besides the usual ones.
    manifests: fn(usize) -> Vec<String>,
    flood: fn(&Server, usize) -> Flood,
}

impl Case {
    const fn new(name: &'static str, count: usize, flood: fn(&Server, usize) -> Flood) -> Self {
        Self {
            name,
            count,
            manifests: |_| Vec::new(),
            flood,
        }
    }

    fn start_server(&self, count: usize) -> Server {
        Server::start(VALUE_LEN, "", &(self.manifests)(count))
    }
}

/// The inputs that cost far more memory or time than their size suggests.
const COSTLY_INPUTS: [Case; 6] = [
    Case::new(
        "arrays of 32 calls that give 4 MB of rows",
        1,
        floods::arrays_of_large_results,
    ),
    Case::new(
        "queued calls with 4 MB of rows",
        28,
        floods::queued_large_arguments,
    ),
    Case::new("8 MB bodies of `[[[0]]],`", 1, floods::nested_bodies),
    Case::new(
        "unread arrays of 32 replies of 4 MB",
        60,
        floods::unread_arrays,
    ),
    Case {
        manifests: aliased_manifests,
        ..Case::new(
            "7 KB manifests that repeat an alias",
            1,
            call_aliased_plugin,
        )
    },
    Case {
        manifests: patterned_manifest,
        ..Case::new("slow patterns on 4 MB", 4, match_slow_pattern)
    },
];

const MCP_BATCH: Case = Case::new(
    "MCP batches of 32 calls that give 4 MB of rows",
    1,
    floods::mcp_batches_of_large_results,
);

/// The ways to hold on to something that all principals need.
const LOCKOUTS: [Case; 5] = [
    Case::new("unread replies of 4 MB", 100, floods::unread_replies),
    Case::new("`GET /mcp` streams", 1024, floods::mcp_streams),
    Case::new(
        "half-sent requests with no token",
        1100,
        floods::half_sent_requests,
    ),
    Case::new("arrays of 32 calls that sleep", 40, |server, count| {
        floods::fill_slots(server, count, ARRAY_LEN, "sleep")
    }),
    Case::new("arrays of 32 calls that spin", 40, |server, count| {
        floods::fill_slots(server, count, ARRAY_LEN, "spin")
    }),
];

pub(crate) fn memory() {
    println!(
        "{:52} {:>8}   {:12}   outcomes",
        "input", "peak", "4 MB of rows"
    );
    for case in &COSTLY_INPUTS {
        report_memory(case, case.count);
        report_memory(case, 10 * case.count);
    }
    report_memory(&MCP_BATCH, MCP_BATCH.count);
}

fn report_memory(case: &Case, count: usize) {
    let server = case.start_server(count);
    let flood = (case.flood)(&server, count);
    // The flood still holds whatever it can, and this check panics unless the rows arrive whole.
    server.assert_gives_rows();
    println!(
        "{count:4} {:47} {:4} MiB   {:12}   {}",
        case.name,
        server.peak_mib(),
        "whole",
        list(&flood.outcomes)
    );
}

pub(crate) fn fairness() {
    println!(
        "{:52} {:>9} {:>9} {:>6} {:>14} {:>14}",
        "while one principal sends",
        "add p50",
        "add p95",
        "calls",
        "worst /healthz",
        "worst disable"
    );
    for case in COSTLY_INPUTS.iter().chain([&MCP_BATCH]).chain(&LOCKOUTS) {
        let server = case.start_server(case.count);
        let (adds, (health_checks, disables)) = thread::scope(|scope| {
            let flooding = scope.spawn(|| keep_flooding(&server, case));
            thread::scope(|scope| {
                let administering = scope.spawn(|| time_administration(&server, &flooding));
                (time_adds(&server, &flooding), administering.join().unwrap())
            })
        });
        println!(
            "{:4} {:47} {:6.1} ms {:6.1} ms {:6} {:11.0} ms {:11.0} ms",
            case.count,
            case.name,
            percentile(adds.clone(), 50),
            percentile(adds.clone(), 95),
            adds.len(),
            percentile(health_checks, 100),
            percentile(disables, 100),
        );
    }
}

fn keep_flooding(server: &Server, case: &Case) {
    let start = Instant::now();
    while start.elapsed() < LEAST_DURATION {
        let flood = (case.flood)(server, case.count);
        if !flood.held.is_empty() {
            thread::sleep(LEAST_DURATION);
        }
    }
}

/// Calls come apart and each has a new connection, so that each must win a connection and a core anew.
fn time_adds(server: &Server, flooding: &ScopedJoinHandle<'_, ()>) -> Vec<f64> {
    let mut times = Vec::new();
    while !flooding.is_finished() {
        thread::sleep(Duration::from_millis(10));
        times.push(time(|| server.assert_adds()));
    }
    times
}

/// The times of `/healthz`, and those of a disable.
fn time_administration(
    server: &Server,
    flooding: &ScopedJoinHandle<'_, ()>,
) -> (Vec<f64>, Vec<f64>) {
    let mut health_checks = Vec::new();
    let mut disables = Vec::new();
    while !flooding.is_finished() {
        thread::sleep(Duration::from_millis(250));
        health_checks.push(time(|| server.assert_healthy()));
        disables.push(time(|| server.assert_switches("disable")));
        server.assert_switches("enable");
    }
    (health_checks, disables)
}

/// The milliseconds that `work` takes.
fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    millis(start.elapsed())
}

fn list(outcomes: &Outcomes) -> String {
    let counted: Vec<String> = outcomes
        .iter()
        .map(|(outcome, count)| format!("{count} {outcome}"))
        .collect();
    counted.join(", ")
}

/// A manifest for a tool that prints `0`, with `more` keys.
fn manifest(name: &str, more: &str) -> String {
    format!(
        "name: {name}\ndescription: Give zero.\ncomponent: repeat.wasm\nargs: ['0', ' ', ' ', '0']\n{more}"
    )
}

fn aliased_manifests(count: usize) -> Vec<String> {
    let items = "[0],".repeat(500);
    let aliases = "*a,".repeat(1600);
    let config = format!("config:\n  a: &a [{items}]\n  b: [{aliases}]");
    (0..count)
        .map(|index| manifest(&format!("aliased{index}"), &config))
        .collect()
}

/// The outcome shows whether the plugin has loaded or was refused.
fn call_aliased_plugin(server: &Server, count: usize) -> Flood {
    let calls = (0..count).map(|index| json!({ "name": format!("aliased{index}") }));
    let calls = json!(calls.collect::<Vec<_>>()).to_string();
    floods::send_and_read(server, 1, &calls)
}

fn patterned_manifest(_: usize) -> Vec<String> {
    let schema =
        "input_schema: { properties: { text: { type: string, pattern: '[ab]*a[ab]{20}c' } } }";
    vec![manifest("patterned", schema)]
}

fn match_slow_pattern(server: &Server, count: usize) -> Flood {
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..VALUE_LEN)
        .map(|_| if random.bool() { 'a' } else { 'b' })
        .collect();
    let call = json!({ "name": "patterned", "arguments": { "text": text } });
    floods::send_and_read(server, count, &call.to_string())
}
