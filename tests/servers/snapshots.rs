//! A snapshot makes a start quicker, and must never make it different.

use std::collections::HashSet;

use serde_json::json;
use toolbay::GrantOptions;

use super::{package, value_of};
use crate::support::Bay;

#[tokio::test]
async fn a_fresh_server_starts_from_its_snapshot_with_a_new_clock_and_new_randomness() {
    let source = r#"
      const started = Date.now();
      let count = 0;
      setInterval(() => {}, 60_000);
      serve({
        async look() {
          await new Promise((resolve) => setTimeout(resolve, 2));
          return { started, count: ++count, now: Date.now(), random: Math.random(), id: crypto.randomUUID() };
        },
      });"#;
    let bay = Bay::new();
    package(&bay, "p", source, json!({ "instance": "fresh" }));
    let host = bay.host().await;

    let (first, second) = (value_of(&host, "look").await, value_of(&host, "look").await);
    assert_eq!(
        (&first["started"], &second["count"]),
        (&second["started"], &json!(1))
    );
    for key in ["now", "random", "id"] {
        assert_ne!(first[key], second[key], "{key}");
    }
}

#[tokio::test]
async fn a_fresh_server_that_reads_its_surroundings_at_the_start_is_started_for_each_call() {
    let bay = Bay::new();
    let reads_folder = r#"
      import fs from "node:fs";
      const note = fs.existsSync("/work/note") ? fs.readFileSync("/work/note", "utf8") : "none";
      serve({ note: () => note });"#;
    let asks = json!({ "folders": { "work": "read" } });
    package(
        &bay,
        "folder",
        reads_folder,
        json!({ "instance": "fresh", "capabilities": asks }),
    );
    let draws_key = "const key = crypto.randomUUID(); serve({ key: () => key });";
    package(&bay, "random", draws_key, json!({ "instance": "fresh" }));
    bay.write("work/note", "");
    let host = bay.host().await;
    host.grant(
        "folder",
        &GrantOptions::new().folder("work", bay.path("work")),
    )
    .unwrap();
    host.loaded().await;

    let mut keys = HashSet::new();
    for note in ["first", "second"] {
        bay.write("work/note", note);
        assert_eq!(value_of(&host, "note").await, note);
        assert!(keys.insert(value_of(&host, "key").await.to_string()));
    }
}

#[test]
fn no_granted_variable_is_frozen_into_a_snapshot() {
    let source = "const early = process.env.TIDE; serve({ early: () => early });";
    let late = "serve({ late: () => process.env.TIDE });";
    let bay = Bay::new();
    for (name, source, instance) in [
        ("a", source, "fresh"),
        ("b", source, "kept"),
        ("c", late, "fresh"),
    ] {
        let asks = json!({ "env": ["TIDE"] });
        let prefix = format!("{name}_");
        package(
            &bay,
            name,
            source,
            json!({ "prefix": prefix, "instance": instance, "capabilities": asks }),
        );
        bay.run(&["grant", name, "--yes"]).exits(0);
    }

    for tide in ["ebb", "flood"] {
        for tool in ["a_early", "b_early", "c_late"] {
            let ran = bay
                .command(&["call", tool])
                .env("TIDE", tide)
                .output()
                .unwrap();
            let result = crate::support::Ran::from(ran).exits(0).json();
            assert_eq!(result["output"]["value"], tide, "{tool}");
        }
    }
}
