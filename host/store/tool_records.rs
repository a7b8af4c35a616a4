//! What every store must agree on about the recorded tools of MCP servers.

use crate::base::digest::Digest;
use crate::base::name::Name;

/// How many records are kept under one plugin's name. The earlier ones serve a rollback, and other processes
/// that share the store but not the manifests.
pub(super) const RECORDS_PER_PLUGIN: usize = 32;

/// Says whose record it is.
#[derive(Clone, Debug)]
pub(crate) struct RecordKey {
    pub(crate) plugin: Name,
    /// Stands for the plugin's name with all that says which server it is.
    pub(crate) server: Digest,
}
