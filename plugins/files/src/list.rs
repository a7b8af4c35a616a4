//! `list_files` and `glob`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use toolbay_sdk::{Output, Result, tool};

use crate::paths;
use crate::pattern::Pattern;
use crate::results::Bounded;
use crate::walk::Walk;

const DEFAULT_LIMIT: usize = 500;

/// List a folder, sorted by name. Folders end in `/`.
#[tool(read_only, concurrency_safe, search_hints = ["ls", "directory", "tree"])]
fn list_files(
    /// The folder; the workspace if left out.
    path: Option<PathBuf>,
    /// How many levels to list; 1 if left out.
    #[schemars(range(min = 1))]
    depth: Option<usize>,
    /// Include what .gitignore and .ignore files name.
    #[serde(default)]
    include_ignored: bool,
    /// The most results to give; 500 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
) -> Result<Output> {
    let mut entries = Bounded::new(limit.unwrap_or(DEFAULT_LIMIT));
    let walk = Walk {
        root: &paths::or_workspace(path),
        max_depth: depth.unwrap_or(1),
        include_ignored,
    };
    let omissions = walk.run(|entry| {
        let mark = if entry.kind.is_dir() { "/" } else { "" };
        entries.push(paths::display(&entry.path) + mark)
    })?;
    entries.into_output("entries", &omissions)
}

/// Find files by name, sorted by path.
#[tool(read_only, concurrency_safe, search_hints = ["find", "wildcard", "filename"])]
fn glob(
    /// Such as `src/**/*.{rs,toml}`. One without a `/`, such as `*.md`, matches at any depth.
    pattern: &str,
    /// The folder to search; the workspace if left out.
    path: Option<PathBuf>,
    /// Include what .gitignore and .ignore files name.
    #[serde(default)]
    include_ignored: bool,
    /// The most results to give; 500 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
) -> Result<Output> {
    let (root, pattern) = Pattern::rooted(&paths::or_workspace(path), pattern)?;
    let mut files = Bounded::new(limit.unwrap_or(DEFAULT_LIMIT));
    let walk = Walk {
        root: &root,
        max_depth: usize::MAX,
        include_ignored,
    };
    let omissions =
        walk.run(
            |entry| match !entry.kind.is_dir() && pattern.matches(&root, &entry.path) {
                true => files.push(paths::display(&entry.path)),
                false => ControlFlow::Continue(()),
            },
        )?;
    files.into_output("files", &omissions)
}
