//! The hidden folder in which a version is put together, tried out, and thrown away if anything fails.
//!
//! It is laid out as a manifests folder, so a host can be opened on it. It lies inside the real one, so that its
//! files get there by being renamed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::{AUTHORS_MANIFEST, blocking, cannot_write};
use super::manifest_file::{self, files_folder, read_authors_manifest};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::tree::Tree;
use crate::base::units::Size;
use crate::config::FILES_FOLDER;
use crate::config::{LockedPlugin, Manifest};
use crate::model::AssetFolder;

pub(super) const STAGING_FOLDER: &str = ".toolbay-staging";

pub(crate) struct Staging {
    root: PathBuf,
}

impl Staging {
    /// Makes an empty one in `parent`. Nobody else may be using that.
    pub(crate) fn create(parent: &Path) -> Result<Self, String> {
        let staging = Self {
            root: parent.join(STAGING_FOLDER),
        };
        remove_folder(&staging.root)
            .and_then(|()| fs::create_dir_all(staging.incoming()))
            .map_err(cannot_write(parent))?;
        Ok(staging)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Where the files are gathered, before it is known what they are.
    pub(crate) fn incoming(&self) -> PathBuf {
        self.root.join(FILES_FOLDER).join("incoming")
    }

    pub(crate) async fn digest(&self) -> Result<Digest, String> {
        digest_of(self.incoming()).await
    }

    /// The author's manifest, if one came with the files.
    pub(crate) fn manifest(&self, limit: Size) -> Result<Option<Manifest>, String> {
        if !self.incoming().join(AUTHORS_MANIFEST).exists() {
            return Ok(None);
        }
        read_authors_manifest(&self.incoming(), limit).map(|(manifest, _)| Some(manifest))
    }

    /// Gives the gathered files their folder's name, and writes the manifest of `plugin` beside them.
    pub(crate) fn arrange(
        &self,
        name: &Name,
        plugin: &LockedPlugin,
        limit: Size,
    ) -> Result<(), String> {
        if let Some(folder) = files_folder(name, &plugin.current) {
            fs::rename(self.incoming(), self.root.join(folder))
                .map_err(cannot_write(&self.root))?;
        }
        let manifest = manifest_file::render(&self.root, name, plugin, limit)?;
        fs::write(&manifest.file, manifest.text).map_err(cannot_write(&self.root))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next command.
        _ = remove_folder(&self.root);
    }
}

/// The digest of all that is in `folder`.
pub(super) async fn digest_of(folder: PathBuf) -> Result<Digest, String> {
    blocking(move || {
        let tree = Tree::list(&folder, AssetFolder::MAX_PACKAGE_ENTRIES, |_| true);
        let digest = tree.and_then(|tree| tree.digest());
        digest.map_err(|error| format!("cannot read {}: {error}", folder.display()))
    })
    .await
}

/// Removes a folder with all that is in it, if it exists.
pub(super) fn remove_folder(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
