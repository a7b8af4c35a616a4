//! The committed components are small, hold no local path, and match the committed sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MAX_COMPONENT_BYTES: usize = 1536 * 1024;

fn read(path: impl AsRef<Path>) -> Vec<u8> {
    let path = Path::new(ROOT).join(path);
    fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn read_text(path: &str) -> String {
    String::from_utf8(read(path)).unwrap()
}

/// Every file below `folder` that is not hidden. All paths start at the repository's root.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join(folder))
        .unwrap()
        .map(Result::unwrap);
    entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .flat_map(|entry| match entry.path().is_dir() {
            true => files_in(&folder.join(entry.file_name())),
            false => vec![folder.join(entry.file_name())],
        })
        .collect()
}

/// The files of the guest workspace and of each of its members.
fn sources() -> Vec<PathBuf> {
    let workspace = read_text("plugins/Cargo.toml");
    let (_, rest) = workspace.split_once("members = [").unwrap();
    let (members, _) = rest.split_once(']').unwrap();
    let plugins = Path::new("plugins");
    let quoted = members.split('"').skip(1).step_by(2);
    quoted
        .flat_map(|member| files_in(&plugins.join(member)))
        .chain(["Cargo.toml", "Cargo.lock", "rebuild"].map(|file| plugins.join(file)))
        .collect()
}

#[test]
fn components_were_built_from_the_present_sources() {
    let record = read_text("plugins/sources.sha256");
    let lines = record.lines().map(|line| line.split_once("  ").unwrap());
    let mut recorded: BTreeMap<_, _> = lines.map(|(hash, path)| (Path::new(path), hash)).collect();

    let mut changes = Vec::new();
    for source in sources() {
        let digest = Sha256::digest(read(&source));
        let hash: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        match recorded.remove(source.as_path()) {
            Some(recorded) if recorded == hash => {}
            Some(_) => changes.push(format!("{} has changed", source.display())),
            None => changes.push(format!("{} is new", source.display())),
        }
    }
    changes.extend(
        recorded
            .keys()
            .map(|path| format!("{} is gone", path.display())),
    );
    assert!(changes.is_empty(), "run plugins/rebuild: {changes:#?}");
}

#[test]
fn components_are_small_and_hold_no_local_path() {
    for folder in ["manifests", "tests/fixtures/components"] {
        let mut components = files_in(Path::new(folder));
        components.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "wasm")
        });
        assert!(!components.is_empty(), "{folder} holds no component");
        for component in components {
            let (name, bytes) = (component.display(), read(&component));
            assert!(
                bytes.len() <= MAX_COMPONENT_BYTES,
                "{name} has {} bytes",
                bytes.len()
            );
            let text = String::from_utf8_lossy(&bytes);
            for local in ["/.cargo/", "/.rustup/", "/registry/src/"] {
                assert!(!text.contains(local), "{name} holds a path with {local}");
            }
        }
    }
}
