//! Paths in results and in errors, and where a path lies in relation to the workspace.

use std::io::{self, ErrorKind};
use std::path::{self, Component, Path, PathBuf};
use std::sync::LazyLock;

use toolbay_sdk::{Error, Folder, context};

/// The granted folder. Native unit tests have none.
pub fn workspace() -> Option<&'static Folder> {
    static FOLDERS: LazyLock<Vec<Folder>> = LazyLock::new(|| context().folders);
    FOLDERS.first()
}

/// The path for a result, without the `./` that walking from `.` leaves.
pub fn display(path: &Path) -> String {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    let shown: PathBuf = parts.collect();
    if shown.as_os_str().is_empty() {
        return ".".to_owned();
    }
    shown.display().to_string()
}

/// One spelling for comparing paths, found without asking the file system. It is absolute, has no
/// `.` or `..`, and uses the workspace's own path in place of `/workspace`.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path::absolute(path).unwrap_or_default().components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    if let Some(workspace) = workspace()
        && !normal.starts_with(&workspace.path)
        && let Ok(below) = normal.strip_prefix(Path::new("/").join(&workspace.name))
    {
        return workspace.path.join(below);
    }
    normal
}

/// Says why `path` could not be used. To WASI, what lies outside is merely missing or forbidden.
pub fn explain(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    let is_unreachable = matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::PermissionDenied
    );
    if is_unreachable
        && let Some(workspace) = workspace()
        && !normalize(path).starts_with(&workspace.path)
    {
        let folder = workspace.path.display();
        return format!("`{shown}` is outside the granted folder, {folder}").into();
    }
    let message = match error.kind() {
        ErrorKind::NotFound => format!("`{shown}` does not exist; glob finds files by name"),
        ErrorKind::PermissionDenied => format!(
            "`{shown}` is not permitted: it is protected, or leads outside the granted folder"
        ),
        ErrorKind::NotADirectory => format!("`{shown}` uses a file as if it were a folder"),
        _ => format!("`{shown}`: {error}"),
    };
    message.into()
}
