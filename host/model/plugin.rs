//! What a manifest says about a plugin as a whole.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::text::{excerpt, serde_as_text};

const MAX_VERSION_LEN: usize = 64;

/// A plugin's settings, by key.
pub(crate) type Config = Map<String, Value>;

/// Where a plugin's manifest is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ManifestPath {
    /// The path within the manifests folder, with `/` between its parts. Names and grants belong to it.
    pub(crate) key: String,
    /// The whole path, for messages.
    pub(crate) file: PathBuf,
}

/// What listings show about a plugin.
#[derive(Clone, Debug, Default)]
pub(crate) struct PluginMetadata {
    pub(crate) display_name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) version: Option<Version>,
    pub(crate) author: Option<String>,
    pub(crate) category: Option<String>,
    pub(crate) runtime: Option<Runtime>,
}

/// The language of a plugin's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Rust,
    Python,
    Javascript,
    Typescript,
    Native,
}

/// Whether a plugin's memory passes from one call to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InstanceMode {
    /// Each call gets a new instance.
    #[default]
    Fresh,
    /// Each caller has an instance of its own, which serves its calls in turn.
    Kept,
}

/// A plugin's version, as it was written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version(Arc<str>);

impl Version {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The version to hold against a range, if it can be read as one. `v1.10` is 1.10.0.
    pub(crate) fn semver(&self) -> Option<semver::Version> {
        let text = self.0.strip_prefix('v').unwrap_or(&self.0);
        let with_padding = |padding| format!("{text}{padding}").parse().ok();
        ["", ".0", ".0.0"].into_iter().find_map(with_padding)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".+-_".contains(c);
        if text.is_empty() || text.len() > MAX_VERSION_LEN || !text.chars().all(is_plain) {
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
