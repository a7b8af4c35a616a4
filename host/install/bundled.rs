//! The plugins that come with Toolbay, and their place in the per-user manifests folder.
//!
//! They are written there as ordinary files, which the user may edit or delete. A record of
//! checksums lets an upgrade tell the files that it wrote from those that the user has changed.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::base::paths::write_atomically;

/// The file in the manifests folder that holds the [`Record`].
const RECORD_FILE: &str = ".bundled.json";

/// The checksums of the files that were last offered, by plugin name.
type Record = BTreeMap<String, Checksums>;

/// The CRC-32 of a plugin's component and of its manifest. `None` stands for a missing file.
type Checksums = [Option<u32>; 2];

/// A plugin whose files are compiled into the program.
struct BundledPlugin {
    name: &'static str,
    component: &'static [u8],
    manifest: &'static [u8],
}

macro_rules! bundled {
    ($($name:literal),*) => {
        [$(BundledPlugin {
            name: $name,
            component: include_bytes!(concat!("../../manifests/", $name, ".wasm")),
            manifest: include_bytes!(concat!("../../manifests/", $name, ".yaml")),
        }),*]
    };
}

static BUNDLED: [BundledPlugin; 4] = bundled!("add", "fetch", "files", "time");

/// Adds each bundled plugin to `folder`, and refreshes those that the user has neither changed nor
/// removed.
pub(crate) fn install(folder: &Path) {
    if let Err(error) = install_each(folder, &BUNDLED) {
        tracing::warn!(
            "cannot put the bundled plugins in {}: {error}",
            folder.display()
        );
    }
}

fn install_each(folder: &Path, plugins: &[BundledPlugin]) -> io::Result<()> {
    let record_file = folder.join(RECORD_FILE);
    let mut record = read_record(&record_file).unwrap_or_default();
    for plugin in plugins {
        let current = [plugin.component, plugin.manifest].map(|bytes| Some(crc32fast::hash(bytes)));
        let recorded = record.get(plugin.name).copied().unwrap_or_default();
        if recorded == current {
            continue;
        }

        let component_file = folder.join(plugin.name).with_extension("wasm");
        let manifest_file = folder.join(plugin.name).with_extension("yaml");
        let on_disk = [checksum_of(&component_file), checksum_of(&manifest_file)];
        // A file that is already the current one was left by an upgrade that was cut short.
        let is_untouched =
            |file: usize| on_disk[file] == recorded[file] || on_disk[file] == current[file];
        if (0..on_disk.len()).all(is_untouched) {
            fs::create_dir_all(folder)?;
            write_atomically(&component_file, plugin.component)?;
            write_atomically(&manifest_file, plugin.manifest)?;
        }

        record.insert(plugin.name.to_owned(), current);
        write_atomically(&record_file, &serde_json::to_vec(&record)?)?;
    }
    Ok(())
}

fn read_record(file: &Path) -> Option<Record> {
    let json = fs::read(file).ok()?;
    serde_json::from_slice(&json).ok()
}

fn checksum_of(file: &Path) -> Option<u32> {
    let bytes = fs::read(file).ok()?;
    Some(crc32fast::hash(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_refreshes_only_what_the_user_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let release = |text: &'static str| {
            ["kept", "changed", "removed"].map(|name| BundledPlugin {
                name,
                component: text.as_bytes(),
                manifest: text.as_bytes(),
            })
        };
        let read = |file: &str| fs::read_to_string(folder.path().join(file)).ok();

        install_each(folder.path(), &release("old")).unwrap();
        fs::write(folder.path().join("changed.yaml"), "mine").unwrap();
        fs::remove_file(folder.path().join("removed.yaml")).unwrap();
        install_each(folder.path(), &release("new")).unwrap();

        let found = [
            "kept.yaml",
            "kept.wasm",
            "changed.yaml",
            "changed.wasm",
            "removed.yaml",
        ]
        .map(read);
        assert_eq!(
            found.each_ref().map(Option::as_deref),
            [Some("new"), Some("new"), Some("mine"), Some("old"), None]
        );
    }
}
