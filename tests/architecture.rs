//! Holds the imports to `docs/architecture.md`.

use std::fs;
use std::path::Path;

use crate::support::repository;

/// Each source file under `folder`, with its path from `host/` and its code without comments.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let each = paths.flat_map(|path| match path.extension() {
        None if path.is_dir() => sources(&path),
        Some(extension) if extension == "rs" => {
            let name = path
                .strip_prefix(repository().join("host"))
                .unwrap()
                .to_str()
                .unwrap()
                .replace('\\', "/");
            let text = fs::read_to_string(&path).unwrap();
            vec![(
                name,
                text.lines()
                    .filter(|line| !line.trim_start().starts_with("//"))
                    .collect(),
            )]
        }
        _ => Vec::new(),
    });
    each.collect()
}

#[test]
fn each_module_knows_only_what_it_may() {
    let sources = sources(&repository().join("host"));
    let only_in: [(&str, &[&str]); 10] = [
        ("wasmtime", &["sandbox"]),
        ("rmcp", &["mcp"]),
        ("rusqlite", &["state"]),
        ("axum", &["http", "mcp"]),
        ("clap", &["cli"]),
        ("crate::executor", &["host"]),
        ("crate::state", &["executor", "host", "loader", "telemetry"]),
        (
            "crate::registry",
            &[
                "executor", "host", "describe", "lib.rs", "cli", "http", "mcp",
            ],
        ),
        ("crate::http", &["cli", "lib.rs"]),
        ("crate::mcp", &["http"]),
    ];
    for (name, modules) in only_in {
        let users = sources
            .iter()
            .filter(|(_, code)| code.contains(&format!("{name}::")));
        let users: Vec<&str> = users.map(|(path, _)| path.as_str()).collect();
        assert!(!users.is_empty(), "nothing uses {name}");
        let strays: Vec<_> = users
            .iter()
            .filter(|path| !modules.contains(&path.split('/').next().unwrap()))
            .collect();
        assert!(
            strays.is_empty(),
            "{name} belongs to {modules:?}, and is used in {strays:?}"
        );
    }
}
