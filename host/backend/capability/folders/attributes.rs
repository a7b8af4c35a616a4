//! Keeping a file's owner and permissions when a guest saves it.
//!
//! A careful program saves a file by renaming a new one over it. WASI has no way to give the new file
//! the old one's attributes, so a script would stop being executable, and under a host that runs as
//! root, a user's file would become root's.

use std::fs::{File, Metadata};

/// Gives `file` the attributes of the file that it replaced, as far as the host's user may.
#[cfg(unix)]
pub(super) fn carry_over(replaced: &Metadata, file: &File) {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _, fchown};

    // Set-user-ID and the like must not pass to content that a guest wrote.
    _ = file.set_permissions(Permissions::from_mode(replaced.mode() & 0o777));
    // These are two calls because a user who may not give a file away may still set its group.
    _ = fchown(file, None, Some(replaced.gid()));
    _ = fchown(file, Some(replaced.uid()), None);
}

#[cfg(not(unix))]
pub(super) fn carry_over(replaced: &Metadata, file: &File) {
    _ = file.set_permissions(replaced.permissions());
}
