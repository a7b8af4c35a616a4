//! Reading YAML and JSON files strictly, with errors that point at a line.
//!
//! A [`Document`] is only a file's text, because thousands of manifests stay in memory. Parsing it gives a
//! short-lived [`Parsed`], which knows where each value was written, and which `deserializer` turns into
//! a Rust type. An error that is found later names its value by a [`KeyPath`], and the document is parsed
//! again to find the line.

mod deserializer;
mod events;
mod json;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod yaml;

use std::cell::OnceCell;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use self::tree::Layout;
use crate::base::error::Problem;
use crate::base::file::{decode, read_bounded};
use crate::base::text::excerpt;
use crate::base::units::Size;

/// The keys and indices that lead from a document's root to one of its values, such as `tools[0].name`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeyPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
}

impl KeyPath {
    /// The path to a key at the top level.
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

    /// An error in the value at this path.
    pub(crate) fn error(self, message: impl fmt::Display) -> KeyError {
        KeyError {
            path: Some(self),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if depth == 0 => f.write_str(&excerpt(key))?,
                Step::Key(key) => write!(f, ".{}", excerpt(key))?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// Something wrong with one value of a document.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) struct KeyError {
    /// Serde makes errors with no path, and the deserializer adds it.
    path: Option<KeyPath>,
    pub(crate) message: String,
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
    /// Reads `file`. `key` names the setting that raises `limit`, and is empty if there is none.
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
        self.parse_untyped()?.deserialize()
    }

    /// Parses the text as plain data, for a caller that looks at it before giving it a type.
    pub(crate) fn parse_untyped(&self) -> Result<Parsed<'_>, Problem> {
        let contents = syntax::parse(&self.text).map_err(|error| Problem {
            line: error.line,
            ..Problem::error(&self.file, error.message)
        })?;
        let layout = match contents.layout {
            Some(layout) => OnceCell::from(Some(layout)),
            None => OnceCell::new(),
        };
        Ok(Parsed {
            document: self,
            value: contents.value,
            alias_weight: contents.alias_weight,
            layout,
        })
    }

    /// Reports `error` at its line of this file.
    pub(crate) fn error(&self, error: &KeyError) -> Problem {
        Problem {
            line: self.line_of(error),
            ..Problem::error(&self.file, error)
        }
    }

    /// Reports `error` at its line of this file, as something that does not stop the file from loading.
    pub(crate) fn warning(&self, error: &KeyError) -> Problem {
        Problem {
            line: self.line_of(error),
            ..Problem::warning(&self.file, error)
        }
    }

    fn line_of(&self, error: &KeyError) -> Option<usize> {
        self.parse_untyped().ok()?.line_of(error)
    }
}

/// A document's value, with the place and the spelling of each of its parts.
pub(crate) struct Parsed<'a> {
    document: &'a Document,
    pub(crate) value: Value,
    /// About how many bytes of memory YAML aliases add to the value.
    pub(crate) alias_weight: usize,
    /// YAML gives this with the value. JSON needs a second pass, which waits until it is needed.
    layout: OnceCell<Option<Layout>>,
}

impl Parsed<'_> {
    /// Makes a `T` of the value, refusing any key that `T` does not know.
    pub(crate) fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        deserializer::deserialize(&self.value, Some(self)).map_err(|error| Problem {
            line: self.line_of(&error),
            ..Problem::error(&self.document.file, error)
        })
    }

    fn layout(&self) -> Option<&Layout> {
        let layout = self
            .layout
            .get_or_init(|| json::layout(&self.document.text));
        layout.as_ref()
    }

    fn line_of(&self, error: &KeyError) -> Option<usize> {
        let path = error.path.as_ref()?;
        let offset = self.layout()?.offset_of(&self.value, &path.0)?;
        Some(syntax::line_number(&self.document.text, offset))
    }
}

/// Reads a value that came from no file, such as a component's description of itself, by a document's rules.
pub(crate) fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, KeyError> {
    deserializer::deserialize(value, None)
}
