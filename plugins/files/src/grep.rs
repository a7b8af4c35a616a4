//! `grep`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use regex::{Regex, RegexBuilder};
use serde::Serialize;
use toolbay_sdk::{Error, Output, Result, tool};

use crate::paths;
use crate::pattern::Pattern;
use crate::results::{Bounded, Omissions};
use crate::text::{TextFile, Unreadable};
use crate::walk::Walk;

const DEFAULT_LIMIT: usize = 100;
/// Of a longer line, such as minified code, only the part around the match is shown.
const MAX_LINE_BYTES: usize = 400;

/// Search the text of files, line by line. Binary files and links are passed over.
#[tool(read_only, concurrency_safe, search_hints = ["search", "regex", "ripgrep", "code"])]
#[expect(clippy::too_many_arguments, reason = "callers pass them by name")]
fn grep(
    /// A regular expression, without look-around or back-references.
    pattern: &str,
    /// The file or folder to search; the workspace if left out.
    path: Option<PathBuf>,
    /// Search only the files that match this, such as `*.rs` or `src/**/*.ts`.
    glob: Option<String>,
    /// Take the pattern as plain text.
    #[serde(default)]
    literal: bool,
    /// Let upper and lower case match each other.
    #[serde(default)]
    ignore_case: bool,
    /// How many lines to show before and after each match.
    #[serde(default)]
    #[schemars(range(max = 50))]
    context: usize,
    /// Give only the paths of the files that match.
    #[serde(default)]
    files_only: bool,
    /// Include what .gitignore and .ignore files name.
    #[serde(default)]
    include_ignored: bool,
    /// The most results to give; 100 if left out.
    #[schemars(range(min = 1))]
    limit: Option<usize>,
) -> Result<Output> {
    let mut search = Search {
        regex: compile(pattern, literal, ignore_case)?,
        context,
        files_only,
        hits: Bounded::new(limit.unwrap_or(DEFAULT_LIMIT)),
    };
    let path = paths::or_workspace(path);
    let omissions = if path.is_dir() {
        let glob = glob.filter(|glob| !glob.is_empty());
        let (root, pattern) = Pattern::rooted(&path, glob.as_deref().unwrap_or("*"))?;
        search.folder(
            &Walk {
                root: &root,
                max_depth: usize::MAX,
                include_ignored,
            },
            &pattern,
        )?
    } else {
        let file = TextFile::read(&path).map_err(|why| why.explain(&path))?;
        Omissions {
            full: search.file(&path, &file.text).is_break(),
            ..Omissions::default()
        }
    };
    search
        .hits
        .into_output(if files_only { "files" } else { "matches" }, &omissions)
}

fn compile(pattern: &str, literal: bool, ignore_case: bool) -> Result<Regex> {
    let source = if literal {
        regex::escape(pattern)
    } else {
        pattern.to_owned()
    };
    let regex = RegexBuilder::new(&source)
        .case_insensitive(ignore_case)
        .multi_line(true)
        .crlf(true)
        .build();
    regex.map_err(|error| {
        Error::InvalidArguments(format!("{error}\nSet `literal` to search for plain text."))
    })
}

#[derive(Serialize)]
#[serde(untagged)]
enum Hit {
    File(String),
    Line {
        path: String,
        line: usize,
        text: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        before: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        after: Vec<String>,
    },
}

struct Search {
    regex: Regex,
    context: usize,
    files_only: bool,
    hits: Bounded<Hit>,
}

impl Search {
    fn folder(&mut self, walk: &Walk, pattern: &Pattern) -> Result<Omissions> {
        let mut unreadable = Vec::new();
        let mut omissions = walk.run(|entry| {
            if entry.kind.is_file() && pattern.matches(walk.root, &entry.path) {
                match TextFile::read(&entry.path) {
                    Ok(file) => self.file(&entry.path, &file.text)?,
                    Err(Unreadable::Binary { .. }) => {}
                    Err(_) => unreadable.push(entry.path.clone()),
                }
            }
            ControlFlow::Continue(())
        })?;
        omissions.unreadable.extend(unreadable);
        Ok(omissions)
    }

    fn file(&mut self, path: &Path, text: &str) -> ControlFlow<()> {
        // Most files have no match, and one search of the whole is far quicker than one a line.
        if !self.regex.is_match(text) {
            return ControlFlow::Continue(());
        }
        let lines: Vec<_> = text.lines().collect();
        for (index, line) in lines.iter().enumerate() {
            let Some(found) = self.regex.find(line) else {
                continue;
            };
            let path = paths::display(path);
            if self.files_only {
                return self.hits.push(Hit::File(path));
            }
            let before = &lines[index.saturating_sub(self.context)..index];
            let after = lines[index + 1..].iter().take(self.context);
            self.hits.push(Hit::Line {
                path,
                line: index + 1,
                text: shorten(line, found.start()),
                before: before.iter().map(|line| shorten(line, 0)).collect(),
                after: after.map(|line| shorten(line, 0)).collect(),
            })?;
        }
        ControlFlow::Continue(())
    }
}

/// The line, or the part of it around the offset `focus`, with `…` where it was cut.
fn shorten(line: &str, focus: usize) -> String {
    if line.len() <= MAX_LINE_BYTES {
        return line.to_owned();
    }
    let start = line.floor_char_boundary(focus.saturating_sub(MAX_LINE_BYTES / 4));
    let end = line.floor_char_boundary(start + MAX_LINE_BYTES);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        &line[start..end],
        mark(end < line.len())
    )
}
