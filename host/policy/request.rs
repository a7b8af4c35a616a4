//! What a plugin asks for, item by item, and how an update differs.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Grant;
use crate::base::name::Name;
use crate::base::origin::OriginPattern;
use crate::base::text::{excerpt, quoted_list};
use crate::model::{Capabilities, FolderAccess, SecretUse};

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

impl Restrictions {
    /// The keys in which this is looser than `before`.
    fn dropped_since(&self, before: &Self) -> Vec<&'static str> {
        let wider_roles =
            self.roles.is_empty() || self.roles.iter().any(|role| !before.roles.contains(role));
        let dropped = [
            ("read_only", before.read_only && !self.read_only),
            (
                "requires_approval",
                before.requires_approval && !self.requires_approval,
            ),
            ("roles", !before.roles.is_empty() && wider_roles),
        ];
        dropped
            .into_iter()
            .filter_map(|(key, dropped)| dropped.then_some(key))
            .collect()
    }
}

/// One thing asked for. It prints in plain words, to follow "asks to".
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ask<'a> {
    Folder(&'a Name, FolderAccess),
    Http(&'a OriginPattern),
    Secret(&'a Name, &'a SecretUse),
    Env(&'a str),
    Dependency(&'a Name),
}

impl PluginRequest {
    pub(crate) fn asks(&self) -> impl Iterator<Item = Ask<'_>> {
        let Capabilities {
            folders,
            http,
            secrets,
            env,
        } = &self.capabilities;
        (folders
            .iter()
            .map(|(name, access)| Ask::Folder(name, *access)))
        .chain(http.iter().map(Ask::Http))
        .chain(secrets.iter().map(|(name, usage)| Ask::Secret(name, usage)))
        .chain(env.iter().map(|variable| Ask::Env(variable)))
        .chain(self.dependencies.iter().map(Ask::Dependency))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.asks().next().is_none()
    }

    /// Whether this asks for `ask`, or for more.
    pub(super) fn includes(&self, ask: &Ask<'_>) -> bool {
        self.asks().any(|own| match (own, *ask) {
            (Ask::Folder(own, most), Ask::Folder(name, access)) => own == name && access <= most,
            (Ask::Http(own), Ask::Http(pattern)) => own.grants(pattern),
            (own, ask) => own == ask,
        })
    }

    pub(super) fn guards_dropped_since(&self, before: &Self) -> impl Iterator<Item = String> {
        self.tools
            .iter()
            .filter_map(|(name, guard)| match before.tools.get(name) {
                Some(known) => {
                    let dropped = guard.dropped_since(known);
                    (!dropped.is_empty())
                        .then(|| format!("`{name}` has loosened {}", quoted_list(dropped)))
                }
                // Otherwise renaming a tool would shed its restrictions.
                None => (before
                    .tools
                    .values()
                    .all(|known| !guard.dropped_since(known).is_empty()))
                .then(|| {
                    format!("the new tool `{name}` is less restricted than any that was granted")
                }),
            })
    }
}

impl Ask<'_> {
    /// Whether `grant` gives all of it.
    pub(super) fn is_met_by(&self, grant: &Grant) -> bool {
        match *self {
            Self::Folder(name, access) => grant
                .folders
                .get(name)
                .is_some_and(|folder| folder.access >= access),
            Self::Http(pattern) => grant.http.iter().any(|granted| granted.grants(pattern)),
            Self::Secret(name, usage) => grant.secrets.get(name).is_some_and(|secret| {
                secret.origin == usage.origin && secret.usage().placement() == usage.placement()
            }),
            Self::Env(variable) => grant.env.iter().any(|granted| granted == variable),
            Self::Dependency(name) => grant.dependencies.contains(name),
        }
    }

    /// Whether `grant` gives some of it.
    pub(super) fn is_touched_by(&self, grant: &Grant) -> bool {
        match *self {
            Self::Folder(name, _) => grant.folders.contains_key(name),
            Self::Http(pattern) => grant.http.iter().any(|granted| pattern.includes(granted)),
            _ => false,
        }
    }

    /// Whether a plugin can run with the part of it that `grant` gives.
    pub(super) fn can_do_with(&self, grant: &Grant) -> bool {
        !matches!(self, Self::Folder(..) | Self::Secret(..)) || self.is_touched_by(grant)
    }
}

impl fmt::Display for Ask<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(name, FolderAccess::Read) => write!(f, "read the folder `{name}`"),
            Self::Folder(name, FolderAccess::Write) => {
                write!(f, "read and change the folder `{name}`")
            }
            Self::Http(OriginPattern::Any) => {
                f.write_str("make HTTP requests to any public address")
            }
            Self::Http(pattern) => write!(f, "make HTTP requests to {pattern}"),
            Self::Secret(name, usage) => {
                write!(f, "have the secret `{name}` sent to {}", usage.origin)?;
                usage
                    .placement()
                    .map_or(Ok(()), |placement| write!(f, " in {placement}"))
            }
            Self::Env(variable) => {
                write!(f, "read the environment variable `{}`", excerpt(variable))
            }
            Self::Dependency(name) => write!(f, "call the tools of `{name}`"),
        }
    }
}
