//! The shared tools behind the first version of hyper-mcp's interface. Each gives its value as JSON text.

use extism_pdk::{FnResult, Json, plugin_fn};
use extism_tools::{run, text_result, tool_list};
use serde_json::Value;

#[plugin_fn]
pub fn describe() -> FnResult<Json<Value>> {
    Ok(Json(tool_list()))
}

#[plugin_fn]
pub fn call(Json(request): Json<Value>) -> FnResult<Json<Value>> {
    let params = &request["params"];
    let name = params["name"].as_str().unwrap_or_default();
    Ok(Json(match run(name, &params["arguments"]) {
        Ok(value) => text_result(&value.to_string(), false),
        Err(error) => text_result(&error.to_string(), true),
    }))
}
