//! Enforcing each capability in the sandbox, in one file each. Their rules are in `policy::capability`.
//!
//! A guest starts with nothing. [`Enforcers::new`] takes its rights apart with a pattern that has no
//! `..`, so a new right is a compile error until it is enforced here.

mod dependencies;
mod env;
mod folders;
mod http;
mod key_value;
mod request_span;
mod secrets;

use std::sync::Arc;

use wasmtime::component::Linker;
use wasmtime_wasi::WasiCtxBuilder;

use self::dependencies::Dependencies;
pub(crate) use self::dependencies::{Callee, Caller, NestedCalls};
use self::env::Variables;
use self::folders::Folders;
pub(super) use self::folders::{
    FolderId, Listing, SCRATCH_PATH, Scratch, ScratchSpace, WorkingFolder,
};
pub(super) use self::http::{CONNECTION_HEADERS, HttpSender, describe_failure, whole_body};
pub(super) use self::key_value::{DEFAULT_BUCKET, KeyValueError, Keys, OpenBucket};
use super::Invocation;
use super::wasm::Guest;
use crate::model::{CallError, Rights};

/// One call's rights, each in the hands of the code that enforces it.
pub(super) struct Enforcers<'a> {
    pub(super) folders: Folders<'a>,
    http: http::Origins<'a>,
    secrets: secrets::Secrets<'a>,
    pub(super) env: Variables<'a>,
    pub(super) key_value: Keys<'a>,
    pub(super) dependencies: Dependencies<'a>,
}

impl<'a> Enforcers<'a> {
    pub(super) fn new(invocation: &'a Arc<Invocation>) -> Self {
        let context = &invocation.context;
        let Rights {
            folders,
            assets,
            http,
            secrets,
            env,
            key_value,
            dependencies,
        } = &*context.rights;
        Self {
            folders: Folders {
                mounts: folders,
                assets,
                read_only: context.read_only,
            },
            http: http::Origins {
                rights: http,
                read_only: context.read_only,
            },
            secrets: secrets::Secrets {
                held: secrets,
                redactor: context.redactor.as_ref(),
            },
            env: Variables {
                granted: env,
                secrets,
            },
            key_value: Keys {
                granted: key_value.as_ref(),
                invocation,
            },
            dependencies: Dependencies {
                granted: dependencies,
                invocation,
            },
        }
    }

    /// Adds to a closed WASI context what the guest reaches through it.
    pub(super) fn configure(
        &self,
        wasi: &mut WasiCtxBuilder,
        working_folder: WorkingFolder,
    ) -> Result<(), CallError> {
        // The others are checked when the guest uses them.
        let Self {
            folders,
            env,
            http: _,
            secrets: _,
            key_value: _,
            dependencies: _,
        } = self;
        env.configure(wasi);
        folders.preopen(wasi, working_folder)
    }
}

/// Replaces those of WASI's functions that a capability must guard.
pub(super) fn guard_imports(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    folders::guard(linker)?;
    http::deny_sockets(linker)
}
