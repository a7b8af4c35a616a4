//! The files of the state folder, which the host must not take on trust.
//!
//! SQLite keeps `state.db` and, while that is open, a journal in `state.db-wal` and `state.db-shm`. It
//! assumes that nobody deletes or empties them, and people do. The locks and checks here let every
//! process that shares the folder agree on which files are the database.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::error::SqliteError;

/// The two files of the journal of `database`.
pub(super) fn journal_paths(database: &Path) -> [PathBuf; 2] {
    ["db-wal", "db-shm"].map(|extension| database.with_extension(extension))
}

/// The file `state.lock`, whose lock lets one process at a time open the database.
///
/// Its content records that a database was created. SQLite takes an emptied file for a new database,
/// which would switch every disabled tool back on.
pub(super) struct Marker {
    file: File,
    is_set: bool,
}

impl Marker {
    /// Waits for the lock, which is held until the marker is dropped.
    pub(super) fn lock(database: &Path) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(database.with_extension("lock"))?;
        file.lock()?;
        let is_set = file.metadata()?.len() > 0;
        Ok(Self { file, is_set })
    }

    pub(super) fn is_set(&self) -> bool {
        self.is_set
    }

    pub(super) fn set(&mut self) -> io::Result<()> {
        if !self.is_set {
            self.file.write_all(b"state.db was created\n")?;
            self.is_set = true;
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.is_set = false;
        self.file.set_len(0)
    }
}

/// A shared lock on the state folder, held for as long as the database is open.
///
/// If the journal is deleted, the processes that have it open go on using it, and a newcomer would start
/// a second one. Neither side would see the other's changes, and each would overwrite them. So a
/// newcomer that finds no journal first waits until nobody holds this lock.
pub(super) struct FolderLock {
    /// `None` where a folder cannot be opened, as on Windows. An open file cannot be deleted there.
    folder: Option<File>,
}

impl FolderLock {
    const RETRY_EVERY: Duration = Duration::from_millis(2);

    /// Prepares to lock `folder`, and does not lock it yet.
    pub(super) fn new(folder: &Path) -> Self {
        Self {
            folder: File::open(folder).ok(),
        }
    }

    /// Waits until every other holder has closed the database.
    pub(super) fn wait_for_others(&self, timeout: Duration) -> Result<(), SqliteError> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let deadline = Instant::now() + timeout;
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
            if Instant::now() >= deadline {
                return Err(SqliteError::JournalDeleted);
            }
            thread::sleep(Self::RETRY_EVERY);
        }
        _ = folder.unlock();
        Ok(())
    }

    /// Takes the shared lock. A file system that cannot lock a folder goes without this protection.
    pub(super) fn hold(&self) {
        if let Some(folder) = &self.folder {
            _ = folder.try_lock_shared();
        }
    }
}

/// Which files were the database and its journal when it was opened.
pub(super) struct OpenedFiles {
    database: OpenedFile,
    journal: [OpenedFile; 2],
}

/// What has become of files since they were opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FileStatus {
    Same,
    Deleted,
    /// Another file has the name.
    Replaced,
}

impl OpenedFiles {
    pub(super) fn at(database: &Path) -> Self {
        Self {
            database: OpenedFile::at(database.to_owned()),
            journal: journal_paths(database).map(OpenedFile::at),
        }
    }

    pub(super) fn database_status(&self) -> FileStatus {
        self.database.status()
    }

    /// The worse status of the journal's two files.
    pub(super) fn journal_status(&self) -> FileStatus {
        let statuses = self.journal.each_ref().map(OpenedFile::status);
        if statuses.contains(&FileStatus::Replaced) {
            FileStatus::Replaced
        } else if statuses.contains(&FileStatus::Deleted) {
            FileStatus::Deleted
        } else {
            FileStatus::Same
        }
    }
}

struct OpenedFile {
    path: PathBuf,
    id: Option<FileId>,
}

impl OpenedFile {
    fn at(path: PathBuf) -> Self {
        let id = FileId::at(&path);
        Self { path, id }
    }

    fn status(&self) -> FileStatus {
        match FileId::at(&self.path) {
            found if found == self.id => FileStatus::Same,
            Some(_) => FileStatus::Replaced,
            None => FileStatus::Deleted,
        }
    }
}

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, Default, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    #[cfg(unix)]
    fn at(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt as _;
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }

    /// On other systems an open file can be neither deleted nor replaced.
    #[cfg(not(unix))]
    fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|_| Self::default())
    }
}
