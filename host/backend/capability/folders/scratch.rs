//! A program's private `/tmp`: an empty folder that is made at its first use, and removed with the guest.
//!
//! It needs no grant, since nothing else can see it. What is written to it passes the same guards as in a
//! granted folder, and so counts towards the `writes` limit. It lies in the cache folder, which no grant
//! can expose to another plugin.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use wasmtime_wasi::filesystem::Dir;
use wasmtime_wasi::{FsPerms, OpenMode};

/// Where a program sees the folder.
pub(in crate::backend) const SCRATCH_PATH: &str = "/tmp";
/// How the names of these folders start on the host.
const PREFIX: &str = ".toolbay-scratch-";
/// The guest gets this subfolder, which leaves the rest for [`remove_tree`] to work in.
const GUEST_PART: &str = "tmp";
/// A folder is locked a moment after it is made, so a younger one is never taken for abandoned.
const LOCKED_WITHIN: Duration = Duration::from_secs(60);

/// The place where one host keeps its guests' folders.
pub(in crate::backend) struct ScratchSpace {
    /// Without a cache folder, the system's folder for temporary files is used.
    cache: Option<PathBuf>,
    sweep: Once,
}

impl ScratchSpace {
    pub(in crate::backend) fn new(cache: Option<&Path>) -> Self {
        Self {
            cache: cache.map(Path::to_owned),
            sweep: Once::new(),
        }
    }

    fn make_folder(&self) -> io::Result<Tree> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let in_cache = self.cache.as_ref().and_then(|cache| {
            let swept = cache.clone();
            self.sweep
                .call_once(|| drop(tokio::task::spawn_blocking(move || sweep(&swept))));
            builder.tempdir_in(cache).ok()
        });
        let folder = in_cache.map_or_else(|| builder.tempdir(), Ok)?;
        fs::create_dir(folder.path().join(GUEST_PART))?;
        Ok(Tree {
            _lock: lock(folder.path()),
            path: folder.keep(),
        })
    }
}

/// One guest's `/tmp`.
pub(in crate::backend) struct Scratch {
    space: Arc<ScratchSpace>,
    tree: Option<Tree>,
}

impl Scratch {
    pub(in crate::backend) fn new(space: Arc<ScratchSpace>) -> Self {
        Self { space, tree: None }
    }

    /// Opens the folder, and makes it if this is the first time.
    pub(super) fn open(&mut self) -> io::Result<Dir> {
        let tree = match &mut self.tree {
            Some(tree) => tree,
            empty => empty.insert(self.space.make_folder()?),
        };
        let authority = cap_primitives::ambient_authority();
        let folder = cap_primitives::fs::open_ambient_dir(&tree.path.join(GUEST_PART), authority)?;
        let mode = OpenMode::READ | OpenMode::WRITE;
        Ok(Dir::new(folder, FsPerms::ReadWrite, mode, false))
    }

    /// Removes the folder and waits for that, so that a process which then exits leaves nothing behind.
    pub(in crate::backend) async fn remove(mut self) {
        if let Some(tree) = self.tree.take() {
            _ = tokio::task::spawn_blocking(move || drop(tree)).await;
        }
    }
}

impl Drop for Scratch {
    /// A guest that is stopped cannot wait, so its folder is removed in the background.
    fn drop(&mut self) {
        if let Some(tree) = self.tree.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn_blocking(move || drop(tree));
        }
    }
}

/// A folder on the host, which is removed when this is dropped.
struct Tree {
    path: PathBuf,
    /// Tells other processes that the folder is in use.
    _lock: Option<File>,
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Err(error) = remove_tree(&self.path) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// Gives `None` if another holds the lock, or if the system cannot lock a folder.
fn lock(folder: &Path) -> Option<File> {
    let handle = File::open(folder).ok()?;
    handle.try_lock().ok()?;
    Some(handle)
}

/// Removes the folders that a killed process left in `cache`.
fn sweep(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        let is_old = || {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LOCKED_WITHIN))
        };
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && is_old()
            && let Some(_lock) = lock(&entry.path())
        {
            _ = remove_tree(&entry.path());
        }
    }
}

/// Removes `top` and all that is in it.
///
/// A guest can nest folders deeply enough for `fs::remove_dir_all` to run out of stack or of open
/// files. So each folder is moved up into `top` before it is emptied.
fn remove_tree(top: &Path) -> io::Result<()> {
    let mut pending = Vec::new();
    for entry in fs::read_dir(top)? {
        pending.push(entry?.path());
    }
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                let moved = top.join(uuid::Uuid::new_v4().to_string());
                fs::rename(entry.path(), &moved)?;
                pending.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        fs::remove_dir(folder)?;
    }
    fs::remove_dir(top)
}
