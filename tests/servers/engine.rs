//! The JavaScript engine behaves as Node does.

use std::fs;

use serde_json::json;

use super::{package, value_of};
use crate::support::{Bay, repository};

const RUN_CHECKS: &str = r#"
import { checks } from "./like_node.mjs";
serve({
  async check() {
    const outcomes = {};
    for (const [name, check] of Object.entries(checks)) {
      outcomes[name] = await Promise.try(check).then(() => "ok", (error) => `${error}\n${error.stack}`);
    }
    return outcomes;
  },
});
"#;

#[tokio::test]
async fn the_checks_that_pass_on_node_pass_here() {
    let bay = Bay::new();
    let checks = repository().join("tests/fixtures/servers/like_node.mjs");
    bay.write("manifests/p/like_node.mjs", fs::read(checks).unwrap());
    package(&bay, "p", RUN_CHECKS, json!({}));

    let outcomes = value_of(&bay.host().await, "check").await;
    let outcomes = outcomes.as_object().unwrap();
    let failed = Vec::from_iter(outcomes.iter().filter(|(_, outcome)| *outcome != "ok"));
    assert!(!outcomes.is_empty() && failed.is_empty(), "{failed:#?}");
}
