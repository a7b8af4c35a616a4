//! Making paths absolute, and writing files and folders that only this user can read.

use std::fs::{self, DirBuilder};
use std::io::{self, Write as _};
use std::path::{Component, Path, PathBuf};

use crate::base::error::{Error, ErrorKind};

/// `path` from the working directory, with `~` expanded and symlinks left alone.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let base = if path.is_absolute() {
        Ok(PathBuf::new())
    } else {
        std::env::current_dir()
    };
    let base = base.map_err(|error| {
        ErrorKind::Setup.because(format_args!("the working directory is gone: {error}"))
    })?;
    Ok(absolute_from(&base, path))
}

/// `path` from `base`, with `~` expanded and symlinks left alone.
pub(crate) fn absolute_from(base: &Path, path: &Path) -> PathBuf {
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    let mut tidy = PathBuf::new();
    for part in joined.components() {
        // Above a symlink lies its target's parent, which only the system can tell.
        if part == Component::ParentDir && tidy.file_name().is_some() && !tidy.is_symlink() {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

/// Makes a folder that only this user can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Puts `bytes` at `path` whole or not at all, for this user's eyes only.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// `path` with symlinks resolved, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    })
}
