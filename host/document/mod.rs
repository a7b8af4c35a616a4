//! Reading YAML and JSON files strictly, with errors that point at a line.

mod brackets;
mod locate;
mod strict;
mod yaml;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Problem;
use crate::text::excerpt;
use crate::units::Size;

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

    pub(crate) fn fault(self, message: impl fmt::Display) -> Fault {
        Fault { path: Some(self), message: message.to_string() }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, step)| match step {
            Step::Key(key) if at == 0 => f.write_str(&excerpt(key)),
            Step::Key(key) => write!(f, ".{}", excerpt(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// Something wrong with one value of a document.
#[derive(Debug, thiserror::Error)]
pub(crate) struct Fault {
    path: Option<KeyPath>,
    message: String,
}

impl fmt::Display for Fault {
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
        Ok(Self { file: file.to_owned(), text })
    }

    /// Parses the text, refusing any key that `T` does not know.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.interpret(&self.value()?)
    }

    /// The text as plain data.
    pub(crate) fn value(&self) -> Result<Value, Problem> {
        yaml::parse(&self.text)
            .map_err(|(line, message)| Problem { line, ..Problem::error(&self.file, message) })
    }

    /// Makes a `T` of this document's [`Self::value`].
    pub(crate) fn interpret<T: DeserializeOwned>(&self, value: &Value) -> Result<T, Problem> {
        strict::deserialize(value, Some(&self.text)).map_err(|fault| self.error(&fault))
    }

    pub(crate) fn error(&self, fault: &Fault) -> Problem {
        Problem { line: self.line_of(fault), ..Problem::error(&self.file, fault) }
    }

    pub(crate) fn warning(&self, fault: &Fault) -> Problem {
        Problem { line: self.line_of(fault), ..Problem::warning(&self.file, fault) }
    }

    fn line_of(&self, fault: &Fault) -> Option<usize> {
        locate::line(&self.text, &fault.path.as_ref()?.0)
    }
}

/// Reads a value by the rules of a document: for what a component says about itself.
pub(crate) fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Fault> {
    strict::deserialize(value, None)
}

/// Reads an ordinary file of at most `limit` bytes. `key` names the setting that raises the limit.
pub(crate) fn read_bounded(file: &Path, limit: Size, key: &str) -> io::Result<Vec<u8>> {
    let too_large = || {
        let remedy =
            if key.is_empty() { String::new() } else { format!(", or raise `{key}` in the operator file") };
        io::Error::other(format!("the file is larger than {limit}: make it smaller{remedy}"))
    };
    // Opening a FIFO would wait for ever.
    let metadata = fs::metadata(file)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not an ordinary file"));
    }
    if metadata.len() > limit.0 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(file)?.take(limit.0 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit.bytes() {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    // UTF-32 reads as UTF-16 with a null after each character.
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or("the text is neither UTF-8 nor UTF-16: save it as UTF-8")?;
    Ok(match text.strip_prefix('\u{feff}') {
        Some(rest) => rest.to_owned(),
        None => text,
    })
}
