//! Plain components, which know nothing of Toolbay. Each exported function is a tool.
//!
//! A tool's schemas come from its function's WIT types, and values are converted to and from JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use heck::ToSnakeCase as _;
use serde_json::{Value, json};
use wasmtime::component::Val;

use super::wasm::{Function, Instance, WitType, WorkingFolder, failed};
use super::{Backend, Export, Exports, Invocation, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::budget::{Purpose, Reservation};
use crate::base::json::{Parsed, write_within};
use crate::base::name::Name;
use crate::base::offload::{LARGE, offload_if};
use crate::config::{Manifest, ToolKeys};
use crate::model::{CallError, ErrorCode, InstanceMode, Output, PluginKind};

pub(super) struct PlainComponent {
    source: Arc<WasmSource>,
    bindings: BTreeMap<Name, Binding>,
}

/// How one tool calls its function.
struct Binding {
    /// The function's position in the component's interface.
    index: usize,
    /// Whether arguments may also use WIT's spelling of names, such as `max-depth` for `max_depth`.
    respell: bool,
}

impl PlainComponent {
    pub(super) fn new(source: Arc<WasmSource>) -> Self {
        Self {
            source,
            bindings: BTreeMap::new(),
        }
    }

    fn functions(&self) -> &[Function] {
        &self.source.interface().functions
    }

    fn export(&self, function: &Function) -> Export {
        let namesakes = self
            .functions()
            .iter()
            .filter(|other| other.name == function.name);
        let mut export = Export::named(&function.path());
        export.tool_suffix = if namesakes.count() == 1 {
            function.name.to_snake_case()
        } else {
            function.short_path().to_snake_case()
        };
        export.description = function.docs.clone();
        export.keys.input_schema = Some(function.input_schema());
        export.keys.output_schema = function.output_schema();
        export
    }
}

impl Backend for PlainComponent {
    fn kind(&self) -> PluginKind {
        PluginKind::Component
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        let mut exports: Exports = self
            .functions()
            .iter()
            .map(|function| self.export(function))
            .collect();
        exports.skipped.clone_from(&self.source.interface().skipped);
        Ok(Some(exports))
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
        let index = self
            .functions()
            .iter()
            .position(|function| function.has_path(&export.name));
        let index = index.expect("each export was made from a function");
        // Respelling keys could break a schema that the manifest's author wrote.
        let respell = written.input_schema.is_none();
        self.bindings
            .insert(tool.clone(), Binding { index, respell });
        Ok(Some(format!(
            "Function {{ index: {index}, respell: {respell} }}"
        )))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let index = self.bindings[request.tool].index;
        let RunRequest {
            arguments,
            invocation,
            permits,
            ..
        } = request;
        let job = move |instance| call(instance, index, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }

    fn normalize(&self, tool: &Name, arguments: &mut Value) {
        let binding = &self.bindings[tool];
        if binding.respell {
            self.functions()[binding.index]
                .parameters
                .respell(arguments);
        }
    }
}

async fn call(mut instance: Instance, index: usize, arguments: Parsed) -> Outcome {
    let (parameters, reservation) = to_parameters(&mut instance, index, arguments).await?;
    let component = instance.resume_or_instantiate(WorkingFolder::AtDot).await?;
    let code = instance.code.clone();
    let function = &code.interface.functions[index];

    // wasmtime overwrites this placeholder with the result, if the function has one.
    let mut result = function.result.as_ref().map(|_| Val::Bool(false));
    let called = async {
        let Some(export) = component.get_func(&mut instance.store, code.functions[index]) else {
            wasmtime::bail!("`{}` is not a function", function.name);
        };
        export
            .call_async(&mut instance.store, &parameters, result.as_mut_slice())
            .await
    };
    called.await.map_err(|error| instance.explain(&error))?;

    let returned = instance.finish(component);
    drop((parameters, reservation));

    let invocation = &returned.invocation;
    let json = read_result(function, result, invocation)?;
    invocation
        .parse_output(json.into(), Output::default())
        .await
}

/// The arguments as the parameters of the function at `index`, with the memory that those take.
async fn to_parameters(
    instance: &mut Instance,
    index: usize,
    arguments: Parsed,
) -> Result<(Vec<Val>, Reservation), CallError> {
    let code = instance.code.clone();
    let account = instance.invocation.account();
    let fields = &code.interface.functions[index].parameters;
    let weight = fields.weight(&arguments.value, account.largest(Purpose::RunningCall));
    let reservation = account
        .reserve(weight, Purpose::RunningCall)
        .map_err(|shortage| CallError::no_room_for_call(&shortage))?;

    let converted = offload_if(weight > 16 * LARGE, move || {
        let Parsed {
            value,
            reservation: _parsed,
        } = arguments;
        let parameters = code.interface.functions[index].parameters.to_wit(&value);
        drop(value);
        parameters.map(|parameters| (parameters, reservation))
    });
    converted.await.map_err(|violation| {
        let error = ErrorCode::InvalidArguments.because(format!("invalid arguments: {violation}"));
        error.with_details(json!({ "violations": [violation] }))
    })
}

/// The tool's output as JSON. A function that returns a `result` fails by returning its `err`.
fn read_result(
    function: &Function,
    result: Option<Val>,
    invocation: &Invocation,
) -> Result<Vec<u8>, CallError> {
    let Some(WitType::Result(ok_type, error_type)) = &function.result else {
        return to_json(function.result.as_ref(), result.as_ref(), invocation);
    };
    match result {
        Some(Val::Result(Ok(value))) => to_json(ok_type.as_deref(), value.as_deref(), invocation),
        Some(Val::Result(Err(error))) => {
            let json = to_json(error_type.as_deref(), error.as_deref(), invocation)?;
            let message = match serde_json::from_slice(&json) {
                Ok(None) => "the tool failed, and did not say why".to_owned(),
                Ok(Some(message)) => message,
                Err(_) => String::from_utf8_lossy(&json).into_owned(),
            };
            Err(failed(message))
        }
        _ => Err(failed("the tool's result does not have its declared type")),
    }
}

/// Writes `value` as JSON, and stops at the `output` limit.
fn to_json(
    ty: Option<&WitType>,
    value: Option<&Val>,
    invocation: &Invocation,
) -> Result<Vec<u8>, CallError> {
    let typed = ty.zip(value).map(|(ty, value)| ty.typed(value));
    let limit = invocation.context.limits.output;
    let mut json = Vec::new();
    match write_within(&mut json, &typed, limit.bytes()) {
        Ok(()) => Ok(json),
        Err(error) if error.is_io() => Err(CallError::over_limit("output", limit)),
        Err(error) => Err(ErrorCode::InvalidOutput.because(error.to_string())),
    }
}
