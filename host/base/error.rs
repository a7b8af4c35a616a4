//! What goes wrong outside a call: an [`Error`] stops an operation, and a [`Problem`] is found in a file.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

/// The host could not start, or could not make a change.
///
/// A failed call is never one of these: it is a [`CallResult`](crate::CallResult).
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A folder or the operator file cannot be used.
    Setup,
    /// No tool, plugin or approval has that name.
    NotFound,
    /// The principal, the operator file or a safety rule forbids it.
    Refused,
    /// A value is malformed, or a name is taken.
    Invalid,
    /// The state database could not be read or written.
    State,
    /// The state's database server cannot be reached just now.
    Unavailable,
    /// Someone else has changed what the request was based on.
    Conflict,
}

impl Error {
    /// The sort of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl ErrorKind {
    /// An error of this kind. `message` gives the cause and the remedy.
    pub(crate) fn because(self, message: impl fmt::Display) -> Error {
        Error {
            kind: self,
            message: message.to_string(),
        }
    }
}

/// Something wrong with a manifest, a component or the operator file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Problem {
    /// Whether it stops the file from loading.
    pub severity: Severity,
    /// The file to mend.
    #[serde(serialize_with = "serialize_path")]
    pub file: PathBuf,
    /// The line, counted from 1, where it is known.
    pub line: Option<usize>,
    /// The cause and the remedy. It may quote untrusted text.
    pub message: String,
}

/// How much a [`Problem`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The file, as it stands, is not in use.
    Error,
    /// The file is in use.
    Warning,
}

impl Problem {
    pub(crate) fn error(file: &Path, message: impl fmt::Display) -> Self {
        Self {
            severity: Severity::Error,
            file: file.to_owned(),
            line: None,
            message: message.to_string(),
        }
    }

    pub(crate) fn warning(file: &Path, message: impl fmt::Display) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(file, message)
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// Serde would fail on a path that is not UTF-8, so this replaces the bytes that are not.
fn serialize_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
