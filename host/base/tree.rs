//! All that is in a folder, and two ways to know it again: by its files' stamps, and by their contents.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead as _, BufReader, Read as _};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use super::digest::Digest;
use super::stamp::Stamp;

/// A folder's files, folders and links, sorted by path.
pub(crate) struct Tree {
    root: PathBuf,
    pub(crate) entries: Vec<Entry>,
}

pub(crate) struct Entry {
    /// Its path within the tree.
    pub(crate) path: PathBuf,
    /// That of the link itself, if it is one.
    pub(crate) metadata: Metadata,
}

impl Tree {
    /// Lists `root`, and each folder in it that `enters` is true of. No symlink is followed.
    pub(crate) fn list(
        root: &Path,
        max_entries: usize,
        enters: fn(&Path) -> bool,
    ) -> io::Result<Self> {
        let mut tree = Self {
            root: root.to_owned(),
            entries: Vec::new(),
        };
        // Each folder's entries go on in reverse, so that they come off in order.
        let mut pending = tree.entries_of(Path::new(""), max_entries)?;
        while let Some(entry) = pending.pop() {
            if entry.metadata.is_dir() && enters(&entry.path) {
                let inside = tree.entries_of(&entry.path, max_entries)?;
                pending.extend(inside);
            }
            tree.entries.push(entry);
            if tree.entries.len() + pending.len() > max_entries {
                return Err(too_many(max_entries));
            }
        }
        Ok(tree)
    }

    /// The entries of one folder, with the last by name first.
    fn entries_of(&self, folder: &Path, max_entries: usize) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in fs::read_dir(self.root.join(folder))? {
            if entries.len() == max_entries {
                return Err(too_many(max_entries));
            }
            let found = found?;
            entries.push(Entry {
                path: folder.join(found.file_name()),
                metadata: found.metadata()?,
            });
        }
        entries.sort_unstable_by(|a, b| b.path.as_os_str().cmp(a.path.as_os_str()));
        Ok(entries)
    }

    /// The whole paths of the root and of the folders in it.
    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let inside = self.entries.iter().filter(|entry| entry.metadata.is_dir());
        inside
            .map(|entry| self.root.join(&entry.path))
            .chain([self.root.clone()])
    }

    /// The bytes of all its files.
    pub(crate) fn len(&self) -> u64 {
        let files = self.entries.iter().filter(|entry| entry.metadata.is_file());
        files.map(|file| file.metadata.len()).sum()
    }

    /// Changes with any change to what was listed. No file is read for it.
    pub(crate) fn stamp(&self) -> Digest {
        let mut hasher = Sha256::new_with_prefix(self.root.as_os_str().as_encoded_bytes());
        for Entry { path, metadata } in &self.entries {
            hasher.update([0]);
            hasher.update(path.as_os_str().as_encoded_bytes());
            hasher.update([0]);
            hasher.update(Stamp::of(metadata).to_bytes());
        }
        finish(hasher)
    }

    /// Whether a later write is sure to change the [stamp](Self::stamp).
    pub(crate) fn is_settled(&self) -> bool {
        let mut entries = self.entries.iter();
        entries.all(|entry| Stamp::of(&entry.metadata).is_settled())
    }

    /// Hashes each entry's kind, path and content. Times and permissions are left out, so a copy has the
    /// same digest.
    pub(crate) fn digest(&self) -> io::Result<Digest> {
        let mut hasher = Sha256::new();
        for Entry { path, metadata } in &self.entries {
            let file = self.root.join(path);
            let (kind, content) = if metadata.is_file() {
                (b'f', digest_of_file(File::open(file)?, metadata.len())?)
            } else if metadata.is_symlink() {
                (
                    b'l',
                    Digest::of(fs::read_link(file)?.as_os_str().as_encoded_bytes()),
                )
            } else if metadata.is_dir() {
                (b'd', Digest::of([]))
            } else {
                (b'?', Digest::of([]))
            };
            hasher.update([kind]);
            for name in path {
                hasher.update(b"/");
                hasher.update(name.as_encoded_bytes());
            }
            hasher.update([0]);
            hasher.update(content.as_bytes());
        }
        Ok(finish(hasher))
    }
}

/// A file that has grown since it was listed is read only far enough to get another digest.
fn digest_of_file(file: File, listed_len: u64) -> io::Result<Digest> {
    let mut reader = BufReader::with_capacity(64 << 10, file.take(listed_len + 1));
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        reader.consume(len);
    }
    Ok(finish(hasher))
}

fn finish(hasher: Sha256) -> Digest {
    Digest::from(<[u8; 32]>::from(hasher.finalize()))
}

fn too_many(max_entries: usize) -> io::Error {
    io::Error::other(format!(
        "it holds more than {max_entries} files and folders"
    ))
}
