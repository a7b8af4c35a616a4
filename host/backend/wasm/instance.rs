//! One call in one instance, within its deadline.

use std::sync::Arc;

use wasmtime::component::Val;
use wasmtime::{Engine, Store};

use super::engine::{Ticking, max_core_instances};
use super::linked::{Linked, Prepared};
use super::{Guest, Kind, Sandbox, WasmSource, WorkingFolder, failed, schedule, time_slice, trap};
use crate::backend::capability::{Enforcers, FolderId};
use crate::backend::kept::Lease;
use crate::backend::{Invocation, Permits};
use crate::base::units::MIB;
use crate::model::{CallError, ErrorCode};

/// How much one call between guest and host may copy, besides what the `output` limit allows.
const TRANSFER_SLACK: usize = 16 * MIB as usize;

/// The store and the code of one call. A backend instantiates the code, and calls into it.
pub(in crate::backend) struct Instance {
    pub(in crate::backend) store: Store<Guest>,
    pub(in crate::backend) code: Arc<Prepared>,
    /// The component in `store`, if that was instantiated ahead of the call.
    ready_made: Option<wasmtime::component::Instance>,
    pub(super) sandbox: Arc<Sandbox>,
    pub(in crate::backend) invocation: Arc<Invocation>,
    /// Present if the call has an owner, whose state it may take over.
    pub(in crate::backend) lease: Option<Lease>,
    /// The granted folders as this call found them. It is filled only if the instance may be kept.
    pub(super) folders: Vec<Option<FolderId>>,
    _ticking: Ticking,
    /// Fields drop in order, so the call's turn ends only once its store has left the pool.
    pub(super) permits: Permits,
}

impl WasmSource {
    /// Runs `job` with an empty store for this code. Dropping the future stops the guest.
    pub(in crate::backend) async fn run<T, F>(
        self: &Arc<Self>,
        invocation: Arc<Invocation>,
        permits: Permits,
        job: impl FnOnce(Instance) -> F,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        let code = match self.prepared() {
            Some(code) => code,
            // Other code pushed this out of memory while the call waited for its turn.
            None => self.prepare().await.map_err(|cause| {
                ErrorCode::ToolUnavailable.because(format!("the tool cannot be loaded: {cause}"))
            })?,
        };
        self.run_linked(code, invocation, permits, job).await
    }

    /// As [`Self::run`], with this code linked as it is in `code`.
    pub(super) async fn run_linked<T, F>(
        &self,
        code: Arc<Prepared>,
        invocation: Arc<Invocation>,
        permits: Permits,
        job: impl FnOnce(Instance) -> F,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        let mut guest = Guest::new(invocation.clone(), &self.sandbox);
        guest.memory.max_instances = max_core_instances(&self.interface().footprint);
        let lease = self.sandbox.lease(&invocation);
        let spare = match lease {
            Some(_) => None,
            None => self.sandbox.spare.take(&code, &mut guest),
        };
        let (store, ready_made) = match spare {
            Some(spare) => spare.hand_to(guest),
            None => (new_store(self.engine(), guest), None),
        };
        let mut instance = Instance {
            store,
            ready_made,
            sandbox: self.sandbox.clone(),
            lease,
            folders: Vec::new(),
            code,
            invocation: invocation.clone(),
            _ticking: self.sandbox.engine.keep_ticking(),
            permits,
        };
        instance.set_store_limits();
        let job = Box::pin(job(instance));
        let finished = if Enforcers::new(&invocation).folders.is_empty() {
            schedule::run(job, &invocation.preempted).await
        } else {
            schedule::run_on_own_thread(job).await
        };
        let outcome = finished.unwrap_or_else(|| Err(failed("the tool crashed")));
        outcome.map_err(|error| invocation.real_cause(error))
    }
}

/// An empty store that holds `guest` to its limits.
pub(super) fn new_store(engine: &Engine, guest: Guest) -> Store<Guest> {
    let mut store = Store::new(engine, guest);
    store.limiter(|guest| &mut guest.memory);
    time_slice::install(&mut store);
    store
}

impl Instance {
    /// Gives the store this call's first time slice, and its bound on what is copied out of the guest.
    pub(super) fn set_store_limits(&mut self) {
        // A plain function's result is lifted to one `Val` for each item, even for each byte of a list.
        let cost_per_byte = if self.code.interface.kind == Kind::Plain {
            size_of::<Val>()
        } else {
            1
        };
        let output_limit = self.invocation.context.limits.output.bytes();
        let output_cost = output_limit.saturating_mul(cost_per_byte);
        self.store
            .set_hostcall_fuel(output_cost.saturating_add(TRANSFER_SLACK));
        time_slice::start(&mut self.store);
    }

    /// Opens the granted folders, if there are any. It must come before [`Self::instantiate`].
    pub(in crate::backend) fn open_folders(
        &mut self,
        working_folder: WorkingFolder,
    ) -> Result<(), CallError> {
        if Enforcers::new(&self.invocation).folders.is_empty() {
            return Ok(());
        }
        self.store.data_mut().set_up_wasi(working_folder, |_| ())
    }

    pub(in crate::backend) async fn instantiate(
        &mut self,
    ) -> wasmtime::Result<wasmtime::component::Instance> {
        if let Some(component) = self.ready_made.take() {
            return Ok(component);
        }
        match &self.code.linked {
            Linked::Component(component) => component.instantiate_async(&mut self.store).await,
            Linked::Module(_) => wasmtime::bail!("a core module was run as a component"),
            Linked::Engine(_) => wasmtime::bail!("the engine was run without an image"),
        }
    }

    pub(in crate::backend) async fn instantiate_module(
        &mut self,
    ) -> wasmtime::Result<wasmtime::Instance> {
        match &self.code.linked {
            Linked::Module(module) => module.instantiate_async(&mut self.store).await,
            Linked::Component(_) | Linked::Engine(_) => {
                wasmtime::bail!("a component was run as a core module")
            }
        }
    }

    /// The call's error for a trap, or for any other failure of wasmtime's.
    pub(in crate::backend) fn explain(&self, error: &wasmtime::Error) -> CallError {
        trap::explain(&self.invocation, error)
    }
}
