//! Finding a manifest's component, and knowing it by its digest.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stamp::Stamp;
use crate::backend::{Sandbox, Source};
use crate::base::digest::Digest;
use crate::base::file::read_bounded;
use crate::base::paths::resolved;
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::config::OperatorFile;
use crate::store::FileDigests;

/// The components of one scan.
pub(super) struct Components<'a> {
    root: &'a Path,
    /// The operator's `components` folders.
    shared: Vec<PathBuf>,
    size_limit: Size,
    sandbox: &'a Sandbox,
    known: &'a FileDigests,
    seen: FileDigests,
    folders: HashSet<PathBuf>,
}

impl<'a> Components<'a> {
    pub(super) fn new(
        root: &'a Path,
        operator: &OperatorFile,
        sandbox: &'a Sandbox,
        known: &'a FileDigests,
    ) -> Self {
        let shared: Vec<_> = operator
            .components
            .iter()
            .map(|folder| resolved(folder))
            .collect();
        let (size_limit, folders) = (operator.host.component, shared.iter().cloned().collect());
        Self {
            root,
            shared,
            size_limit,
            sandbox,
            known,
            seen: FileDigests::new(),
            folders,
        }
    }

    /// The component that a manifest in `folder` calls `name`. The error names no host path.
    pub(super) fn find(&mut self, folder: &Path, name: &Path) -> Result<Arc<Source>, String> {
        let shown = || excerpt(&name.to_string_lossy());
        let (file, metadata) = self
            .locate(folder, name)
            .map_err(|cause| format!("`{}` {cause}", shown()))?;
        self.source(file, &metadata)
            .map_err(|cause| format!("`{}`: {cause}", shown()))
    }

    /// The digests worth remembering, and the folders that components were found in.
    pub(super) fn finish(self) -> (FileDigests, HashSet<PathBuf>) {
        (self.seen, self.folders)
    }

    fn locate(&mut self, folder: &Path, name: &Path) -> Result<(PathBuf, Metadata), &'static str> {
        // The usual case takes one system call, since `folder` is known to be inside the root.
        if name.file_name() == Some(name.as_os_str())
            && let Some(metadata) = fs::symlink_metadata(folder.join(name))
                .ok()
                .filter(Metadata::is_file)
        {
            return Ok((folder.join(name), metadata));
        }
        let allowed = || std::iter::once(self.root).chain(self.shared.iter().map(PathBuf::as_path));
        let candidates = std::iter::once(folder)
            .chain(allowed().skip(1))
            .map(|base| resolved(&base.join(name)));
        let mut inside = candidates
            .filter(|file| allowed().any(|base| file.starts_with(base)))
            .peekable();
        if inside.peek().is_none() {
            return Err(
                "is outside the manifests folder: move it in, or list its folder under `components` in the operator file",
            );
        }
        let found = inside.find_map(|file| Some((file.metadata().ok()?, file)));
        let (metadata, file) =
            found.ok_or("is missing: put it beside the manifest, or name it with `component`")?;
        self.folders.extend(file.parent().map(Path::to_owned));
        Ok((file, metadata))
    }

    fn source(&mut self, file: PathBuf, metadata: &Metadata) -> Result<Arc<Source>, String> {
        let stamp = Stamp::of(metadata);
        // Where files have no inode, two that were unpacked together can have one stamp.
        let key = format!(
            "{stamp}.{:x}",
            crc32fast::hash(file.as_os_str().as_encoded_bytes())
        );
        let is_settled = stamp.is_settled();
        let remembered = self
            .seen
            .get(&key)
            .or(self.known.get(&key))
            .filter(|_| metadata.len() <= self.size_limit.0);
        if let Some(source) = remembered.and_then(|digest| self.sandbox.recall(*digest, &file)) {
            self.seen.insert(key, source.digest);
            return Ok(source);
        }

        let bytes = read_bounded(&file, self.size_limit, "host.component")
            .map_err(|error| error.to_string())?;
        let digest = Digest::of(&bytes);
        if is_settled
            && file
                .metadata()
                .is_ok_and(|after| Stamp::of(&after) == stamp)
        {
            self.seen.insert(key, digest);
        }
        self.sandbox
            .recall(digest, &file)
            .map_or_else(|| self.sandbox.take_in(digest, &file, bytes), Ok)
    }
}
