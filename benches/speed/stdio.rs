//! MCP on stdio, and the time from start to first result.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::bay::{Bay, guests, peer};
use crate::client::Client;
use crate::{ROUNDS, TURN, median, millis, native, percentile, timings};

type Server<'a> = (&'static str, Box<dyn Fn() -> Command + 'a>);

/// Toolbay first, and ACT last if it is at hand.
fn servers(bay: &Bay) -> Vec<Server<'_>> {
    let mut servers: Vec<Server<'_>> = vec![
        ("Toolbay", Box::new(|| bay.command(&["serve"]))),
        ("native rmcp", Box::new(native::command)),
    ];
    if let Some(act) = peer("act") {
        let command = move || {
            let mut command = Command::new(&act);
            command
                .args(["run", "--mcp", "--no-audit"])
                .arg(act.with_extension("wasm"));
            command
        };
        servers.push(("ACT", Box::new(command)));
    }
    servers
}

pub(crate) fn run() {
    let bay = Bay::new().warm();
    let servers = servers(&bay);
    let mut turns = vec![Vec::new(); servers.len()];
    for _ in 0..ROUNDS {
        for ((_, command), turns) in servers.iter().zip(&mut turns) {
            let mut client = Client::start(command());
            client.add();
            let latencies = timings(TURN, || client.add());
            let [p50, p99] = [50, 99].map(|percent| percentile(latencies.iter().copied(), percent));
            turns.push([client.adds_per_second(TURN), p50, p99]);
        }
    }
    let figures =
        |turns: &[[f64; 3]]| [0, 1, 2].map(|at| median(turns.iter().map(|turn| turn[at])));
    let [own_rate, own_p50, _] = figures(&turns[0]);
    for ((name, _), turns) in servers.iter().zip(&turns) {
        let [rate, p50, p99] = figures(turns);
        println!(
            "{name:12} {rate:7.0} calls/s   p50 {p50:4.0} µs   p99 {p99:5.0} µs   Toolbay has {:.2}x the calls, {:.2}x the p50",
            own_rate / rate,
            own_p50 / p50
        );
    }
}

pub(crate) fn start() {
    // The first start fills whatever cache the server has.
    let median_ms =
        |start: &dyn Fn() -> Duration| median((0..=ROUNDS).map(|_| millis(start())).skip(1));
    let bay = Bay::new().warm();
    let servers = servers(&bay);
    let mut turns = vec![Vec::new(); servers.len()];
    for _ in 0..3 * ROUNDS {
        for ((_, command), turns) in servers.iter().zip(&mut turns) {
            let start = Instant::now();
            let mut client = Client::start(command());
            client.count_tools();
            client.add();
            turns.push([millis(start.elapsed()), client.peak_mib()]);
        }
    }
    for ((name, _), turns) in servers.iter().zip(turns) {
        let [time, peak] = [0, 1].map(|at| median(turns.iter().map(|turn| turn[at])));
        println!("{name:12} {time:5.1} ms from start to first result over MCP   {peak:3.0} MiB");
    }
    for (language, component) in guests() {
        let bay = Bay::with_add(&component).warm();
        let whole_command = || {
            let start = Instant::now();
            let output = bay
                .command(&["call", "add", "a=2", "b=3"])
                .output()
                .unwrap();
            assert!(
                String::from_utf8_lossy(&output.stdout).contains(r#""output":5"#),
                "{output:?}"
            );
            start.elapsed()
        };
        println!(
            "{language:12} {:5.1} ms for `toolbay call add`, from start to exit",
            median_ms(&whole_command)
        );
    }
}
