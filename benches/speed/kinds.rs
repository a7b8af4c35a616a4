//! One small call through the library to each kind of plugin, beside the Rust component.

use std::fs;

use serde_json::{Value, json};
use tokio::runtime::Runtime;
use toolbay::Call;

use crate::bay::{Bay, in_repository};
use crate::{ROUNDS, TURN, median, timings};

/// One kind of plugin, whose one tool is given the arguments of `add`.
struct Contestant {
    label: &'static str,
    /// The name of both the plugin and its tool.
    name: &'static str,
    /// The file, in the repository.
    code: &'static str,
    /// The keys of its manifest besides the name.
    keys: &'static str,
    /// The output, as JSON.
    answer: &'static str,
}

const CONTESTANTS: [Contestant; 6] = [
    Contestant {
        label: "Rust component",
        name: "component",
        code: "manifests/add.wasm",
        keys: "export: add",
        answer: "5.5",
    },
    Contestant {
        label: "preview-1 module",
        name: "module",
        code: "tests/fixtures/components/command-p1.wasm",
        keys: "args: [cat]",
        answer: r#"{"a": 2.5, "b": 3}"#,
    },
    Contestant {
        label: "Extism module",
        name: "extism",
        code: "tests/fixtures/components/extism-probe.wasm",
        keys: "export: run_add",
        answer: "5.5",
    },
    Contestant {
        label: "hyper-mcp plugin",
        name: "hyper",
        code: "tests/fixtures/components/hyper-mcp-v2.wasm",
        keys: "export: add",
        answer: r#""5.5""#,
    },
    Contestant {
        label: "Rust component, kept",
        name: "kept_component",
        code: "manifests/add.wasm",
        keys: "export: add, instance: kept",
        answer: "5.5",
    },
    Contestant {
        label: "Extism module, kept",
        name: "kept_extism",
        code: "tests/fixtures/components/extism-probe.wasm",
        keys: "export: run_add, instance: kept",
        answer: "5.5",
    },
];

pub(crate) fn run() {
    let bay = Bay::new();
    for Contestant {
        name, code, keys, ..
    } in CONTESTANTS
    {
        let code = fs::read(in_repository(code)).unwrap();
        bay.add(name, &format!("{{name: {name}, {keys}}}"), &code);
    }
    let bay = bay.warm();
    let runtime = Runtime::new().unwrap();
    let host = runtime.block_on(bay.builder().open()).unwrap();
    runtime.block_on(host.loaded());

    let mut turns = CONTESTANTS.map(|_| Vec::new());
    for _ in 0..3 * ROUNDS {
        for (contestant, turns) in CONTESTANTS.iter().zip(&mut turns) {
            let answer: Value = serde_json::from_str(contestant.answer).unwrap();
            let call = || {
                let call = Call::new(contestant.name, json!({ "a": 2.5, "b": 3 }));
                let result = runtime.block_on(host.call(call));
                assert_eq!(result.outcome.unwrap().data, answer);
            };
            turns.push(median(timings(TURN / 5, call)));
            host.flush().unwrap();
        }
    }
    let times = turns.map(median);
    for (contestant, time) in CONTESTANTS.iter().zip(times) {
        println!(
            "{:22} {time:6.1} µs   {:.2}x",
            contestant.label,
            time / times[0]
        );
    }
}
