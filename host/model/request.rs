//! What a plugin asks the operator for.
//!
//! These types mirror the manifest's keys, and a grant stores them as they were when it was made. The
//! rules that apply to them are in `policy`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::text::{excerpt, serde_as_text};
use crate::base::units::Size;

/// All that an operator weighs before granting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Request")]
pub(crate) struct PluginRequest {
    /// The manifest's `capabilities`.
    pub(crate) capabilities: Capabilities,
    /// The plugins that it calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dependencies: Vec<Name>,
    /// The restrictions that each tool put on itself.
    pub(crate) tools: BTreeMap<Name, Restrictions>,
}

/// The restrictions that a tool puts on itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Guard")]
pub(crate) struct Restrictions {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) read_only: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) requires_approval: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) roles: Vec<String>,
}

/// What a plugin asks to reach outside its sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Capabilities {
    /// Folders, by a name that the operator binds to a path. The first is the working directory.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<Name, FolderAccess>")]
    pub(crate) folders: IndexMap<Name, FolderAccess>,
    /// Origins to make HTTP requests to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) http: Vec<OriginPattern>,
    /// Secrets for the host to add to those requests. The tool never sees them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) secrets: BTreeMap<Name, SecretUse>,
    /// Environment variables to read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) env: Vec<String>,
    /// Room for keys and values that outlast a call, such as `10MiB`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key_value: Option<Size>,
}

/// What a tool may do in a folder.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Access")]
pub(crate) enum FolderAccess {
    Read,
    Write,
}

/// Where a secret goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretUse {
    /// The one origin that gets it.
    pub(crate) origin: Origin,
    /// The header to put it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) header: Option<String>,
    /// Text to put before it, such as `Bearer `.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<String>,
    /// The query parameter to put it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) query: Option<String>,
    /// A config key that reads as a placeholder, for a tool that expects to hold the secret itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) config: Option<String>,
    /// An environment variable that reads as a placeholder, for the same reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) env: Option<String>,
}

/// Another plugin, and the versions of it that will do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dependency {
    pub(crate) name: Name,
    pub(crate) range: Option<VersionReq>,
}

impl FromStr for Dependency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, range)) = text.split_once('@') else {
            return Ok(Self {
                name: text.parse()?,
                range: None,
            });
        };
        let range = range.parse().map_err(|error| {
            format!(
                "`{}` is not a version range ({error}): write it like `files@^1.2`",
                excerpt(range)
            )
        })?;
        Ok(Self {
            name: name.trim().parse()?,
            range: Some(range),
        })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.range {
            Some(range) => write!(f, "{}@{range}", self.name),
            None => self.name.fmt(f),
        }
    }
}

serde_as_text!(
    Dependency,
    "A plugin's name, with an optional version range: `files@^1`."
);
