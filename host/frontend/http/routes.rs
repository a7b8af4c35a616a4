//! The route table, from which both the router and the OpenAPI document are made.

use std::sync::Arc;

use axum::Router;
use http::{Method, Uri};

use super::error::{ApiError, ApiErrorCode};
use super::route::{Requirement, Route};
use super::server::Server;
use super::{audit, calls, console, mcp, metrics, oauth, openapi, resources, sign_in};
use crate::base::text::excerpt;
use crate::model::Permission;

/// A row is `METHOD path, requirement, handler, summary`. The handler's name is the operation's id.
macro_rules! table {
    ($($method:ident $path:literal, $requirement:expr, $module:ident::$handler:ident, $summary:literal;)*) => {
        vec![$(Route::new(Method::$method, $path, $requirement, stringify!($handler), $module::$handler, $summary),)*]
    };
}

/// Every route of the server.
pub(super) fn table() -> Vec<Route> {
    use Requirement::{Authenticated, Public};
    let enable = Requirement::Permission(Permission::Enable);
    let disable = Requirement::Permission(Permission::Disable);
    let configure = Requirement::Permission(Permission::Configure);
    let approve = Requirement::Permission(Permission::Approve);
    let auditor = Requirement::Permission(Permission::Audit);
    table! {
        POST "/mcp", Authenticated, mcp::send_mcp_message, "Send an MCP message over Streamable HTTP";
        GET "/mcp", Authenticated, mcp::open_mcp_stream, "Hear an MCP session's notices";
        DELETE "/mcp", Authenticated, mcp::end_mcp_session, "End an MCP session";

        POST "/v1/calls", Authenticated, calls::call, "Make one call, or an array of them";
        DELETE "/v1/calls/{id}", Authenticated, calls::cancel_call, "Cancel a call of one's own";
        GET "/v1/tools", Authenticated, resources::list_tools, "List or search the tools that one may call";
        GET "/v1/tools/{name}", Authenticated, resources::get_tool, "Show one tool";
        GET "/v1/definitions", Authenticated, resources::get_definitions, "Describe the tools for a model";
        GET "/v1/me", Authenticated, resources::get_caller, "Show who the token belongs to";
        GET "/v1/revision", Authenticated, resources::get_revision, "Tell cheaply whether anything has changed";

        POST "/v1/tools/{name}/enable", enable, resources::enable_tool, "Switch on a tool, or else a plugin";
        POST "/v1/tools/{name}/disable", disable, resources::disable_tool, "Switch off a tool, or else a plugin";
        GET "/v1/plugins/{name}/config", configure, resources::get_config, "Show the config in force";
        PUT "/v1/plugins/{name}/config", configure, resources::put_config, "Replace the run-time config";
        PATCH "/v1/plugins/{name}/config", configure, resources::change_config, "Change some keys of the config";
        GET "/v1/approvals", approve, resources::list_approvals, "List the calls that wait for a yes";
        POST "/v1/approvals/{id}", approve, resources::decide_approval, "Approve or deny a waiting call";

        GET "/v1/plugins", auditor, audit::list_plugins, "List the plugins, with their kinds and sources";
        GET "/v1/plugins/{name}", auditor, audit::get_plugin, "Show what a plugin asks for, was granted and was denied";
        GET "/v1/stats", auditor, audit::get_stats, "Show the figures of every process on this state";
        GET "/v1/activity", auditor, audit::get_activity, "Show calls, errors and latency over time, and what is failing";
        GET "/v1/calls", auditor, audit::read_log, "Read the call log, oldest first";
        GET "/v1/problems", auditor, audit::list_problems, "List what is wrong with the files";
        GET "/metrics", auditor, metrics::get_metrics, "Show this process's figures, for Prometheus";

        GET "/healthz", Public, resources::get_health, "Answer, while the process lives";
        GET "/readyz", Public, resources::get_readiness, "Answer 503 until the first plugins have loaded, and while the state is away";
        GET "/.well-known/oauth-protected-resource", Public, oauth::get_resource_metadata, "Say where to sign in";
        GET "/.well-known/oauth-protected-resource/mcp", Public, oauth::get_mcp_resource_metadata, "Say where to sign in for MCP";
        GET "/v1/sign-in", Public, sign_in::get_sign_in_ways, "Say how one can sign in";
        GET "/v1/sign-in/page", Public, sign_in::get_sign_in_page, "Give the address of the provider's sign-in page";
        POST "/v1/sign-in/token", Public, sign_in::redeem_code, "Exchange the provider's code for an access token";
        GET "/openapi.json", Public, openapi::get_openapi, "Give this document";
        GET "/", Public, console::get_console, "Give the console's page";
        GET "/console/{file}", Public, console::get_console_file, "Give one of the console's files";
    }
}

pub(super) fn router(server: &Arc<Server>) -> Router {
    let mut router = Router::new();
    for route in table() {
        // People often give their MCP client the address with a slash at its end.
        if route.path == "/mcp" {
            router = router.route("/mcp/", route.service.clone());
        }
        router = router.route(route.path, route.service);
    }
    router
        .fallback(no_such_route)
        .method_not_allowed_fallback(no_such_method)
        .with_state(server.clone())
}

async fn no_such_route(uri: Uri) -> ApiError {
    ApiErrorCode::NotFound.because(format_args!(
        "there is no route `{}`: /openapi.json lists them",
        excerpt(uri.path())
    ))
}

async fn no_such_method(method: Method) -> ApiError {
    let method = excerpt(method.as_str());
    ApiErrorCode::MethodNotAllowed.because(format_args!(
        "this route does not take {method}: see the `Allow` header"
    ))
}
