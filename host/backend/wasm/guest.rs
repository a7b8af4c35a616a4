//! The data in one guest's store.
//!
//! This is the one place where a WASI context is built. It starts closed, and only the capabilities add to it.

use std::sync::Arc;
use std::time::Instant;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::memory::MemoryAccount;
use super::preview1::Preview1;
use super::{Capture, Sandbox, WorkingFolder};
use crate::backend::capability::{Enforcers, HttpSender, Scratch};
use crate::backend::extism::ExtismState;
use crate::backend::javascript::EngineState;
use crate::backend::{CurrentInvocation, Invocation};
use crate::model::CallError;

const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// All that the host keeps for one running guest.
pub(in crate::backend) struct Guest {
    pub(in crate::backend) invocation: Arc<Invocation>,
    /// The same invocation, for what may outlast it in a kept instance.
    pub(in crate::backend) current: CurrentInvocation,
    /// The guest's open files, streams and requests.
    pub(in crate::backend) table: ResourceTable,
    /// Built at its first use, since many calls never use WASI.
    wasi: Option<WasiCtx>,
    pub(in crate::backend) working_folder: WorkingFolder,
    pub(super) preview1: Preview1,
    pub(in crate::backend) extism: ExtismState,
    pub(in crate::backend) javascript: EngineState,
    /// The private `/tmp`, which only a program has.
    pub(in crate::backend) scratch: Option<Scratch>,
    http: WasiHttpCtx,
    pub(in crate::backend) sender: HttpSender,
    pub(in crate::backend) memory: MemoryAccount,
    /// When the guest last began to run without yielding.
    pub(super) slice_start: Instant,
}

impl Guest {
    pub(super) fn new(invocation: Arc<Invocation>, sandbox: &Sandbox) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(invocation.context.limits.handles.get().into());
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let current = CurrentInvocation::new(invocation.clone());
        Self {
            table,
            wasi: None,
            working_folder: WorkingFolder::AtDot,
            preview1: Preview1::default(),
            extism: ExtismState::default(),
            javascript: EngineState::default(),
            scratch: None,
            http,
            sender: sandbox.sender(current.clone()),
            memory: MemoryAccount::new(invocation.clone(), sandbox.memory.clone()),
            slice_start: Instant::now(),
            invocation,
            current,
        }
    }

    /// Hands a kept instance over to `invocation`. Nothing in the store holds the earlier one afterwards.
    pub(super) fn serve(&mut self, invocation: Arc<Invocation>) {
        self.sender.abort_requests();
        self.table
            .set_max_capacity(invocation.context.limits.handles.get().into());
        self.memory.serve(invocation.clone());
        self.current.set(invocation.clone());
        self.invocation = invocation;
    }

    /// Builds the WASI context now, with the granted folders open. `customize` may add to it.
    pub(in crate::backend) fn set_up_wasi(
        &mut self,
        working_folder: WorkingFolder,
        customize: impl FnOnce(&mut WasiCtxBuilder),
    ) -> Result<(), CallError> {
        let mut wasi = closed_context(&self.current);
        // Only the folders are affected, and a guest that has any runs on a thread of its own.
        wasi.allow_blocking_current_thread(true);
        Enforcers::new(&self.invocation).configure(&mut wasi, working_folder)?;
        customize(&mut wasi);
        self.working_folder = working_folder;
        self.wasi = Some(wasi.build());
        Ok(())
    }
}

/// A context with clocks and random numbers, in which whatever the guest prints is captured.
fn closed_context(current: &CurrentInvocation) -> WasiCtxBuilder {
    let mut wasi = WasiCtxBuilder::new();
    wasi.allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(MAX_RANDOM_BYTES)
        .stdout(Capture::trace(current))
        .stderr(Capture::trace(current));
    wasi
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        // A guest that has folders got its context before it started, since opening those can fail.
        let ctx = self.wasi.get_or_insert_with(|| {
            let mut wasi = closed_context(&self.current);
            Enforcers::new(&self.invocation).env.configure(&mut wasi);
            wasi.build()
        });
        WasiCtxView {
            ctx,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.sender,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}
