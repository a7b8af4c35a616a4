//! Reading YAML and JSON files strictly, with errors that point at a line.

mod brackets;
mod locate;
mod strict;
mod yaml;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::Problem;
use crate::base::file::{decode, read_bounded};
use crate::base::text::excerpt;
use crate::base::units::Size;

/// The way from a document's root to one of its values.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeyPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
}

impl KeyPath {
    pub(crate) fn of(key: &str) -> Self {
        Self::default().key(key)
    }

    pub(crate) fn key(mut self, key: &str) -> Self {
        self.0.push(Step::Key(key.to_owned()));
        self
    }

    pub(crate) fn index(mut self, index: usize) -> Self {
        self.0.push(Step::Index(index));
        self
    }

    pub(crate) fn error(self, message: impl fmt::Display) -> KeyError {
        KeyError {
            path: Some(self),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(at, step)| match step {
                Step::Key(key) if at == 0 => f.write_str(&excerpt(key)),
                Step::Key(key) => write!(f, ".{}", excerpt(key)),
                Step::Index(index) => write!(f, "[{index}]"),
            })
    }
}

/// Something wrong with one value of a document.
#[derive(Debug, thiserror::Error)]
pub(crate) struct KeyError {
    path: Option<KeyPath>,
    message: String,
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            Some(path) if !path.0.is_empty() => write!(f, "`{path}`: {}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

/// The text of a YAML or JSON file.
#[derive(Debug, PartialEq)]
pub(crate) struct Document {
    pub(crate) file: PathBuf,
    pub(crate) text: String,
}

impl Document {
    /// Reads `file`. `key` names the setting that raises `limit`.
    pub(crate) fn read(file: &Path, limit: Size, key: &str) -> Result<Self, Problem> {
        let bytes = read_bounded(file, limit, key).map_err(|error| Problem::error(file, error))?;
        let text = decode(bytes).map_err(|error| Problem::error(file, error))?;
        Ok(Self {
            file: file.to_owned(),
            text,
        })
    }

    /// Parses the text, refusing any key that `T` does not know.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.interpret(&self.value()?)
    }

    /// The text as plain data.
    pub(crate) fn value(&self) -> Result<Value, Problem> {
        yaml::parse(&self.text).map_err(|(line, message)| Problem {
            line,
            ..Problem::error(&self.file, message)
        })
    }

    /// Makes a `T` of this document's [`Self::value`].
    pub(crate) fn interpret<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Problem> {
        strict::deserialize(value, Some(&self.text)).map_err(|fault| self.error(&fault))
    }

    pub(crate) fn error(&self, fault: &KeyError) -> Problem {
        Problem {
            line: self.line_of(fault),
            ..Problem::error(&self.file, fault)
        }
    }

    pub(crate) fn warning(&self, fault: &KeyError) -> Problem {
        Problem {
            line: self.line_of(fault),
            ..Problem::warning(&self.file, fault)
        }
    }

    fn line_of(&self, fault: &KeyError) -> Option<usize> {
        locate::line(&self.text, &fault.path.as_ref()?.0)
    }
}

/// Reads a value by the rules of a document: for what a component says about itself.
pub(crate) fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, KeyError> {
    strict::deserialize(value, None)
}
