//! From a path as a model writes it to the path that it means.
//!
//! Models write `~/x` and `file:///x`, and retype a name in a form that only looks the same. Taken
//! literally, such a path would miss the file, and a write would make a second one.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use toolbay_sdk::{Error, Result, context};
use unicode_normalization::UnicodeNormalization;

use crate::paths;

/// macOS puts this before `AM` and `PM` in the name of a screenshot.
const NARROW_NO_BREAK_SPACE: char = '\u{202f}';

/// The path that the required argument `name` means.
pub fn required(name: &str, written: &str) -> Result<PathBuf> {
    if written.is_empty() {
        return Err(Error::InvalidArguments(format!("{name} is empty")));
    }
    respell(&expand(written)?)
}

/// The path that an optional argument means. An absent or empty one means the workspace.
pub fn or_workspace(written: Option<&str>) -> Result<PathBuf> {
    match written {
        None | Some("") => Ok(".".into()),
        Some(written) => respell(&expand(written)?),
    }
}

/// Turns `~/x` and a `file:` URL into absolute paths, and refuses what only looks like a path.
pub fn expand(written: &str) -> Result<PathBuf> {
    let refuse = |why: &str| {
        let message = format!("`{written}` {why}; give a path relative to the workspace");
        Err(Error::InvalidArguments(message))
    };
    let (first, rest) = written.split_once('/').unwrap_or((written, ""));
    if first == "~" {
        return match context().home {
            Some(home) => Ok(home.join(rest.trim_start_matches('/'))),
            None => refuse("starts in the home folder, which is outside what this tool can see"),
        };
    }
    if first.eq_ignore_ascii_case("file:") {
        return match file_url_path(&written[first.len()..]) {
            Some(path) => Ok(path),
            None => refuse("is not the URL of a local file, such as `file:///workspace/notes.md`"),
        };
    }
    if first.ends_with(':') && rest.starts_with('/') {
        return refuse("is a URL, not a path");
    }
    if first.starts_with('~') && !rest.is_empty() && !Path::new(first).exists() {
        return refuse("starts in another user's home folder");
    }
    Ok(written.into())
}

/// The path in what follows `file:`, which is `/x`, `///x` or `//localhost/x`.
fn file_url_path(url: &str) -> Option<PathBuf> {
    let encoded = match url.strip_prefix("//") {
        Some(with_host) => with_host.strip_prefix("localhost").unwrap_or(with_host),
        None => url,
    };
    let path = percent_decode_str(encoded).decode_utf8().ok()?;
    path.starts_with('/').then(|| path.into_owned().into())
}

/// Replaces each name in `path` that does not exist by the existing name that looks the same.
pub fn respell(path: &Path) -> Result<PathBuf> {
    let has_other_spellings = path.iter().any(has_look_alikes);
    if !has_other_spellings || !is_missing(path) {
        return Ok(path.to_owned());
    }
    let mut respelt = PathBuf::new();
    let mut components = path.components();
    // The folders above the workspace cannot be listed, so its own path is compared as a whole.
    if let Some(workspace) = paths::workspace()
        && Path::new(&fold(path)).starts_with(fold(&workspace.path))
    {
        respelt.clone_from(&workspace.path);
        components.nth(workspace.path.components().count() - 1);
    }
    for component in components {
        if let Component::Normal(name) = component
            && has_look_alikes(name)
            && is_missing(&respelt.join(name))
            && let Some(existing) = find_look_alike(&respelt, name)?
        {
            respelt.push(existing);
        } else {
            respelt.push(component);
        }
    }
    Ok(respelt)
}

/// The form in which names that look the same are equal.
pub fn fold(name: impl AsRef<OsStr>) -> String {
    let name = name.as_ref().to_string_lossy();
    if name.is_ascii() {
        return name.into_owned();
    }
    let plain_space = |c| if c == NARROW_NO_BREAK_SPACE { ' ' } else { c };
    name.nfd().map(plain_space).collect()
}

/// Whether another name could look like this one. For most none can, which saves listing a folder.
fn has_look_alikes(name: &OsStr) -> bool {
    // Besides the space, these are what the Kelvin sign and two Greek marks normalise to.
    const ASCII_WITH_LOOK_ALIKES: [char; 4] = [' ', 'K', ';', '`'];
    !name.is_ascii() || name.to_string_lossy().contains(ASCII_WITH_LOOK_ALIKES)
}

fn is_missing(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The one entry of `folder` that looks like `name`, if there is one.
fn find_look_alike(folder: &Path, name: &OsStr) -> Result<Option<OsString>> {
    // A folder that cannot be listed is reported by whatever then uses the path.
    let Ok(entries) = fs::read_dir(Path::new(".").join(folder)) else {
        return Ok(None);
    };
    let wanted = fold(name);
    let mut alike = entries
        .flatten()
        .map(|entry| entry.file_name())
        .filter(|candidate| fold(candidate) == wanted);
    let Some(first) = alike.next() else {
        return Ok(None);
    };
    let Some(second) = alike.next() else {
        return Ok(Some(first));
    };
    Err(Error::InvalidArguments(format!(
        "`{}` could mean \"{}\" or \"{}\", which look the same; write one of them exactly",
        folder.join(name).display(),
        first.to_string_lossy().escape_default(),
        second.to_string_lossy().escape_default(),
    )))
}
