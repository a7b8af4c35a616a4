//! `move_file`, `delete_file` and `create_directory`.
//!
//! Nothing here can be undone, so whatever loses more than the one file named must be asked for.
//! A symbolic link is moved or deleted itself, and never what it leads to.

use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use toolbay_sdk::{Error, Result, Value, json, tool};

use crate::{paths, resolve, write};

/// Move or rename a file or folder, creating the folders above its new place.
#[tool(destructive, search_hints = ["rename", "mv", "directory"])]
fn move_file(
    /// The file or folder to move.
    source: &str,
    /// Its whole new path, with its name.
    destination: &str,
    /// Replace a file that is already at the destination. A folder is never replaced.
    #[serde(default)]
    overwrite: bool,
) -> Result<Value> {
    let from = Target::find("source", source)?;
    let mut to = without_trailing_slash(&resolve::required("destination", destination)?);
    if paths::normalize(&to) == paths::normalize(&from.path) {
        // The destination may only look like the source, in which case its spelling is the point.
        let written = resolve::expand(destination)?;
        match written.file_name() {
            Some(name) if Some(name) != from.path.file_name() => to.set_file_name(name),
            _ => return Err(invalid("source and destination are the same".into())),
        }
    } else if paths::normalize(&to).starts_with(paths::normalize(&from.path)) {
        return Err(invalid(format!("`{source}` cannot be moved into itself")));
    }

    let existing = match fs::symlink_metadata(&to) {
        Ok(metadata) => Some(metadata.file_type()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(paths::explain(&to, &error)),
    };
    let names_folder = destination.ends_with('/') && !from.kind.is_dir();
    if names_folder || to.is_dir() {
        let inside = to.join(from.path.file_name().unwrap_or_default());
        return Err(invalid(format!(
            "`{destination}` is a folder; to move `{source}` into it, give `{}` as the destination",
            paths::display(&inside)
        )));
    }
    if existing.is_some() && from.kind.is_dir() {
        return Err(format!("`{destination}` is a file, which a folder cannot replace").into());
    }
    // The link may lead to that very file, which would then be lost.
    if from.kind.is_symlink() && existing.is_some_and(|kind| kind.is_file()) {
        return Err(format!("`{destination}` is a file, which a link does not replace").into());
    }
    if existing.is_some() && !overwrite {
        return Err(format!("`{destination}` already exists; set overwrite to replace it").into());
    }

    write::create_parents(&to)?;
    fs::rename(&from.path, &to)
        .map_err(|error| format!("`{source}` cannot be moved to `{destination}`: {error}"))?;
    Ok(json!({
        "source": paths::display(&from.path),
        "destination": paths::display(&to),
        "replaced": existing.is_some(),
    }))
}

/// Delete a file or an empty folder, or with recursive, a folder and all that it holds. This cannot
/// be undone.
#[tool(destructive, search_hints = ["remove", "rm", "unlink", "rmdir", "directory"])]
fn delete_file(
    /// Absolute, or relative to the workspace.
    file_path: &str,
    /// Delete a folder even if it is not empty.
    #[serde(default)]
    recursive: bool,
) -> Result<Value> {
    let Target { path, kind } = Target::find("file_path", file_path)?;
    let mut removed = if kind.is_dir() {
        fs::remove_dir(&path)
    } else {
        fs::remove_file(&path)
    };
    // The workspace's root gives a different error, so it is not emptied under any name. On WASI,
    // Rust has no `ErrorKind` for this one.
    let is_full_folder = removed
        .as_ref()
        .is_err_and(|error| error.raw_os_error() == Some(libc::ENOTEMPTY));
    if is_full_folder {
        if !recursive {
            let remedy = "set recursive to delete it with all that it holds";
            return Err(format!("`{file_path}` is a folder that is not empty; {remedy}").into());
        }
        removed = fs::remove_dir_all(&path);
    }
    removed.map_err(|error| paths::explain(&path, &error))?;
    Ok(json!({ "path": paths::display(&path), "kind": kind_name(kind) }))
}

/// Create a folder, and any that are missing above it. One that exists is left as it is.
#[tool(destructive = false, search_hints = ["mkdir", "make", "new", "folder"])]
fn create_directory(
    /// Absolute, or relative to the workspace.
    path: &str,
) -> Result<Value> {
    let folder = resolve::required("path", path)?;
    let created = !folder.is_dir();
    if created {
        fs::create_dir_all(&folder).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => format!("`{path}` exists, and is not a folder").into(),
            _ => paths::explain(&folder, &error),
        })?;
    }
    Ok(json!({ "path": paths::display(&folder), "created": created }))
}

/// An existing file, folder or link that may be moved or deleted.
struct Target {
    path: PathBuf,
    kind: FileType,
}

impl Target {
    /// Finds what the argument `name` means.
    fn find(name: &str, written: &str) -> Result<Self> {
        let path = without_trailing_slash(&resolve::required(name, written)?);
        if paths::workspace().is_some_and(|root| paths::normalize(&path) == root.path) {
            return Err(invalid(format!(
                "`{written}` is the workspace itself, which is never moved or deleted; name something in it"
            )));
        }
        let metadata =
            fs::symlink_metadata(&path).map_err(|error| paths::explain(&path, &error))?;
        if path.file_name().is_none() {
            return Err(invalid(format!(
                "`{written}` ends in `..`; name the folder itself"
            )));
        }
        Ok(Self {
            path,
            kind: metadata.file_type(),
        })
    }
}

/// With a trailing `/` or `/.`, the path of a link would name what the link leads to.
fn without_trailing_slash(path: &Path) -> PathBuf {
    path.components().collect()
}

fn kind_name(kind: FileType) -> &'static str {
    if kind.is_dir() {
        "folder"
    } else if kind.is_symlink() {
        "link"
    } else {
        "file"
    }
}

fn invalid(message: String) -> Error {
    Error::InvalidArguments(message)
}
