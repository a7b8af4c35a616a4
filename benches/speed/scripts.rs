//! Scripts: how soon a saved edit answers, and what a fresh call costs. The server's `PATH` is empty.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::bay::{Bay, peer};
use crate::client::Client;
use crate::{ROUNDS, TURN, median, millis, percentile, timings};

const CALL: &str = r#"{"name":"greet","arguments":{"name":"Ada"}}"#;

const JSON_SCHEMA: (&str, &str) = (
    "",
    r#"{ type: "object", properties: { name: { type: "string" } }, required: ["name"] }"#,
);
const ZOD: (&str, &str) = (
    r#"import { z } from "zod";"#,
    "z.object({ name: z.string() })",
);

pub(crate) fn run() {
    measure("a small script", &Bay::new(), JSON_SCHEMA);
    if let Some(packages) = peer("zod") {
        let bay = Bay::new();
        let folders = [packages.join("node_modules"), bay.path("manifests")];
        assert!(
            Command::new("cp")
                .arg("-a")
                .args(folders)
                .status()
                .unwrap()
                .success()
        );
        measure("the same with zod", &bay, ZOD);
    }
}

fn measure(label: &str, bay: &Bay, (import, schema): (&str, &str)) {
    let mut serve = bay.command(&["serve"]);
    serve.env("PATH", "");
    let mut client = Client::start(serve);

    let mut save_and_wait = |version: usize| {
        let source = format!(
            r#"import {{ buildTool }} from "toolbay"; {import}
               buildTool({{
                 name: "greet",
                 description: "Greet someone by name.",
                 inputSchema: {schema},
                 execute: ({{ name }}: {{ name: string }}) => `Hello {version}, ${{name}}!`,
               }});"#
        );
        let saved = Instant::now();
        fs::write(bay.path("manifests/greet.tool.ts"), source).unwrap();
        while !client
            .request("tools/call", CALL)
            .contains(&format!("Hello {version}, Ada!"))
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        millis(saved.elapsed())
    };
    // The first version may have to wait for the engine to be compiled.
    save_and_wait(0);
    let edits: Vec<f64> = (1..=ROUNDS).map(save_and_wait).collect();

    let mut call = || assert!(client.request("tools/call", CALL).contains("Ada!"));
    let call_micros = median((0..ROUNDS).map(|_| median(timings(TURN, &mut call))));
    println!(
        "{label:18} an edit answers after {:.0} ms (at worst {:.0})   a fresh call {call_micros:.0} µs",
        median(edits.clone()),
        percentile(edits, 100),
    );
}
