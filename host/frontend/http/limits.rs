//! The server's fixed limits. They are a struct so that tests can make them small enough to reach.

use std::time::Duration;

use crate::base::units::{KIB, MIB, Size};

/// How much the server holds for its clients, and how long it waits for them.
#[derive(Clone, Copy, Debug)]
pub(super) struct ServerLimits {
    /// The connections that are open at once. `occupancy` shares them out.
    pub(super) connections: usize,
    /// A request's line and headers.
    pub(super) head: Size,
    /// One request's body, unless twice the ceiling on `arguments` is more.
    pub(super) body: Size,
    /// The calls in one array.
    pub(super) batch: usize,
    /// How long a client may take to send its next head, to send a body, or to read any more of a response.
    pub(super) client_timeout: Duration,
    /// How long after the start a listing waits for plugins to describe themselves.
    pub(super) first_load: Duration,
    /// How long requests in flight may go on after a shutdown.
    pub(super) drain: Duration,
}

impl Default for ServerLimits {
    fn default() -> Self {
        Self {
            // Half of the file descriptors are left for the state, the components and the tools.
            connections: open_file_limit().map_or(1024, |files| (files / 2).min(1024) as usize),
            head: Size(32 * KIB),
            body: Size(8 * MIB),
            batch: 1000,
            client_timeout: Duration::from_secs(30),
            first_load: Duration::from_secs(10),
            drain: Duration::from_secs(30),
        }
    }
}

#[cfg(unix)]
fn open_file_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

#[cfg(not(unix))]
fn open_file_limit() -> Option<u64> {
    None
}
