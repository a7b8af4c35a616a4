//! npm's MCP servers in the sandbox, beside the same servers under Node.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::bay::{Bay, peer};
use crate::client::Client;
use crate::{ROUNDS, TURN, median, millis, timings};

/// A server that `benches/run` installs, with one small call.
struct Contestant {
    name: &'static str,
    call: &'static str,
    /// Part of the reply.
    answer: &'static str,
}

const CONTESTANTS: [Contestant; 3] = [
    Contestant {
        name: "everything",
        call: r#"{"name":"get-sum","arguments":{"a":2,"b":3}}"#,
        answer: "is 5",
    },
    Contestant {
        name: "memory",
        call: r#"{"name":"read_graph","arguments":{}}"#,
        answer: r#""entities":[]"#,
    },
    Contestant {
        name: "sequential-thinking",
        call: r#"{"name":"sequentialthinking","arguments":{"thought":"Hm.","nextThoughtNeeded":true,"thoughtNumber":1,"totalThoughts":2}}"#,
        answer: r#""thoughtNumber":1"#,
    },
];

/// The servers refuse to start without these. No call uses them.
const VARIABLES: [&str; 5] = [
    "BRAVE_API_KEY",
    "GITLAB_PERSONAL_ACCESS_TOKEN",
    "GOOGLE_MAPS_API_KEY",
    "SLACK_BOT_TOKEN",
    "SLACK_TEAM_ID",
];

pub(crate) fn run() {
    let Some(installed) = peer("servers") else {
        return;
    };
    for contestant in &CONTESTANTS {
        contestant.compare(&installed.join(contestant.name));
    }
    compare_listings(&installed);
}

impl Contestant {
    fn compare(&self, package: &Path) {
        let [kept, fresh] = ["kept", "fresh"].map(|instance| {
            let bay = Bay::new();
            add_server(&bay, package, json!({ "instance": instance }));
            bay.warm()
        });
        let program = format!("node_modules/.bin/mcp-server-{}", self.name);
        let mut turns = [(); 3].map(|()| Vec::new());
        for _ in 0..ROUNDS {
            let mut node = Command::new("node");
            node.arg(package.join(&program));
            let commands = [node, kept.command(&["serve"]), fresh.command(&["serve"])];
            for (command, turns) in commands.into_iter().zip(&mut turns) {
                turns.push(self.take_turn(command));
            }
        }
        for (label, turns) in ["Node", "kept", "fresh"].iter().zip(turns) {
            let [start, call, peak] = [0, 1, 2].map(|at| median(turns.iter().map(|turn| turn[at])));
            println!(
                "{:20} {label:6} first result {start:5.0} ms   a call {call:6.0} µs   peak {peak:4.0} MiB",
                self.name
            );
        }
    }

    /// The milliseconds to the first result, the microseconds of a later call, and the peak memory.
    fn take_turn(&self, command: Command) -> [f64; 3] {
        let call = |client: &mut Client| {
            let reply = client.request("tools/call", self.call);
            assert!(reply.contains(self.answer), "{reply}");
        };
        let launch = Instant::now();
        let mut client = Client::start(command);
        client.count_tools();
        call(&mut client);
        let start = millis(launch.elapsed());
        let later_call = median(timings(TURN, || call(&mut client)));
        [start, later_call, client.peak_mib()]
    }
}

/// Launch to the list of tools, with no server and with all that are installed.
fn compare_listings(installed: &Path) {
    let full = Bay::new();
    let packages: Vec<_> = fs::read_dir(installed).unwrap().collect();
    for (index, package) in packages.iter().enumerate() {
        let keys = json!({ "prefix": format!("s{index}_") });
        add_server(&full, &package.as_ref().unwrap().path(), keys);
    }
    let bays = [(0, Bay::new().warm()), (packages.len(), full.warm())];
    for (servers, bay) in bays {
        let mut tools = 0;
        let listed_after = median((0..ROUNDS).map(|_| {
            let launch = Instant::now();
            let mut client = Client::start(bay.command(&["serve", "--defer", "none"]));
            tools = client.count_tools();
            millis(launch.elapsed())
        }));
        println!("{servers:2} servers: {tools} tools are listed after {listed_after:.0} ms");
    }
}

/// Copies `package` into the bay, and writes a manifest that has `keys` too.
fn add_server(bay: &Bay, package: &Path, mut keys: serde_json::Value) {
    let manifests = bay.path("manifests");
    let copied = Command::new("cp")
        .arg("-a")
        .args([package, &manifests])
        .status();
    assert!(copied.unwrap().success());
    let name = package.file_name().unwrap().to_str().unwrap();
    let env = serde_json::Value::from_iter(VARIABLES.map(|variable| (variable, "unused")));
    let args = Vec::from_iter((name == "filesystem").then_some("/tmp"));
    keys["name"] = name.into();
    keys["mcp"] = json!({ "package": name, "args": args, "env": env });
    fs::write(manifests.join(format!("{name}.json")), keys.to_string()).unwrap();
}
