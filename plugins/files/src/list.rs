//! `list_files` and `glob`.

use std::ops::ControlFlow;

use toolbay_sdk::{Output, Result, tool};

use crate::glob::Glob;
use crate::results::{Bounds, Results};
use crate::walk::{Deadline, Walk};
use crate::{paths, resolve};

const DEFAULT_LIMIT: usize = 500;

/// List a folder, sorted by name. Folders end in `/`.
#[tool(read_only, concurrency_safe, search_hints = ["ls", "directory", "tree"])]
fn list_files(
    /// The folder; the workspace if left out.
    path: Option<String>,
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
    let walk = Walk {
        root: &resolve::or_workspace(path.as_deref())?,
        max_depth: depth.unwrap_or(1),
        include_ignored,
        deadline: Deadline::of_call(),
    };
    let mut entries = Results::new(Bounds::new(limit, DEFAULT_LIMIT));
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
    path: Option<String>,
    /// Include what .gitignore and .ignore files name.
    #[serde(default)]
    include_ignored: bool,
    /// The most results to give; 500 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
) -> Result<Output> {
    let glob = Glob::new(&resolve::or_workspace(path.as_deref())?, pattern)?;
    let walk = Walk {
        root: &glob.root,
        max_depth: usize::MAX,
        include_ignored,
        deadline: Deadline::of_call(),
    };
    let mut files = Results::new(Bounds::new(limit, DEFAULT_LIMIT));
    let omissions = walk.run(|entry| {
        if !entry.kind.is_dir() && glob.chooses(&entry.path) {
            files.push(paths::display(&entry.path))?;
        }
        ControlFlow::Continue(())
    })?;
    files.into_output("files", &omissions)
}
