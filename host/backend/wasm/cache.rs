//! Compiled code, and what is known of each component, on disk by digest.
//!
//! Every entry ends with a checksum. One that fails it counts as absent, and is made again.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io::{self, BufRead as _, BufReader, Read as _, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime::Engine;

use crate::base::digest::Digest;
use crate::base::paths::create_private_folder;
use crate::base::units::Size;

/// Grows when a stored form changes.
const FORMAT: u32 = 1;
/// Another release may provide other imports, and adapt a module in another way.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const CHECKSUM_LEN: u64 = 4;
/// How a file that is being written starts. One that is this old was left by a crash.
const DRAFT_PREFIX: &str = ".toolbay-draft-";
const DRAFT_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub(super) enum Shelf {
    Code,
    Interface,
    Description,
    /// The component itself, kept until it is compiled, in case its file is overwritten first.
    Bytes,
}

pub(super) struct Cache {
    folder: Option<PathBuf>,
    /// Tells apart code from other versions and configurations of the engine.
    engine_key: u64,
    capacity: Size,
    complaint: Once,
}

impl Cache {
    pub(super) fn open(folder: Option<&Path>, engine: &Engine, capacity: Size) -> Self {
        let mut hasher = DefaultHasher::new();
        (RELEASE, engine.precompile_compatibility_hash()).hash(&mut hasher);
        let mut cache = Self {
            folder: None,
            engine_key: hasher.finish(),
            capacity,
            complaint: Once::new(),
        };
        match folder
            .ok_or_else(|| io::Error::other("there is no home folder"))
            .and_then(make_private)
        {
            Ok(folder) => cache.folder = Some(folder),
            Err(error) => cache.complain(&error),
        }
        cache
    }

    fn complain(&self, error: &io::Error) {
        self.complaint.call_once(|| {
            tracing::warn!("the cache cannot be used ({error}), so each start compiles anew: choose another `--cache DIR`");
        });
    }

    fn path(&self, shelf: Shelf, digest: Digest) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(match shelf {
            Shelf::Code => format!("{digest}.{:016x}.code", self.engine_key),
            Shelf::Interface => format!("{digest}.{RELEASE}-{FORMAT}.interface"),
            Shelf::Description => format!("{digest}.{FORMAT}.description"),
            Shelf::Bytes => format!("{digest}.bytes"),
        }))
    }

    pub(super) fn has(&self, shelf: Shelf, digest: Digest) -> bool {
        self.path(shelf, digest).is_some_and(|path| path.exists())
    }

    /// The entry's file, if it is whole.
    pub(super) fn verified_path(&self, shelf: Shelf, digest: Digest) -> Option<PathBuf> {
        let path = self.path(shelf, digest)?;
        let file = File::open(&path).ok()?;
        let len = file.metadata().ok()?.len().checked_sub(CHECKSUM_LEN)?;
        let (mut content, mut hasher) = (
            BufReader::with_capacity(128 << 10, (&file).take(len)),
            hasher(digest),
        );
        while let chunk @ [_, ..] = content.fill_buf().ok()? {
            hasher.update(chunk);
            let len = chunk.len();
            content.consume(len);
        }
        let mut checksum = [0; CHECKSUM_LEN as usize];
        (&file).read_exact(&mut checksum).ok()?;
        (checksum == hasher.finalize().to_le_bytes()).then_some(path)
    }

    pub(super) fn read(&self, shelf: Shelf, digest: Digest) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.path(shelf, digest)?).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(CHECKSUM_LEN as usize)?);
        (checksum == checksum_of(digest, &bytes)).then_some(bytes)
    }

    pub(super) fn read_json<T: DeserializeOwned>(&self, shelf: Shelf, digest: Digest) -> Option<T> {
        serde_json::from_slice(&self.read(shelf, digest)?).ok()
    }

    /// Says whether it was stored.
    pub(super) fn write(&self, shelf: Shelf, digest: Digest, bytes: &[u8]) -> bool {
        let (Some(folder), Some(path)) = (&self.folder, self.path(shelf, digest)) else {
            return false;
        };
        let write = || {
            create_private_folder(folder)?;
            let mut draft = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder)?;
            draft.write_all(bytes)?;
            draft.write_all(&checksum_of(digest, bytes))?;
            draft.persist(path).map_err(|error| error.error)
        };
        write().inspect_err(|error| self.complain(error)).is_ok()
    }

    pub(super) fn write_json(&self, shelf: Shelf, digest: Digest, value: &impl Serialize) {
        if let Ok(json) = serde_json::to_vec(value) {
            self.write(shelf, digest, &json);
        }
    }

    pub(super) fn remove(&self, shelf: Shelf, digest: Digest) {
        _ = self.path(shelf, digest).map(fs::remove_file);
    }

    /// Removes abandoned drafts, and the oldest of our own entries until the rest fit. Other files are left alone.
    pub(super) fn trim(&self) {
        let mut entries: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
        for entry in self
            .folder
            .iter()
            .filter_map(|folder| fs::read_dir(folder).ok())
            .flatten()
            .flatten()
        {
            let found = entry
                .metadata()
                .and_then(|found| Ok((found.modified()?, found.len())));
            let (Ok((written, len)), Ok(name)) = (found, entry.file_name().into_string()) else {
                continue;
            };
            if is_entry(&name) {
                entries.push((written, len, entry.path()));
            } else if name.starts_with(DRAFT_PREFIX)
                && written.elapsed().is_ok_and(|age| age > DRAFT_LIFETIME)
            {
                _ = fs::remove_file(entry.path());
            }
        }
        entries.sort_unstable();
        let mut kept = 0;
        for (_, len, path) in entries.iter().rev() {
            kept += len;
            if kept > self.capacity.0 {
                _ = fs::remove_file(path);
            }
        }
    }
}

fn is_entry(file_name: &str) -> bool {
    let mut parts = file_name.split('.');
    parts
        .next()
        .is_some_and(|digest| digest.parse::<Digest>().is_ok())
        && matches!(
            parts.next_back(),
            Some("code" | "interface" | "description" | "bytes")
        )
}

/// The digest is part of the checksum, so that an entry under the wrong name fails it too.
fn hasher(digest: Digest) -> crc32fast::Hasher {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(digest.as_bytes());
    hasher
}

fn checksum_of(digest: Digest, bytes: &[u8]) -> [u8; CHECKSUM_LEN as usize] {
    let mut hasher = hasher(digest);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

/// Whoever can write to the folder can run native code as this user.
fn make_private(folder: &Path) -> io::Result<PathBuf> {
    create_private_folder(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt as _;
        let metadata = folder.metadata()?;
        let is_trusted_owner =
            metadata.uid() == 0 || metadata.uid() == rustix::process::geteuid().as_raw();
        // Many systems give each user a group of their own, and make folders writable for it.
        let others = if metadata.gid() == rustix::process::getegid().as_raw() {
            0o002
        } else {
            0o022
        };
        if !is_trusted_owner || metadata.mode() & others != 0 {
            return Err(io::Error::other(format!(
                "other users can write to {}",
                folder.display()
            )));
        }
    }
    Ok(folder.to_owned())
}
