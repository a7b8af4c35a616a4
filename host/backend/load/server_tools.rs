//! Naming the tools of an MCP server. They keep their own names, after the manifest's `prefix`.

use std::collections::HashSet;
use std::fmt::Display;

use super::Exports;
use super::tools::bare_entry;
use crate::base::document::{KeyError, KeyPath};
use crate::base::name::Name;
use crate::base::text::excerpt;
use crate::config::{Manifest, ToolEntry};

/// The tools to offer: those that the manifest picks, or else all that can be named.
pub(super) fn entries(
    manifest: &Manifest,
    exports: &Exports,
    warnings: &mut Vec<KeyError>,
) -> Result<Vec<ToolEntry>, KeyError> {
    if let Some(picked) = &manifest.tools {
        let named = picked.iter().enumerate().map(|(index, entry)| {
            let path = KeyPath::of("tools").index(index).key("name");
            picked_entry(manifest, exports, entry).map_err(|error| path.error(error))
        });
        return named.collect();
    }

    let mut entries = Vec::new();
    let mut names = HashSet::new();
    for export in &exports.list {
        // MCP allows dots and slashes in a name, and model providers do not.
        let plain = export.name.replace(['.', '/', ':', ' '], "_");
        match prefixed(manifest, &plain) {
            Ok(name) if names.insert(name.clone()) => {
                let mut entry = bare_entry(name);
                entry.keys.export = Some(export.name.clone());
                entries.push(entry);
            }
            Ok(name) => warnings.push(left_out(
                manifest,
                &export.name,
                &format!("another is named `{name}`"),
            )),
            Err(error) => warnings.push(left_out(manifest, &export.name, &error)),
        }
    }
    Ok(entries)
}

/// An entry under `tools` may be written with the prefix or without it.
fn picked_entry(
    manifest: &Manifest,
    exports: &Exports,
    entry: &ToolEntry,
) -> Result<ToolEntry, String> {
    let is_own_name = exports
        .list
        .iter()
        .any(|export| *export.name == *entry.name);
    let prefix = manifest.prefix.as_deref().filter(|_| !is_own_name);
    let own_name = prefix.and_then(|prefix| entry.name.strip_prefix(prefix));
    let own_name = own_name.unwrap_or(&entry.name);

    let mut picked = entry.clone();
    picked.name = prefixed(manifest, own_name)?;
    picked
        .keys
        .export
        .get_or_insert_with(|| own_name.to_owned());
    Ok(picked)
}

pub(super) fn prefixed(manifest: &Manifest, name: &str) -> Result<Name, String> {
    let prefix = manifest.prefix.as_deref().unwrap_or_default();
    format!("{prefix}{name}").parse()
}

pub(super) fn left_out(manifest: &Manifest, tool: &str, cause: &dyn Display) -> KeyError {
    let message = format!("the server's tool `{}` is left out: {cause}", excerpt(tool));
    manifest.code_key().error(message)
}
