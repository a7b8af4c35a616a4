//! Finding a manifest's component, and knowing it by its digest.
//!
//! Digests are remembered by the file's stamp, so a component that has not changed is not read again.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, iter};

use super::packages::PackageChecks;
use super::{Loader, Thoroughness};
use crate::backend::{McpServer, Sandbox, ServerSpec, WasmSource};
use crate::base::digest::Digest;
use crate::base::file::read_bounded;
use crate::base::name::Name;
use crate::base::paths::resolved;
use crate::base::stamp::Stamp;
use crate::base::text::excerpt;
use crate::config::OperatorFile;
use crate::model::{AssetFolder, HostLimits};
use crate::store::{FileDigests, Store};

/// Finds the components of one scan, and their assets.
pub(super) struct ComponentFinder<'a> {
    /// The manifests folder.
    root: PathBuf,
    /// The operator file's `components` folders.
    shared: Vec<PathBuf>,
    pub(super) script_folders: &'a [PathBuf],
    pub(super) limits: HostLimits,
    pub(super) thoroughness: Thoroughness,
    pub(super) sandbox: &'a Arc<Sandbox>,
    store: &'a Arc<dyn Store>,
    /// The digests from before this scan.
    pub(super) earlier_digests: &'a FileDigests,
    /// The digests of the files that this scan has found.
    pub(super) digests: FileDigests,
    /// The checks of packages from before this scan, and those of the packages that it has found.
    pub(super) earlier_checks: &'a PackageChecks,
    pub(super) package_checks: PackageChecks,
    /// What this scan has found in each folder of assets.
    pub(super) asset_digests: HashMap<PathBuf, Result<Digest, String>>,
    /// The folders that components are looked for in, besides their manifests' own.
    pub(super) folders: HashSet<PathBuf>,
}

impl<'a> ComponentFinder<'a> {
    pub(super) fn new(
        root: &Path,
        operator: &OperatorFile,
        loader: &'a Loader,
        thoroughness: Thoroughness,
    ) -> Self {
        let shared: Vec<PathBuf> = operator
            .components
            .iter()
            .map(|folder| resolved(folder))
            .collect();
        Self {
            root: root.to_owned(),
            folders: shared.iter().cloned().collect(),
            shared,
            script_folders: &loader.script_folders,
            limits: operator.host,
            thoroughness,
            asset_digests: HashMap::new(),
            sandbox: &loader.sandbox,
            store: &loader.store,
            earlier_checks: &loader.package_checks,
            package_checks: PackageChecks::new(),
            earlier_digests: &loader.digests,
            digests: FileDigests::new(),
        }
    }

    /// The component that a manifest in `folder` calls `name`. The error names no host path.
    pub(super) fn find(&mut self, folder: &Path, name: &Path) -> Result<Arc<WasmSource>, String> {
        let shown = || excerpt(&name.to_string_lossy());
        let (file, metadata) = self
            .locate(folder, name)
            .map_err(|cause| format!("`{}` {cause}", shown()))?;
        self.open(&file, &metadata)
            .map_err(|cause| format!("`{}`: {cause}", shown()))
    }

    /// The server of `plugin`, with its record up to date. That is `last` if nothing has made it another.
    pub(super) fn find_server(
        &self,
        last: Option<&Arc<McpServer>>,
        plugin: &Name,
        spec: &ServerSpec,
        assets: &[AssetFolder],
    ) -> Arc<McpServer> {
        match last.filter(|last| last.is_for(plugin, spec, assets)) {
            Some(server) => {
                server.refresh_record();
                server.clone()
            }
            None => McpServer::new(
                plugin.clone(),
                spec.clone(),
                assets.to_vec(),
                self.sandbox,
                self.store,
            ),
        }
    }

    /// Looks beside the manifest, and then in each shared folder. No path or symlink may lead out of those.
    pub(super) fn locate(
        &mut self,
        folder: &Path,
        name: &Path,
    ) -> Result<(PathBuf, Metadata), &'static str> {
        // The usual case takes one system call, since `folder` is known to be inside the root.
        let beside = folder.join(name);
        let is_bare_name = name.file_name() == Some(name.as_os_str());
        if is_bare_name
            && let Some(metadata) = fs::symlink_metadata(&beside).ok().filter(Metadata::is_file)
        {
            return Ok((beside, metadata));
        }

        let is_allowed = |file: &PathBuf| {
            iter::once(&self.root)
                .chain(&self.shared)
                .any(|base| file.starts_with(base))
        };
        let candidates = iter::once(beside).chain(self.shared.iter().map(|base| base.join(name)));
        let allowed: Vec<PathBuf> = candidates
            .map(|file| resolved(&file))
            .filter(is_allowed)
            .collect();
        if allowed.is_empty() {
            return Err("is outside the manifests folder: move it in, \
                        or list its folder under `components` in the operator file");
        }
        for file in allowed {
            if let Ok(metadata) = file.metadata() {
                self.folders.extend(file.parent().map(Path::to_owned));
                return Ok((file, metadata));
            }
        }
        Err("is missing: put it beside the manifest, or name it with `component`")
    }

    fn open(&mut self, file: &Path, metadata: &Metadata) -> Result<Arc<WasmSource>, String> {
        if let Some(digest) = self.remembered_digest(file, metadata)
            && let Some(known) = self.sandbox.recall(digest, file)
        {
            return known;
        }
        let (bytes, digest) = self
            .read(file, metadata)
            .map_err(|error| error.to_string())?;
        match self.sandbox.recall(digest, file) {
            Some(known) => known,
            None => self.sandbox.add(digest, file, bytes),
        }
    }

    /// The digest of `file`, if it can be read.
    pub(super) fn digest_of(&mut self, file: &Path) -> Option<Digest> {
        let metadata = file.metadata().ok()?;
        let remembered = self.remembered_digest(file, &metadata);
        remembered.or_else(|| Some(self.read(file, &metadata).ok()?.1))
    }

    fn remembered_digest(&mut self, file: &Path, metadata: &Metadata) -> Option<Digest> {
        if metadata.len() > self.limits.component.0 {
            return None;
        }
        let key = digest_key(file, Stamp::of(metadata));
        let digest = *self.digests.get(&key).or(self.earlier_digests.get(&key))?;
        self.digests.insert(key, digest);
        Some(digest)
    }

    /// Reads and hashes `file`. The digest is remembered unless the file may have been changing.
    fn read(&mut self, file: &Path, metadata: &Metadata) -> io::Result<(Vec<u8>, Digest)> {
        let stamp = Stamp::of(metadata);
        let is_settled = stamp.is_settled();
        let bytes = read_bounded(file, self.limits.component, "host.component")?;
        let digest = Digest::of(&bytes);
        let is_unchanged = file
            .metadata()
            .is_ok_and(|after| Stamp::of(&after) == stamp);
        if is_settled && is_unchanged {
            self.digests.insert(digest_key(file, stamp), digest);
        }
        Ok((bytes, digest))
    }
}

fn digest_key(file: &Path, stamp: Stamp) -> String {
    // Where files have no inode, two that were unpacked together can have one stamp.
    let path_hash = crc32fast::hash(file.as_os_str().as_encoded_bytes());
    format!("{stamp}.{path_hash:x}")
}
