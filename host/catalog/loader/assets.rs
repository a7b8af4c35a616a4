//! Finding a manifest's assets, confining them, and knowing them by their digest.
//!
//! Assets need no grant, so a manifest may name only what is plainly its own: a subfolder of its own
//! folder that holds no other plugin. A folder's digest is remembered by the stamps of all that is in
//! it, so one that has not changed is not read again.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::components::ComponentFinder;
use super::discovery::has_manifest_extension;
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::file::read_bounded;
use crate::base::paths::resolved;
use crate::base::stamp::Stamp;
use crate::base::text::excerpt;
use crate::config::{Assets, Manifest};
use crate::model::AssetFolder;

/// How many files and folders one folder of assets may hold. Each scan looks at all of them.
const MAX_ENTRIES: usize = 20_000;

/// A file, folder or link among the assets.
struct Entry {
    /// Its path within the folder of assets.
    path: PathBuf,
    /// That of the link itself, if it is one.
    metadata: Metadata,
}

impl ComponentFinder<'_> {
    /// The assets that a manifest in `folder` declares. The error names no host path.
    pub(super) fn find_assets(
        &mut self,
        folder: &Path,
        declared: &Assets,
    ) -> Result<Vec<AssetFolder>, String> {
        let mut found = Vec::new();
        for (guest_path, path) in declared {
            let root = resolved(&folder.join(path));
            let digest = check_place(folder, &root).and_then(|()| self.digest_of_assets(&root));
            let digest = digest.map_err(|cause| format!("`{}` {cause}", excerpt(path)))?;
            found.push(AssetFolder {
                guest_path: guest_path.clone(),
                root,
                digest,
            });
        }
        Ok(found)
    }

    /// The digest of all that is in `root`, which is looked at once in a scan.
    pub(super) fn digest_of_assets(&mut self, root: &Path) -> Result<Digest, String> {
        if let Some(known) = self.asset_digests.get(root) {
            return known.clone();
        }
        let digest = self.examine_assets(root);
        self.asset_digests.insert(root.to_owned(), digest.clone());
        digest
    }

    fn examine_assets(&mut self, root: &Path) -> Result<Digest, String> {
        if !root.is_dir() || resolved(root) != root {
            return Err("is not a folder: put the plugin's files there".to_owned());
        }
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        let entries = list(root).map_err(unreadable)?;
        let folders = entries.iter().filter(|entry| entry.metadata.is_dir());
        self.folders
            .extend(folders.map(|entry| root.join(&entry.path)));
        self.folders.insert(root.to_owned());

        let files = entries.iter().filter(|entry| entry.metadata.is_file());
        if files.map(|file| file.metadata.len()).sum::<u64>() > self.size_limit.0 {
            return Err(format!(
                "holds more than {}: make it smaller, or raise `host.component` in the operator file",
                self.size_limit
            ));
        }
        let key = stamp_of_all(root, &entries);
        if let Some(&digest) = self.earlier_digests.get(&key) {
            self.digests.insert(key, digest);
            return Ok(digest);
        }

        let is_settled = |entry: &Entry| Stamp::of(&entry.metadata).is_settled();
        let is_settled = entries.iter().all(is_settled);
        self.check_holds_no_plugin(root, &entries)?;
        let digest = self.hash(root, &entries).map_err(unreadable)?;
        // A later write changes a settled stamp, so a digest of files that were changing is never recalled.
        if is_settled {
            self.digests.insert(key, digest);
        }
        Ok(digest)
    }

    /// Assets may be any JSON or YAML. Only a valid manifest whose component is there makes a plugin.
    fn check_holds_no_plugin(&mut self, root: &Path, entries: &[Entry]) -> Result<(), String> {
        for entry in entries {
            if !entry.metadata.is_file() || !has_manifest_extension(entry.path.as_os_str()) {
                continue;
            }
            let file = root.join(&entry.path);
            let document = Document::read(&file, self.manifest_size_limit, "");
            let Ok(manifest) = document.and_then(|document| Manifest::parse(&document)) else {
                continue;
            };
            let folder = file.parent().unwrap_or(root);
            if self.locate(folder, &manifest.component_name(&file)).is_ok() {
                return Err(format!(
                    "holds another plugin, `{}`: move one of them",
                    manifest.name
                ));
            }
        }
        Ok(())
    }

    /// Hashes each entry's kind, path and content. Times and permissions are left out, so a copy has the
    /// same digest.
    fn hash(&self, root: &Path, entries: &[Entry]) -> io::Result<Digest> {
        let mut hasher = Sha256::new();
        for Entry { path, metadata } in entries {
            let (kind, content) = if metadata.is_file() {
                (b'f', read_bounded(&root.join(path), self.size_limit, "")?)
            } else if metadata.is_symlink() {
                let target = fs::read_link(root.join(path))?;
                (b'l', target.into_os_string().into_encoded_bytes())
            } else if metadata.is_dir() {
                (b'd', Vec::new())
            } else {
                (b'?', Vec::new())
            };
            hasher.update([kind]);
            for name in path {
                hasher.update(b"/");
                hasher.update(name.as_encoded_bytes());
            }
            hasher.update([0]);
            hasher.update(Digest::of(content).as_bytes());
        }
        Ok(Digest::from(<[u8; 32]>::from(hasher.finalize())))
    }
}

/// Checks that `root` is plainly the plugin's own. A folder such as `.git` belongs to the operator.
fn check_place(manifest_folder: &Path, root: &Path) -> Result<(), String> {
    let below = root.strip_prefix(manifest_folder).ok();
    let Some(below) = below.filter(|_| root != manifest_folder) else {
        return Err("is not a subfolder of the manifest's own folder: move it into one".to_owned());
    };
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    if below.iter().any(is_hidden) {
        return Err("is in a folder whose name starts with a dot: rename that".to_owned());
    }
    Ok(())
}

/// All that is in `root`, sorted by path. No symlink is followed.
fn list(root: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for found in fs::read_dir(root.join(&folder))? {
            if entries.len() == MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "it holds more than {MAX_ENTRIES} files and folders"
                )));
            }
            let found = found?;
            let path = folder.join(found.file_name());
            let metadata = found.metadata()?;
            if metadata.is_dir() {
                pending.push(path.clone());
            }
            entries.push(Entry { path, metadata });
        }
    }
    entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// The key under which a folder's digest is remembered. Any change to what is in it changes the key.
fn stamp_of_all(root: &Path, entries: &[Entry]) -> String {
    let mut stamps = format!("{root:?}");
    for Entry { path, metadata } in entries {
        stamps += &format!("{path:?}{}", Stamp::of(metadata));
    }
    format!("assets.{}", Digest::of(stamps))
}
