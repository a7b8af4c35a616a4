//! Where a plugin's manifest puts things among the files that its guests see.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use indexmap::IndexMap;

use super::Rights;
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::text::{excerpt, serde_as_text};

const MAX_GUEST_PATH_LEN: usize = 255;

/// An absolute path in a guest, with no `.` or `..` in it and no slash at its end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GuestPath(String);

impl GuestPath {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GuestPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names: Vec<&str> = text.split('/').filter(|name| !name.is_empty()).collect();
        let is_plain =
            |name: &&str| !matches!(*name, "." | "..") && !name.contains(char::is_control);
        if !text.starts_with('/') || text.len() > MAX_GUEST_PATH_LEN || !names.iter().all(is_plain)
        {
            return Err(format!(
                "`{}` is not a path for a tool to see: give a short absolute one with no `.` or `..`, such as `/share`",
                excerpt(text)
            ));
        }
        Ok(Self(format!("/{}", names.join("/"))))
    }
}

impl fmt::Display for GuestPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(GuestPath, "An absolute path, as the tool sees it.");

/// A folder of read-only files that ship with a plugin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AssetFolder {
    pub(crate) guest_path: GuestPath,
    /// The folder on the host, with its symlinks resolved.
    pub(crate) root: PathBuf,
    /// Of all that is in it.
    pub(crate) digest: Digest,
}

impl AssetFolder {
    /// How many files and folders an npm package may hold.
    pub(crate) const MAX_PACKAGE_ENTRIES: usize = 200_000;
}

/// The places of one plugin's folders and assets.
#[derive(Debug, Default)]
pub(crate) struct FileLayout {
    /// The granted folder that is seen at each path. A folder that is not here keeps its usual paths.
    pub(crate) mounts: IndexMap<GuestPath, Name>,
    pub(crate) assets: Vec<AssetFolder>,
}

impl FileLayout {
    /// `rights`, with the granted folders in their places and the assets added.
    pub(crate) fn arrange(&self, mut rights: Rights) -> Rights {
        for folder in &mut rights.folders {
            let places = self.mounts.iter().filter(|(_, name)| **name == folder.name);
            let paths: Vec<String> = places.map(|(path, _)| path.to_string()).collect();
            if !paths.is_empty() {
                folder.guest_paths = paths;
            }
        }
        rights.assets.clone_from(&self.assets);
        rights
    }

    /// The digest of a plugin whose component has the digest `code`. Without assets, the two are the same.
    pub(crate) fn digest(&self, code: Digest) -> Digest {
        Self::digest_with(code, &self.assets)
    }

    /// As [`Self::digest`], for a layout with these `assets`.
    pub(crate) fn digest_with(code: Digest, assets: &[AssetFolder]) -> Digest {
        assets.iter().fold(code, |digest, folder| {
            Digest::of(format!("{digest} {} {}", folder.digest, folder.guest_path))
        })
    }
}
