//! Walks a folder in sorted order, past what its ignore files name.
//!
//! The `ignore` crate's own walker finds the rules above its start through `canonicalize`, which
//! cannot succeed in a sandbox that hides the folders above the grant.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolbay_sdk::{Result, context};

use crate::paths;
use crate::results::{Omissions, Stop};
use crate::text::TextFile;

/// A later file's rules win.
const IGNORE_FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];

/// When a search gives up. That is a little before the host would stop the call, so that the
/// caller gets part of the answer instead of a timeout.
#[derive(Clone, Copy)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn of_call() -> Self {
        Self(Instant::now() + Duration::from_millis(context().remaining_ms / 10 * 9))
    }

    pub fn check(self) -> ControlFlow<Stop> {
        if Instant::now() > self.0 {
            return ControlFlow::Break(Stop::OutOfTime);
        }
        ControlFlow::Continue(())
    }
}

/// A file, folder or link that a walk has found.
pub struct Entry {
    /// Starts with the walk's root, as the caller wrote it.
    pub path: PathBuf,
    /// The kind of the entry itself, since links are not followed.
    pub kind: FileType,
    absolute: PathBuf,
    name: OsString,
}

/// What to walk, and how far.
pub struct Walk<'a> {
    pub root: &'a Path,
    pub max_depth: usize,
    pub include_ignored: bool,
    pub deadline: Deadline,
}

impl Walk<'_> {
    /// Visits each entry below the root until `visit` has had enough. The root itself is entered
    /// even if it is ignored, since the caller named it.
    pub fn run(&self, mut visit: impl FnMut(&Entry) -> ControlFlow<Stop>) -> Result<Omissions> {
        let absolute_root = paths::normalize(self.root);
        let mut rules: Vec<_> = absolute_root
            .ancestors()
            .map(|folder| self.rules_in(folder, |_| true))
            .collect();
        rules.reverse();
        let in_root = entries_last_first(self.root, &absolute_root)
            .map_err(|error| paths::explain(self.root, &error))?;
        // For each open folder, the entries still to visit. `rules` grows and shrinks with it.
        let mut open = vec![in_root];

        let mut omissions = Omissions::default();
        while let Some(entries) = open.last_mut() {
            let Some(entry) = entries.pop() else {
                open.pop();
                rules.pop();
                continue;
            };
            if entry.name == ".git" || is_ignored(&rules, &entry) {
                continue;
            }
            let out_of_time = self.deadline.check().break_value();
            omissions.stop = out_of_time.or_else(|| visit(&entry).break_value());
            if omissions.stop.is_some() {
                break;
            }
            if entry.kind.is_dir() && open.len() < self.max_depth {
                match entries_last_first(&entry.path, &entry.absolute) {
                    Ok(entries) => {
                        let is_listed = |name: &str| entries.iter().any(|entry| entry.name == name);
                        rules.push(self.rules_in(&entry.absolute, is_listed));
                        open.push(entries);
                    }
                    Err(_) => omissions.unreadable.push(entry.path),
                }
            }
        }
        Ok(omissions)
    }

    /// The rules of the ignore files in `folder`. `may_hold` says whether it can have an entry of some name.
    fn rules_in(&self, folder: &Path, may_hold: impl Fn(&str) -> bool) -> Gitignore {
        if self.include_ignored {
            return Gitignore::empty();
        }
        let mut builder = GitignoreBuilder::new(folder);
        for name in IGNORE_FILES {
            let (entry, _) = name.split_once('/').unwrap_or((name, ""));
            if !may_hold(entry) {
                continue;
            }
            let Ok(file) = TextFile::read(&folder.join(name)) else {
                continue;
            };
            for line in file.text.lines() {
                // As in git, a malformed line matches nothing and spoils no other.
                let _ = builder.add_line(None, line);
            }
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }
}

/// The innermost folder with a rule for the path decides.
fn is_ignored(rules: &[Gitignore], entry: &Entry) -> bool {
    rules
        .iter()
        .rev()
        .map(|rules| rules.matched(&entry.absolute, entry.kind.is_dir()))
        .find(|verdict| !verdict.is_none())
        .is_some_and(|verdict| verdict.is_ignore())
}

fn entries_last_first(folder: &Path, absolute_folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        entries.push(Entry {
            path: folder.join(&name),
            kind: entry.file_type()?,
            absolute: absolute_folder.join(&name),
            name,
        });
    }
    entries.sort_unstable_by(|a, b| b.name.cmp(&a.name));
    Ok(entries)
}
