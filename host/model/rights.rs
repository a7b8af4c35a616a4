//! What a running plugin really holds: the part of its grant that it asks for, with paths and values
//! filled in.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use http::HeaderName;

use super::{AssetFolder, FolderAccess};
use crate::base::address::PrivateException;
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::secret::Secret;
use crate::base::text::excerpt;
use crate::base::units::Size;

/// The paths that one process was given with `--folder`.
///
/// The key `NAME` fills in every granted folder of that name that has no path. The key `PLUGIN.NAME`
/// also replaces the path in that plugin's grant.
pub(crate) type BoundFolders = BTreeMap<String, PathBuf>;

/// Everything that a guest can reach. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rights {
    pub(crate) folders: Vec<Mount>,
    /// The plugin's own files, which need no grant.
    pub(crate) assets: Vec<AssetFolder>,
    pub(crate) http: HttpRights,
    pub(crate) secrets: Vec<HeldSecret>,
    /// The names and values of environment variables.
    pub(crate) env: Vec<(String, String)>,
    pub(crate) key_value: Option<KeySpace>,
    pub(crate) dependencies: Vec<Name>,
}

impl Rights {
    /// Whether these rights allow anything that a read-only call may not do.
    pub(crate) fn can_have_effects(&self) -> bool {
        let Self {
            folders,
            assets: _,
            http,
            secrets: _,
            env: _,
            key_value,
            dependencies,
        } = self;
        folders
            .iter()
            .any(|mount| mount.access == FolderAccess::Write)
            || !http.granted.is_empty()
            || key_value.is_some()
            || !dependencies.is_empty()
    }
}

/// A folder of the host, and where a guest sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mount {
    pub(crate) name: Name,
    /// The path as the operator gave it.
    pub(crate) given: PathBuf,
    /// The path that is opened, which has its symlinks resolved.
    pub(crate) root: PathBuf,
    /// The paths at which the guest sees the folder. There is at least one, and the first is preferred.
    pub(crate) guest_paths: Vec<String>,
    pub(crate) access: FolderAccess,
}

/// The origins that a guest may send requests to: those that are both asked for and granted.
///
/// The two lists are kept apart so that a denial can say which of them lacks an origin.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct HttpRights {
    pub(crate) asked: Vec<OriginPattern>,
    pub(crate) granted: Vec<OriginPattern>,
    pub(crate) allow_private: Vec<PrivateException>,
}

/// A secret that the host adds to a guest's requests to one origin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HeldSecret {
    pub(crate) origin: Origin,
    pub(crate) placement: Placement,
    pub(crate) prefix: String,
    /// In a call, this is the caller's. Otherwise it is the one with which a server is asked for its tools.
    pub(crate) value: Secret,
    /// Each caller's value, if they differ, or why it cannot be read. The first that fits a caller counts.
    pub(crate) by_holder: Vec<(Holder, Result<Secret, String>)>,
    /// The variable in which the guest finds a placeholder for it, with that placeholder.
    pub(crate) variable: Option<(String, String)>,
}

/// Whom one value of a secret is for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Holder {
    Principal(String),
    Role(String),
    Anyone,
}

/// One plugin's keys. They belong to its name and its manifest together, as its grant does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeySpace {
    pub(crate) plugin: Name,
    /// The manifest's path within the manifests folder.
    pub(crate) manifest: String,
    /// Whose keys they are, if the plugin acts with each caller's own secret. Otherwise it is empty.
    pub(crate) principal: String,
    pub(crate) quota: Size,
}

/// The part of a request that carries a secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Placement {
    Header(HeaderName),
    Query(String),
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "the header `{name}`"),
            Self::Query(key) => write!(f, "the query parameter `{}`", excerpt(key)),
        }
    }
}
