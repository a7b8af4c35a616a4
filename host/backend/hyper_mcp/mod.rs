//! hyper-mcp plugins: Extism plugins with one function that lists their tools and one that calls them.
//!
//! Both speak MCP's JSON, so a manifest needs only a name. Prompts and resources are not offered.

pub(super) mod imports;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::description::ask_for_description;
use super::extism::{FunctionCall, keeps_state};
use super::mcp_format::{ToolPage, export_of, unwrap_result};
use super::wasm::{HyperMcpVersion, Instance};
use super::{Backend, Export, Exports, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{CallError, InstanceMode, Output, PluginKind};

pub(super) struct HyperMcpPlugin {
    source: Arc<WasmSource>,
    version: HyperMcpVersion,
    mode: InstanceMode,
    /// For each tool, the name that the plugin knows it by.
    guest_names: BTreeMap<Name, Arc<str>>,
}

impl HyperMcpPlugin {
    pub(super) fn new(source: Arc<WasmSource>, version: HyperMcpVersion) -> Self {
        Self {
            source,
            version,
            mode: InstanceMode::default(),
            guest_names: BTreeMap::new(),
        }
    }
}

impl Backend for HyperMcpPlugin {
    fn kind(&self) -> PluginKind {
        PluginKind::HyperMcp
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        let Some(description) = self.source.description() else {
            return Ok(None);
        };
        let page = ToolPage::deserialize(description?)
            .map_err(|error| format!("the plugin describes its tools wrongly: {error}"))?;
        Ok(Some(page.tools.iter().map(export_of).collect()))
    }

    fn set_instance_mode(&mut self, mode: Option<InstanceMode>) -> Result<bool, String> {
        self.mode = mode.unwrap_or_default();
        Ok(keeps_state(&self.source, self.mode))
    }

    fn bind(
        &mut self,
        tool: &Name,
        export: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        RefusedKey::check_not_a_command(written)?;
        self.guest_names
            .insert(tool.clone(), export.name.as_str().into());
        Ok(Some(format!("HyperMcp({:?})", export.name)))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let tool = ToolCall {
            version: self.version,
            mode: self.mode,
            guest_name: self.guest_names[request.tool].clone(),
            arguments: request.arguments,
        };
        let job = move |instance| tool.run(instance);
        Box::pin(self.source.run(request.invocation, request.permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }

    fn describe(&self) -> Option<BoxFuture<'static, ()>> {
        let version = self.version;
        let ask = move |source| {
            ask_for_description(source, move |instance| list_tools(instance, version))
        };
        self.source.clone().describe_with(ask)
    }
}

async fn list_tools(instance: Instance, version: HyperMcpVersion) -> Result<Bytes, CallError> {
    let input = match version {
        HyperMcpVersion::V1 => String::new(),
        HyperMcpVersion::V2 => json!({ "context": request_context(&instance) }).to_string(),
    };
    let call = FunctionCall {
        function: version.list_function(),
        input: input.into(),
        mode: InstanceMode::Fresh,
    };
    let (list, _) = call.run(instance).await?;
    Ok(list)
}

/// One call of one of the plugin's tools.
struct ToolCall {
    version: HyperMcpVersion,
    mode: InstanceMode,
    guest_name: Arc<str>,
    arguments: Parsed,
}

impl ToolCall {
    async fn run(self, instance: Instance) -> Outcome {
        let (arguments, reservation) = instance.invocation.encode_arguments(self.arguments).await?;
        // The arguments are text by now, and may be large, so they are not parsed again to be wrapped.
        let name = Value::from(&*self.guest_name);
        let params = format!(r#"{{"name":{name},"arguments":{arguments}}}"#);
        drop(arguments);
        let input = match self.version {
            HyperMcpVersion::V1 => format!(r#"{{"method":"tools/call","params":{params}}}"#),
            HyperMcpVersion::V2 => {
                let context = request_context(&instance);
                format!(r#"{{"request":{params},"context":{context}}}"#)
            }
        };
        drop(params);

        let call = FunctionCall {
            function: self.version.call_function(),
            input: input.into(),
            mode: self.mode,
        };
        let (result, returned) = call.run(instance).await?;
        drop(reservation);
        let parsed = returned.invocation.parse_output(result, Output::default());
        unwrap_result(parsed.await?)
    }
}

/// What the second version passes beside each request. A plugin reports progress only if it has a token.
fn request_context(instance: &Instance) -> Value {
    let id = &instance.invocation.context.call_id;
    json!({ "id": id, "_meta": { "progressToken": id } })
}
