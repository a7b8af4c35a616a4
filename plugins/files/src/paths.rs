//! Paths as a caller writes and reads them.

use std::io::{self, ErrorKind};
use std::path::{self, Component, Path, PathBuf};

use toolbay_sdk::{Error, context};

/// The path for a result, without the `./` that walking from `.` leaves.
pub fn display(path: &Path) -> String {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().display().to_string()
}

/// The absolute path with `.` and `..` worked out, without asking the file system.
pub fn absolute(path: &Path) -> PathBuf {
    let mut absolute = PathBuf::new();
    for component in path::absolute(path).unwrap_or_default().components() {
        match component {
            Component::ParentDir => drop(absolute.pop()),
            name => absolute.push(name),
        }
    }
    absolute
}

/// Says why `path` could not be used. To WASI, what lies outside is merely missing or forbidden.
pub fn explain(path: &Path, error: &io::Error) -> Error {
    let folders = context().folders;
    let absolute = absolute(path);
    let is_inside = folders.iter().any(|folder| {
        absolute.starts_with(&folder.path)
            || absolute.starts_with(Path::new("/").join(&folder.name))
    });
    let shown = path.display();
    match (error.kind(), folders.first()) {
        (_, Some(folder)) if !is_inside => format!(
            "`{shown}` is outside the granted folder, {}",
            folder.path.display()
        )
        .into(),
        (ErrorKind::NotFound, _) => {
            format!("`{shown}` does not exist; glob finds files by name").into()
        }
        (ErrorKind::PermissionDenied, _) => format!(
            "`{shown}` is not permitted: it is protected, or leads outside the granted folder"
        )
        .into(),
        _ => format!("`{shown}`: {error}").into(),
    }
}

/// The folder that an optional argument names.
pub fn or_workspace(path: Option<PathBuf>) -> PathBuf {
    path.filter(|path| !path.as_os_str().is_empty())
        .unwrap_or_else(|| ".".into())
}
