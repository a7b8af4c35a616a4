//! The manifest of an installed plugin, which names the folder of one version's files.
//!
//! Its first line has a checksum of the rest. That tells a manifest that someone has edited, which must not be
//! lost, from one that is merely out of date.

use std::path::Path;

use serde_json::{Value, json};

use super::archive::confined;
use super::draft::slot;
use super::files::{AUTHORS_MANIFEST, COMPONENT};
use crate::base::document::Document;
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::config::FILES_FOLDER;
use crate::config::{LockedPlugin, Manifest, ManifestKeys, Release};

/// The folder of a release's files, relative to the manifests folder.
pub(super) fn files_folder(name: &Name, release: &Release) -> Option<String> {
    Some(format!("{FILES_FOLDER}/{name}-{}", release.files?.short()))
}

/// The manifest for the current release of `plugin`, whose files are in place under `root`.
pub(super) fn render(
    root: &Path,
    name: &Name,
    plugin: &LockedPlugin,
    limit: Size,
) -> Result<Document, String> {
    let release = &plugin.current;
    let folder = files_folder(name, release);
    let rest = match &folder {
        Some(folder) if release.has_manifest => {
            relocated(read_authors_keys(&root.join(folder), limit)?, folder)?
        }
        _ => completed(plugin, folder),
    };
    let mut keys = ManifestKeys::from_iter([("name".to_owned(), json!(name))]);
    keys.extend(rest.into_iter().filter(|(key, _)| key != "name"));

    let body = serde_yaml::to_string(&keys).map_err(|error| error.to_string())?;
    let document = Document {
        file: root.join(format!("{name}.yaml")),
        text: format!("{}\n{body}", first_line(&body)),
    };
    Manifest::parse(&document)
        .map_err(|problem| format!("its manifest would be wrong: {}", problem.message))?;
    Ok(document)
}

/// Whether `text` is just as [`render`] wrote it, apart from its line endings.
pub(super) fn is_unedited(text: &str) -> bool {
    let text = text.replace("\r\n", "\n");
    text.split_once('\n')
        .is_some_and(|(first, body)| first == first_line(body))
}

fn first_line(body: &str) -> String {
    let checksum = crc32fast::hash(body.as_bytes());
    format!("# Written by `toolbay install` ({checksum:08x}).")
}

/// The draft that a drafted manifest holds, with any edits.
pub(super) fn draft_in(document: &Document) -> Result<ManifestKeys, String> {
    let mut keys = Manifest::keys_in(document).map_err(|problem| problem.to_string())?;
    keys.retain(|key, _| !matches!(key.as_str(), "name" | "version" | "component"));
    if let Some(Value::Object(mcp)) = keys.get_mut("mcp") {
        mcp.shift_remove("package");
        if mcp.is_empty() {
            keys.shift_remove("mcp");
        }
    }
    Ok(keys)
}

/// The draft, with the keys that name the release's code.
fn completed(plugin: &LockedPlugin, folder: Option<String>) -> ManifestKeys {
    let release = &plugin.current;
    let mut keys = ManifestKeys::new();
    keys.extend(
        release
            .version
            .as_ref()
            .map(|version| ("version".to_owned(), json!(version))),
    );
    keys.extend(plugin.draft.clone());
    match folder {
        None => *slot(&mut keys, &["mcp", "url"]) = json!(release.source),
        Some(folder) if release.packages.is_empty() => {
            *slot(&mut keys, &["component"]) = json!(format!("{folder}/{COMPONENT}"));
        }
        Some(folder) => *slot(&mut keys, &["mcp", "package"]) = json!(folder),
    }
    keys
}

/// The author's manifest among the files in `folder`.
pub(super) fn read_authors_manifest(
    folder: &Path,
    limit: Size,
) -> Result<(Manifest, Document), String> {
    let read = Document::read(&folder.join(AUTHORS_MANIFEST), limit, "host.manifest");
    let parsed = read.and_then(|document| Ok((Manifest::parse(&document)?, document)));
    parsed.map_err(|problem| format!("its manifest is wrong: {}", problem.message))
}

fn read_authors_keys(folder: &Path, limit: Size) -> Result<ManifestKeys, String> {
    let (_, document) = read_authors_manifest(folder, limit)?;
    Manifest::keys_in(&document).map_err(|problem| problem.message)
}

/// An author's manifest, with each of its paths leading into `folder` and nowhere else.
fn relocated(mut keys: ManifestKeys, folder: &str) -> Result<ManifestKeys, String> {
    let names_code = |key: &str| keys.get(key).is_some_and(|value| !value.is_null());
    if !["component", "script", "mcp"].into_iter().any(names_code) {
        keys.insert("component".to_owned(), COMPONENT.into());
    }
    let mut paths = Vec::new();
    for (key, value) in &mut keys {
        match (key.as_str(), value) {
            ("component" | "script", path) => paths.push(path),
            ("mcp", Value::Object(mcp)) => paths.extend(mcp.get_mut("package")),
            ("assets", Value::Object(assets)) => paths.extend(assets.values_mut()),
            _ => {}
        }
    }
    for path in paths.into_iter().filter(|path| !path.is_null()) {
        let inside = path
            .as_str()
            .filter(|text| confined(Path::new(text)).is_ok());
        let inside = inside.ok_or_else(|| {
            format!(
                "its manifest names {}, which is not among its own files",
                excerpt(&path.to_string())
            )
        })?;
        *path = json!(format!("{folder}/{inside}"));
    }
    Ok(keys)
}
