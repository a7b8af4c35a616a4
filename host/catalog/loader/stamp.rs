//! Telling from a file's metadata that it has not changed.

use std::fmt;
use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    len: u64,
    modified: Duration,
    /// Unlike `modified`, no program can set this back.
    changed: Duration,
    inode: (u64, u64),
}

impl Stamp {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let modified = modified.unwrap_or_default();
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt as _;
            let changed =
                Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (changed, (metadata.dev(), metadata.ino()))
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, (0, 0));
        Self {
            len: metadata.len(),
            modified,
            changed,
            inode,
        }
    }

    /// Whether the file's clock has moved on, so that another write could not get the same stamp.
    pub(super) fn is_settled(&self) -> bool {
        let tick = Duration::from_millis(if self.changed.subsec_nanos() == 0 {
            2100
        } else {
            50
        });
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|now| now > self.changed + tick)
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            len,
            modified,
            changed,
            inode: (device, inode),
        } = self;
        write!(
            f,
            "{device:x}.{inode:x}.{len:x}.{:x}.{:x}",
            modified.as_nanos(),
            changed.as_nanos()
        )
    }
}
