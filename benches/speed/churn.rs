//! What it costs to follow a large manifests folder that is written to, and a long log.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::bay::Bay;
use crate::client::{Client, cpu_time};

const MANIFESTS: usize = 10_000;
const LOG_ENTRIES: f64 = 1e6;
const WRITE_INTERVAL: Duration = Duration::from_millis(200);
/// Measuring starts after this long, since a host scans the first writes of a burst at once.
const LEAD_TIME: Duration = Duration::from_secs(5);
const PERIOD: Duration = Duration::from_secs(10);

pub(crate) fn run() {
    let manifest = |index: usize, version: u32| {
        format!(
            "name: p{index}\nversion: 1.0.{version}\ncomponent: add.wasm\n\
             tools: [{{ name: t{index}, export: add, description: Adds., input_schema: {{ type: object }} }}]"
        )
    };
    let bay = Bay::new();
    for index in 0..MANIFESTS {
        fs::write(
            bay.path(&format!("manifests/p{index}.yaml")),
            manifest(index, 0),
        )
        .unwrap();
    }
    let mut server = Client::start(bay.command(&["serve"]));
    assert_eq!(server.count_tools(), MANIFESTS + 1);
    for file in ["notes.txt", "p0.yaml"] {
        let path = bay.path("manifests").join(file);
        let share = share_of_core(server.id(), |version| {
            fs::write(&path, manifest(0, version)).unwrap();
        });
        println!(
            "five writes a second to {file:9} among {MANIFESTS} manifests: {share:4.1}% of a core"
        );
    }
    drop(server);

    let bay = Bay::new().warm();
    fs::write(bay.path("toolbay.yaml"), "log: { max_size: 1GiB }").unwrap();
    let mut server = Client::start(bay.command(&["serve"]));
    let mut calls = 0.0;
    while calls < LOG_ENTRIES {
        calls += server.adds_per_second(Duration::from_secs(1));
    }
    let mut follow = bay.command(&["log", "--follow", "--tool", "other"]);
    let mut follower = follow.stdout(Stdio::null()).spawn().unwrap();
    let share = share_of_core(follower.id(), |_| server.add());
    follower.kill().unwrap();
    follower.wait().unwrap();
    println!("`log --follow` with a filter, after a million calls: {share:4.1}% of a core");
}

/// The percentage of a core that a process takes while `disturb` is called five times a second.
fn share_of_core(process: u32, mut disturb: impl FnMut(u32)) -> f64 {
    let mut serial = 0;
    let mut disturb_for = |period| {
        let start = Instant::now();
        while start.elapsed() < period {
            serial += 1;
            disturb(serial);
            sleep(WRITE_INTERVAL);
        }
        start.elapsed()
    };
    disturb_for(LEAD_TIME);
    let before = cpu_time(process);
    let elapsed = disturb_for(PERIOD);
    100.0 * (cpu_time(process) - before).div_duration_f64(elapsed)
}
