//! The cache folder: compiled code, and what is known about each file, by digest.
//!
//! Everything here can be made again. Each entry ends with a checksum, and one that fails it counts as absent.

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::io::{self, BufRead as _, BufReader, Read as _, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmtime::Engine;

use crate::base::digest::Digest;
use crate::base::paths::create_private_folder;
use crate::base::units::Size;

/// Raise this when the form of an entry changes.
const FORMAT: u32 = 4;
/// Entries that depend on the host's imports carry its release, since another may provide others.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const CHECKSUM_LEN: usize = 4;
const READ_BUFFER_LEN: usize = 128 << 10;
/// An entry is written under a name with this prefix, and then renamed.
const DRAFT_PREFIX: &str = ".toolbay-draft-";
/// A draft that is older than this was left by a crash.
const DRAFT_LIFETIME: Duration = Duration::from_secs(3600);
/// How often a process asks whether another has finished compiling a file.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What an entry holds about a WebAssembly file.
#[derive(Clone, Copy)]
pub(super) enum EntryKind {
    /// Its machine code. An image of the JavaScript engine is kept as this too, under a key of its own.
    Code,
    /// What inspecting it found.
    Interface,
    /// What it said about its tools.
    Description,
    /// The file itself. It is kept until it is compiled, in case the original is overwritten first.
    Bytes,
    /// Why it did not compile.
    Refusal,
    /// Nothing. The process that is compiling the file holds a lock on this entry.
    Lock,
}

/// The right to compile one file. Dropping it lets the next process in.
pub(super) struct CompileLock {
    path: PathBuf,
    _locked: File,
}

impl Drop for CompileLock {
    fn drop(&mut self) {
        // Whoever is waiting has the file open already, and still gets its lock.
        _ = fs::remove_file(&self.path);
    }
}

pub(super) struct Cache {
    /// `None` if there is no folder that can be trusted. Nothing is then stored.
    folder: Option<PathBuf>,
    /// Tells this engine's code from that of other versions and configurations.
    engine_key: u64,
    capacity: Size,
    warning: Once,
}

impl Cache {
    pub(super) fn open(folder: Option<&Path>, engine: &Engine, capacity: Size) -> Self {
        let mut hasher = DefaultHasher::new();
        (RELEASE, engine.precompile_compatibility_hash()).hash(&mut hasher);
        let mut cache = Self {
            folder: None,
            engine_key: hasher.finish(),
            capacity,
            warning: Once::new(),
        };
        let folder = folder.ok_or_else(|| io::Error::other("there is no home folder"));
        match folder.and_then(make_private) {
            Ok(folder) => cache.folder = Some(folder),
            Err(error) => cache.warn_once(&error),
        }
        cache
    }

    /// The folder, if it can be trusted.
    pub(super) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    pub(super) fn has(&self, kind: EntryKind, digest: Digest) -> bool {
        self.path(kind, digest).is_some_and(|path| path.exists())
    }

    /// The path of an entry that passes its checksum. The entry is streamed, since code can be large.
    pub(super) fn verified_path(&self, kind: EntryKind, digest: Digest) -> Option<PathBuf> {
        let path = self.path(kind, digest)?;
        let file = File::open(&path).ok()?;
        let content_len = file
            .metadata()
            .ok()?
            .len()
            .checked_sub(CHECKSUM_LEN as u64)?;
        let mut content = BufReader::with_capacity(READ_BUFFER_LEN, (&file).take(content_len));
        let mut hasher = hasher_for(digest);
        while let chunk @ [_, ..] = content.fill_buf().ok()? {
            hasher.update(chunk);
            let len = chunk.len();
            content.consume(len);
        }
        let mut stored = [0; CHECKSUM_LEN];
        (&file).read_exact(&mut stored).ok()?;
        (stored == hasher.finalize().to_le_bytes()).then_some(path)
    }

    pub(super) fn read(&self, kind: EntryKind, digest: Digest) -> Option<Vec<u8>> {
        let mut content = fs::read(self.path(kind, digest)?).ok()?;
        let content_len = content.len().checked_sub(CHECKSUM_LEN)?;
        let stored = content.split_off(content_len);
        (stored == checksum(digest, &content)).then_some(content)
    }

    pub(super) fn read_json<T: DeserializeOwned>(
        &self,
        kind: EntryKind,
        digest: Digest,
    ) -> Option<T> {
        serde_json::from_slice(&self.read(kind, digest)?).ok()
    }

    /// Stores an entry whole or not at all, and says whether it was stored.
    pub(super) fn write(&self, kind: EntryKind, digest: Digest, content: &[u8]) -> bool {
        let Some((folder, path)) = self.folder.as_ref().zip(self.path(kind, digest)) else {
            return false;
        };
        let write = || {
            create_private_folder(folder)?;
            let mut draft = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder)?;
            draft.write_all(content)?;
            draft.write_all(&checksum(digest, content))?;
            draft.persist(path).map_err(|error| error.error)
        };
        write().inspect_err(|error| self.warn_once(error)).is_ok()
    }

    pub(super) fn write_json(&self, kind: EntryKind, digest: Digest, value: &impl Serialize) {
        if let Ok(json) = serde_json::to_vec(value) {
            self.write(kind, digest, &json);
        }
    }

    pub(super) fn remove(&self, kind: EntryKind, digest: Digest) {
        if let Some(path) = self.path(kind, digest) {
            _ = fs::remove_file(path);
        }
    }

    /// Waits until no other process is compiling this file. Gives `None` if the folder has no locks to give.
    ///
    /// The lock only saves work. Two processes that compile one file both store a whole entry.
    pub(super) async fn lock_for_compiling(&self, digest: Digest) -> Option<CompileLock> {
        let path = self.path(EntryKind::Lock, digest)?;
        let file = File::create(&path).ok()?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
                Err(TryLockError::Error(_)) => return None,
            }
        }
        Some(CompileLock {
            path,
            _locked: file,
        })
    }

    /// Removes abandoned drafts, and the oldest entries until the rest fit. Other files are left alone.
    pub(super) fn trim(&self) {
        let Some(Ok(listing)) = self.folder.as_ref().map(fs::read_dir) else {
            return;
        };
        let mut entries = Vec::new();
        for file in listing.flatten() {
            let Ok(metadata) = file.metadata() else {
                continue;
            };
            let Ok(written) = metadata.modified() else {
                continue;
            };
            let name = file.file_name().to_string_lossy().into_owned();
            let is_old = written.elapsed().is_ok_and(|age| age > DRAFT_LIFETIME);
            if is_entry(&name) {
                entries.push((written, metadata.len(), file.path()));
            } else if name.starts_with(DRAFT_PREFIX) && is_old {
                _ = fs::remove_file(file.path());
            }
        }

        entries.sort_unstable_by_key(|(written, ..)| Reverse(*written));
        let mut total = 0;
        for (_, len, path) in entries {
            total += len;
            if total > self.capacity.0 {
                _ = fs::remove_file(path);
            }
        }
    }

    fn path(&self, kind: EntryKind, digest: Digest) -> Option<PathBuf> {
        let name = match kind {
            EntryKind::Code => format!("{digest}.{:016x}.code", self.engine_key),
            EntryKind::Interface => format!("{digest}.{RELEASE}-{FORMAT}.interface"),
            EntryKind::Description => format!("{digest}.{FORMAT}.description"),
            EntryKind::Bytes => format!("{digest}.bytes"),
            EntryKind::Refusal => format!("{digest}.{:016x}.refusal", self.engine_key),
            EntryKind::Lock => format!("{digest}.{:016x}.lock", self.engine_key),
        };
        Some(self.folder.as_ref()?.join(name))
    }

    fn warn_once(&self, error: &io::Error) {
        self.warning.call_once(|| {
            tracing::warn!(
                "the cache cannot be used ({error}), so each start compiles anew: choose another `--cache DIR`"
            );
        });
    }
}

/// Whether a file's name is one that [`Cache::path`] gives, in any release.
fn is_entry(file_name: &str) -> bool {
    let mut parts = file_name.split('.');
    let starts_with_digest = parts
        .next()
        .is_some_and(|digest| digest.parse::<Digest>().is_ok());
    starts_with_digest
        && matches!(
            parts.next_back(),
            Some("code" | "interface" | "description" | "bytes" | "refusal" | "lock")
        )
}

/// The digest is part of the checksum, so that an entry under the wrong name fails it too.
fn hasher_for(digest: Digest) -> crc32fast::Hasher {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(digest.as_bytes());
    hasher
}

fn checksum(digest: Digest, content: &[u8]) -> [u8; CHECKSUM_LEN] {
    let mut hasher = hasher_for(digest);
    hasher.update(content);
    hasher.finalize().to_le_bytes()
}

/// Makes the folder, and refuses one that others can write to. They could run native code as this user.
fn make_private(folder: &Path) -> io::Result<PathBuf> {
    create_private_folder(folder)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt as _;

        use rustix::process::{getegid, geteuid};
        let metadata = folder.metadata()?;
        let has_trusted_owner = metadata.uid() == 0 || metadata.uid() == geteuid().as_raw();
        // Many systems give each user a group of their own, and make folders writable for that group.
        let is_own_group = metadata.gid() == getegid().as_raw();
        let writable_by_others = if is_own_group { 0o002 } else { 0o022 };
        if !has_trusted_owner || metadata.mode() & writable_by_others != 0 {
            return Err(io::Error::other(format!(
                "other users can write to {}",
                folder.display()
            )));
        }
    }
    Ok(folder.to_owned())
}
