//! The MCP methods that a client may call, whatever the transport.
//!
//! A transport has one [`Endpoint`], and makes a [`Server`] for each session or stateless request.

#![expect(
    deprecated,
    reason = "the stateless era deprecates logging, which clients of both eras still use"
)]

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    Implementation, InitializeRequestParams, InitializeResult, ListToolsResult, LoggingLevel,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities,
    ServerConfig, SetLevelRequestParams, SubscriptionFilter, Tool,
};
use rmcp::service::SubscriptionContext;
use rmcp::{ErrorData, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::approval::RequestStateSigner;
use super::listing::{ToolListCache, ToolListWatcher};
use super::{Context, call, is_in_session};
use crate::api::{Access, Host};
use crate::model::{Lifetime, Principal};

/// What all the clients of one transport share.
pub(super) struct Endpoint {
    /// For what is the same to every principal, such as news of a change. Tools are reached through [`Access`].
    pub(super) host: Host,
    pub(super) tool_lists: ToolListCache,
    pub(super) signer: RequestStateSigner,
    /// Cancelled when no more messages will come. Calls may finish, but nothing waits for a client any longer.
    pub(super) closing: CancellationToken,
}

impl Endpoint {
    pub(super) fn new(host: Host, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            signer: RequestStateSigner::new(host.installation_id()),
            host,
            tool_lists: ToolListCache::default(),
            closing,
        })
    }
}

/// Serves one principal, for one session or one stateless request.
pub(super) struct Server {
    endpoint: Arc<Endpoint>,
    /// The client's rights as they were on connecting. Each request refreshes them.
    access: Access,
    /// Ends with this server, and takes the instances that were kept for an anonymous client with it.
    session: Lifetime,
    /// The lowest level of log that the session's client wants.
    log_level: Mutex<LoggingLevel>,
    /// The task that tells the session's client when its list of tools changes.
    list_notifier: Mutex<Option<AbortOnDropHandle<()>>>,
    /// rmcp acknowledges a subscription before it calls `listen`. This catches the changes in between.
    changes_since_subscribing: Mutex<Option<watch::Receiver<()>>>,
}

impl Server {
    pub(super) fn new(endpoint: Arc<Endpoint>, principal: Principal) -> Self {
        Self {
            access: endpoint.host.access(principal),
            endpoint,
            session: Lifetime::default(),
            log_level: Mutex::new(LoggingLevel::Info),
            list_notifier: Mutex::default(),
            changes_since_subscribing: Mutex::default(),
        }
    }

    /// The client's rights as they stand. It has none if the operator has removed its principal.
    fn current_access(&self) -> Result<Access, ErrorData> {
        self.access.refresh().map_err(|error| {
            ErrorData::invalid_request(format!("PERMISSION_DENIED: {error}"), None)
        })
    }

    async fn watch_tool_list(&self) -> ToolListWatcher {
        ToolListWatcher::start(self.endpoint.clone(), self.access.clone()).await
    }

    /// Tells a stateless client of each change to its list, until the client leaves or the endpoint closes.
    async fn notify_subscriber(&self, subscription: &SubscriptionContext) {
        let early_changes = self.changes_since_subscribing.lock().take();
        if subscription.accepted().tools_list_changed != Some(true) {
            self.endpoint.closing.cancelled().await;
            return;
        }
        let client = subscription.sink();
        let mut watcher = self.watch_tool_list().await;
        if early_changes.is_some_and(|changes| changes.has_changed().unwrap_or(false)) {
            _ = client.notify_tool_list_changed().await;
        }
        while watcher.changed().await {
            if client.notify_tool_list_changed().await.is_err() {
                break;
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.session.end();
    }
}

impl ServerHandler for Server {
    /// Toolbay has no prompts or resources, but some clients list them regardless and give up on an
    /// error. rmcp answers with empty lists once they are declared.
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_logging()
            .enable_prompts()
            .enable_resources()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        let implementation = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ServerConfig::new(capabilities).with_server_info(implementation)
    }

    /// Opens a session, whose client hears of changes to its list without subscribing.
    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Result<InitializeResult, ErrorData> {
        let result = self.negotiate_initialize(&request)?;
        let client = context.peer;
        let mut watcher = self.watch_tool_list().await;
        let notifier = tokio::spawn(async move {
            while watcher.changed().await {
                if client.notify_tool_list_changed().await.is_err() {
                    break;
                }
            }
        });
        *self.list_notifier.lock() = Some(AbortOnDropHandle::new(notifier));
        Ok(result)
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        self.changes_since_subscribing
            .lock()
            .get_or_insert_with(|| self.endpoint.host.changes());
        // rmcp narrows the filter to what the server's capabilities offer.
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let cancellation = &subscription.request_context().ct;
        let notifying = self.notify_subscriber(&subscription);
        cancellation.run_until_cancelled(notifying).await;
        Ok(())
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        *self.log_level.lock() = request.level;
        Ok(())
    }

    async fn get_prompt(
        &self,
        _: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        Err(ErrorData::invalid_params(
            "this server has no prompts, only tools",
            None,
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let details = json!({ "uri": request.uri });
        Err(ErrorData::resource_not_found(
            "this server has no resources, only tools",
            Some(details),
        ))
    }

    /// Gives all tools on one page, since several clients never ask for a second.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let host = &self.endpoint.host;
        let tool_lists = &self.endpoint.tool_lists;
        tool_lists.wait_once_for_loading(host).await;
        let tools = tool_lists.get(host, self.current_access()?).await?;
        Ok(ListToolsResult::with_all_items(tools.to_vec()))
    }

    /// rmcp asks for a tool only to check `Mcp-Param-*` headers against its input schema.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let access = self.current_access().ok()?;
        let Value::Object(input_schema) = access.input_schema(name)? else {
            return None;
        };
        Some(Tool::new(name.to_owned(), "", input_schema))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let access = self.current_access()?;
        let log_level = if is_in_session(&context) {
            Some(*self.log_level.lock())
        } else {
            context.meta.log_level()
        };
        let session = is_in_session(&context).then(|| self.session.clone());
        call::run(
            &self.endpoint,
            &access,
            request,
            context,
            session,
            log_level,
        )
        .await
    }
}
