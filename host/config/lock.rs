//! `toolbay.lock`: which version of each installed plugin belongs in the manifests folder.
//!
//! Toolbay writes it, and people commit it. So it holds no secret and no address of a registry's mirror, and it
//! is read as untrusted.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::{MAX_FILE_SIZE, ManifestKeys};
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::base::paths::is_absent;
use crate::model::Version;

/// The only version of the format that this host reads.
const LOCK_VERSION: u64 = 1;
const HEADER: &str = "# Written by Toolbay. Commit it: `toolbay sync` makes a folder match it.\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockFile {
    lock_version: u64,
    #[serde(default)]
    pub(crate) plugins: BTreeMap<Name, LockedPlugin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockedPlugin {
    /// The drafted manifest, without the keys that name the plugin, its version and its files.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) draft: ManifestKeys,
    pub(crate) current: Release,
    /// What `rollback` goes back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) previous: Option<Release>,
}

/// One version of a plugin, exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Release {
    /// The source as it was asked for, which is what `update` follows.
    pub(crate) source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<Version>,
    /// The digest by which an OCI registry knows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) artifact: Option<Digest>,
    /// The digest of the key whose signature was checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) signed_by: Option<Digest>,
    /// The digest of all its files, unpacked. A remote server has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) files: Option<Digest>,
    /// Whether its author's manifest is among those files. If not, its manifest is drafted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_manifest: bool,
    /// Its npm packages, by their folders.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) packages: BTreeMap<String, LockedPackage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LockedPackage {
    pub(crate) name: String,
    pub(crate) version: String,
    /// The hash of its tarball, as npm writes it.
    pub(crate) integrity: String,
}

impl LockFile {
    pub(crate) const FILE_NAME: &str = "toolbay.lock";

    /// Reads the lock of the `manifests` folder. A missing file is an empty lock.
    pub(crate) fn read(manifests: &Path) -> Result<Self, Problem> {
        let file = manifests.join(Self::FILE_NAME);
        if is_absent(&file) {
            return Ok(Self {
                lock_version: LOCK_VERSION,
                plugins: BTreeMap::new(),
            });
        }
        let document = Document::read(&file, MAX_FILE_SIZE, "")?;
        let parsed = document.parse_untyped()?;
        match parsed.value["lock_version"].as_u64() {
            Some(version) if version != LOCK_VERSION => Err(Problem::error(
                &file,
                format!(
                    "this Toolbay reads version {LOCK_VERSION}, not {version}: upgrade Toolbay"
                ),
            )),
            _ => parsed.deserialize(),
        }
    }

    pub(crate) fn text(&self) -> String {
        let yaml = serde_yaml::to_string(self).expect("the lock is plain data");
        format!("{HEADER}{yaml}")
    }

    /// Whether `install` drafted the manifest of `plugin`.
    pub(crate) fn is_drafted(&self, plugin: &str) -> bool {
        let locked = self.plugins.get(plugin);
        locked.is_some_and(|locked| !locked.current.has_manifest)
    }
}
