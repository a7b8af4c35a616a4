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

use super::wasm::{Capture, Instance, Program, exited};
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
        let source = self.source.clone();
        let job = move |instance| call(source, instance, command_line, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }
}

async fn call(
    source: Arc<WasmSource>,
    mut instance: Instance,
    command_line: Vec<String>,
    arguments: Parsed,
) -> Outcome {
    if command_line.iter().any(|argument| argument.contains('\0')) {
        return Err(
            ErrorCode::InvalidArguments.because("a command's argument cannot hold a NUL character")
        );
    }
    let (stdin, reservation) = instance.invocation.encode_arguments(arguments).await?;
    let stdout = Capture::output(&instance.invocation);
    let program = Program {
        command_line,
        stdin: stdin.into(),
        stdout: stdout.clone(),
    };
    let status = program.run(&source, &mut instance).await?;
    if status != 0 {
        return Err(exited(&instance.invocation, status));
    }
    drop((instance.store, reservation));
    read_output(stdout.take().into(), &instance.invocation).await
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
