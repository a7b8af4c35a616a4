//! The routes that read and steer the host. Each translates one of its methods.

use axum::Json;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::{Code, Failure};
use super::openapi::Operation;
use super::route::{Asked, Reply};
use crate::api::Target;
use crate::base::error::Problem;
use crate::base::name::Name;
use crate::model::{
    Approval, Config, Format, LogEntry, LogFilter, Permission, PluginInfo, Stats, ToolFilter,
    ToolInfo,
};

const DEFAULT_LOG_ENTRIES: usize = 100;
const MAX_LOG_ENTRIES: usize = 1000;

type Answer<T> = Result<Json<T>, Failure>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolQuery {
    /// Only tools with this tag.
    tag: Option<String>,
    /// Only tools that match these words, best first.
    q: Option<String>,
    /// At most this many.
    limit: Option<usize>,
}

pub(super) async fn list_tools(asked: Asked<Query<ToolQuery>>) -> Answer<Vec<ToolInfo>> {
    let Query(ToolQuery { tag, q, limit }) = asked.query;
    let filter = tag
        .into_iter()
        .fold(ToolFilter::all().principal(asked.caller), ToolFilter::tag);
    let limit = limit.unwrap_or(usize::MAX);
    asked.server.before_listing().await;
    let found = asked.server.blocking(move |host| match q {
        Some(words) => host.search(&words, limit, &filter),
        None => host.list(&filter),
    });
    let mut tools = found.await?;
    tools.truncate(limit);
    Ok(Json(tools))
}

pub(super) async fn get_tool(
    Asked {
        server,
        caller,
        subject,
        ..
    }: Asked,
) -> Answer<ToolInfo> {
    server.before_listing().await;
    server
        .blocking(move |host| host.tool_as(&caller, &subject))
        .await
        .map(Json)
        .map_err(Failure::about_tool)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DefinitionQuery {
    /// `markdown`, `openai`, `openai-responses`, `anthropic`, `gemini` or `mcp`, which is the default.
    format: Option<String>,
}

/// Markdown, or an array.
pub(super) struct Definitions(Value);

impl IntoResponse for Definitions {
    fn into_response(self) -> Response {
        match self.0 {
            Value::String(markdown) => {
                ([(CONTENT_TYPE, "text/markdown; charset=utf-8")], markdown).into_response()
            }
            array => Json(array).into_response(),
        }
    }
}

impl Reply for Definitions {
    fn document(operation: &mut Operation<'_>) {
        let (description, array) = (
            "The tools that are ready.",
            json_schema!({ "type": "array" }),
        );
        operation.json_response("200", description, array);
        operation.response("200", description, &["text/markdown"]);
    }
}

pub(super) async fn get_definitions(
    asked: Asked<Query<DefinitionQuery>>,
) -> Result<Definitions, Failure> {
    let format = asked.query.format.as_deref().unwrap_or("mcp");
    let format: Format = format
        .parse()
        .map_err(|error| Code::BadRequest.because(error))?;
    asked.server.before_listing().await;
    Ok(Definitions(
        asked
            .server
            .blocking(move |host| host.describe(&asked.caller, format))
            .await,
    ))
}

/// The principal that a request is from.
#[derive(Serialize, JsonSchema)]
pub(super) struct Caller {
    name: String,
    permissions: Vec<Permission>,
}

pub(super) async fn get_caller(Asked { caller, .. }: Asked) -> Answer<Caller> {
    use Permission::{Approve, Audit, Configure, Disable, Enable, Execute};
    let all = [Execute, Enable, Disable, Configure, Approve, Audit];
    let permissions = all
        .into_iter()
        .filter(|permission| caller.has(*permission))
        .collect();
    Ok(Json(Caller {
        name: caller.name().to_owned(),
        permissions,
    }))
}

/// Marks to compare with the last ones seen. Their form means nothing.
#[derive(Serialize, JsonSchema)]
pub(super) struct Revision {
    /// Changes with the tools, the settings and the problems.
    catalogue: String,
    /// Changes with the log and the figures, in any process on this state.
    activity: String,
}

pub(super) async fn get_revision(Asked { server, .. }: Asked) -> Answer<Revision> {
    let last = LogFilter {
        limit: 1,
        ..LogFilter::default()
    };
    let (reloads, log) = server
        .blocking(move |host| (host.metrics().reloads, host.log(&last)))
        .await;
    let position = log?.last().map_or(0, |entry| entry.position);
    Ok(Json(Revision {
        catalogue: format!("{:x}-{reloads:x}", server.run_id),
        activity: format!("{position:x}"),
    }))
}

/// The tools that were switched.
#[derive(Serialize, JsonSchema)]
pub(super) struct Switched {
    tools: Vec<Name>,
    enabled: bool,
}

pub(super) async fn enable_tool(asked: Asked) -> Answer<Switched> {
    switch(asked, true).await
}

pub(super) async fn disable_tool(asked: Asked) -> Answer<Switched> {
    switch(asked, false).await
}

async fn switch(
    Asked {
        server,
        caller,
        subject,
        ..
    }: Asked,
    enabled: bool,
) -> Answer<Switched> {
    server.before_listing().await;
    let tools = server
        .blocking(move |host| host.switch(&caller, Target::Named(&subject), enabled))
        .await;
    Ok(Json(Switched {
        tools: tools.map_err(Failure::about_tool)?,
        enabled,
    }))
}

pub(super) async fn get_config(asked: Asked) -> Answer<Config> {
    Ok(Json(asked.server.host.plugin(&asked.subject)?.config))
}

pub(super) async fn put_config(asked: Asked<(), Json<Config>>) -> Answer<Config> {
    let Asked {
        server,
        caller,
        subject,
        body: Json(config),
        ..
    } = asked;
    let configured = server.blocking(move |host| {
        host.configure_as(&caller, &subject, config, true)?;
        host.plugin(&subject)
    });
    Ok(Json(configured.await?.config))
}

pub(super) async fn get_plugin(asked: Asked) -> Answer<PluginInfo> {
    let mut plugin = asked.server.host.plugin(&asked.subject)?;
    // Config may be private, and has a permission of its own.
    if !asked.caller.has(Permission::Configure) {
        plugin.config.clear();
    }
    Ok(Json(plugin))
}

pub(super) async fn list_approvals(asked: Asked) -> Answer<Vec<Approval>> {
    Ok(Json(asked.server.blocking(|host| host.approvals()).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    /// Whether one identical retry of the call may run.
    approve: bool,
}

pub(super) async fn decide_approval(asked: Asked<(), Json<Decision>>) -> Answer<Approval> {
    let Asked {
        server,
        caller,
        subject,
        body,
        ..
    } = asked;
    Ok(Json(
        server
            .blocking(move |host| host.decide(&caller, &subject, body.approve))
            .await?,
    ))
}

pub(super) async fn get_stats(asked: Asked) -> Answer<Stats> {
    asked.server.before_listing().await;
    Ok(Json(asked.server.blocking(|host| host.stats()).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LogQuery {
    /// Only this tool's entries.
    tool: Option<String>,
    /// Only this principal's entries.
    principal: Option<String>,
    /// `ok`, an error code, or `error` for any of those.
    outcome: Option<String>,
    /// Only entries from this RFC 3339 time on.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Only entries up to this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
    /// The first entries after this `position`, in place of the last of all.
    after: Option<u64>,
    /// How many entries; 100 if left out.
    #[schemars(range(max = MAX_LOG_ENTRIES))]
    limit: Option<usize>,
}

pub(super) async fn read_log(asked: Asked<Query<LogQuery>>) -> Answer<Vec<LogEntry>> {
    let Query(LogQuery {
        tool,
        principal,
        outcome,
        since,
        until,
        after,
        limit,
    }) = asked.query;
    let limit = limit.unwrap_or(DEFAULT_LOG_ENTRIES);
    if limit > MAX_LOG_ENTRIES {
        return Err(Code::BadRequest.because(format_args!(
            "`limit` is at most {MAX_LOG_ENTRIES}: go on with `after`"
        )));
    }
    let filter = LogFilter {
        tool,
        principal,
        outcome,
        since,
        until,
        after,
        limit,
    };
    Ok(Json(
        asked.server.blocking(move |host| host.log(&filter)).await?,
    ))
}

pub(super) async fn list_problems(asked: Asked) -> Answer<Vec<Problem>> {
    asked.server.before_listing().await;
    Ok(Json(asked.server.host.problems()))
}

/// All is well.
#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    ok: bool,
}

pub(super) async fn get_health(_: Asked) -> Answer<Health> {
    Ok(Json(Health { ok: true }))
}

pub(super) async fn get_readiness(Asked { server, .. }: Asked) -> Answer<Health> {
    if server.shutdown.is_cancelled() {
        return Err(Code::NotReady.because("the server is shutting down"));
    }
    if !server.has_loaded() {
        return Err(Code::NotReady.because("plugins are still loading"));
    }
    Ok(Json(Health { ok: true }))
}
