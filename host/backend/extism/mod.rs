//! Extism plugins: core modules whose functions take bytes and give bytes.
//!
//! Nothing in such a module describes its functions, so schemas come from the manifest. A function's input
//! and output are what a command's stdin and stdout would be. hyper-mcp plugins run on the same imports.

mod blocks;
mod call;
mod http;
pub(super) mod imports;
mod state;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;

pub(super) use self::call::FunctionCall;
pub(super) use self::state::ExtismState;
use super::stdio::{Stdin, read_output};
use super::wasm::Instance;
use super::{Backend, Export, Exports, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, StdoutFormat, ToolKeys};
use crate::model::{InstanceMode, PluginKind};

pub(super) struct ExtismPlugin {
    source: Arc<WasmSource>,
    mode: InstanceMode,
    bindings: BTreeMap<Name, Arc<Binding>>,
}

/// How one tool calls its function.
struct Binding {
    function: String,
    stdin: Stdin,
    stdout: Option<StdoutFormat>,
}

impl ExtismPlugin {
    pub(super) fn new(source: Arc<WasmSource>) -> Self {
        Self {
            source,
            mode: InstanceMode::default(),
            bindings: BTreeMap::new(),
        }
    }
}

impl Backend for ExtismPlugin {
    fn kind(&self) -> PluginKind {
        PluginKind::Extism
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        let functions = self.source.interface().extism_functions.iter();
        Ok(Some(functions.map(|name| Export::named(name)).collect()))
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
        RefusedKey::check_not_a_process(written)?;
        let binding = Binding {
            function: export.name.clone(),
            stdin: Stdin::new(written.stdin.as_deref()),
            stdout: written.stdout.clone(),
        };
        self.bindings.insert(tool.clone(), Arc::new(binding));
        Ok(Some(format!(
            "Extism({:?}, {:?})",
            export.name, written.stdin
        )))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let binding = self.bindings[request.tool].clone();
        let mode = self.mode;
        let RunRequest {
            arguments,
            invocation,
            permits,
            ..
        } = request;
        let job = move |instance| call(instance, binding, mode, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }
}

/// Whether one call can leave something for the next. Variables outlast even a fresh instance.
pub(super) fn keeps_state(source: &WasmSource, mode: InstanceMode) -> bool {
    let sets_variables =
        |import: &String| import.split_once('#') == Some((imports::MODULE, "var_set"));
    mode == InstanceMode::Kept || source.interface().imports.iter().any(sets_variables)
}

async fn call(
    instance: Instance,
    binding: Arc<Binding>,
    mode: InstanceMode,
    arguments: Parsed,
) -> Outcome {
    let (input, reservation) = binding
        .stdin
        .encode(arguments, &instance.invocation)
        .await?;
    let call = FunctionCall {
        function: &binding.function,
        input,
        mode,
    };
    let (output, returned) = call.run(instance).await?;
    drop(reservation);
    read_output(binding.stdout.as_ref(), output, &returned.invocation).await
}
