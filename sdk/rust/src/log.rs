//! Lines for the call log, and for a client that asked for logs.

use crate::host::{self, Level};

/// Logs a detail that helps to debug the tool.
pub fn debug(message: impl AsRef<str>) {
    host::log(Level::Debug, message.as_ref());
}

/// Logs what the tool is doing.
pub fn info(message: impl AsRef<str>) {
    host::log(Level::Info, message.as_ref());
}

/// Logs something unexpected that the tool can work around.
pub fn warn(message: impl AsRef<str>) {
    host::log(Level::Warn, message.as_ref());
}

/// Logs something that went wrong. It does not fail the call.
pub fn error(message: impl AsRef<str>) {
    host::log(Level::Error, message.as_ref());
}
