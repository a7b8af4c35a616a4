//! A tool as its author defined it.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::text::{excerpt, serde_as_text};

pub(crate) type Config = Map<String, Value>;

/// A call, and what it gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Example {
    /// What the example shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The arguments.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// The output, where it is always the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// How much harm a tool could do.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Risk {
    /// It reaches nothing outside the sandbox.
    #[default]
    Low,
    /// It reads a folder or the network.
    Medium,
    /// It writes, sends, or uses a secret.
    High,
}

/// The language of a plugin's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Rust,
    Python,
    Javascript,
    Native,
}

/// A version as it was written. `1.10` compares as 1.10.0.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version(std::sync::Arc<str>);

impl Version {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn semver(&self) -> Option<semver::Version> {
        let text = self.0.strip_prefix('v').unwrap_or(&self.0);
        ["", ".0", ".0.0"]
            .iter()
            .find_map(|padding| format!("{text}{padding}").parse().ok())
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = |c: char| c.is_ascii_alphanumeric() || ".+-_".contains(c);
        if text.is_empty() || text.len() > 64 || !text.chars().all(plain) {
            return Err(format!(
                "`{}` is not a version: write it like `1.2.0`",
                excerpt(text)
            ));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Version, "A version, such as `1.2.0`.");
