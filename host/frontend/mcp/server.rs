//! The methods that a client may ask for, whatever the transport.

#![expect(
    deprecated,
    reason = "the newer era deprecates logging, which clients of both still use"
)]

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, InitializeRequestParams,
    InitializeResult, ListToolsResult, LoggingLevel, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, SetLevelRequestParams, SubscriptionFilter, Tool,
};
use rmcp::service::SubscriptionContext;
use rmcp::{ErrorData, ServerHandler};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::approval::Signer;
use super::listing::{ListWatch, Listings};
use super::{Context, call, is_in_session};
use crate::api::Host;
use crate::base::error::Error;
use crate::model::Principal;

/// What all the clients of one transport share.
pub(super) struct Endpoint {
    pub(super) host: Host,
    pub(super) listings: Listings,
    pub(super) signer: Signer,
    /// Cancelled when no more messages will come. Calls may finish; whatever waits for the client ends.
    pub(super) closing: CancellationToken,
}

impl Endpoint {
    pub(super) fn new(host: Host, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            host,
            listings: Listings::default(),
            signer: Signer::new(),
            closing,
        })
    }

    /// `principal` with the rights that the operator file gives it now.
    pub(super) fn refresh(&self, principal: &Principal) -> Result<Principal, Error> {
        if principal.is_operator() || principal.name() == Principal::ANONYMOUS {
            return Ok(principal.clone());
        }
        self.host.principal(principal.name())
    }
}

/// Serves one principal, for one session or one request that stands alone.
pub(super) struct Server {
    endpoint: Arc<Endpoint>,
    principal: Principal,
    log_level: Mutex<LoggingLevel>,
    notices: Mutex<Option<AbortOnDropHandle<()>>>,
    /// The changes since a subscription was accepted, which rmcp tells the client before it calls `listen`.
    since_accepted: Mutex<Option<watch::Receiver<()>>>,
}

impl Server {
    pub(super) fn new(endpoint: Arc<Endpoint>, principal: Principal) -> Self {
        Self {
            endpoint,
            principal,
            log_level: Mutex::new(LoggingLevel::Info),
            notices: Mutex::default(),
            since_accepted: Mutex::default(),
        }
    }

    fn principal(&self) -> Result<Principal, ErrorData> {
        // The host's own message would suggest the names of other principals.
        self.endpoint.refresh(&self.principal).map_err(|_| {
            let name = self.principal.name();
            let message = format!(
                "PERMISSION_DENIED: `{name}` is no longer a principal in the operator file"
            );
            ErrorData::invalid_request(message, None)
        })
    }

    async fn watch_list(&self) -> ListWatch {
        ListWatch::start(self.endpoint.clone(), self.principal.clone()).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_tools();
        ServerConfig::new(capabilities.enable_tool_list_changed().build()).with_server_info(
            Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")),
        )
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&request)?;
        let (mut list, peer) = (self.watch_list().await, context.peer);
        let notices = tokio::spawn(async move {
            while list.changed().await && peer.notify_tool_list_changed().await.is_ok() {}
        });
        *self.notices.lock() = Some(AbortOnDropHandle::new(notices));
        Ok(result)
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        self.since_accepted
            .lock()
            .get_or_insert_with(|| self.endpoint.host.changes());
        // rmcp narrows it to the capabilities.
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let since_accepted = self.since_accepted.lock().take();
        let notices = async {
            if subscription.accepted().tools_list_changed != Some(true) {
                return self.endpoint.closing.cancelled().await;
            }
            let mut list = self.watch_list().await;
            let notify = async || subscription.sink().notify_tool_list_changed().await.is_ok();
            if since_accepted.is_some_and(|changes| changes.has_changed().unwrap_or(false)) {
                notify().await;
            }
            while list.changed().await && notify().await {}
        };
        subscription
            .request_context()
            .ct
            .run_until_cancelled(notices)
            .await;
        Ok(())
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.log_level.lock() = request.level;
        Ok(())
    }

    /// One page, since several clients never ask for a second.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let Endpoint { host, listings, .. } = &*self.endpoint;
        listings.wait_once_for_loading(host).await;
        Ok(ListToolsResult::with_all_items(
            listings.of(host, self.principal()?).await?.to_vec(),
        ))
    }

    /// rmcp checks `Mcp-Param-*` headers against this schema.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let (principal, snapshot) = (self.principal().ok()?, self.endpoint.host.snapshot());
        let tool = snapshot
            .tool(name)
            .filter(|tool| tool.is_offered_to(&principal))?;
        Some(Tool::new(
            name.to_owned(),
            "",
            tool.definition.input.source.as_object()?.clone(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let log_level = if is_in_session(&context) {
            Some(*self.log_level.lock())
        } else {
            context.meta.log_level()
        };
        call::run(
            &self.endpoint,
            self.principal()?,
            request,
            context,
            log_level,
        )
        .await
    }
}
