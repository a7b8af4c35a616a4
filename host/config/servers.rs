//! How a manifest and the operator file name an MCP server.
//!
//! The doc comments on the keys are also their descriptions in those files' JSON Schemas.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::base::document::{KeyError, KeyPath};
use crate::base::name::Name;
use crate::base::origin::Origin;
use crate::base::paths::absolute_from;
use crate::base::secret::SecretSource;
use crate::base::text::{excerpt, serde_as_text};
use crate::model::Capabilities;

/// Where a package's program sees its own folder.
pub(crate) const PACKAGE_PATH: &str = "/toolbay/package";

/// The values of these are no secrets, and many tools and their outputs have them too.
const ORDINARY_VARIABLES: [&str; 8] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "PATH",
    "SYSTEMROOT",
    "TMPDIR",
    "TZ",
    "USER",
];

/// An MCP server whose tools the plugin offers. Give `package` or `url`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mcp")]
pub(crate) struct McpKeys {
    /// A subfolder with a `package.json` and its `node_modules`. Its program runs in the sandbox.
    pub(crate) package: Option<String>,
    /// Which of the package's programs to run, if it has several.
    pub(crate) bin: Option<String>,
    /// The program's arguments.
    #[serde(default)]
    pub(crate) args: Vec<String>,
    /// Environment variables with fixed values.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    /// The address of a remote server. Its origin must be under `capabilities.http`.
    pub(crate) url: Option<ServerUrl>,
}

impl McpKeys {
    pub(super) fn check(&self, asked: &Capabilities) -> Result<(), KeyError> {
        let at = |key: &str| KeyPath::of("mcp").key(key);
        let url = match (&self.package, &self.url) {
            (Some(_), None) => return Ok(()),
            (None, Some(url)) => url,
            _ => {
                let message = "give either `package` or `url`. Only the operator file can start \
                               a process, under `servers`";
                return Err(KeyPath::of("mcp").error(message));
            }
        };
        let package_keys = [
            ("bin", self.bin.is_some()),
            ("args", !self.args.is_empty()),
            ("env", !self.env.is_empty()),
        ];
        if let Some((key, _)) = package_keys.iter().find(|(_, is_written)| *is_written) {
            return Err(at(key).error("only a `package` takes this key: remove it"));
        }
        let origin = &url.origin;
        if !asked.http.iter().any(|pattern| pattern.matches(origin)) {
            return Err(at("url").error(format!(
                "`{origin}` is not under `capabilities.http`: add it there"
            )));
        }
        Ok(())
    }
}

/// The address of a remote server.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServerUrl {
    pub(crate) url: Url,
    pub(crate) origin: Origin,
}

impl FromStr for ServerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "`{}` is not a server's address: write it like `https://mcp.example.com/mcp`",
                excerpt(text)
            )
        };
        let url = Url::parse(text).map_err(|_| invalid())?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "the address holds a password: put that under `capabilities.secrets`".to_owned(),
            );
        }
        Ok(Self {
            origin: Origin::of(&url).map_err(|_| invalid())?,
            url,
        })
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

serde_as_text!(
    ServerUrl,
    "An address, such as `https://mcp.example.com/mcp`."
);

/// An MCP server that runs as a process on this machine. It is NOT sandboxed, and one process serves all callers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct LocalServer {
    /// The program and its arguments. No shell reads them.
    pub(crate) command: Vec<String>,
    /// All the variables that it gets. Each is `env:VARIABLE`, `file:PATH`, or the value itself.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, VariableValue>,
    /// The folder in which it starts. The default is that of this file.
    #[serde(default)]
    pub(crate) cwd: PathBuf,
    /// Text to put before the name of each of its tools.
    pub(crate) prefix: Option<Name>,
}

impl LocalServer {
    pub(super) fn check(&self, name: &Name) -> Result<(), KeyError> {
        let path = KeyPath::of("servers").key(name);
        if let Err(reserved) = name.clone().unreserved() {
            return Err(path.error(reserved));
        }
        if self.command.first().is_none_or(String::is_empty) {
            return Err(path
                .key("command")
                .error("name a program, as in `[uvx, some-mcp-server]`"));
        }
        Ok(())
    }

    /// Takes each relative path from `base`, the folder of the operator file.
    pub(super) fn make_paths_absolute(&mut self, base: &Path) {
        self.cwd = absolute_from(base, &self.cwd);
        for value in self.env.values_mut() {
            if let VariableValue::From(source) = value {
                source.anchor(base);
            }
        }
    }

    /// Where its secrets are kept. Any value that is not written out counts as one, unless it is plainly not.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &SecretSource> {
        self.env.values().filter_map(|value| match value {
            VariableValue::From(SecretSource::Env(name))
                if ORDINARY_VARIABLES.contains(&&**name) =>
            {
                None
            }
            VariableValue::From(source) => Some(source),
            VariableValue::Fixed(_) => None,
        })
    }
}

/// The value of a local server's variable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum VariableValue {
    From(SecretSource),
    Fixed(String),
}

impl FromStr for VariableValue {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with("env:") || text.starts_with("file:") && !text.starts_with("file://") {
            text.parse().map(Self::From)
        } else {
            Ok(Self::Fixed(text.to_owned()))
        }
    }
}

impl fmt::Display for VariableValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::From(source) => source.fmt(f),
            Self::Fixed(text) => text.fmt(f),
        }
    }
}

serde_as_text!(
    VariableValue,
    "`env:VARIABLE`, `file:PATH`, or the value itself."
);
