//! Walking the manifests folder to find the manifests in it. No symlink is followed out of that folder.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::paths::resolved;
use crate::base::places::Places;
use crate::base::stamp::Stamp;
use crate::base::units::Size;
use crate::config::{FILES_FOLDER, implied_manifest, is_lone_script};
use crate::model::ManifestPath;

const MAX_DEPTH: usize = 64;
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const NPM_FILES: [&str; 3] = ["package.json", "package-lock.json", "tsconfig.json"];
/// Toolchains and `toolbay install` fill these folders, and people keep projects among their manifests.
const SKIPPED_NAMES: [&str; 3] = ["node_modules", "target", FILES_FOLDER];

/// What one walk found.
#[derive(Default)]
pub(super) struct Listing {
    /// The manifests folder, with symlinks resolved as they stood for this walk.
    pub(super) root: PathBuf,
    /// Sorted by path.
    pub(super) manifests: Vec<ManifestFile>,
    /// The folders in which a change would matter.
    pub(super) folders: Vec<PathBuf>,
    pub(super) problems: Vec<Problem>,
    /// The paths within the root that could not be looked at. The root's own path is empty.
    unreadable: Vec<String>,
    is_root_missing: bool,
}

impl Listing {
    /// Whether a manifest that was not found is really gone. A missing root is most likely being replaced.
    pub(super) fn is_complete(&self) -> bool {
        self.unreadable.is_empty() && !self.is_root_missing
    }

    /// Whether the manifest with this key lies at or under a path that could not be looked at.
    pub(super) fn may_hide(&self, key: &str) -> bool {
        self.unreadable
            .iter()
            .any(|path| Path::new(key).starts_with(path))
    }
}

/// A file that has a manifest's extension, or is a lone script.
pub(super) struct ManifestFile {
    pub(super) path: ManifestPath,
    /// The folder that it was found in, with symlinks resolved.
    pub(super) folder: PathBuf,
    pub(super) stamp: Stamp,
    /// Whether the stamp was settled when it was taken, which is before the file is read.
    pub(super) is_settled: bool,
    /// The file that was stamped and found to be inside the root, wherever symlinks lead by now.
    target: PathBuf,
}

impl ManifestFile {
    /// Whether it has the name of a file that npm or TypeScript keeps. Such a file is a manifest only if it is
    /// a valid one.
    pub(super) fn belongs_to_npm(&self) -> bool {
        let name = self.path.file.file_name().unwrap_or_default();
        NPM_FILES.iter().any(|known| name == *known)
    }

    /// The path of the script, if this is a lone one.
    pub(super) fn as_lone_script(&self) -> Option<PathBuf> {
        let name = self.path.file.file_name()?;
        is_lone_script(&self.path.file).then(|| self.folder.join(name))
    }

    /// Reads the file. The document and any problem name it by the path that the operator knows.
    pub(super) fn read(&self, size_limit: Size) -> Result<Document, Problem> {
        if let Some(implied) = implied_manifest(&self.path.file) {
            return implied;
        }
        let file = self.path.file.clone();
        match Document::read(&self.target, size_limit, "host.manifest") {
            Ok(document) => Ok(Document { file, ..document }),
            Err(problem) => Err(Problem { file, ..problem }),
        }
    }
}

pub(super) fn discover(places: &Places) -> Listing {
    let root = resolved(&places.manifests);
    let own_files = [
        Some(&places.state),
        places.cache.as_ref(),
        places.config.as_ref(),
    ];
    let mut walk = Walk {
        shown_root: &places.manifests,
        own_files: own_files
            .into_iter()
            .flatten()
            .map(|path| resolved(path))
            .collect(),
        linked_folders: HashSet::new(),
        listing: Listing {
            root: root.clone(),
            ..Listing::default()
        },
    };
    walk.visit_folder(&Folder {
        path: &root,
        prefix: "",
        depth: 0,
    });

    let mut listing = walk.listing;
    listing
        .manifests
        .sort_unstable_by(|a, b| a.path.key.cmp(&b.path.key));
    listing.problems.sort_by(|a, b| a.file.cmp(&b.file));
    listing
}

struct Walk<'a> {
    /// The manifests folder as the operator named it, for messages.
    shown_root: &'a Path,
    /// The host's own files, which are no manifests even if they are kept among them.
    own_files: Vec<PathBuf>,
    /// Each folder is entered through a symlink once at most, which ends loops.
    linked_folders: HashSet<PathBuf>,
    listing: Listing,
}

/// A folder that the walk has reached.
struct Folder<'a> {
    /// Where it really is.
    path: &'a Path,
    /// The way to it from the root, ending in `/`. It is empty for the root.
    prefix: &'a str,
    depth: usize,
}

impl Walk<'_> {
    fn visit_folder(&mut self, folder: &Folder<'_>) {
        match sorted_entries(folder) {
            Ok(entries) => {
                self.listing.folders.push(folder.path.to_owned());
                for entry in &entries {
                    self.visit_entry(entry, folder);
                }
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                self.note_unreadable(folder.prefix.to_owned(), &error)
            }
            Err(_) if folder.depth == 0 => {
                self.listing.is_root_missing = true;
                let message = "the manifests folder does not exist: create it again";
                self.listing
                    .problems
                    .push(Problem::error(self.shown_root, message));
            }
            // The folder was removed since its parent was listed.
            Err(_) => {}
        }
    }

    fn visit_entry(&mut self, entry: &DirEntry, parent: &Folder<'_>) {
        let file_name = entry.file_name();
        let name = file_name.to_string_lossy();
        let Ok(file_type) = entry.file_type() else {
            return;
        };
        let is_manifest = has_manifest_extension(&file_name) || is_lone_script(file_name.as_ref());
        if name.starts_with('.')
            || SKIPPED_NAMES.contains(&&*name)
            || (file_type.is_file() && !is_manifest)
        {
            return;
        }

        let key = format!("{}{name}", parent.prefix);
        let is_link = file_type.is_symlink();
        let target = if is_link {
            resolved(&entry.path())
        } else {
            entry.path()
        };
        let metadata = if is_link {
            fs::metadata(entry.path())
        } else {
            entry.metadata()
        };
        let metadata = match metadata {
            Ok(metadata) => metadata,
            // The file went since the listing, or the link's target has yet to arrive or leads in a circle.
            Err(error) if error.kind() == io::ErrorKind::NotFound || is_link => return,
            Err(error) => return self.note_unreadable(key, &error),
        };
        if self.own_files.contains(&target) || !(is_manifest || metadata.is_dir()) {
            return;
        }

        let file = self.shown_root.join(parent.prefix).join(&file_name);
        if !target.starts_with(&self.listing.root) {
            let message = "this symlink leads out of the manifests folder, and is passed over: copy the files in";
            self.listing.problems.push(Problem::warning(&file, message));
        } else if metadata.is_dir() {
            if is_link && !self.may_follow_link(&target, parent) {
                return;
            }
            self.visit_folder(&Folder {
                path: &target,
                prefix: &format!("{key}/"),
                depth: parent.depth + 1,
            });
        } else {
            if is_link {
                self.listing
                    .folders
                    .extend(target.parent().map(Path::to_owned));
            }
            let stamp = Stamp::of(&metadata);
            self.listing.manifests.push(ManifestFile {
                path: ManifestPath { key, file },
                folder: parent.path.to_owned(),
                stamp,
                is_settled: stamp.is_settled(),
                target,
            });
        }
    }

    /// A link to a folder is followed unless it leads back up, or another link has led there.
    fn may_follow_link(&mut self, target: &Path, parent: &Folder<'_>) -> bool {
        !parent.path.starts_with(target) && self.linked_folders.insert(target.to_owned())
    }

    fn note_unreadable(&mut self, path: String, error: &io::Error) {
        let problem = Problem::error(
            &self.shown_root.join(&path),
            format!("it cannot be read: {error}"),
        );
        self.listing.problems.push(problem);
        self.listing.unreadable.push(path);
    }
}

/// Sorted, so that the same link wins in every walk when two lead to one folder.
fn sorted_entries(folder: &Folder<'_>) -> io::Result<Vec<DirEntry>> {
    if folder.depth >= MAX_DEPTH {
        return Err(io::Error::other(format!(
            "it is more than {MAX_DEPTH} folders deep"
        )));
    }
    let mut entries = fs::read_dir(folder.path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(DirEntry::file_name);
    Ok(entries)
}

pub(super) fn has_manifest_extension(file_name: &OsStr) -> bool {
    let extension = Path::new(file_name).extension().unwrap_or_default();
    MANIFEST_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}
