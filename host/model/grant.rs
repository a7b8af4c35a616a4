//! The operator's answer to what a plugin asks for.
//!
//! A grant is written in the operator file or stored in the state, so its keys never change.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FolderAccess, Holder, PluginRequest, SecretUse};
use crate::base::address::PrivateException;
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::secret::SecretSource;
use crate::base::units::Size;

/// What a plugin may reach. It gets only the part that its manifest also asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Grant {
    /// Folders, by the manifest's names for them.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<Name, FolderGrant>")]
    pub(crate) folders: IndexMap<Name, FolderGrant>,
    /// Origins. A private or loopback address in a URL is reached only where it is named exactly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) http: Vec<OriginPattern>,
    /// Lets the names of granted origins lead to private addresses. It grants no origin by itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow_private: Vec<PrivateException>,
    /// Secrets, by the manifest's names for them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) secrets: BTreeMap<Name, SecretGrant>,
    /// Environment variables.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) env: Vec<String>,
    /// Room for its keys and values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key_value: Option<Size>,
    /// Plugins whose tools it may call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) dependencies: Vec<Name>,
    /// The grant holds only for the component with this digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sha256: Option<Digest>,
    /// The manifest that it belongs to, within the manifests folder. The default is the first that used it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) manifest: Option<String>,
    /// What that manifest asked for at the time. The default is what it asked when it first used the grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<PluginRequest>,
}

/// A folder that a plugin may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FolderGrant {
    /// The folder. Without it, each process binds one with `--folder`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) path: Option<PathBuf>,
    /// What the plugin may do there. The default is to read.
    #[serde(default = "least_access")]
    pub(crate) access: FolderAccess,
    /// The path that the plugin sees in place of the real one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mount: Option<String>,
}

fn least_access() -> FolderAccess {
    FolderAccess::Read
}

/// A secret that the host adds to a plugin's requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretGrant {
    /// Where the secret is kept. With `principals` or `roles`, it is for all other callers, and may be left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from: Option<SecretSource>,
    /// Where each of these principals' own is kept.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) principals: BTreeMap<String, SecretSource>,
    /// Where it is kept for the callers that have each role. The first role that a caller has counts.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<String, SecretSource>")]
    pub(crate) roles: IndexMap<String, SecretSource>,
    /// The one origin that gets it.
    pub(crate) origin: Origin,
    /// The header that it goes in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) header: Option<String>,
    /// Text to put before it, in place of the manifest's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prefix: Option<String>,
    /// The query parameter that it goes in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) query: Option<String>,
}

impl Grant {
    /// Whether this grant is for the manifest at that path. Another manifest with the same plugin
    /// name inherits nothing.
    pub(crate) fn belongs_to(&self, manifest: &str) -> bool {
        self.manifest
            .as_ref()
            .is_none_or(|granted| granted == manifest)
    }
}

impl SecretGrant {
    /// Each source with whom it is for, in the order in which a caller's is looked for.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (Holder, &SecretSource)> {
        let principals = self
            .principals
            .iter()
            .map(|(name, source)| (Holder::Principal(name.clone()), source));
        let roles = self
            .roles
            .iter()
            .map(|(role, source)| (Holder::Role(role.clone()), source));
        principals
            .chain(roles)
            .chain(self.from.iter().map(|source| (Holder::Anyone, source)))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &SecretSource> {
        self.holders().map(|(_, source)| source)
    }

    pub(crate) fn sources_mut(&mut self) -> impl Iterator<Item = &mut SecretSource> {
        self.from
            .iter_mut()
            .chain(self.principals.values_mut())
            .chain(self.roles.values_mut())
    }

    /// Where the secret goes, in the form in which a manifest asks for it.
    pub(crate) fn usage(&self) -> SecretUse {
        SecretUse {
            origin: self.origin.clone(),
            header: self.header.clone(),
            prefix: self.prefix.clone(),
            query: self.query.clone(),
            config: None,
            env: None,
        }
    }
}

/// The operator's choices in granting a plugin what it asks for.
///
/// Granting again keeps the folders' paths and mounts, the secrets and the pin of the earlier grant,
/// unless they are given anew. It does not keep an earlier [`Self::read_only`], [`Self::http`] or
/// [`Self::allow_private`].
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct GrantOptions {
    pub(crate) folders: BTreeMap<String, PathBuf>,
    pub(crate) secrets: BTreeMap<String, String>,
    pub(crate) http: Vec<String>,
    pub(crate) allow_private: Vec<String>,
    pub(crate) read_only: bool,
    pub(crate) pin: bool,
}

impl GrantOptions {
    /// All that the manifest asks for.
    pub fn new() -> Self {
        Self::default()
    }

    /// The path of the folder that the manifest calls `name`.
    pub fn folder(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.folders.insert(name.into(), path.into());
        self
    }

    /// Where the secret `name` is kept: `env:VARIABLE` or `file:PATH`.
    ///
    /// Written `NAME@PRINCIPAL` or `NAME@role:ROLE`, it is only for those callers.
    pub fn secret(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.secrets.insert(name.into(), source.into());
        self
    }

    /// Grants the origins given this way, in place of all that are asked for.
    pub fn http(mut self, origin: impl Into<String>) -> Self {
        self.http.push(origin.into());
        self
    }

    /// Lets granted names lead to private addresses.
    ///
    /// Origins such as `https://*.corp.example` may lead to any private or loopback address. A range such
    /// as `100.64.0.0/10` may be reached by any granted name.
    pub fn allow_private(mut self, origins_or_range: impl Into<String>) -> Self {
        self.allow_private.push(origins_or_range.into());
        self
    }

    /// Grants folders only for reading.
    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }

    /// Ties the grant to the component's digest.
    pub fn pin(self) -> Self {
        Self { pin: true, ..self }
    }
}
