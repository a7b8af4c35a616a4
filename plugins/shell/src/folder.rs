//! A granted folder, as a file system for the interpreter. The sandbox keeps paths inside it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use bashkit::{DirEntry, FileType, FsBackend, Metadata, Result, async_trait};

/// What `chmod` has set in this call. WASI has no permission bits, but `./script` needs them.
#[derive(Default)]
pub struct Modes(Mutex<BTreeMap<PathBuf, u32>>);

impl Modes {
    pub fn any_changed(&self) -> bool {
        !self.lock().is_empty()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<PathBuf, u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Folder {
    root: PathBuf,
    modes: Arc<Modes>,
}

impl Folder {
    pub fn new(root: &Path, modes: &Arc<Modes>) -> Self {
        Self {
            root: root.to_owned(),
            modes: Arc::clone(modes),
        }
    }

    /// The interpreter's paths start at `/` for each mount.
    fn real(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Of a link itself: the interpreter follows links on its own.
    fn metadata(&self, real: &Path) -> Result<Metadata> {
        let metadata = fs::symlink_metadata(real)?;
        let (file_type, mode) = match metadata.file_type() {
            kind if kind.is_dir() => (FileType::Directory, 0o755),
            kind if kind.is_symlink() => (FileType::Symlink, 0o777),
            kind if kind.is_file() => (FileType::File, 0o644),
            _ => (FileType::Fifo, 0o644),
        };
        let modified = metadata.modified().unwrap_or(UNIX_EPOCH);
        Ok(Metadata {
            file_type,
            size: metadata.len(),
            mode: self.modes.lock().get(real).copied().unwrap_or(mode),
            modified,
            created: metadata.created().unwrap_or(modified),
        })
    }
}

#[async_trait]
impl FsBackend for Folder {
    async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(fs::read(self.real(path))?)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        Ok(fs::write(self.real(path), content)?)
    }

    async fn append(&self, path: &Path, content: &[u8]) -> Result<()> {
        Ok(File::options()
            .append(true)
            .create(true)
            .open(self.real(path))?
            .write_all(content)?)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(fs::DirBuilder::new()
            .recursive(recursive)
            .create(self.real(path))?)
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        let real = self.real(path);
        Ok(match (fs::symlink_metadata(&real)?.is_dir(), recursive) {
            (true, true) => fs::remove_dir_all(real),
            (true, false) => fs::remove_dir(real),
            (false, _) => fs::remove_file(real),
        }?)
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        self.metadata(&self.real(path))
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        let entries = fs::read_dir(self.real(path))?.map(|entry| {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            Ok(DirEntry {
                name,
                metadata: self.metadata(&entry.path())?,
            })
        });
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(fs::symlink_metadata(self.real(path)).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(fs::rename(self.real(from), self.real(to))?)
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // Not `fs::copy`, which empties a file that is copied onto itself.
        self.write(to, &self.read(from).await?).await
    }

    #[expect(
        deprecated,
        reason = "the replacement for `soft_link` on WASI is not stable"
    )]
    async fn symlink(&self, target: &Path, link: &Path) -> Result<()> {
        Ok(fs::soft_link(target, self.real(link))?)
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(self.real(path))?)
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        let real = self.real(path);
        if self.metadata(&real)?.mode != mode {
            self.modes.lock().insert(real, mode);
        }
        Ok(())
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        Ok(File::open(self.real(path))?.set_modified(time)?)
    }
}
