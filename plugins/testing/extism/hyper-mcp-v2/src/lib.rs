//! The shared tools behind the second version of hyper-mcp's interface, and two that only it can have.

use extism_pdk::{Error, FnResult, Json, host_fn, plugin_fn};
use extism_tools::{run, text_result, tool_list};
use serde_json::{Value, json};

#[host_fn("extism:host/user")]
extern "ExtismHost" {
    fn create_elicitation(request: Json<Value>) -> Json<Value>;
    fn create_message(request: Json<Value>) -> Json<Value>;
    fn list_roots() -> Json<Value>;
    fn get_keyring_secret(request: Json<Value>) -> Vec<u8>;
    fn get_access_token(request: Json<Value>) -> Json<Value>;
    fn notify_logging_message(message: Json<Value>);
    fn notify_progress(report: Json<Value>);
    fn notify_resource_updated(resource: Json<Value>);
    fn notify_url_elicitation_completed(completion: Json<Value>);
    fn notify_tool_list_changed();
    fn notify_prompt_list_changed();
    fn notify_resource_list_changed();
}

#[plugin_fn]
pub fn list_tools(Json(request): Json<Value>) -> FnResult<Json<Value>> {
    check_context(&request["context"])?;
    let mut list = tool_list();
    let tools = list["tools"].as_array_mut().expect("the list has tools");
    tools.push(
        json!({ "name": "answer", "inputSchema": { "type": "object" }, "outputSchema": null }),
    );
    tools.push(json!({
        "name": "askHost",
        "title": "Ask the host",
        "inputSchema": { "type": "object" },
        "outputSchema": { "type": "object", "required": ["roots"] },
        "annotations": { "destructiveHint": true },
    }));
    Ok(Json(list))
}

#[plugin_fn]
pub fn call_tool(Json(request): Json<Value>) -> FnResult<Json<Value>> {
    let context = &request["context"];
    check_context(context)?;
    let arguments = &request["request"]["arguments"];
    Ok(Json(
        match request["request"]["name"].as_str().unwrap_or_default() {
            "answer" => arguments["result"].clone(),
            "askHost" => json!({ "content": [], "structuredContent": ask_host(context)? }),
            name => text_result(&run(name, arguments)?.to_string(), false),
        },
    ))
}

/// Plugins that are made from hyper-mcp's template fail on a context that lacks either field.
fn check_context(context: &Value) -> Result<(), Error> {
    if context["id"].is_null() || !context["_meta"].is_object() {
        return Err(Error::msg("the context is incomplete"));
    }
    Ok(())
}

/// Calls each of the host's functions, and gives the answers.
fn ask_host(context: &Value) -> Result<Value, Error> {
    let token = &context["_meta"]["progressToken"];
    let empty = || Json(json!({}));
    // SAFETY: the imports are declared with the types that hyper-mcp gives them.
    unsafe {
        notify_logging_message(Json(json!({ "level": "warning", "data": "asking" })))?;
        notify_progress(Json(
            json!({ "progressToken": token, "progress": 1, "total": 2 }),
        ))?;
        notify_resource_updated(empty())?;
        notify_url_elicitation_completed(empty())?;
        notify_tool_list_changed()?;
        notify_prompt_list_changed()?;
        notify_resource_list_changed()?;
        Ok(json!({
            "elicitation": create_elicitation(empty())?.0["action"],
            "sampling": create_message(empty())?.0["stopReason"],
            "roots": list_roots()?.0["roots"],
            "secret": get_keyring_secret(empty())?,
            "token": get_access_token(empty())?.0,
        }))
    }
}
