//! Running a program from its start to its exit, whether it is a component or a core module.

use bytes::Bytes;
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;

use super::interface::Form;
use super::preview1::Preview1;
use super::{Capture, Instance, WasmSource, WorkingFolder};
use crate::model::CallError;

/// What one run of a program is given, besides its rights.
pub(in crate::backend) struct Program {
    /// The first item is the program's name.
    pub(in crate::backend) command_line: Vec<String>,
    pub(in crate::backend) stdin: Bytes,
    pub(in crate::backend) stdout: Capture,
}

impl Program {
    /// Runs the program in `instance`, which is of `source`, and gives its exit status.
    pub(in crate::backend) async fn run(
        self,
        source: &WasmSource,
        instance: &mut Instance,
    ) -> Result<i32, CallError> {
        instance.store.data_mut().scratch = Some(source.sandbox.new_scratch());
        let ended = match source.interface().form {
            Form::Component | Form::Engine => {
                self.set_up_component(instance)?;
                run_component(instance).await
            }
            Form::Module => {
                self.set_up_module(instance)?;
                run_module(instance).await
            }
        };
        if let Some(scratch) = instance.store.data_mut().scratch.take() {
            scratch.remove().await;
        }
        ended
            .or_else(|error| error.downcast().map(|I32Exit(status)| status))
            .map_err(|error| instance.explain(&error))
    }

    fn set_up_component(self, instance: &mut Instance) -> Result<(), CallError> {
        let guest = instance.store.data_mut();
        guest.set_up_wasi(WorkingFolder::AtDot, |wasi| {
            wasi.args(&self.command_line)
                .stdin(MemoryInputPipe::new(self.stdin))
                .stdout(self.stdout);
        })
    }

    fn set_up_module(self, instance: &mut Instance) -> Result<(), CallError> {
        instance.store.data_mut().preview1 =
            Preview1::for_program(self.command_line, self.stdin, self.stdout);
        instance.open_folders(WorkingFolder::AtDot)
    }
}

async fn run_component(instance: &mut Instance) -> wasmtime::Result<i32> {
    let component = instance.instantiate().await?;
    let main = component
        .get_typed_func::<(), (Result<(), ()>,)>(&mut instance.store, instance.code.functions[0])?;
    let (outcome,) = main.call_async(&mut instance.store, ()).await?;
    Ok(outcome.is_err().into())
}

async fn run_module(instance: &mut Instance) -> wasmtime::Result<i32> {
    let module = instance.instantiate_module().await?;
    let start = module.get_typed_func::<(), ()>(&mut instance.store, "_start")?;
    start.call_async(&mut instance.store, ()).await?;
    Ok(0)
}
