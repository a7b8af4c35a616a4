//! Inspecting a component in a child process, which reads it on stdin and answers in JSON on stdout.

use std::io::{self, Read as _, Write as _};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use super::{Interface, child, inspect};
use crate::base::units::{GIB, Size};

/// The child's one argument.
pub(super) const FLAG: &str = "--internal-inspect";
const MAX_PROCESSOR_SECONDS: u64 = 3;
/// A busy machine stretches those seconds, so the limit by the clock is much longer.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MEMORY: Size = Size(2 * GIB);

/// Gives what [`inspect`] does. The outer error means that the child cannot be run.
pub(super) fn inspect_in_child(
    program: &Path,
    bytes: &[u8],
) -> io::Result<Result<Interface, String>> {
    let mut child = Command::new(program)
        .arg(FLAG)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // If the child stops reading, it gives no answer either.
        _ = stdin.write_all(bytes);
    }
    let output = child.wait_with_output()?;
    // A child that was stopped at one of its limits has given no answer.
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| Err(too_costly())))
}

/// The message for a component that stopped the child.
fn too_costly() -> String {
    format!(
        "reading its types takes more than {MAX_PROCESSOR_SECONDS}s of a processor or {MAX_MEMORY} of memory: \
         simplify them"
    )
}

/// The child's side.
pub(super) fn child_main() -> ExitCode {
    child::confine(MAX_MEMORY, TIMEOUT);
    #[cfg(unix)]
    child::lower_limit(rustix::process::Resource::Cpu, MAX_PROCESSOR_SECONDS);
    match inspect_stdin() {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn inspect_stdin() -> io::Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let answer = serde_json::to_vec(&inspect(&bytes))?;
    let mut stdout = io::stdout().lock();
    stdout.write_all(&answer)?;
    stdout.flush()
}
