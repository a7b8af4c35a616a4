//! Assertions that keep a manifest true to its plugin's source. A manifest lists its tools in
//! full so that the host can list them without running anything; these keep the copy honest.

use std::fs;
use std::path::Path;

use serde_json::Value;
use toolbay_sdk::testing;

/// Reads the `tools` of a manifest, given its path from the repository's root.
pub fn manifest_tools(path: &str) -> Vec<Value> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let text = fs::read_to_string(root.join(path)).expect("the manifest can be read");
    let manifest: Value = serde_yaml::from_str(&text).expect("the manifest is YAML");
    manifest["tools"]
        .as_array()
        .expect("the manifest lists its tools")
        .clone()
}

/// Asserts that the manifest lists what `#[tool]` has registered, apart from examples.
pub fn assert_manifest_matches_tools(path: &str) {
    let mut listed = manifest_tools(path);
    listed.sort_by_key(|tool| tool["name"].as_str().map(str::to_owned));
    for tool in listed.iter_mut().filter_map(Value::as_object_mut) {
        tool.retain(|key, _| key != "example" && key != "examples");
    }
    let described = testing::describe();
    assert!(
        described == Value::Array(listed),
        "{path} differs from the source, whose tools are:\n{}",
        serde_yaml::to_string(&described).expect("JSON is YAML"),
    );
}

/// Runs the manifest's examples in order, and asserts that each gives the output it shows.
pub fn assert_examples_hold(path: &str) {
    for tool in manifest_tools(path) {
        let name = tool["name"].as_str().expect("a tool has a name");
        for example in tool["examples"].as_array().expect("a tool has examples") {
            let output = testing::call(name, &example["arguments"]).expect("the example runs");
            let output: Value = serde_json::from_str(&output.data).expect("the output is JSON");
            assert_eq!(output, example["output"], "an example of {name}");
        }
    }
}
