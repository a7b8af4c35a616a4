//! The `toolbay` command.

use std::panic::resume_unwind;
use std::process::ExitCode;
use std::thread;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How soon freed memory goes back to the system. The default lets a flood's garbage pile up for seconds.
const PURGE_DELAY_MS: std::ffi::c_long = 100;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    #[cfg(feature = "search-model")]
    settle_thread_count();
    if cfg!(windows) {
        return run_with_unix_stack();
    }
    toolbay::cli::main()
}

/// Windows gives the first thread a stack of 1 or 2 MiB, which an unoptimised `install` overflows.
fn run_with_unix_stack() -> ExitCode {
    const STACK_BYTES: usize = 8 << 20;
    match thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(toolbay::cli::main)
    {
        Ok(command) => command.join().unwrap_or_else(|panic| resume_unwind(panic)),
        Err(_) => toolbay::cli::main(),
    }
}

/// Without this variable, the search model's library reads `/proc/cpuinfo` for each product of two matrices.
#[cfg(feature = "search-model")]
fn settle_thread_count() {
    const VARIABLE: &str = "RAYON_NUM_THREADS";
    if std::env::var_os(VARIABLE).is_none()
        && let Ok(threads) = thread::available_parallelism()
    {
        // SAFETY: no other thread has been started, so none can be reading the environment.
        unsafe { std::env::set_var(VARIABLE, threads.to_string()) };
    }
}
