//! Making paths absolute, and writing files and folders that only this user can read.

use std::fs::{self, DirBuilder};
use std::io::{self, Write as _};
use std::path::{Component, Path, PathBuf};

use crate::base::error::{Error, ErrorKind};

/// Makes `path` absolute from the working directory, as [`absolute_from`] does.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Error> {
    if path.is_absolute() {
        return Ok(absolute_from(Path::new(""), path));
    }
    let base = std::env::current_dir().map_err(|error| {
        ErrorKind::Setup.because(format_args!("the working directory is gone: {error}"))
    })?;
    Ok(absolute_from(&base, path))
}

/// Joins `path` to `base`, expands `~`, and removes `.` and `..`. Symlinks are not resolved.
pub(crate) fn absolute_from(base: &Path, path: &Path) -> PathBuf {
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    let mut normalized = PathBuf::new();
    for part in joined.components() {
        // `..` after a symlink leads to the parent of the link's target, so it has to stay.
        if part == Component::ParentDir
            && normalized.file_name().is_some()
            && !normalized.is_symlink()
        {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized
}

/// Makes a folder that only this user can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Writes `bytes` to `path` whole or not at all, in a file that only this user can read.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// `path` with symlinks resolved, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    if let Ok(canonical) = fs::canonicalize(path) {
        return canonical;
    }
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    }
}

/// Whether it is known that nothing is at `path`.
///
/// `Path::exists` is also false for a file that cannot be looked at, as for lack of permission. Taking
/// such a file for absent would drop the restrictions in it.
pub(crate) fn is_absent(path: &Path) -> bool {
    let is_missing = |error: io::Error| {
        matches!(
            error.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        )
    };
    path.symlink_metadata().is_err_and(is_missing)
}
