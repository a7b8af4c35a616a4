//! The stored data that the catalogue is built from: settings, and the digests of components.

use std::collections::HashMap;

use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::model::Settings;

/// Changes whenever the settings, the owners of names or the record of a server's tools change.
///
/// Revisions have no order, since a store that is deleted and created again starts at another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Revision(pub(super) u64);

/// The settings, with the revision at which they were read.
#[derive(Debug)]
pub(crate) struct StoredSettings {
    pub(crate) revision: Revision,
    pub(crate) settings: Settings,
}

/// What came of an attempt to replace the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replacement {
    Done,
    /// Another writer got in first, so nothing was stored or logged.
    Conflict,
}

/// Refuses settings that could be written but not read back, which would lock everyone out.
pub(super) fn check_storable(settings: &Settings) -> Result<(), Error> {
    let read_back = serde_json::to_string(settings)
        .and_then(|document| serde_json::from_str::<Settings>(&document));
    read_back.map(drop).map_err(|error| {
        ErrorKind::Invalid.because(format_args!("the change cannot be stored: {error}"))
    })
}

/// The digests of components, each under a stamp made from its file's size, times and inode.
pub(crate) type FileDigests = HashMap<String, Digest>;

/// The difference between two sets of [`FileDigests`].
#[derive(Debug)]
pub(crate) struct FileDigestChanges {
    pub(super) removed: Vec<String>,
    pub(super) added: FileDigests,
}

impl FileDigestChanges {
    pub(crate) fn between(old: &FileDigests, new: &FileDigests) -> Self {
        let removed = old.keys().filter(|stamp| !new.contains_key(*stamp));
        let added = new
            .iter()
            .filter(|(stamp, digest)| old.get(*stamp) != Some(digest))
            .map(|(stamp, digest)| (stamp.clone(), *digest));
        Self {
            removed: removed.cloned().collect(),
            added: added.collect(),
        }
    }
}
