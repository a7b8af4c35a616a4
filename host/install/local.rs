//! Copying a plugin from its author's folder into the form in which it is installed and published.
//!
//! Only what the manifest names is taken, so nothing else that lies beside it can be published by mistake.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::archive::create_file;
use super::files::{AUTHORS_MANIFEST, COMPONENT};
use crate::base::document::Document;
use crate::base::paths::resolved;
use crate::base::tree::Tree;
use crate::config::{Manifest, ManifestKeys};
use crate::model::AssetFolder;

const PACKAGE_FOLDER: &str = "package";
const SCRIPT_FOLDER: &str = "script";

/// A plugin's code, where its author keeps it.
pub(crate) enum LocalCode {
    Component(PathBuf),
    /// Every file that a script imports, itself included.
    Script(Vec<PathBuf>),
    /// An MCP server, whose manifest names all that it has.
    Server,
}

/// Copies a component that has no manifest into `folder`.
pub(crate) fn copy_component(file: &Path, folder: &Path) -> Result<(), String> {
    copy_file(file, &folder.join(COMPONENT))
}

/// Copies the plugin of `document` into `folder`, with a manifest that names the copies.
pub(crate) fn copy_plugin(
    document: &Document,
    code: &LocalCode,
    folder: &Path,
) -> Result<(), String> {
    let manifest = Manifest::parse(document).map_err(|problem| problem.to_string())?;
    let mut keys = Manifest::keys_in(document).map_err(|problem| problem.to_string())?;
    let home = resolved(document.file.parent().unwrap_or(&document.file));

    match code {
        LocalCode::Component(file) => {
            copy_component(file, folder)?;
            keys.insert("component".to_owned(), COMPONENT.into());
        }
        LocalCode::Script(files) => {
            copy_script(files, &home, &folder.join(SCRIPT_FOLDER))?;
            let entry = manifest.script_name(&document.file).unwrap_or_default();
            let entry = entry.to_string_lossy().replace('\\', "/");
            keys.insert(
                "script".to_owned(),
                format!("{SCRIPT_FOLDER}/{entry}").into(),
            );
        }
        LocalCode::Server => {}
    }
    if let Some(package) = manifest.mcp.as_ref().and_then(|mcp| mcp.package.as_ref()) {
        copy_folder(&home, package, &folder.join(PACKAGE_FOLDER))?;
        keys["mcp"]["package"] = PACKAGE_FOLDER.into();
    }
    let mut assets = ManifestKeys::new();
    for (index, (guest_path, path)) in manifest.assets.iter().enumerate() {
        let copy = format!("assets/{index}");
        copy_folder(&home, path, &folder.join(&copy))?;
        assets.insert(guest_path.to_string(), copy.into());
    }
    if !assets.is_empty() {
        keys.insert("assets".to_owned(), Value::Object(assets));
    }
    fs::write(folder.join(AUTHORS_MANIFEST), json!(keys).to_string())
        .map_err(cannot_copy(&document.file))
}

/// Each `package.json` above a file comes too, since it says how imports are resolved.
fn copy_script(files: &[PathBuf], home: &Path, to: &Path) -> Result<(), String> {
    let inside = files.iter().filter_map(|file| file.strip_prefix(home).ok());
    let mut paths = std::collections::BTreeSet::new();
    for file in inside {
        paths.insert(file.to_owned());
        paths.extend(
            file.ancestors()
                .skip(1)
                .map(|folder| folder.join("package.json")),
        );
    }
    let mut present = paths.iter().filter(|path| home.join(path).is_file());
    present.try_for_each(|path| copy_file(&home.join(path), &to.join(path)))
}

/// Copies the subfolder `path` of `home`, which is confined as it would be in a manifests folder.
fn copy_folder(home: &Path, path: &str, to: &Path) -> Result<(), String> {
    let from = resolved(&home.join(path));
    let below = from.strip_prefix(home).unwrap_or(Path::new(""));
    let is_hidden = below
        .iter()
        .any(|name| name.as_encoded_bytes().starts_with(b"."));
    if below == Path::new("") || is_hidden {
        return Err(format!(
            "{} is not a plain subfolder of the manifest's own folder: move it into one",
            from.display()
        ));
    }
    // npm keeps only links to programs in `.bin`, and the sandbox can start none.
    let is_entered = |folder: &Path| !folder.ends_with("node_modules/.bin");
    let tree = Tree::list(&from, AssetFolder::MAX_PACKAGE_ENTRIES, is_entered)
        .map_err(cannot_copy(&from))?;
    fs::create_dir_all(to).map_err(cannot_copy(&from))?;
    for entry in &tree.entries {
        let (original, copy) = (from.join(&entry.path), to.join(&entry.path));
        if entry.metadata.is_dir() {
            fs::create_dir_all(copy).map_err(cannot_copy(&original))?;
        } else if entry.metadata.is_file() {
            copy_file(&original, &copy)?;
        } else {
            return Err(format!(
                "{} is a link or a device: put a file in its place",
                original.display()
            ));
        }
    }
    Ok(())
}

/// The copy gets the permissions of any new file, since a server may run as another user.
fn copy_file(from: &Path, to: &Path) -> Result<(), String> {
    let copy = || {
        // Opening a FIFO would wait for ever.
        if !fs::metadata(from)?.is_file() {
            return Err(io::Error::other("not an ordinary file"));
        }
        io::copy(&mut File::open(from)?, &mut create_file(to)?)
    };
    copy().map(drop).map_err(cannot_copy(from))
}

fn cannot_copy(path: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot copy {}: {error}", path.display())
}
