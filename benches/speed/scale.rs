//! From ten plugins to ten thousand.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bay::Bay;
use crate::client::Client;
use crate::load::idle_percent;
use crate::{ROUNDS, TURN, median, millis, timings};

/// Up to this many plugins have a component of their own. Compiling more would only lengthen the run.
const DISTINCT: usize = 1000;
const WORDS: [&str; 13] = [
    "invoice",
    "weather",
    "ticket",
    "calendar",
    "image",
    "customer",
    "repository",
    "message",
    "report",
    "playlist",
    "forecast",
    "payment",
    "document",
];

pub(crate) fn manifest(index: usize, remark: &str) -> String {
    let [a, b, c] = [1, 13, 169].map(|step| WORDS[index / step % WORDS.len()]);
    format!(
        "name: tool{index}\ndescription: Find the {a} for a {b}, and attach it to the {c}. {remark}\ntags: [{a}]"
    )
}

/// A component whose one function gives `answer`.
pub(crate) fn component(answer: usize) -> Vec<u8> {
    let text = format!(
        r#"(component
             (core module $m (func (export "f") (param i32) (result i32) i32.const {answer}))
             (core instance $i (instantiate $m))
             (func (export "find") (param "id" u32) (result u32) (canon lift (core func $i "f"))))"#
    );
    wat::parse_str(text).unwrap()
}

fn with_plugins(count: usize) -> Bay {
    let bay = Bay::new();
    for index in 1..count {
        bay.add(
            &format!("tool{index}"),
            &manifest(index, ""),
            &component(index % DISTINCT),
        );
    }
    bay.warm()
}

pub(crate) fn run() {
    let bays = [10, 1000, 10_000].map(|count| (count, with_plugins(count)));
    let mut turns = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for ((count, bay), turns) in bays.iter().zip(&mut turns) {
            let start = Instant::now();
            let mut client = Client::start(bay.command(&["serve"]));
            let listing = client.request("tools/list", "{}");
            let listed = millis(start.elapsed());
            assert_eq!(listing.matches("inputSchema").count(), *count);
            turns.push([
                listed,
                median(timings(TURN, || client.add())),
                client.peak_mib(),
            ]);
        }
    }
    for ((count, _), turns) in bays.iter().zip(&turns) {
        let [listed, call, memory] = [0, 1, 2].map(|at| median(turns.iter().map(|turn| turn[at])));
        println!(
            "{count:6} plugins: listed in {listed:6.1} ms   a call {call:4.0} µs   peak {memory:5.1} MiB"
        );
    }
    at_a_thousand(&bays[1].1);
}

fn at_a_thousand(bay: &Bay) {
    let mut client = Client::start(bay.command(&["serve"]));
    println!(
        "at 1,000: idle, it uses {:.2}% of a core",
        idle_percent(&client, Duration::from_secs(60))
    );

    let reloads = (0..ROUNDS).map(|round| {
        let (start, renamed) = (Instant::now(), format!("renamed{round}"));
        fs::write(
            bay.path("manifests/tool1.yaml"),
            manifest(1, "").replace("tool1", &renamed),
        )
        .unwrap();
        let call = json!({ "name": renamed, "arguments": { "id": 1 } }).to_string();
        while !client
            .request("tools/call", &call)
            .contains(r#""text":"1""#)
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        millis(start.elapsed())
    });
    println!(
        "at 1,000: a changed manifest is live in {:.0} ms",
        median(reloads)
    );

    let search = json!({ "name": "search_tools", "arguments": { "query": "attach the weather forecast to a ticket" } }).to_string();
    let searches = timings(TURN, || {
        assert!(client.request("tools/call", &search).contains("weather"))
    });
    println!(
        "at 1,000: a search over MCP takes {:.2} ms",
        median(searches) / 1e3
    );

    for index in 2..DISTINCT {
        let reply = client.request(
            "tools/call",
            &json!({ "name": format!("tool{index}"), "arguments": { "id": 1 } }).to_string(),
        );
        assert!(reply.contains(&format!(r#""text":"{index}""#)), "{reply}");
    }
    println!(
        "at 1,000: once each was called, {} files are open, and the peak is {:.1} MiB",
        client.open_files(),
        client.peak_mib()
    );
}
