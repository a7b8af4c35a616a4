//! Secrets and tokens, and where they are kept.
//!
//! Settings name only the source of a secret, so that they can be shown and committed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::base::file::{decode, read_bounded};
use crate::base::paths::absolute_from;
use crate::base::text::serde_as_text;
use crate::base::units::{KIB, Size};

const MAX_SECRET_SIZE: Size = Size(16 * KIB);

/// Where a secret or a token is kept: in an environment variable, or in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SecretSource {
    Env(String),
    File(PathBuf),
}

impl SecretSource {
    /// Makes a file's path absolute, taking a relative one from `base`.
    pub(crate) fn anchor(&mut self, base: &Path) {
        if let Self::File(path) = self {
            *path = absolute_from(base, path);
        }
    }

    /// Reads all the text that is kept there. An error names no path, so that it can be shown to a caller.
    pub(crate) fn read_text(&self) -> Result<String, String> {
        match self {
            Self::Env(variable) => {
                std::env::var(variable).map_err(|_| format!("the variable `{variable}` is not set"))
            }
            Self::File(path) => read_bounded(path, MAX_SECRET_SIZE, "")
                .map_err(|error| error.to_string())
                .and_then(decode)
                .map_err(|error| format!("its file cannot be read ({error})")),
        }
    }

    /// Reads a value of one line.
    pub(crate) fn read(&self) -> Result<Secret, String> {
        match self.read_text()?.trim() {
            "" => Err("it is empty".to_owned()),
            value if value.contains(char::is_control) => {
                Err("it holds a line break or a control character".to_owned())
            }
            value => Ok(Secret(value.to_owned())),
        }
    }
}

impl FromStr for SecretSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("env", variable)) if !variable.is_empty() && !variable.contains(['=', '\0']) => {
                Ok(Self::Env(variable.to_owned()))
            }
            Some(("file", path)) if !path.is_empty() => Ok(Self::File(path.into())),
            // The text may be the secret itself, so it is not quoted.
            _ => Err("say where the value is kept, as `env:VARIABLE` or `file:PATH`".to_owned()),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(variable) => write!(f, "env:{variable}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
        }
    }
}

serde_as_text!(
    SecretSource,
    "Where the value is kept: `env:VARIABLE` or `file:PATH`."
);

/// A secret's value. Its `Debug` hides it, so that no log line prints it by accident.
#[derive(Clone, PartialEq)]
pub(crate) struct Secret(String);

impl Secret {
    #[cfg(test)]
    pub(crate) fn new(value: &str) -> Self {
        Self(value.to_owned())
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_secret_is_not_repeated_in_the_error() {
        assert!(
            !"hunter2"
                .parse::<SecretSource>()
                .unwrap_err()
                .contains("hunter2")
        );
    }
}
