//! Letting the `toolbay` program serve as its own compiler.
//!
//! Compiling an untrusted component can take any amount of time and memory, so the host does it in
//! a child process that it can limit and kill. The child is this same program, started again.

use std::process::ExitCode;

use super::HostBuilder;
use crate::backend;

impl HostBuilder {
    /// Compiles in a child process of the running program, whose `main` must start by calling
    /// [`run_if_compiler_process`].
    pub(crate) fn compile_with_own_program(self) -> Self {
        self.compiler(backend::own_program())
    }
}

/// If a host started this process as its compiler, does that job and returns the exit status.
pub(crate) fn run_if_compiler_process() -> Option<ExitCode> {
    backend::run_as_compiler()
}
