//! Telling one folder from another that has taken its path.

use std::fs::Metadata;

/// What stays the same when a folder is moved: its device and its inode.
#[derive(PartialEq)]
pub(in crate::backend) struct FolderId(u64, u64);

impl FolderId {
    /// Gives `None` on a system that does not tell.
    #[cfg(unix)]
    pub(super) fn of(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt as _;
        Some(Self(metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    pub(super) fn of(_: &Metadata) -> Option<Self> {
        None
    }
}
