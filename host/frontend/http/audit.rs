//! The routes for auditors: the log, figures, plugins and problems.

use axum::Json;
use axum::extract::Query;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::ApiErrorCode;
use super::resources::JsonResult;
use super::route::ApiRequest;
use crate::base::error::Problem;
use crate::model::{
    Activity, ActivityQuery, LogEntry, LogFilter, PluginOverview, PluginSummary, Stats,
};

const DEFAULT_LOG_ENTRIES: usize = 100;
const MAX_LOG_ENTRIES: usize = 1000;
const DEFAULT_STEP_SECONDS: u32 = 60;
const DEFAULT_STEPS: u16 = 60;
const MAX_STEPS: u16 = 200;
const MAX_STEP_SECONDS: u32 = 7 * 24 * 60 * 60;

pub(super) async fn list_plugins(request: ApiRequest) -> JsonResult<Vec<PluginSummary>> {
    request.server.wait_for_first_load().await;
    let read = move || request.access.plugin_summaries();
    Ok(Json(request.server.blocking(read).await?))
}

pub(super) async fn get_plugin(request: ApiRequest) -> JsonResult<PluginOverview> {
    let read = move || request.access.plugin_overview(&request.path_parameter);
    Ok(Json(request.server.blocking(read).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StepsQuery {
    /// Only this tool's calls.
    tool: Option<String>,
    /// The length of a step; 60 if left out.
    #[schemars(range(min = 1, max = MAX_STEP_SECONDS))]
    step_seconds: Option<u32>,
    /// How many steps, of which the last is under way; 60 if left out.
    #[schemars(range(min = 1, max = MAX_STEPS))]
    steps: Option<u16>,
}

pub(super) async fn get_activity(request: ApiRequest<Query<StepsQuery>>) -> JsonResult<Activity> {
    let Query(StepsQuery {
        tool,
        step_seconds,
        steps,
    }) = request.query;
    let step_seconds = step_seconds.unwrap_or(DEFAULT_STEP_SECONDS);
    let steps = steps.unwrap_or(DEFAULT_STEPS);
    if !(1..=MAX_STEP_SECONDS).contains(&step_seconds) || !(1..=MAX_STEPS).contains(&steps) {
        return Err(ApiErrorCode::BadRequest.because(format_args!(
            "`stepSeconds` is from 1 to {MAX_STEP_SECONDS}, and `steps` from 1 to {MAX_STEPS}"
        )));
    }
    // Steps begin at multiples of their length, so that they hold still from one request to the next.
    let step_ms = i64::from(step_seconds) * 1000;
    let current_step = Timestamp::now().as_millisecond() / step_ms;
    let query = ActivityQuery {
        tool,
        since_ms: (current_step + 1 - i64::from(steps)) * step_ms,
        step_ms,
        steps,
    };
    let read = move || request.access.activity(&query);
    Ok(Json(request.server.blocking(read).await?))
}

pub(super) async fn get_stats(request: ApiRequest) -> JsonResult<Stats> {
    request.server.wait_for_first_load().await;
    let read = move || request.access.stats();
    Ok(Json(request.server.blocking(read).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LogQuery {
    /// Only this tool's entries.
    tool: Option<String>,
    /// Only this principal's entries.
    principal: Option<String>,
    /// `ok`, an error code, or `error` for any of those but `APPROVAL_REQUIRED`.
    outcome: Option<String>,
    /// Only entries from this RFC 3339 time on.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// Only entries up to this RFC 3339 time.
    #[schemars(with = "Option<String>")]
    until: Option<Timestamp>,
    /// The first entries after this `position`, in place of the last of all.
    after: Option<u64>,
    /// Only entries before this `position`, to page backwards.
    before: Option<u64>,
    /// How many entries; 100 if left out.
    #[schemars(range(max = MAX_LOG_ENTRIES))]
    limit: Option<usize>,
}

pub(super) async fn read_log(request: ApiRequest<Query<LogQuery>>) -> JsonResult<Vec<LogEntry>> {
    let Query(query) = request.query;
    let limit = query.limit.unwrap_or(DEFAULT_LOG_ENTRIES);
    if limit > MAX_LOG_ENTRIES {
        return Err(ApiErrorCode::BadRequest.because(format_args!(
            "`limit` is at most {MAX_LOG_ENTRIES}: go on with `after`"
        )));
    }
    let filter = LogFilter {
        tool: query.tool,
        principal: query.principal,
        outcome: query.outcome,
        since: query.since,
        until: query.until,
        after: query.after,
        before: query.before,
        ..LogFilter::latest(limit)
    };
    let read = move || request.access.log(&filter);
    Ok(Json(request.server.blocking(read).await?))
}

pub(super) async fn list_problems(request: ApiRequest) -> JsonResult<Vec<Problem>> {
    request.server.wait_for_first_load().await;
    Ok(Json(request.access.problems()?))
}
