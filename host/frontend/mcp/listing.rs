//! Each principal's list of tools, and when it changes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::Tool;
use tokio::sync::{Mutex, OnceCell, watch};

use super::server::Endpoint;
use crate::api::Host;
use crate::catalog::Snapshot;
use crate::model::{Format, Principal};

/// Many clients list only once, and some give a server ten seconds to start.
const LOADING_WAIT: Duration = Duration::from_secs(8);

type Listing = Arc<[Tool]>;

/// Makes a principal's list once for each change, however many of its clients ask.
#[derive(Default)]
pub(super) struct Listings {
    waited: OnceCell<()>,
    made: Mutex<Made>,
}

#[derive(Default)]
struct Made {
    from: Weak<Snapshot>,
    lists: Vec<(Principal, Listing)>,
}

impl Listings {
    /// Gives the plugins that are loading at the first listing a bounded time to finish.
    pub(super) async fn wait_once_for_loading(&self, host: &Host) {
        self.waited
            .get_or_init(|| async { _ = tokio::time::timeout(LOADING_WAIT, host.loaded()).await })
            .await;
    }

    pub(super) async fn of(&self, host: &Host, principal: Principal) -> Result<Listing, ErrorData> {
        let mut made = self.made.lock().await;
        let current = Arc::downgrade(&host.snapshot());
        if !made.from.ptr_eq(&current) {
            *made = Made {
                from: current,
                lists: Vec::new(),
            };
        }
        if let Some((_, list)) = made.lists.iter().find(|(known, _)| *known == principal) {
            return Ok(list.clone());
        }

        // Thousands of tools take long enough to hold up the calls that share this thread.
        let (host, reader) = (host.clone(), principal.clone());
        let list = tokio::task::spawn_blocking(move || {
            serde_json::from_value(host.describe(&reader, Format::Mcp))
        });
        let list: Listing = list.await.map_err(unlistable)?.map_err(unlistable)?;
        made.lists.push((principal, list.clone()));
        Ok(list)
    }
}

fn unlistable(error: impl std::error::Error) -> ErrorData {
    ErrorData::internal_error(format!("the tools could not be listed: {error}"), None)
}

/// Follows one principal's list. Changes that it cannot see, such as to others' tools, pass in silence.
pub(super) struct ListWatch {
    endpoint: Arc<Endpoint>,
    principal: Principal,
    changes: watch::Receiver<()>,
    seen: Option<Listing>,
}

impl ListWatch {
    pub(super) async fn start(endpoint: Arc<Endpoint>, principal: Principal) -> Self {
        let mut watch = Self {
            changes: endpoint.host.changes(),
            endpoint,
            principal,
            seen: None,
        };
        watch.seen = watch.current().await;
        watch
    }

    /// Waits for the list to change. False means that the endpoint is closing.
    pub(super) async fn changed(&mut self) -> bool {
        while let Some(Ok(())) = self
            .endpoint
            .closing
            .run_until_cancelled(self.changes.changed())
            .await
        {
            let current = self.current().await;
            if std::mem::replace(&mut self.seen, current) != self.seen {
                return true;
            }
        }
        false
    }

    async fn current(&self) -> Option<Listing> {
        let principal = self.endpoint.refresh(&self.principal).ok()?;
        self.endpoint
            .listings
            .of(&self.endpoint.host, principal)
            .await
            .ok()
    }
}
