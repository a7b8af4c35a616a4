//! Telling from a file's metadata that it has not changed.

use std::fmt;
use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// How long a file system's clock may stand still. Those that keep only whole seconds can take two.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_millis(2100);

/// The metadata that a write to a file changes. Times are since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    len: u64,
    modified: Duration,
    /// When the inode last changed. Unlike `modified`, no program can set this back.
    changed: Duration,
    device: u64,
    inode: u64,
}

impl Stamp {
    #[cfg(unix)]
    pub(crate) fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt as _;
        Self {
            len: metadata.len(),
            modified: modified(metadata),
            changed: Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }

    #[cfg(not(unix))]
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = modified(metadata);
        Self {
            len: metadata.len(),
            modified,
            changed: modified,
            device: 0,
            inode: 0,
        }
    }

    /// Bytes that are equal only for equal stamps.
    pub(crate) fn to_bytes(self) -> [u8; 40] {
        let nanos = |time: Duration| time.as_nanos() as u64;
        let fields = [
            self.len,
            nanos(self.modified),
            nanos(self.changed),
            self.device,
            self.inode,
        ];
        let mut bytes = [0; 40];
        bytes.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes
    }

    /// Whether the file system's clock has moved on, so that another write could not get the same stamp.
    pub(crate) fn is_settled(&self) -> bool {
        self.was_settled_at(SystemTime::now())
    }

    /// Whether this was already the stamp at `time`, and settled.
    pub(crate) fn was_settled_at(&self, time: SystemTime) -> bool {
        let tick = if self.changed.subsec_nanos() == 0 {
            COARSE_TICK
        } else {
            FINE_TICK
        };
        time.duration_since(UNIX_EPOCH).unwrap_or_default() > self.changed + tick
    }
}

fn modified(metadata: &Metadata) -> Duration {
    let time = metadata.modified().unwrap_or(UNIX_EPOCH);
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The store remembers digests under this text.
impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            len,
            modified,
            changed,
            device,
            inode,
        } = self;
        write!(
            f,
            "{device:x}.{inode:x}.{len:x}.{:x}.{:x}",
            modified.as_nanos(),
            changed.as_nanos()
        )
    }
}
