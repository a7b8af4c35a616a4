//! The bundled `grep` over a folder of source, beside ripgrep on one thread.

use std::fs;
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::bay::{Bay, in_repository, peer};
use crate::client::Client;
use crate::{ROUNDS, median, millis};

const PATTERNS: [&str; 2] = ["rotate_right", r"fn \w+_unchecked_mut\b"];

pub(crate) fn run() {
    let Some(source) = peer("source") else {
        return;
    };
    let bay = Bay::new();
    let manifest = fs::read_to_string(in_repository("manifests/files.yaml")).unwrap();
    let component = fs::read(in_repository("manifests/files.wasm")).unwrap();
    bay.add("files", &manifest, &component);
    let folder = format!("workspace={}", source.display());
    let mut grant = bay.command(&["grant", "files", "--folder", &folder, "--yes"]);
    assert!(grant.output().unwrap().status.success());
    let bay = bay.warm();
    let mut client = Client::start(bay.command(&["serve"]));

    for pattern in PATTERNS {
        let call = json!({ "name": "grep", "arguments": { "pattern": pattern, "limit": 1000 } });
        let mut ripgrep = Command::new("rg");
        ripgrep.args(["-j1", "--line-number", "--no-ignore-parent", pattern, "."]);
        ripgrep.current_dir(&source);

        let (mut own, mut other) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let start = Instant::now();
            let reply = client.request("tools/call", &call.to_string());
            own.push(millis(start.elapsed()));
            let start = Instant::now();
            let printed = ripgrep.output().expect("ripgrep is installed").stdout;
            other.push(millis(start.elapsed()));

            let reply: Value = serde_json::from_str(reply).unwrap();
            let matches = reply["result"]["structuredContent"]["matches"].as_array();
            let lines = String::from_utf8_lossy(&printed).lines().count();
            assert_eq!(matches.map(Vec::len), Some(lines), "{reply}");
        }
        let (own, other) = (median(own), median(other));
        println!(
            "{pattern:24} Toolbay {own:5.0} ms   rg -j1 {other:5.0} ms   {:.2}x",
            own / other
        );
    }
}
