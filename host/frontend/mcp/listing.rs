//! Each principal's list of tools, and noticing when it changes.
//!
//! Every open session compares its list after each change to the host. With thousands of tools a list is
//! costly to build, so the clients of one principal share a cached one.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::Tool;
use tokio::sync::{Mutex, OnceCell, watch};

use super::server::Endpoint;
use crate::api::{Access, CatalogVersion, Host};
use crate::model::{Format, Principal};

/// How long the first listing waits for plugins to load. Some clients give a server ten seconds to start.
const LOADING_TIMEOUT: Duration = Duration::from_secs(8);

/// How many principals' lists are kept. With sign-in, there is no bound on the principals themselves.
const MAX_CACHED_LISTS: usize = 64;

type ToolList = Arc<[Tool]>;

/// Builds a principal's list once for each change to the host, however many of its clients ask.
#[derive(Default)]
pub(super) struct ToolListCache {
    first_wait: OnceCell<()>,
    cached: Mutex<CachedLists>,
}

#[derive(Default)]
struct CachedLists {
    /// The state of the catalogue that `lists` were built from.
    version: CatalogVersion,
    lists: Vec<(Principal, ToolList)>,
}

impl ToolListCache {
    /// Gives plugins that are still loading a bounded time to finish, since many clients list only once.
    ///
    /// Only the first listing waits, so a plugin that never loads does not slow the later ones.
    pub(super) async fn wait_once_for_loading(&self, host: &Host) {
        let wait = || async {
            _ = tokio::time::timeout(LOADING_TIMEOUT, host.loaded()).await;
        };
        self.first_wait.get_or_init(wait).await;
    }

    /// The tools that can be called now through `access`.
    pub(super) async fn get(&self, host: &Host, access: Access) -> Result<ToolList, ErrorData> {
        let mut cached = self.cached.lock().await;
        let version = host.catalog_version();
        if cached.version != version {
            cached.version = version;
            cached.lists.clear();
        }
        let principal = access.principal().clone();
        if let Some((_, list)) = cached.lists.iter().find(|(owner, _)| *owner == principal) {
            return Ok(list.clone());
        }
        let list = build_list(access).await?;
        if cached.lists.len() == MAX_CACHED_LISTS {
            cached.lists.remove(0);
        }
        cached.lists.push((principal, list.clone()));
        Ok(list)
    }
}

/// Works on a blocking thread, since thousands of tools would hold up the calls that share this one.
async fn build_list(access: Access) -> Result<ToolList, ErrorData> {
    let build = move || serde_json::from_value(access.describe(Format::Mcp));
    let built = tokio::task::spawn_blocking(build).await;
    built.map_err(listing_failed)?.map_err(listing_failed)
}

fn listing_failed(error: impl std::error::Error) -> ErrorData {
    ErrorData::internal_error(format!("the tools could not be listed: {error}"), None)
}

/// Watches one principal's list. It ignores changes that the principal cannot see, such as to others' tools.
pub(super) struct ToolListWatcher {
    endpoint: Arc<Endpoint>,
    access: Access,
    changes: watch::Receiver<()>,
    last_seen: Option<ToolList>,
}

impl ToolListWatcher {
    pub(super) async fn start(endpoint: Arc<Endpoint>, access: Access) -> Self {
        let mut watcher = Self {
            changes: endpoint.host.changes(),
            endpoint,
            access,
            last_seen: None,
        };
        watcher.last_seen = watcher.current_list().await;
        watcher
    }

    /// Waits for the list to change. Returns false if the endpoint closes first.
    pub(super) async fn changed(&mut self) -> bool {
        loop {
            let host_change = self.changes.changed();
            let closing = &self.endpoint.closing;
            let Some(Ok(())) = closing.run_until_cancelled(host_change).await else {
                return false;
            };
            let current = self.current_list().await;
            let has_changed = current != self.last_seen;
            // An equal list is stored too, so that all watchers share the cache's copy.
            self.last_seen = current;
            if has_changed {
                return true;
            }
        }
    }

    /// The list as it stands. A principal that the operator has removed has none.
    async fn current_list(&self) -> Option<ToolList> {
        let access = self.access.refresh().ok()?;
        let host = &self.endpoint.host;
        self.endpoint.tool_lists.get(host, access).await.ok()
    }
}
