//! For native unit tests, where there is no host. Settings hold for the current thread.

use serde_json::Value;

use crate::{Output, Result, host, registry};

/// Sets what [`config`](crate::config) parses.
pub fn set_config(config: Value) {
    host::CONFIG.set(config);
}

/// Calls a tool as the host would: by name, with JSON.
pub fn call(tool: &str, arguments: &Value) -> Result<Output> {
    registry::call(tool, &arguments.to_string())
}

/// The registered tools, as a manifest would list them.
pub fn describe() -> Value {
    registry::describe()
}
