//! Unpacking tar archives from strangers, and packing a folder into one.
//!
//! Only files and folders are unpacked. As in npm, links are left out, so nothing that is unpacked can lead
//! anywhere else.

use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::base::text::excerpt;
use crate::base::tree::Tree;
use crate::base::units::{MIB, Size};
use crate::model::AssetFolder;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// How much all the archives of one plugin may still expand to.
pub(super) struct Allowance {
    limit: Size,
    bytes: u64,
    entries: usize,
}

impl Allowance {
    /// `limit` is the operator's `host.package`.
    pub(super) fn new(limit: Size) -> Self {
        Self {
            limit,
            bytes: limit.0,
            entries: AssetFolder::MAX_PACKAGE_ENTRIES,
        }
    }

    fn take(&mut self, bytes: u64) -> io::Result<()> {
        self.bytes = self.bytes.checked_sub(bytes).ok_or_else(|| {
            io::Error::other(format!(
                "it expands to more than {}: raise `host.package` in the operator file if that is right",
                self.limit
            ))
        })?;
        self.entries = self.entries.checked_sub(1).ok_or_else(|| {
            let most = AssetFolder::MAX_PACKAGE_ENTRIES;
            io::Error::other(format!("it holds more than {most} files and folders"))
        })?;
        Ok(())
    }
}

/// Unpacks a tar archive, gzipped or not. `destination` says where each path in it goes, if anywhere.
pub(super) fn unpack(
    archive: &Path,
    allowance: &mut Allowance,
    mut destination: impl FnMut(&Path) -> Option<PathBuf>,
) -> io::Result<()> {
    /// The most that the headers before one entry may take. The library holds them in memory.
    const MAX_HEADERS: u64 = MIB;

    let mut file = BufReader::new(File::open(archive)?);
    let inner: Box<dyn Read> = if file.fill_buf()?.starts_with(GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let room = std::cell::Cell::new(MAX_HEADERS);
    let mut archive = tar::Archive::new(Rationed { inner, room: &room });
    for entry in archive.entries()? {
        let mut entry = entry?;
        // Long headers count too, or many of them could keep the host busy.
        let long_headers = (MAX_HEADERS - room.get()).saturating_sub(4096);
        allowance.take(entry.size().saturating_add(long_headers))?;
        room.set(entry.size());

        let path = confined(&entry.path()?)?;
        let kind = entry.header().entry_type();
        match destination(&path) {
            Some(to) if kind.is_dir() => fs::create_dir_all(to)?,
            Some(to) if kind.is_file() => _ = io::copy(&mut entry, &mut create_file(&to)?)?,
            _ => {}
        }
        io::copy(&mut entry, &mut io::sink())?;
        room.set(MAX_HEADERS);
    }
    Ok(())
}

/// A reader that fails once it has given `room` bytes.
struct Rationed<'a, R> {
    inner: R,
    room: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        let left = self.room.get().checked_sub(len as u64);
        self.room
            .set(left.ok_or_else(|| io::Error::other("the archive has an oversized header"))?);
        Ok(len)
    }
}

/// `path` without any `.`, if it can only lead down.
pub(super) fn confined(path: &Path) -> io::Result<PathBuf> {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            // On Windows, a colon names a drive or a hidden stream of a file.
            Component::Normal(name)
                if !(cfg!(windows) && name.as_encoded_bytes().contains(&b':')) =>
            {
                plain.push(name);
            }
            _ => {
                let shown = excerpt(&path.to_string_lossy());
                return Err(io::Error::other(format!(
                    "the path `{shown}` leads out of its folder"
                )));
            }
        }
    }
    Ok(plain)
}

/// Creates a file, and the folders above it.
pub(super) fn create_file(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create(path)
}

/// A gzipped archive of `tree`, which is in `root`. The same files always give the same bytes.
pub(super) fn pack(root: &Path, tree: &Tree) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    for entry in &tree.entries {
        archive.append_path_with_name(root.join(&entry.path), &entry.path)?;
    }
    archive.into_inner()?.finish()
}
