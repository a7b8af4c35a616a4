//! The digests of this machine's files. They mean nothing on another, so they stay out of the shared database.

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, ErrorKind};
use crate::base::paths::write_atomically;
use crate::store::{FileDigestChanges, FileDigests};

pub(super) struct LocalDigests(PathBuf);

impl LocalDigests {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(folder.join("digests.json"))
    }

    /// A file that is missing or damaged costs only the time to hash the components again.
    pub(super) fn read(&self) -> FileDigests {
        serde_json::from_slice(&fs::read(&self.0).unwrap_or_default()).unwrap_or_default()
    }

    pub(super) fn change(&self, changes: FileDigestChanges) -> Result<(), Error> {
        let mut digests = self.read();
        for stamp in &changes.removed {
            digests.remove(stamp);
        }
        digests.extend(changes.added);
        let json = serde_json::to_vec(&digests).expect("the keys are text");
        write_atomically(&self.0, &json).map_err(|error| {
            ErrorKind::State.because(format_args!("cannot write {}: {error}", self.0.display()))
        })
    }
}
