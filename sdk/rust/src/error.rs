//! How a tool fails.

use std::fmt::Display;

/// The result of a tool. `?` accepts any error that can be displayed.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tool failed, in words that let a model correct its call.
// Not `Display`, which is what lets everything that is `Display` convert into it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The arguments are wrong in a way that the schema cannot express: `INVALID_ARGUMENTS`.
    InvalidArguments(String),
    /// Anything else: `TOOL_EXECUTION_FAILED`.
    Failed(String),
}

impl Error {
    /// What the caller is told.
    pub fn message(&self) -> &str {
        let (Self::InvalidArguments(message) | Self::Failed(message)) = self;
        message
    }
}

impl<E: Display> From<E> for Error {
    fn from(error: E) -> Self {
        // The alternate form includes the causes of an `anyhow::Error`.
        Self::Failed(format!("{error:#}"))
    }
}
