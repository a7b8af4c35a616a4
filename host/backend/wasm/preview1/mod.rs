//! WASI preview 1, the system interface of core modules.
//!
//! wasmtime has an implementation too, but it opens and writes files by itself, past the guards in
//! `capability::folders`. This one takes only wasmtime's generated bindings. It keeps the table of
//! numbered descriptors that preview 1 needs, and hands each operation on a file to the same guarded
//! method of [`Guest`] that serves a component.
//!
//! The bindings ask for one `impl` of all the functions, which is in `functions`. The longer ones are
//! in the other files, by subject.

mod descriptors;
mod devices;
mod files;
mod folders;
mod functions;
mod process;

use bytes::Bytes;
use wasmtime::Linker;
use wasmtime_wasi::p1::{types, wasi_snapshot_preview1};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use self::descriptors::Descriptors;
use super::{Capture, Guest};

/// The name from which a module imports these functions.
pub(super) const MODULE: &str = "wasi_snapshot_preview1";

/// Every function of preview 1. Some hosts add their own under the same module name.
const FUNCTIONS: &str = "args_get args_sizes_get clock_res_get clock_time_get environ_get \
    environ_sizes_get fd_advise fd_allocate fd_close fd_datasync fd_fdstat_get fd_fdstat_set_flags \
    fd_fdstat_set_rights fd_filestat_get fd_filestat_set_size fd_filestat_set_times fd_pread \
    fd_prestat_dir_name fd_prestat_get fd_pwrite fd_read fd_readdir fd_renumber fd_seek fd_sync fd_tell \
    fd_write path_create_directory path_filestat_get path_filestat_set_times path_link path_open \
    path_readlink path_remove_directory path_rename path_symlink path_unlink_file poll_oneoff proc_exit \
    proc_raise random_get sched_yield sock_accept sock_recv sock_send sock_shutdown";

/// The error is either a number that the guest can handle, or a trap.
type Result<T> = std::result::Result<T, types::Error>;

/// What preview 1 keeps for one guest. The default has no arguments and an empty stdin.
#[derive(Default)]
pub(super) struct Preview1 {
    arguments: Vec<String>,
    stdin: Bytes,
    /// Without it, stdout goes to the call log's trace, as stderr does.
    stdout: Option<Capture>,
    descriptors: Descriptors,
}

impl Preview1 {
    pub(super) fn for_program(arguments: Vec<String>, stdin: Bytes, stdout: Capture) -> Self {
        Self {
            arguments,
            stdin,
            stdout: Some(stdout),
            descriptors: Descriptors::default(),
        }
    }
}

pub(super) fn has_function(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|function| function == name)
}

pub(super) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasi_snapshot_preview1::add_to_linker(linker, |guest| guest)
}

/// A guard's reply, in the terms of preview 1.
fn guarded<T>(reply: wasmtime::Result<std::result::Result<T, ErrorCode>>) -> Result<T> {
    Ok(reply.map_err(types::Error::trap)??)
}
