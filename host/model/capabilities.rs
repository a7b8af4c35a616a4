//! What a manifest can ask the operator for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use schemars::JsonSchema;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use crate::base::document::{KeyError, KeyPath};
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::text::{excerpt, serde_as_text};

/// Of each kind. The operator must be able to read them all before saying yes.
const MAX_ASKS: usize = 100;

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
}

/// The part of a request that carries a secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placement {
    Header(HeaderName),
    Query(String),
}

impl SecretUse {
    pub(crate) fn placement(&self) -> Result<Placement, String> {
        if !self.origin.https && !self.origin.is_loopback() {
            return Err(format!(
                "a secret would travel to `{}` in the clear: use HTTPS",
                self.origin
            ));
        }
        if self
            .prefix
            .as_ref()
            .is_some_and(|prefix| HeaderValue::from_str(prefix).is_err())
        {
            return Err("`prefix` holds a control character: remove it".to_owned());
        }
        // These steer the request or are echoed by design, so a secret in one would leak.
        let steers = |name: &HeaderName| {
            let names = [
                "host",
                "connection",
                "content-length",
                "transfer-encoding",
                "upgrade",
                "origin",
            ];
            names.contains(&name.as_str())
        };
        match (&self.header, &self.query) {
            (Some(header), None) => match header.parse() {
                Ok(name) if !steers(&name) => Ok(Placement::Header(name)),
                _ => Err(format!(
                    "`{}` is not a header that can carry a secret",
                    excerpt(header)
                )),
            },
            (None, Some(query)) if !query.is_empty() => Ok(Placement::Query(query.clone())),
            _ => Err("give either `header` or `query`, to say where the secret goes".to_owned()),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "the header `{name}`"),
            Self::Query(key) => write!(f, "the query parameter `{}`", excerpt(key)),
        }
    }
}

impl Capabilities {
    pub(crate) fn check(&self) -> Result<(), KeyError> {
        let at = |key: &str| KeyPath::of("capabilities").key(key);
        let Self {
            folders,
            http,
            secrets,
            env,
        } = self;
        let counts = [
            ("folders", folders.len()),
            ("http", http.len()),
            ("secrets", secrets.len()),
            ("env", env.len()),
        ];
        if let Some((key, _)) = counts.into_iter().find(|(_, count)| *count > MAX_ASKS) {
            return Err(at(key).error(format_args!(
                "a plugin may ask for at most {MAX_ASKS}: ask for fewer"
            )));
        }
        for (name, secret) in &self.secrets {
            secret
                .placement()
                .map_err(|error| at("secrets").key(name).error(error))?;
            if !self
                .http
                .iter()
                .any(|pattern| pattern.matches(&secret.origin))
            {
                let message = format!(
                    "`{}` is not under `capabilities.http`: add it there",
                    secret.origin
                );
                return Err(at("secrets").key(name).error(message));
            }
        }
        for (index, variable) in self.env.iter().enumerate() {
            if variable.is_empty()
                || !variable
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                let message = format!(
                    "`{}` is not a variable's name: use letters, digits and `_`",
                    excerpt(variable)
                );
                return Err(at("env").index(index).error(message));
            }
        }
        Ok(())
    }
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
