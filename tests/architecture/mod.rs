//! Holds `host/` to the layers of `docs/architecture.md`.
//!
//! The compiler lets any module of a crate use any other, so this test reads the source instead. `paths`
//! finds every path that a file names, and `rules` says which of them break the architecture.

mod paths;
mod rules;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

/// Every file in `folder` and the folders below it.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}

#[test]
fn the_host_keeps_to_its_layers() {
    let host = repository().join("host");
    let mut files = files_under(&host);
    files.sort();
    assert!(files.contains(&host.join("lib.rs")));

    let mut violations = Vec::new();
    for path in files {
        let file = path.strip_prefix(&host).unwrap().to_str().unwrap();
        let file = file.replace('\\', "/");
        let is_rust = file.ends_with(".rs");
        let code = if is_rust {
            fs::read_to_string(&path).unwrap()
        } else {
            String::new()
        };
        for violation in rules::check(&file, &code) {
            violations.push(format!("host/{file}: {violation}"));
        }
    }
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}
