//! Finding a manifest's assets, confining them, and knowing them by their digest.
//!
//! Assets need no grant, so a manifest may name only what is plainly its own: a subfolder of its own
//! folder that holds no other plugin. A folder's digest is remembered by the stamps of all that is in
//! it, so one that has not changed is not read again.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use super::components::ComponentFinder;
use super::discovery::has_manifest_extension;
use crate::base::digest::Digest;
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::paths::resolved;
use crate::base::text::excerpt;
use crate::base::tree::Tree;
use crate::config::{Assets, Manifest, PACKAGE_PATH, is_lone_script};
use crate::model::{AssetFolder, GuestPath};

/// How many files and folders one folder of assets may hold. Each scan looks at all of them.
const MAX_ENTRIES: usize = 20_000;

impl ComponentFinder<'_> {
    /// The assets that a manifest in `folder` declares, its package among them. The error names no host path.
    pub(super) fn find_assets(
        &mut self,
        folder: &Path,
        declared: &Assets,
    ) -> Result<Vec<AssetFolder>, KeyError> {
        let mut found = Vec::new();
        for (guest_path, path) in declared {
            let root = resolved(&folder.join(path));
            let digest =
                check_place(folder, &root).and_then(|()| self.digest_of_assets(&root, guest_path));
            let key = match guest_path.as_str() {
                PACKAGE_PATH => KeyPath::of("mcp").key("package"),
                _ => KeyPath::of("assets"),
            };
            let digest =
                digest.map_err(|cause| key.error(format!("`{}` {cause}", excerpt(path))))?;
            found.push(AssetFolder {
                guest_path: guest_path.clone(),
                root,
                digest,
            });
        }
        Ok(found)
    }

    /// The digest of all that is in `root`, which is looked at once in a scan.
    pub(super) fn digest_of_assets(
        &mut self,
        root: &Path,
        seen_at: &GuestPath,
    ) -> Result<Digest, String> {
        if let Some(known) = self.asset_digests.get(root) {
            return known.clone();
        }
        let digest = if !root.is_dir() || resolved(root) != root {
            Err("is not a folder: put the plugin's files there".to_owned())
        } else if seen_at.as_str() == PACKAGE_PATH {
            self.examine_package(root)
        } else {
            self.examine_assets(root)
        };
        self.asset_digests.insert(root.to_owned(), digest.clone());
        digest
    }

    fn examine_assets(&mut self, root: &Path) -> Result<Digest, String> {
        let tree = Tree::list(root, MAX_ENTRIES, |_| true).map_err(unreadable)?;
        self.folders.extend(tree.folders());
        let limit = self.limits.component;
        if tree.len() > limit.0 {
            return Err(format!(
                "holds more than {limit}: make it smaller, or raise `host.component` in the operator file"
            ));
        }
        let key = format!("assets.{}", tree.stamp());
        if let Some(&digest) = self.earlier_digests.get(&key) {
            self.digests.insert(key, digest);
            return Ok(digest);
        }

        let is_settled = tree.is_settled();
        self.check_holds_no_plugin(root, &tree)?;
        let digest = tree.digest().map_err(unreadable)?;
        // A later write changes a settled stamp, so a digest of files that were changing is never recalled.
        if is_settled {
            self.digests.insert(key, digest);
        }
        Ok(digest)
    }

    /// Assets may be any JSON or YAML. Only a valid manifest whose code is there makes a plugin.
    pub(super) fn check_holds_no_plugin(&mut self, root: &Path, tree: &Tree) -> Result<(), String> {
        for entry in &tree.entries {
            if !entry.metadata.is_file() {
                continue;
            }
            let file = root.join(&entry.path);
            if self.is_script_of_a_tool(&file) {
                let name = excerpt(&entry.path.to_string_lossy());
                return Err(format!("holds another plugin, `{name}`: move one of them"));
            }
            if !has_manifest_extension(entry.path.as_os_str()) {
                continue;
            }
            let document = Document::read(&file, self.limits.manifest, "");
            let Ok(manifest) = document.and_then(|document| Manifest::parse(&document)) else {
                continue;
            };
            let folder = file.parent().unwrap_or(root);
            if manifest.mcp.is_some()
                || manifest.script.is_some()
                || self.locate(folder, &manifest.component_name(&file)).is_ok()
            {
                return Err(format!(
                    "holds another plugin, `{}`: move one of them",
                    manifest.name
                ));
            }
        }
        Ok(())
    }

    /// Many servers name their own files as lone scripts are named, so this also looks for the import of the SDK.
    fn is_script_of_a_tool(&self, file: &Path) -> bool {
        let imports_sdk = |script: Document| {
            ["\"toolbay\"", "'toolbay'"]
                .iter()
                .any(|name| script.text.contains(name))
        };
        is_lone_script(file)
            && Document::read(file, self.limits.manifest, "").is_ok_and(imports_sdk)
    }
}

pub(super) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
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
