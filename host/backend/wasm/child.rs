//! Running this program again, as a child process that inspects or compiles one untrusted file.
//!
//! wasmtime and wasmparser bound neither their time nor their memory, and a few kilobytes can keep them
//! busy for hours. Only a process can be limited and killed.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::{compiler, inspector};
use crate::base::units::Size;

/// How far a child's priority is lowered, so that calls come first.
#[cfg(unix)]
const NICENESS: i32 = 5;

/// A path that starts this same program, even after an upgrade has replaced its file.
pub(crate) fn own_program() -> PathBuf {
    let running = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && running.exists() {
        return running.to_owned();
    }
    std::env::current_exe().unwrap_or_else(|_| "toolbay".into())
}

/// If this process was started as the compiler or the inspector, does that job and gives the exit status.
pub(crate) fn run_as_compiler() -> Option<ExitCode> {
    let mut arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned());
    match arguments.next()?.as_str() {
        compiler::FLAG => compiler::child_main(arguments),
        inspector::FLAG => Some(inspector::child_main()),
        _ => None,
    }
}

/// Limits this process's memory, where the system can, and ends it after `timeout`.
pub(super) fn confine(memory: Size, timeout: Duration) {
    // The parent stops the child at its deadline, unless the parent was killed first.
    std::thread::spawn(move || {
        std::thread::sleep(timeout);
        std::process::exit(1);
    });
    #[cfg(unix)]
    {
        use rustix::process::Resource;
        lower_limit(Resource::Data, memory.0);
        lower_limit(Resource::Core, 0);
        _ = rustix::process::nice(NICENESS);
    }
    #[cfg(not(unix))]
    let _ = memory;
}

#[cfg(unix)]
pub(super) fn lower_limit(resource: rustix::process::Resource, wanted: u64) {
    use rustix::process::{Rlimit, getrlimit, setrlimit};
    let current = getrlimit(resource).current.unwrap_or(u64::MAX);
    let limit = Some(current.min(wanted));
    _ = setrlimit(
        resource,
        Rlimit {
            current: limit,
            maximum: limit,
        },
    );
}
