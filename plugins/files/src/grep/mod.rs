//! `grep`.

mod query;
mod scan;

use std::ops::ControlFlow;
use std::path::Path;

use serde::Serialize;
use toolbay_sdk::{Output, Result, tool};

use self::query::Query;
use self::scan::{Match, Scan};
#[cfg(test)]
pub use self::scan::{OVERLAP_BYTES, WINDOW_BYTES};
use crate::glob::Glob;
use crate::results::{Bounds, Omissions, Results, Stop};
use crate::text::{TextReader, Unreadable};
use crate::walk::{Deadline, Walk};
use crate::{paths, resolve};

const DEFAULT_LIMIT: usize = 100;

/// Search the text of files of any size, line by line. Binary files and links are passed over.
#[tool(read_only, concurrency_safe, search_hints = ["search", "regex", "ripgrep", "code"])]
#[expect(clippy::too_many_arguments, reason = "callers pass them by name")]
fn grep(
    /// A regular expression, without look-around or back-references. One that holds `\n` may span lines.
    pattern: &str,
    /// The file or folder to search; the workspace if left out.
    path: Option<String>,
    /// Search only the files that match this, such as `*.rs` or `src/**/*.ts`; or all others, such as `!*.lock`.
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
    let mut regex = pattern.replace("\r\n", "\n");
    if literal {
        regex = regex::escape(&regex);
    }
    let mut search = Search {
        query: Query::new(&regex, ignore_case)?,
        context: if files_only { 0 } else { context },
        files_only,
        deadline: Deadline::of_call(),
        hits: Results::new(Bounds::new(limit, DEFAULT_LIMIT)),
    };

    let path = resolve::or_workspace(path.as_deref())?;
    let omissions = if path.is_dir() {
        let glob = glob.filter(|glob| !glob.is_empty());
        let glob = glob.map(|glob| Glob::new(&path, &glob)).transpose()?;
        let walk = Walk {
            root: glob.as_ref().map_or(&path, |glob| &glob.root),
            max_depth: usize::MAX,
            include_ignored,
            deadline: search.deadline,
        };
        search.folder(&walk, glob.as_ref())?
    } else {
        let flow = TextReader::open_mixed(&path)
            .and_then(|reader| search.file(&path, reader))
            .map_err(|why| why.explain(&path))?;
        Omissions {
            stop: flow.break_value(),
            unreadable: Vec::new(),
        }
    };
    let key = if files_only { "files" } else { "matches" };
    search.hits.into_output(key, &omissions)
}

/// One item of the result.
#[derive(Serialize)]
#[serde(untagged)]
enum Hit {
    File(String),
    Lines {
        path: String,
        #[serde(flatten)]
        found: Match,
    },
}

/// One call of `grep`, and what it has found so far.
struct Search {
    query: Query,
    context: usize,
    files_only: bool,
    deadline: Deadline,
    hits: Results<Hit>,
}

impl Search {
    fn folder(&mut self, walk: &Walk, glob: Option<&Glob>) -> Result<Omissions> {
        let mut unreadable = Vec::new();
        let mut omissions = walk.run(|entry| {
            if entry.kind.is_file() && glob.is_none_or(|glob| glob.chooses(&entry.path)) {
                let reader = TextReader::open_listed(&entry.path);
                match reader.and_then(|reader| self.file(&entry.path, reader)) {
                    Ok(flow) => return flow,
                    Err(Unreadable::Binary { .. }) => {}
                    Err(_) => unreadable.push(entry.path.clone()),
                }
            }
            ControlFlow::Continue(())
        })?;
        omissions.unreadable.extend(unreadable);
        Ok(omissions)
    }

    fn file(&mut self, path: &Path, reader: TextReader) -> Result<ControlFlow<Stop>, Unreadable> {
        let mut scan = Scan::new(reader, &self.query, self.context, self.deadline);
        while let Some(found) = scan.next_match()? {
            let path = paths::display(path);
            if self.files_only {
                return Ok(self.hits.push(Hit::File(path)));
            }
            let flow = self.hits.push(Hit::Lines { path, found });
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(scan.outcome())
    }
}
