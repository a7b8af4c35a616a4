//! Why a command failed, and the exit status that goes with each reason.

use std::fmt::Display;
use std::process::ExitCode;

use super::{output, problems};
use crate::base::error::{Error, Problem};

/// The exit status when the call or the check failed.
const EXIT_FAILED: u8 = 1;
/// The exit status when the usage or the set-up is wrong.
const EXIT_USAGE: u8 = 2;

pub(super) type CommandResult<T = ()> = Result<T, CommandError>;

/// Why a command's exit status is not 0.
#[derive(Debug)]
pub(super) enum CommandError {
    /// The call or the check failed, and the command's output has said so.
    AlreadyReported,
    /// The work was tried, and failed.
    Failed(String),
    /// The file that the command works on has a mistake.
    InvalidFile(Problem),
    /// The usage or the set-up is wrong.
    Usage(String),
}

impl CommandError {
    pub(super) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(super) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// Prints the error on stderr, unless the command has done that already.
    pub(super) fn report(&self) {
        match self {
            Self::AlreadyReported => {}
            Self::InvalidFile(problem) => problems::eprint(problem),
            Self::Failed(message) | Self::Usage(message) => output::error(message),
        }
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        match self {
            Self::AlreadyReported | Self::Failed(_) | Self::InvalidFile(_) => EXIT_FAILED.into(),
            Self::Usage(_) => EXIT_USAGE.into(),
        }
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        Self::usage(error)
    }
}
