//! The operator's yes to what a manifest asks for.

mod command;
mod exposure;
mod proposal;
mod redact;
mod request;
mod rights;

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::command::GrantCommand;
pub(crate) use self::exposure::Protected;
pub use self::proposal::GrantOptions;
pub(crate) use self::redact::Redactor;
pub(crate) use self::request::{PluginRequest, Restrictions};
pub(crate) use self::rights::{BoundFolders, HeldSecret, Mount, Network, Rights};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::secret::SecretSource;
use crate::model::{FolderAccess, SecretUse};

/// What a plugin may reach. It gets only the part that its manifest also asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Grant {
    /// Folders, by the manifest's names for them.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<Name, FolderGrant>")]
    pub(crate) folders: IndexMap<Name, FolderGrant>,
    /// Origins. A private or loopback address is reached only where it is named exactly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) http: Vec<OriginPattern>,
    /// Secrets, by the manifest's names for them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) secrets: BTreeMap<Name, SecretGrant>,
    /// Environment variables.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) env: Vec<String>,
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
    /// Where the secret is kept.
    pub(crate) from: SecretSource,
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

impl SecretGrant {
    pub(crate) fn usage(&self) -> SecretUse {
        let Self {
            origin,
            header,
            prefix,
            query,
            ..
        } = self.clone();
        SecretUse {
            origin,
            header,
            prefix,
            query,
            config: None,
        }
    }
}

impl Grant {
    /// What it gives, in plain words.
    pub(crate) fn terms(&self) -> Vec<String> {
        let folders = self.folders.iter().map(|(name, folder)| {
            let access = if folder.access == FolderAccess::Write {
                "to read and change"
            } else {
                "to read"
            };
            match &folder.path {
                Some(path) => format!("{} as `{name}`, {access}", path.display()),
                None => format!(
                    "whichever folder a process is given with `--folder {name}=PATH`, {access}"
                ),
            }
        });
        let origins = self.http.iter().map(|origin| match origin {
            OriginPattern::Any => "HTTP to any public address".to_owned(),
            origin => format!("HTTP to {origin}"),
        });
        let secrets = (self.secrets.iter()).map(|(name, secret)| {
            format!(
                "`{name}` from {}, added to its requests to {}",
                secret.from, secret.origin
            )
        });
        folders
            .chain(origins)
            .chain(secrets)
            .chain(
                self.env
                    .iter()
                    .map(|variable| format!("the variable `{variable}`")),
            )
            .chain(
                self.dependencies
                    .iter()
                    .map(|plugin| format!("the tools of `{plugin}`")),
            )
            .chain(
                self.sha256.map(|digest| {
                    format!("all this only while its component is {}", digest.short())
                }),
            )
            .collect()
    }

    /// Another manifest of the same name inherits nothing.
    pub(crate) fn belongs_to(&self, manifest: &str) -> bool {
        self.manifest
            .as_ref()
            .is_none_or(|granted| granted == manifest)
    }

    /// The source that a new grant may keep. A secret that is to go somewhere new must be given again.
    fn source_for(&self, secret: &Name, usage: &SecretUse) -> Option<&SecretSource> {
        self.secrets
            .get(secret)
            .filter(|granted| granted.origin == usage.origin)
            .map(|granted| &granted.from)
    }

    /// Why this grant does not hold for the plugin as it now stands. Empty if it holds.
    pub(crate) fn shortfalls(
        &self,
        manifest: &str,
        digest: Option<Digest>,
        now: &PluginRequest,
    ) -> Vec<String> {
        if !self.belongs_to(manifest) {
            return vec!["its grant belongs to another manifest of the same name".to_owned()];
        }
        let then = self.asked.as_ref();
        let mut shortfalls: Vec<String> = now
            .asks()
            .filter(|ask| {
                // The operator may have given less than was asked, but only of what they saw.
                let answered =
                    then.map_or_else(|| ask.is_touched_by(self), |then| then.includes(ask));
                !(ask.is_met_by(self) || (answered && ask.can_do_with(self)))
            })
            .map(|ask| format!("it asks to {ask}"))
            .collect();
        shortfalls.extend(
            then.into_iter()
                .flat_map(|then| now.guards_dropped_since(then)),
        );
        if self.sha256.is_some_and(|pinned| digest != Some(pinned)) {
            shortfalls.push("its component is not the one that the grant is pinned to".to_owned());
        }
        shortfalls
    }
}
