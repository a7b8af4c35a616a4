//! Sign-in through an OpenID Connect provider, as the operator file sets it up.
//!
//! The doc comments on the keys are also their descriptions in that file's JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::base::document::{KeyError, KeyPath};
use crate::base::origin::Origin;
use crate::model::{Permission, Principal};

/// The provider whose access tokens sign people in over HTTP.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub(crate) struct Oidc {
    /// The provider, exactly as its tokens name it in `iss`.
    pub(crate) issuer: String,
    /// What a token must have in `aud`. It is usually this server's address, ending in `/mcp`.
    pub(crate) audience: String,
    /// A public client that is registered with the provider, for the console's sign-in. The resource's metadata names it.
    pub(crate) client_id: Option<String>,
    /// The scopes that clients are told to ask for.
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    /// The claim that has a person's roles, or the path of keys to it. Without it, nobody has a role.
    pub(crate) roles_claim: Option<ClaimPath>,
    /// The claim that tells people apart. The default is `sub`. Choose only one that nobody can change.
    pub(crate) name_claim: Option<String>,
    /// What those with each role may do beyond calling tools.
    #[serde(default)]
    pub(crate) permissions: BTreeMap<String, Vec<Permission>>,
}

/// A claim's name may hold dots, so a nested one is given as a list.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a claim's name, or a list of keys")]
pub(crate) enum ClaimPath {
    Name(String),
    Keys(Vec<String>),
}

impl ClaimPath {
    pub(crate) fn keys(&self) -> &[String] {
        match self {
            Self::Name(name) => std::slice::from_ref(name),
            Self::Keys(keys) => keys,
        }
    }
}

impl Oidc {
    pub(super) fn check(&self) -> Result<(), KeyError> {
        let refuse = |key: &str, message: &str| Err(KeyPath::of("oidc").key(key).error(message));
        let origin = self
            .issuer
            .parse::<Url>()
            .ok()
            .and_then(|url| Origin::of(&url).ok());
        if !origin.is_some_and(|origin| origin.https || origin.is_loopback()) {
            return refuse(
                "issuer",
                "give an HTTPS address, such as `https://login.example.com`",
            );
        }
        if self.audience.is_empty() {
            return refuse(
                "audience",
                "name this server, as in `https://tools.example.com/mcp`",
            );
        }
        // Scopes go between quotes in a header.
        let is_plain = |scope: &String| {
            scope
                .chars()
                .all(|c| c.is_ascii_graphic() && c != '"' && c != '\\')
        };
        if !self.scopes.iter().all(is_plain) {
            return refuse(
                "scopes",
                "a scope is one word with no quotes: list each by itself",
            );
        }
        Ok(())
    }

    /// `person`, with the permissions that their roles now have.
    pub(crate) fn with_permissions(&self, person: Principal) -> Principal {
        let of_roles = person
            .roles()
            .iter()
            .filter_map(|role| self.permissions.get(role));
        let permissions: Vec<Permission> = of_roles.flatten().copied().collect();
        person.with_rights(&permissions, None)
    }
}
