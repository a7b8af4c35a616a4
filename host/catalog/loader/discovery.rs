//! Finding the manifests under a folder.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use super::stamp::Stamp;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::paths::resolved;
use crate::base::places::Places;
use crate::base::units::Size;
use crate::model::ManifestPath;

const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub(super) struct Tree {
    /// The manifests folder, with symlinks resolved as they stood for this scan.
    pub(super) root: PathBuf,
    /// Sorted by path.
    pub(super) manifests: Vec<Found>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) problems: Vec<Problem>,
    /// The paths within the root that could not be looked at. A folder's ends with `/`, and the root's is empty.
    unreadable: Vec<String>,
    is_root_missing: bool,
}

impl Tree {
    /// Whether a manifest that was not found is really gone. A missing root is most likely being replaced.
    pub(super) fn is_complete(&self) -> bool {
        self.unreadable.is_empty() && !self.is_root_missing
    }

    /// Whether the manifest of this key may be there, out of sight.
    pub(super) fn hides(&self, key: &str) -> bool {
        self.unreadable
            .iter()
            .filter_map(|path| Some((path, key.strip_prefix(path.as_str())?)))
            .any(|(path, rest)| {
                path.is_empty() || path.ends_with('/') || rest.is_empty() || rest.starts_with('/')
            })
    }
}

pub(super) struct Found {
    pub(super) path: ManifestPath,
    /// The folder that it was found in, with symlinks resolved.
    pub(super) folder: PathBuf,
    pub(super) stamp: Stamp,
    pub(super) is_settled: bool,
    /// The file that was stamped and found to be inside the root, wherever symlinks lead by now.
    target: PathBuf,
}

impl Found {
    pub(super) fn read(&self, size_limit: Size) -> Result<Document, Problem> {
        let file = self.path.file.clone();
        match Document::read(&self.target, size_limit, "host.manifest") {
            Ok(document) => Ok(Document { file, ..document }),
            Err(problem) => Err(Problem { file, ..problem }),
        }
    }
}

pub(super) fn discover(places: &Places) -> Tree {
    let own = [
        Some(&places.state),
        places.cache.as_ref(),
        places.config.as_ref(),
    ];
    let mut walk = Walk {
        shown_root: &places.manifests,
        own: own
            .into_iter()
            .flatten()
            .map(|path| resolved(path))
            .collect(),
        linked: HashSet::new(),
        tree: Tree {
            root: resolved(&places.manifests),
            ..Tree::default()
        },
    };
    walk.folder(&walk.tree.root.clone(), "", 0);
    walk.tree
        .manifests
        .sort_unstable_by(|a, b| a.path.key.cmp(&b.path.key));
    walk.tree.problems.sort_by(|a, b| a.file.cmp(&b.file));
    walk.tree
}

struct Walk<'a> {
    shown_root: &'a Path,
    /// The host's own files, which are no manifests even if they are kept among them.
    own: Vec<PathBuf>,
    /// Each folder is entered through a symlink once at most, which ends loops.
    linked: HashSet<PathBuf>,
    tree: Tree,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str, depth: usize) {
        let entries = match depth {
            ..MAX_DEPTH => fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>),
            _ => Err(io::Error::other(format!(
                "it is more than {MAX_DEPTH} folders deep"
            ))),
        };
        match entries {
            Ok(mut entries) => {
                self.tree.folders.push(folder.to_owned());
                entries.sort_by_cached_key(DirEntry::file_name);
                entries
                    .iter()
                    .for_each(|entry| self.entry(entry, folder, prefix, depth));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && depth > 0 => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.tree.is_root_missing = true;
                let message = "the manifests folder does not exist: create it again";
                self.tree
                    .problems
                    .push(Problem::error(self.shown_root, message));
            }
            Err(error) => self.unreadable(prefix.to_owned(), &error),
        }
    }

    fn unreadable(&mut self, path: String, error: &io::Error) {
        self.tree.problems.push(Problem::error(
            &self.shown_root.join(&path),
            format!("it cannot be read: {error}"),
        ));
        self.tree.unreadable.push(path);
    }

    fn entry(&mut self, entry: &DirEntry, folder: &Path, prefix: &str, depth: usize) {
        let file_name = entry.file_name();
        let name = file_name.to_string_lossy();
        let Ok(kind) = entry.file_type() else { return };
        let is_manifest = Path::new(&file_name).extension().is_some_and(|found| {
            ["yaml", "yml", "json"]
                .iter()
                .any(|known| found.eq_ignore_ascii_case(known))
        });
        if name.starts_with('.')
            || name == "node_modules"
            || name == "target"
            || (kind.is_file() && !is_manifest)
        {
            return;
        }

        let file = self.shown_root.join(prefix).join(&file_name);
        let (target, metadata) = match kind.is_symlink() {
            true => (resolved(&entry.path()), fs::metadata(entry.path())),
            false => (entry.path(), entry.metadata()),
        };
        let metadata = match metadata {
            Ok(metadata) => metadata,
            // A file that went since the listing, or a link whose target has yet to arrive or leads in a circle.
            Err(error) if error.kind() == io::ErrorKind::NotFound || kind.is_symlink() => return,
            Err(error) => return self.unreadable(format!("{prefix}{name}"), &error),
        };
        if self.own.contains(&target) || !(is_manifest || metadata.is_dir()) {
            return;
        }
        if !target.starts_with(&self.tree.root) {
            let message = "this symlink leads out of the manifests folder, and is passed over: copy the files in";
            self.tree.problems.push(Problem::warning(&file, message));
        } else if metadata.is_dir() {
            if !kind.is_symlink()
                || (!folder.starts_with(&target) && self.linked.insert(target.clone()))
            {
                self.folder(&target, &format!("{prefix}{name}/"), depth + 1);
            }
        } else {
            if kind.is_symlink() {
                self.tree
                    .folders
                    .extend(target.parent().map(Path::to_owned));
            }
            let (path, stamp) = (
                ManifestPath {
                    key: format!("{prefix}{name}"),
                    file,
                },
                Stamp::of(&metadata),
            );
            self.tree.manifests.push(Found {
                path,
                folder: folder.to_owned(),
                stamp,
                is_settled: stamp.is_settled(),
                target,
            });
        }
    }
}
