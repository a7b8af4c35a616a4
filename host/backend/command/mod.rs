//! WASI commands: programs with a `main`, as `wasi:cli` components or preview-1 modules.
//!
//! A call's arguments go to stdin as JSON, and into the command line where the manifest's `args` ask
//! for them. Stdout is the output.

mod arguments;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::Value;
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;

use super::wasm::{Capture, Instance, WorkingFolder, exited};
use super::{Backend, Export, Exports, Invocation, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, ToolKeys};
use crate::model::{ErrorCode, Output};

pub(super) struct Command {
    source: Arc<WasmSource>,
    /// For each tool, the manifest's `args`.
    templates: BTreeMap<Name, Vec<String>>,
}

impl Command {
    pub(super) fn new(source: Arc<WasmSource>) -> Self {
        Self {
            source,
            templates: BTreeMap::new(),
        }
    }
}

impl Backend for Command {
    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        Ok(Some(Exports::single_entry_point()))
    }

    fn bind(
        &mut self,
        tool: &Name,
        _: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        let templates = written.args.clone().unwrap_or_default();
        let entry_point = format!("Command({templates:?})");
        self.templates.insert(tool.clone(), templates);
        Ok(Some(entry_point))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let RunRequest {
            tool,
            arguments,
            invocation,
            permits,
        } = request;
        let mut command_line = vec![tool.to_string()];
        command_line.extend(arguments::expand(&self.templates[tool], &arguments.value));
        let job = move |instance| call(instance, command_line, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }
}

async fn call(mut instance: Instance, command_line: Vec<String>, arguments: Parsed) -> Outcome {
    if command_line.iter().any(|argument| argument.contains('\0')) {
        return Err(
            ErrorCode::InvalidArguments.because("a command's argument cannot hold a NUL character")
        );
    }
    let (stdin, reservation) = instance.invocation.encode_arguments(arguments).await?;
    let stdout = Capture::output(&instance.invocation);
    instance
        .store
        .data_mut()
        .set_up_wasi(WorkingFolder::AtDot, |wasi| {
            wasi.args(&command_line)
                .stdin(MemoryInputPipe::new(stdin))
                .stdout(stdout.clone());
        })?;

    let status = run_main(&mut instance)
        .await
        .map_err(|error| instance.explain(&error))?;
    if status != 0 {
        return Err(exited(&instance.invocation, status));
    }
    drop((instance.store, command_line, reservation));
    read_output(stdout.take().into(), &instance.invocation).await
}

/// Runs the program to its end, and gives its exit status.
async fn run_main(instance: &mut Instance) -> wasmtime::Result<i32> {
    let component = instance.instantiate().await?;
    let main = component
        .get_typed_func::<(), (Result<(), ()>,)>(&mut instance.store, instance.code.functions[0])?;
    match main.call_async(&mut instance.store, ()).await {
        Ok((Ok(()),)) => Ok(0),
        Ok((Err(()),)) => Ok(1),
        Err(error) => error.downcast().map(|I32Exit(status)| status),
    }
}

/// Stdout as JSON where it parses, and otherwise as text.
async fn read_output(stdout: Bytes, invocation: &Invocation) -> Outcome {
    let outcome = invocation
        .parse_output(stdout.clone(), Output::default())
        .await;
    match outcome {
        Err(error) if error.code == ErrorCode::InvalidOutput => {
            // Escapes can make the reply six times as long as the text, so it is budgeted as JSON.
            let json = Value::from(String::from_utf8_lossy(&stdout)).to_string();
            drop(stdout);
            invocation
                .parse_output(json.into(), Output::default())
                .await
        }
        outcome => outcome,
    }
}
