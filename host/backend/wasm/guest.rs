//! The data of one store. This is the one place where a guest's context is built, and its defaults are closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::Session;
use super::network::{Clients, Sender};
use super::output::Capture;
use crate::base::units::Size;
use crate::model::{CallError, ErrorCode, FolderAccess};

const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_HEADER_BYTES: usize = 64 << 10;

pub(super) struct Guest {
    pub(super) session: Arc<Session>,
    /// Built at its first use, which many calls never make.
    wasi: Option<WasiCtx>,
    pub(super) table: ResourceTable,
    http: WasiHttpCtx,
    sender: Sender,
    pub(super) memory: MemoryAccount,
}

impl Guest {
    pub(super) fn new(
        session: Arc<Session>,
        budget: Arc<MemoryBudget>,
        clients: Arc<Clients>,
    ) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(session.context.limits.handles.get().into());
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(MAX_HEADER_BYTES);
        let (sender, memory) = (
            Sender::new(session.clone(), clients),
            MemoryAccount {
                session: session.clone(),
                budget,
                used: 0,
            },
        );
        Self {
            session,
            wasi: None,
            table,
            http,
            sender,
            memory,
        }
    }

    /// Opens the granted folders, and lets `finish` add to the context.
    ///
    /// A program that knows nothing of Toolbay looks for relative paths under `.`, which `with_dot` provides.
    pub(super) fn furnish(
        &mut self,
        with_dot: bool,
        finish: impl FnOnce(&mut WasiCtxBuilder),
    ) -> Result<(), CallError> {
        let mut wasi = closed_context(&self.session);
        for (index, mount) in self.session.context.rights.folders.iter().enumerate() {
            let perms = if self.session.access(mount) == FolderAccess::Write {
                FsPerms::ReadWrite
            } else {
                FsPerms::ReadOnly
            };
            let dot = (with_dot && index == 0).then_some(".");
            for guest_path in mount.guest_paths.iter().map(String::as_str).chain(dot) {
                wasi.preopened_dir(&mount.root, guest_path, perms)
                    .map_err(|error| {
                        let message = format!(
                            "the granted folder `{}` cannot be opened: {}",
                            mount.name,
                            error.root_cause()
                        );
                        ErrorCode::ToolUnavailable.because(message)
                    })?;
            }
            if index == 0 {
                wasi.initial_cwd(&mount.guest_paths[0]);
            }
        }
        finish(&mut wasi);
        self.wasi = Some(wasi.build());
        Ok(())
    }
}

fn closed_context(session: &Arc<Session>) -> WasiCtxBuilder {
    let mut wasi = WasiCtxBuilder::new();
    wasi.allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(MAX_RANDOM_BYTES)
        .envs(&session.context.rights.env)
        .stdout(Capture::trace(session))
        .stderr(Capture::trace(session));
    wasi
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self
            .wasi
            .get_or_insert_with(|| closed_context(&self.session).build());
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

/// The memory that all calls share.
pub(super) struct MemoryBudget {
    size: Size,
    used: AtomicUsize,
}

impl MemoryBudget {
    pub(super) fn new(size: Size) -> Self {
        Self {
            size,
            used: AtomicUsize::new(0),
        }
    }
}

/// The sum of one guest's memories and tables.
pub(super) struct MemoryAccount {
    session: Arc<Session>,
    budget: Arc<MemoryBudget>,
    used: usize,
}

impl MemoryAccount {
    /// A refusal is no trap, since a guest may make do with less.
    fn grow(&mut self, bytes: usize) -> bool {
        let (limit, budget) = (self.session.context.limits.memory, &self.budget);
        let within_budget = |used: usize| {
            used.checked_add(bytes)
                .filter(|total| *total <= budget.size.bytes())
        };
        let refusal = if self.used.saturating_add(bytes) > limit.bytes() {
            CallError::over_limit("memory", limit)
        } else if budget
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_budget)
            .is_err()
        {
            let message = format!(
                "the {} of memory that all calls share is used up: try again shortly, or have the operator raise `host.memory`",
                budget.size
            );
            ErrorCode::ResourceLimit
                .because(message)
                .with_details(serde_json::json!({ "limit": "host.memory" }))
        } else {
            self.used += bytes;
            return true;
        };
        self.session.exceed(refusal);
        false
    }
}

impl ResourceLimiter for MemoryAccount {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(desired.saturating_sub(current)))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        ))
    }
}

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.used, Ordering::Relaxed);
    }
}
