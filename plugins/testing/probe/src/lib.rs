//! A test guest that behaves and misbehaves to order. `tests/fixtures/components/README.md` lists
//! its tools.

mod files;
mod keys;
mod network;
mod resources;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use toolbay_sdk::serde_json::Map;
use toolbay_sdk::{Context, Error, Media, Output, Result, Value, tool};

/// Give back the arguments.
#[tool]
fn echo(#[serde(flatten)] arguments: Map<String, Value>) -> Map<String, Value> {
    arguments
}

/// Give back one value.
#[tool]
fn identity(value: Value) -> Value {
    value
}

/// Count the calls that this instance has served.
#[tool]
fn counter() -> u32 {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    CALLS.fetch_add(1, Ordering::Relaxed) + 1
}

/// Fail with a message.
#[tool]
fn fail(message: String) -> Result<()> {
    Err(Error::Failed(message))
}

/// Fail with a message that blames the arguments.
#[tool]
fn reject(message: String) -> Result<()> {
    Err(Error::InvalidArguments(message))
}

/// Panic with a message.
#[tool]
fn panic(message: &str) {
    panic!("{message}");
}

/// Trap without a word.
#[tool]
fn trap() {
    std::process::abort();
}

/// Exit, as a program would.
#[tool]
fn exit(code: i32) {
    std::process::exit(code);
}

/// Print to stdout and stderr.
#[tool]
fn print(
    #[serde(default)] stdout: String,
    #[serde(default)] stderr: String,
    times: Option<u64>,
) -> &'static str {
    for _ in 0..times.unwrap_or(1) {
        println!("{stdout}");
        eprintln!("{stderr}");
    }
    "printed"
}

/// Give text as the output without checking that it is JSON.
#[tool]
fn raw(data: String) -> Output {
    Output::from_json(data)
}

/// Log a message, any number of times.
#[tool]
fn log(message: &str, level: Option<String>, times: Option<u64>) -> Result<&'static str> {
    let log = match level.as_deref().unwrap_or("info") {
        "debug" => toolbay_sdk::log::debug,
        "info" => toolbay_sdk::log::info,
        "warn" => toolbay_sdk::log::warn,
        "error" => toolbay_sdk::log::error,
        other => return Err(Error::InvalidArguments(format!("no level `{other}`"))),
    };
    (0..times.unwrap_or(1)).for_each(|_| log(message));
    Ok("logged")
}

/// Report each of some steps, and pause after it.
#[tool]
fn progress(steps: u32, #[serde(default)] pause_ms: u64) -> u32 {
    for step in 1..=steps {
        toolbay_sdk::progress(
            step.into(),
            Some(steps.into()),
            Some(&format!("step {step}")),
        );
        thread::sleep(Duration::from_millis(pause_ms));
    }
    steps
}

/// Give an output with messages, and with media if there is a MIME type.
#[tool]
fn rich(
    #[serde(default)] value: Value,
    #[serde(default)] messages: Vec<String>,
    mime_type: Option<String>,
    #[serde(default)] content: String,
    uri: Option<String>,
) -> Result<Output> {
    let mut output = Output::new(value)?;
    output.messages = messages;
    output.media.extend(mime_type.map(|mime_type| Media {
        mime_type,
        bytes: content.into(),
        uri,
    }));
    Ok(output)
}

/// Give what the host says about this call.
#[tool]
fn context() -> Context {
    toolbay_sdk::context()
}

/// Give every environment variable.
#[tool]
fn env() -> BTreeMap<String, String> {
    std::env::vars().collect()
}

/// Call another tool and give its output.
#[tool]
fn nested(tool: &str, #[serde(default)] arguments: Map<String, Value>) -> Result<Value> {
    Ok(toolbay_sdk::call(tool, arguments)?)
}
