//! Calling one function of an Extism module: bytes go in, and bytes come out.

use bytes::Bytes;
use wasmtime::{Result, Val};
use wasmtime_wasi::I32Exit;

use super::state::Span;
use super::variables::Variables;
use crate::backend::wasm::{Guest, Instance, Returned, WorkingFolder, failed};
use crate::model::{CallError, ErrorCode, InstanceMode};

/// How much of an error's message is read. The executor cuts it shorter, once it has redacted it.
const MAX_ERROR_LEN: usize = 64 << 10;

/// One call of an exported function.
pub(in crate::backend) struct FunctionCall<'a> {
    pub(in crate::backend) function: &'a str,
    pub(in crate::backend) input: Bytes,
    /// Under [`InstanceMode::Fresh`], only the plugin's variables reach the owner's next call.
    pub(in crate::backend) mode: InstanceMode,
}

impl FunctionCall<'_> {
    /// Runs the function, and gives its output.
    pub(in crate::backend) async fn run(
        self,
        mut instance: Instance,
    ) -> Result<(Bytes, Returned), CallError> {
        let module = match self.mode {
            InstanceMode::Kept => instance.resume(),
            InstanceMode::Fresh => None,
        };
        let module = match module {
            Some(module) => module,
            None => start(&mut instance).await?,
        };
        let called = call_export(&mut instance, module, self.function, self.input).await;
        let (code, has_exited) = match called {
            Ok(code) => (code, false),
            Err(error) => match error.downcast_ref() {
                Some(&I32Exit(code)) => (code, true),
                None => return Err(explain(&instance, &error)),
            },
        };

        let guest = instance.store.data_mut();
        let output = match error_message(guest) {
            Some(message) => Err(failed(message)),
            None if code == 0 => copy_output(guest),
            None => Err(failed(format!(
                "the tool failed with code {code}, and did not say why"
            ))),
        };
        guest.clear_call_state();
        // A guest that has exited was stopped in the middle of its code, so nothing of it is kept.
        if has_exited {
            instance.lease = None;
        }
        let returned = match self.mode {
            InstanceMode::Kept => instance.finish(module),
            InstanceMode::Fresh => finish_with_variables(instance),
        };
        Ok((output?, returned))
    }
}

/// Makes a new instance, with the variables that the owner's last call left.
async fn start(instance: &mut Instance) -> Result<wasmtime::Instance, CallError> {
    instance.open_folders(WorkingFolder::AtDot)?;
    let lease = instance.lease.as_ref();
    instance.store.data_mut().extism.variables = lease.and_then(|lease| lease.take::<Variables>());
    let started = async {
        let module = instance.instantiate_module().await?;
        initialize(instance, module).await?;
        Ok(module)
    };
    let module = started.await.map_err(|error| explain(instance, &error))?;
    instance.store.data_mut().clear_call_state();
    Ok(module)
}

/// Starts the runtime of the module's language, in the way that Extism's own host does.
async fn initialize(instance: &mut Instance, module: wasmtime::Instance) -> Result<()> {
    let store = &mut instance.store;
    let haskell_runtime = module.get_func(&mut *store, "hs_init");
    let constructors = match haskell_runtime {
        Some(_) => None,
        None => module.get_func(&mut *store, "__wasm_call_ctors"),
    };
    // `_initialize` runs the constructors too, and they must run only once.
    if let Some(function) = constructors.or_else(|| module.get_func(&mut *store, "_initialize")) {
        function.call_async(&mut *store, &[], &mut []).await?;
    }
    if let Some(function) = haskell_runtime {
        let no_arguments = [Val::I32(0), Val::I32(0)];
        function.call_async(store, &no_arguments, &mut []).await?;
    }
    Ok(())
}

/// Gives the function's code, which is 0 if it returns nothing.
async fn call_export(
    instance: &mut Instance,
    module: wasmtime::Instance,
    name: &str,
    input: Bytes,
) -> Result<i32> {
    let store = &mut instance.store;
    let guest = store.data_mut();
    guest.extism.call.input = Span {
        offset: guest.new_block(&input)?,
        len: input.len() as u64,
    };
    drop(input);

    if let Ok(function) = module.get_typed_func::<(), i32>(&mut *store, name) {
        return function.call_async(store, ()).await;
    }
    let function = module.get_typed_func::<(), ()>(&mut *store, name)?;
    function.call_async(store, ()).await?;
    Ok(0)
}

/// Frees the instance, and keeps only its variables for the owner's next call.
fn finish_with_variables(mut instance: Instance) -> Returned {
    let variables = instance.store.data_mut().extism.variables.take();
    if let Some((lease, variables)) = instance.lease.take().zip(variables) {
        let footprint = variables.footprint();
        lease.put_back(*variables, footprint);
    }
    instance.finish(())
}

fn error_message(guest: &Guest) -> Option<String> {
    let call = &guest.extism.call;
    let len = call.error.len.min(MAX_ERROR_LEN as u64);
    let message = call.blocks.read(call.error.offset, len)?;
    (!message.is_empty()).then(|| String::from_utf8_lossy(message).into_owned())
}

fn copy_output(guest: &Guest) -> Result<Bytes, CallError> {
    let call = &guest.extism.call;
    if call.output.len == 0 {
        return Ok(Bytes::new());
    }
    let Some(output) = call.blocks.read(call.output.offset, call.output.len) else {
        return Err(ErrorCode::InvalidOutput
            .because("the tool's output lies outside the memory that it allocated"));
    };
    guest.invocation.check_output_size(output.len())?;
    Ok(Bytes::copy_from_slice(output))
}

/// The call's error for a trap, with the message that the guest set before it.
fn explain(instance: &Instance, error: &wasmtime::Error) -> CallError {
    // An import that fails, as on a denied request, has already chosen the error.
    if let Some(error) = error.downcast_ref::<CallError>() {
        return error.clone();
    }
    let mut explained = instance.explain(error);
    if let Some(message) = error_message(instance.store.data()) {
        explained.message = format!("{}: {message}", explained.message);
    }
    explained
}
