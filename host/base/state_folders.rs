//! Which of the per-user states belongs to a manifests folder.
//!
//! A folder must have one state however it is reached, or a symlink would be a way around a disabled tool.
//! And a path must keep its state when a deployment points its symlink at the next release. So a state is
//! named after the hash of one path, and each other path that leads to it gets a link file, which is named
//! after that path's hash and holds the state's name.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::{resolved, write_atomically};

/// The folder that holds the per-user states.
pub(super) struct StateFolders<'a>(pub(super) &'a Path);

impl StateFolders<'_> {
    /// The state that the path `manifests` has, or else the state of the folder that it leads to.
    pub(super) fn find(&self, manifests: &Path) -> Result<PathBuf, Error> {
        if let Some(state) = self.existing(manifests)? {
            return Ok(state);
        }
        let real = resolved(manifests);
        Ok(self
            .existing(&real)?
            .unwrap_or_else(|| self.named_after(&real)))
    }

    /// Ties `state` to the path `manifests` and to the folder that it leads to, unless they have a state.
    pub(super) fn link(&self, manifests: &Path, state: &Path) -> Result<(), Error> {
        let name = state.file_name().unwrap_or_default();
        for path in [manifests, &resolved(manifests)] {
            if self.existing(path)?.is_none() {
                let link = self.link_file(path);
                write_atomically(&link, name.as_encoded_bytes())
                    .map_err(|error| unusable(&link, error))?;
            }
        }
        Ok(())
    }

    fn existing(&self, path: &Path) -> Result<Option<PathBuf>, Error> {
        let own = self.named_after(path);
        if own.exists() {
            return Ok(Some(own));
        }
        let link = self.link_file(path);
        match fs::read_to_string(&link) {
            Ok(name) if is_state_name(&name) => Ok(Some(self.0.join(name))),
            Ok(_) => Err(unusable(&link, "it names no state")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unusable(&link, error)),
        }
    }

    fn named_after(&self, path: &Path) -> PathBuf {
        self.0
            .join(Digest::of(path.as_os_str().as_encoded_bytes()).short())
    }

    fn link_file(&self, path: &Path) -> PathBuf {
        self.named_after(path).with_extension("link")
    }
}

fn is_state_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn unusable(link: &Path, cause: impl std::fmt::Display) -> Error {
    ErrorKind::State.because(format_args!(
        "cannot use {}, which says where the state is ({cause}); mend or delete it, or choose a `--state DIR`",
        link.display()
    ))
}
