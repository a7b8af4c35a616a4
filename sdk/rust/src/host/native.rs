//! Stands in for the host outside WebAssembly, so that tools run in ordinary unit tests.

use std::cell::RefCell;

use serde_json::{Value, json};

thread_local! {
    pub(crate) static CONFIG: RefCell<Value> = RefCell::new(json!({}));
}

#[derive(Debug)]
pub(crate) enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

pub(crate) fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}

pub(crate) fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    eprintln!("Progress: {done} of {total:?}: {message:?}");
}

pub(crate) fn context() -> String {
    let context = json!({
        "callId": "test",
        "principal": "operator",
        "config": CONFIG.with_borrow(Value::clone),
        "folders": [],
        "remainingMs": 30_000,
    });
    context.to_string()
}

pub(crate) fn call(tool: &str, _arguments: &str) -> String {
    let message = format!("`{tool}` can be called only inside Toolbay; try `toolbay test`");
    json!({ "error": { "code": "TOOL_UNAVAILABLE", "message": message } }).to_string()
}
