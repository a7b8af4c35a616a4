//! Calls to the tools of other plugins.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host;

/// Why a call to another tool failed.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct CallError {
    /// One of the host's error codes, such as `TOOL_NOT_FOUND`.
    pub code: String,
    /// What went wrong.
    pub message: String,
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for CallError {}

/// Calls a tool of a plugin that the manifest lists under `dependencies`, and parses its output.
pub fn call<T: DeserializeOwned>(tool: &str, arguments: impl Serialize) -> Result<T, CallError> {
    #[derive(Deserialize)]
    struct Reply {
        #[serde(default)]
        output: Value,
        error: Option<CallError>,
    }

    let arguments = serde_json::to_string(&arguments).map_err(|error| CallError {
        code: "INVALID_ARGUMENTS".into(),
        message: format!("the arguments for `{tool}` are not JSON: {error}"),
    })?;
    let unexpected = |error| CallError {
        code: "INVALID_OUTPUT".into(),
        message: format!("the output of `{tool}` is not what was expected: {error}"),
    };
    let reply: Reply = serde_json::from_str(&host::call(tool, &arguments)).map_err(unexpected)?;
    match reply.error {
        Some(error) => Err(error),
        None => serde_json::from_value(reply.output).map_err(unexpected),
    }
}
