//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use super::output;
use crate::base::error::Error;

pub(super) type Outcome = Result<(), Failure>;

/// Why a command's exit status is not 0.
#[derive(Debug)]
pub(super) enum Failure {
    /// The call or the check failed, and the output has said so.
    Reported,
    /// The work was tried, and failed.
    Failed(String),
    /// The usage or the set-up is wrong.
    Usage(String),
}

impl Failure {
    pub(super) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(super) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(super) fn report(self) -> ExitCode {
        if let Self::Failed(message) | Self::Usage(message) = &self {
            output::error(message);
        }
        ExitCode::from(if matches!(self, Self::Usage(_)) { 2 } else { 1 })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::usage(error)
    }
}
