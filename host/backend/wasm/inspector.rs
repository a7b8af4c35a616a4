//! Inspecting a component in a child process. A few kilobytes of types can keep a validator busy for hours.

use std::io::{self, Read as _, Write as _};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use super::compiler::confine;
use super::inspect::inspect;
use super::interface::Interface;
use crate::base::units::{GIB, Size};

/// The child's one argument.
pub(super) const SWITCH: &str = "--internal-inspect";
const MAX_PROCESSOR_SECONDS: u64 = 3;
/// By the clock, which a busy machine stretches.
const MAX_SECONDS: u64 = 60;
const MAX_MEMORY: Size = Size(2 * GIB);

/// Fails if the child cannot be run, and gives `None` if it was stopped.
pub(super) fn inspect_in_child(
    program: &Path,
    bytes: &[u8],
) -> io::Result<Option<Result<Interface, String>>> {
    let mut command = Command::new(program);
    command
        .arg(SWITCH)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn()?;
    // If the child stops reading, it gives no answer either.
    _ = child.stdin.take().map(|mut stdin| stdin.write_all(bytes));
    Ok(serde_json::from_slice(&child.wait_with_output()?.stdout).ok())
}

pub(super) fn too_costly() -> String {
    format!(
        "reading its types takes more than {MAX_PROCESSOR_SECONDS}s of a processor or {MAX_MEMORY} of memory: \
         simplify them"
    )
}

/// Inspects stdin, and answers on stdout.
pub(super) fn run() -> ExitCode {
    confine(MAX_MEMORY.0, MAX_SECONDS);
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        let limit = Some(MAX_PROCESSOR_SECONDS);
        _ = setrlimit(
            Resource::Cpu,
            Rlimit {
                current: limit,
                maximum: limit,
            },
        );
    }
    let answer = || {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&serde_json::to_vec(&inspect(&bytes))?)?;
        stdout.flush()
    };
    answer().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
