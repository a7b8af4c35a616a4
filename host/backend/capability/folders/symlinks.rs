//! Absolute symlinks that stay inside a granted folder.
//!
//! wasmtime refuses every absolute link, since it knows a folder only by its handle. The host knows
//! the folder's path too, so it can work out which path within the folder such a link means. That
//! path then goes to wasmtime like any other. A mistake here, or a link that is swapped meanwhile,
//! therefore cannot lead outside, and the guest never sees the host's path.

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_primitives::fs::read_link_contents;

use super::FolderId;
use crate::model::Mount;

/// How many names one path may pass through, with its links' targets. This also ends a loop.
const MAX_STEPS: usize = 1024;
/// The longest path that Linux takes. It bounds the work of each step.
const MAX_PATH_BYTES: usize = 4096;

/// What to do when the last name of a path is a link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    Keep,
}

/// A granted folder that is open. Its methods block, and give `None` for whatever leads outside.
pub(super) struct GrantedFolder {
    handle: Arc<File>,
    /// The folder's real path, and its path as the operator gave it. A link may hold either.
    host_paths: [PathBuf; 2],
}

impl GrantedFolder {
    /// Gives `None` if `handle` is some other folder, such as one inside a granted folder.
    pub(super) fn identify(handle: Arc<File>, mounts: &[Mount]) -> Option<Self> {
        let mount = mounts.iter().find(|mount| is_at(&handle, &mount.root))?;
        Some(Self {
            handle,
            host_paths: [mount.root.clone(), mount.given.clone()],
        })
    }

    /// The path without links that `path` means.
    pub(super) fn without_links(&self, path: &str, last: LastLink) -> Option<String> {
        // Either ending asks for a folder, and so for whatever a last link leads to.
        match ["/", "/."].into_iter().find(|end| path.ends_with(end)) {
            Some(ending) => Some(spell(&self.resolve(path, LastLink::Follow)?)? + ending),
            None => spell(&self.resolve(path, last)?),
        }
    }

    /// The target of the link at `path`, relative to the folder that holds the link.
    pub(super) fn relative_target(&self, path: &str) -> Option<String> {
        let link = self.resolve(path, LastLink::Keep)?;
        let target = read_link_contents(&self.handle, &link).ok()?;
        if target.is_relative() {
            return spell(&target);
        }
        let up_to_top = link.parent()?.iter().map(|_| Component::ParentDir);
        let mut relative: PathBuf = up_to_top.collect();
        relative.extend(&self.resolve(path, LastLink::Follow)?);
        spell(&relative)
    }

    /// Walks `path` name by name as the system would, putting each link's target in its place.
    fn resolve(&self, path: &str, last: LastLink) -> Option<PathBuf> {
        let mut resolved = PathBuf::new();
        let mut remaining = PathBuf::from(path);
        for _ in 0..MAX_STEPS {
            if resolved.as_os_str().len() + remaining.as_os_str().len() > MAX_PATH_BYTES {
                return None;
            }
            let mut components = remaining.components();
            let Some(next) = components.next() else {
                return Some(resolved);
            };
            let mut rest = components.as_path().to_owned();
            match next {
                Component::Prefix(_) | Component::RootDir => return None,
                Component::CurDir => {}
                Component::ParentDir => resolved = resolved.parent()?.to_owned(),
                Component::Normal(name) => {
                    resolved.push(name);
                    let is_kept = last == LastLink::Keep && rest.as_os_str().is_empty();
                    if !is_kept && let Ok(target) = read_link_contents(&self.handle, &resolved) {
                        if target.is_absolute() {
                            resolved.clear();
                            rest = self.within(&target)?.join(rest);
                        } else {
                            resolved.pop();
                            rest = target.join(rest);
                        }
                    }
                }
            }
            remaining = rest;
        }
        None
    }

    /// What follows the folder's own path in the absolute path `target`.
    fn within<'a>(&self, target: &'a Path) -> Option<&'a Path> {
        self.host_paths
            .iter()
            .find_map(|folder| target.strip_prefix(folder).ok())
    }
}

/// A path as WASI takes it: text, and never empty.
fn spell(path: &Path) -> Option<String> {
    match path.to_str()? {
        "" => Some(".".to_owned()),
        text => Some(text.to_owned()),
    }
}

fn is_at(handle: &File, path: &Path) -> bool {
    let (Ok(open), Ok(named)) = (handle.metadata(), path.metadata()) else {
        return false;
    };
    FolderId::of(&open).is_some_and(|open| Some(open) == FolderId::of(&named))
}
