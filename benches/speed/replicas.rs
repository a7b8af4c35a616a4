//! The state in PostgreSQL: what it costs a call, how soon a change arrives, and what a replica asks of it.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bay::Bay;
use crate::client::{ADD, Client, is_five};
use crate::{ROUNDS, TURN, median, millis, percentile, timings};

const PERIOD: Duration = Duration::from_secs(15);
/// An idle connection reports its counts to `pg_stat_database` within ten seconds.
const REPORT_DELAY: Duration = Duration::from_secs(11);

pub(crate) fn run() {
    let Ok(url) = std::env::var("TOOLBAY_TEST_POSTGRES") else {
        return println!("(PostgreSQL is left out: `benches/run` provides it)");
    };
    let bay = Bay::new().warm();
    let serve = || Client::start(bay.command(&["serve", "--state", &url]));
    compare_stores([Client::start(bay.command(&["serve"])), serve()]);
    time_withdrawal(&bay, &url, [serve(), serve(), serve()]);

    let mut replica = serve();
    report_demand("idle", &url, || {
        sleep(TURN);
        0.0
    });
    report_demand("plain calls", &url, || replica.adds_per_second(TURN));
    drop(replica);

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let host = runtime.block_on(bay.builder().state(&url).open()).unwrap();
    let mut serial = 0;
    report_demand("calls with a key", &url, || {
        let calls = timings(TURN, || {
            serial += 1;
            let call = toolbay::Call::new("add", json!({ "a": 2, "b": 3 }));
            let result = runtime.block_on(host.call(call.idempotency_key(serial.to_string())));
            assert_eq!(result.outcome.unwrap().data, 5);
        });
        calls.len() as f64 / TURN.as_secs_f64()
    });
}

fn compare_stores(mut servers: [Client; 2]) {
    let mut turns = [const { (Vec::new(), Vec::new()) }; 2];
    for _ in 0..ROUNDS {
        for (server, (rates, latencies)) in servers.iter_mut().zip(&mut turns) {
            rates.push(server.adds_per_second(TURN));
            // The log of that turn is written before the next is timed.
            sleep(TURN);
            latencies.push(median(timings(TURN, || server.add())));
            sleep(TURN);
        }
    }
    for (store, (rates, latencies)) in ["SQLite", "PostgreSQL"].into_iter().zip(turns) {
        println!(
            "{store:12} {:7.0} calls/s   p50 {:4.0} µs",
            median(rates),
            median(latencies)
        );
    }
}

/// Counts from just before the change is stored until the last replica refuses the tool.
fn time_withdrawal(bay: &Bay, url: &str, mut replicas: [Client; 3]) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let host = runtime.block_on(bay.builder().state(url).open()).unwrap();
    let mut wait_until_all = |is_enabled: bool| {
        for replica in &mut replicas {
            while is_five(replica.request("tools/call", ADD)) != is_enabled {
                sleep(Duration::from_millis(1));
            }
        }
    };
    let mut times = Vec::new();
    for round in 0..ROUNDS as u64 {
        wait_until_all(true);
        // The pauses differ, so that the changes fall anywhere between two of a replica's checks.
        sleep(Duration::from_millis(100 + 7 * round));
        let start = Instant::now();
        host.disable("add").unwrap();
        wait_until_all(false);
        times.push(millis(start.elapsed()));
        host.enable("add").unwrap();
    }
    println!(
        "a disable reaches three replicas: median {:.0} ms   worst {:.0} ms",
        median(times.clone()),
        percentile(times, 100)
    );
}

/// Repeats `turn`, which gives its calls a second, and prints what the database did meanwhile.
fn report_demand(situation: &str, url: &str, mut turn: impl FnMut() -> f64) {
    sleep(REPORT_DELAY);
    let count = || query(url, "SELECT sum(xact_commit) FROM pg_stat_database");
    let (transactions, start) = (count(), Instant::now());
    let cpu_before = database_cpu_time(url);
    let mut rates = Vec::new();
    while start.elapsed() < PERIOD {
        rates.push(turn());
    }
    let (seconds, cpu) = (
        start.elapsed().as_secs_f64(),
        database_cpu_time(url) - cpu_before,
    );
    let connections = query(
        url,
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'toolbay'",
    );
    println!(
        "{situation:18} {:6.0} calls/s   {:6.1} transactions/s   {:5.2}% of a core   {connections} connections",
        median(rates),
        (count() - transactions) / seconds,
        cpu.as_secs_f64() / seconds * 100.0,
    );
}

/// The processor time of all the database's processes, apart from the one that answers this question.
fn database_cpu_time(url: &str) -> Duration {
    let processes = psql(
        url,
        "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()",
    );
    let time_of = |pid: &str| {
        let statistics = fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
        Some(Duration::from_nanos(
            statistics.split(' ').next()?.parse().ok()?,
        ))
    };
    processes.lines().filter_map(time_of).sum()
}

fn query(url: &str, sql: &str) -> f64 {
    psql(url, sql).trim().parse().unwrap()
}

fn psql(url: &str, sql: &str) -> String {
    let output = Command::new("psql")
        .args(["-XAtc", sql, url])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
