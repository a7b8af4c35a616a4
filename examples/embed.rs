//! Opens a folder of plugins, adds a closure beside them, and calls both.
//!
//! ```sh
//! cargo run --example embed
//! ```

use serde_json::{Value, json};
use toolbay::{Call, Host, NativeTool, ToolFilter};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let host = Host::builder()
        .manifests(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests"))
        .state(scratch.path().join("state"))
        .cache(scratch.path().join("cache"))
        .open()
        .await?;

    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    let shout = NativeTool::new(
        "shout",
        "Put a text in capitals.",
        schema,
        async |arguments: Value| Ok(json!(arguments["text"].as_str().map(str::to_uppercase))),
    );
    host.register(shout.read_only().concurrency_safe())?;

    for call in [
        Call::new("add", json!({ "a": 2, "b": 3 })),
        Call::new("shout", json!({ "text": "hello" })),
    ] {
        let result = host.call(call).await;
        println!("{} gives {}", result.tool_name, result.outcome?.data);
    }
    for tool in host.list(&ToolFilter::all())? {
        println!(
            "{:<14}{:?}, {} calls",
            tool.name, tool.status, tool.stats.call_count
        );
    }
    Ok(())
}
