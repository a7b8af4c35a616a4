//! The plugins that come with Toolbay, and their place in the per-user manifests folder.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::base::paths::write_atomically;

/// What was last written, by checksum, so that an upgrade can tell it from the user's own changes.
const RECORD: &str = ".bundled.json";

struct Bundled {
    name: &'static str,
    component: &'static [u8],
    manifest: &'static [u8],
}

macro_rules! bundled {
    ($($name:literal),*) => {
        [$(Bundled {
            name: $name,
            component: include_bytes!(concat!("../../manifests/", $name, ".wasm")),
            manifest: include_bytes!(concat!("../../manifests/", $name, ".yaml")),
        }),*]
    };
}

static BUNDLED: [Bundled; 4] = bundled!("add", "fetch", "files", "time");

/// Adds each bundled plugin to `folder`, and refreshes those that the user has neither changed nor removed.
pub(crate) fn install(folder: &Path) {
    if let Err(error) = install_each(folder, &BUNDLED) {
        tracing::warn!(
            "cannot put the bundled plugins in {}: {error}",
            folder.display()
        );
    }
}

fn install_each(folder: &Path, plugins: &[Bundled]) -> io::Result<()> {
    let record = fs::read(folder.join(RECORD))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    let mut record: BTreeMap<String, [Option<u32>; 2]> = record.unwrap_or_default();
    for plugin in plugins {
        let files = [("wasm", plugin.component), ("yaml", plugin.manifest)]
            .map(|(extension, bytes)| (folder.join(plugin.name).with_extension(extension), bytes));
        let ours = files
            .each_ref()
            .map(|(_, bytes)| Some(crc32fast::hash(bytes)));
        let written = record
            .insert(plugin.name.to_owned(), ours)
            .unwrap_or_default();
        if written == ours {
            continue;
        }
        // A half that is already the new one was left by an upgrade that was cut short.
        let found = files
            .each_ref()
            .map(|(path, _)| fs::read(path).ok().map(|bytes| crc32fast::hash(&bytes)));
        if (0..2).all(|half| found[half] == written[half] || found[half] == ours[half]) {
            fs::create_dir_all(folder)?;
            files
                .iter()
                .try_for_each(|(path, bytes)| write_atomically(path, bytes))?;
        }
        write_atomically(&folder.join(RECORD), &serde_json::to_vec(&record)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_refreshes_only_what_the_user_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let release = |text: &'static str| {
            ["kept", "changed", "removed"].map(|name| Bundled {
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
