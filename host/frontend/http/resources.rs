//! The routes that read and change the host.
//!
//! Each translates one method of [`Access`](crate::Access), which decides what the caller may do.

use axum::Json;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{ApiError, ApiErrorCode};
use super::openapi::Operation;
use super::route::{ApiRequest, ApiResponse};
use crate::base::name::Name;
use crate::model::{Approval, Config, Format, Permission, ToolFilter, ToolInfo};

pub(super) type JsonResult<T> = Result<Json<T>, ApiError>;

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

pub(super) async fn list_tools(request: ApiRequest<Query<ToolQuery>>) -> JsonResult<Vec<ToolInfo>> {
    let Query(ToolQuery { tag, q, limit }) = request.query;
    let limit = limit.unwrap_or(usize::MAX);
    let mut filter = ToolFilter::all();
    if let Some(tag) = tag {
        filter = filter.tag(tag);
    }
    let find = move || match q {
        Some(words) => request.access.search(&words, limit, &filter),
        None => request.access.list(&filter),
    };
    request.server.wait_for_first_load().await;
    let mut tools = request.server.blocking(find).await?;
    tools.truncate(limit);
    Ok(Json(tools))
}

pub(super) async fn get_tool(request: ApiRequest) -> JsonResult<ToolInfo> {
    request.server.wait_for_first_load().await;
    let read = move || request.access.tool(&request.path_parameter);
    let tool = request.server.blocking(read).await;
    tool.map(Json).map_err(ApiError::about_tool)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DefinitionQuery {
    /// `markdown`, `openai`, `openai-responses`, `anthropic`, `gemini` or `mcp`, which is the default.
    format: Option<String>,
}

/// Tool definitions for a model: Markdown as a string, or any other format as an array.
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

impl ApiResponse for Definitions {
    fn document(operation: &mut Operation<'_>) {
        let description = "The tools that are ready.";
        let array = json_schema!({ "type": "array" });
        operation.json_response("200", description, array);
        operation.response("200", description, &["text/markdown"]);
    }
}

pub(super) async fn get_definitions(
    request: ApiRequest<Query<DefinitionQuery>>,
) -> Result<Definitions, ApiError> {
    let format = request.query.format.as_deref().unwrap_or("mcp");
    let format: Format = format
        .parse()
        .map_err(|error| ApiErrorCode::BadRequest.because(error))?;
    request.server.wait_for_first_load().await;
    let describe = move || request.access.describe(format);
    Ok(Definitions(request.server.blocking(describe).await))
}

/// The principal that a request is from.
#[derive(Serialize, JsonSchema)]
pub(super) struct Caller {
    name: String,
    /// Who that is, as the provider that signed them in says.
    #[serde(skip_serializing_if = "Option::is_none")]
    person: Option<String>,
    permissions: Vec<Permission>,
}

pub(super) async fn get_caller(request: ApiRequest) -> JsonResult<Caller> {
    Ok(Json(Caller {
        name: request.access.principal().name().to_owned(),
        person: request.access.principal().person().map(str::to_owned),
        permissions: request.access.permissions(),
    }))
}

/// Marks to compare with the last ones seen. Their form means nothing.
#[derive(Serialize, JsonSchema)]
pub(super) struct Revision {
    /// Changes with the tools, the settings and the problems.
    catalogue: String,
    /// Changes with the log and the figures, in any process on this state. It needs `tool:audit` to move.
    activity: String,
}

pub(super) async fn get_revision(request: ApiRequest) -> JsonResult<Revision> {
    let read = move || request.access.revision();
    let revision = request.server.blocking(read).await?;
    Ok(Json(Revision {
        catalogue: format!("{:x}-{:x}", request.server.run_id, revision.reloads),
        activity: format!("{:x}", revision.log_position),
    }))
}

/// The tools that were switched.
#[derive(Serialize, JsonSchema)]
pub(super) struct Switched {
    #[schemars(with = "Vec<Name>")]
    tools: Vec<String>,
    enabled: bool,
}

pub(super) async fn enable_tool(request: ApiRequest) -> JsonResult<Switched> {
    request.server.wait_for_first_load().await;
    let enable = move || request.access.enable(&request.path_parameter);
    let tools = request.server.blocking_change(enable).await;
    Ok(Json(Switched {
        tools: tools.map_err(ApiError::about_tool)?,
        enabled: true,
    }))
}

pub(super) async fn disable_tool(request: ApiRequest) -> JsonResult<Switched> {
    request.server.wait_for_first_load().await;
    let disable = move || request.access.disable(&request.path_parameter);
    let tools = request.server.blocking_change(disable).await;
    Ok(Json(Switched {
        tools: tools.map_err(ApiError::about_tool)?,
        enabled: false,
    }))
}

pub(super) async fn get_config(request: ApiRequest) -> JsonResult<Config> {
    Ok(Json(request.access.config(&request.path_parameter)?))
}

pub(super) async fn put_config(request: ApiRequest<(), Json<Config>>) -> JsonResult<Config> {
    let Json(config) = request.body;
    let plugin = request.path_parameter;
    let replace = move || {
        request.access.replace_config(&plugin, config)?;
        request.access.config(&plugin)
    };
    Ok(Json(request.server.blocking_change(replace).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ConfigChange {
    /// The keys to set. Null drops a key's run-time value.
    values: Config,
    /// What some keys were when they were read, with null for an absent one. If one has changed, nothing is set.
    #[serde(default)]
    expected: Config,
}

pub(super) async fn change_config(
    request: ApiRequest<(), Json<ConfigChange>>,
) -> JsonResult<Config> {
    let Json(ConfigChange { values, expected }) = request.body;
    let plugin = request.path_parameter;
    let change = move || {
        request.access.configure_if(&plugin, values, &expected)?;
        request.access.config(&plugin)
    };
    Ok(Json(request.server.blocking_change(change).await?))
}

pub(super) async fn list_approvals(request: ApiRequest) -> JsonResult<Vec<Approval>> {
    let read = move || request.access.approvals();
    Ok(Json(request.server.blocking(read).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Decision {
    /// Whether one identical retry of the call may run.
    approve: bool,
}

pub(super) async fn decide_approval(
    request: ApiRequest<(), Json<Decision>>,
) -> JsonResult<Approval> {
    let Json(Decision { approve }) = request.body;
    let id = request.path_parameter;
    let decide = move || {
        if approve {
            request.access.approve(&id)
        } else {
            request.access.deny(&id)
        }
    };
    Ok(Json(request.server.blocking_change(decide).await?))
}

/// All is well.
#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    ok: bool,
}

pub(super) async fn get_health(_: ApiRequest) -> JsonResult<Health> {
    Ok(Json(Health { ok: true }))
}

pub(super) async fn get_readiness(request: ApiRequest) -> JsonResult<Health> {
    if request.server.shutdown.is_cancelled() {
        return Err(ApiErrorCode::NotReady.because("the server is shutting down"));
    }
    if !request.server.has_loaded() {
        return Err(ApiErrorCode::NotReady.because("plugins are still loading"));
    }
    if request.server.host.has_lost_state() {
        return Err(ApiErrorCode::NotReady.because("the state's database cannot be reached"));
    }
    Ok(Json(Health { ok: true }))
}
