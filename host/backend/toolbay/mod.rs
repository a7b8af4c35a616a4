//! Toolbay plugins: components that export `toolbay:tool/tools`, as the SDKs build them.
//!
//! Arguments and output cross the boundary as JSON text. The component describes its own tools. If the
//! manifest leaves nothing to ask, that waits until the component is compiled for a check.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use indexmap::IndexSet;

use super::description::{ask_for_description, exports_in_description};
use super::wasm::bindings::{self, tools};
use super::wasm::{Instance, WorkingFolder, failed};
use super::{Backend, Export, Exports, Invocation, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{CallError, ErrorCode, InstanceMode, Media, Output, PluginKind};

pub(super) struct ToolbayPlugin {
    source: Arc<WasmSource>,
    /// For each tool, the name that the component knows it by.
    guest_names: BTreeMap<Name, Arc<str>>,
}

impl ToolbayPlugin {
    pub(super) fn new(source: Arc<WasmSource>) -> Self {
        Self {
            source,
            guest_names: BTreeMap::new(),
        }
    }
}

impl Backend for ToolbayPlugin {
    fn kind(&self) -> PluginKind {
        PluginKind::Plugin
    }

    fn exports(&self, manifest: &Manifest) -> Result<Option<Exports>, String> {
        let description = self.source.description();
        let described =
            description.map(|description| exports_in_description(description?, "component"));
        let Some(listed) = exports_in_manifest(manifest) else {
            return described.transpose();
        };
        Ok(match described {
            // The manifest says all the rest, so the description only shows which names are real.
            Some(Ok(described)) if !described.list.is_empty() => Some(names_alone(described)),
            None if names_any_export(manifest) => None,
            _ => Some(listed),
        })
    }

    fn set_instance_mode(&mut self, mode: Option<InstanceMode>) -> Result<bool, String> {
        Ok(mode == Some(InstanceMode::Kept))
    }

    fn bind(
        &mut self,
        tool: &Name,
        export: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        RefusedKey::check_not_a_command(written)?;
        let guest_name = export.keys.export.as_deref().unwrap_or(&export.name);
        self.guest_names.insert(tool.clone(), guest_name.into());
        Ok(Some(format!("Tool({guest_name:?})")))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let guest_name = self.guest_names[request.tool].clone();
        let RunRequest {
            arguments,
            invocation,
            permits,
            ..
        } = request;
        let job = move |instance| call(instance, guest_name, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }

    fn describe(&self) -> Option<BoxFuture<'static, ()>> {
        self.source
            .clone()
            .describe_with(|source| ask_for_description(source, describe))
    }
}

/// The exports that a manifest names, if it gives each tool a description and a schema.
fn exports_in_manifest(manifest: &Manifest) -> Option<Exports> {
    let defaults = &manifest.defaults;
    let mut names = IndexSet::new();
    for tool in manifest.tools.as_ref()? {
        let has_schema = tool.keys.input_schema.is_some() || defaults.input_schema.is_some();
        if tool.description.is_none() || !has_schema {
            return None;
        }
        let export = tool.keys.export.as_deref().or(defaults.export.as_deref());
        names.insert(export.unwrap_or(&tool.name));
    }
    Some(names.into_iter().map(Export::named).collect())
}

/// Only the component can say whether it has such an export. Without one, nothing runs before the first call.
fn names_any_export(manifest: &Manifest) -> bool {
    let mut all_keys = manifest.tools.iter().flatten().map(|tool| &tool.keys);
    manifest.defaults.export.is_some() || all_keys.any(|keys| keys.export.is_some())
}

fn names_alone(described: Exports) -> Exports {
    let guest_names = described
        .list
        .iter()
        .map(|export| export.keys.export.as_ref().unwrap_or(&export.name));
    guest_names.map(|name| Export::named(name)).collect()
}

async fn describe(mut instance: Instance) -> Result<Bytes, CallError> {
    let called = async {
        let component = instance.instantiate().await?;
        let plugin = look_up_exports(&mut instance, &component)?;
        plugin
            .toolbay_tool_tools()
            .call_describe(&mut instance.store)
            .await
    };
    let json = called.await.map_err(|error| instance.explain(&error))?;
    Ok(json.into())
}

async fn call(mut instance: Instance, guest_name: Arc<str>, arguments: Parsed) -> Outcome {
    let (json, reservation) = instance.invocation.encode_arguments(arguments).await?;
    let component = instance
        .resume_or_instantiate(WorkingFolder::FromContext)
        .await?;
    let called = async {
        let plugin = look_up_exports(&mut instance, &component)?;
        plugin
            .toolbay_tool_tools()
            .call_call(&mut instance.store, &guest_name, &json)
            .await
    };
    let answer = called.await.map_err(|error| instance.explain(&error))?;
    let returned = instance.finish(component);
    drop((json, reservation));
    match answer {
        Ok(output) => read_output(output, &returned.invocation).await,
        Err(tools::Failure::InvalidArguments(message)) => {
            Err(ErrorCode::InvalidArguments.because(message))
        }
        Err(tools::Failure::Failed(message)) => Err(failed(message)),
    }
}

fn look_up_exports(
    instance: &mut Instance,
    component: &wasmtime::component::Instance,
) -> wasmtime::Result<bindings::Plugin> {
    let Some(indices) = &instance.code.plugin else {
        wasmtime::bail!("the component is not a Toolbay plugin");
    };
    indices.load(&mut instance.store, component)
}

async fn read_output(answer: tools::Output, invocation: &Invocation) -> Outcome {
    let to_media = |media: tools::Media| Media {
        mime_type: media.mime_type,
        bytes: media.bytes,
        uri: media.uri,
    };
    let output = Output {
        messages: answer.messages,
        media: answer.media.into_iter().map(to_media).collect(),
        ..Output::default()
    };
    invocation.check_output_size(answer.data.len() + output.attachments_len())?;
    invocation.parse_output(answer.data.into(), output).await
}
