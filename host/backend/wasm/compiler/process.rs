//! The compiler as a child process, whose time and memory are bounded.
//!
//! The child reads the file on stdin, and writes the code to stdout.

use std::io::{self, Read as _, Write as _};
use std::path::Path;
use std::process::{ExitCode, ExitStatus, Stdio};
use std::thread::available_parallelism;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::process::Command;
use wasmtime::Engine;

use super::{CompileError, Job, Refusal, compile_here, progress};
use crate::backend::wasm::child::confine;
use crate::backend::wasm::engine::{Layout, config};
use crate::backend::wasm::footprint::Footprint;
use crate::base::units::Size;
use crate::model::HostLimits;

/// The child's first argument. The others are the job, the layout, its bytes of memory and its seconds of time.
pub(in crate::backend::wasm) const FLAG: &str = "--internal-compile";
/// The child's exit status when the file is at fault. Its stderr then says how.
const EXIT_REFUSED: u8 = 65;
/// Its status when it notices that it cannot get memory. More often it aborts, panics or faults.
const EXIT_NO_MEMORY: u8 = 71;
/// Our allocator would reserve a gigabyte at a time, all of which counts against the child's limit.
const ALLOCATOR_STEP: (&str, &str) = ("MIMALLOC_ARENA_RESERVE", "32MiB");
/// What a thread can need for each byte of the function that it compiles. yosys takes about half of this.
const MEMORY_PER_CODE_BYTE: u64 = 4 << 10;

/// One file to be compiled by a child process.
pub(in crate::backend::wasm) struct ChildCompiler<'a> {
    pub(in crate::backend::wasm) program: &'a Path,
    pub(in crate::backend::wasm) layout: Layout,
    pub(in crate::backend::wasm) limits: &'a HostLimits,
    pub(in crate::backend::wasm) job: Job,
    pub(in crate::backend::wasm) bytes: &'a [u8],
    pub(in crate::backend::wasm) footprint: &'a Footprint,
}

/// What a child left when it ended.
struct Ended {
    status: ExitStatus,
    code: Vec<u8>,
    /// The last line on its stderr that was no report of progress.
    complaint: String,
}

impl ChildCompiler<'_> {
    /// Gives the code. Meanwhile, `on_progress` is told the percentage of the functions that is done.
    pub(in crate::backend::wasm) async fn run(
        &self,
        on_progress: impl Fn(u8),
    ) -> Result<Vec<u8>, CompileError> {
        let memory = self.limits.compile_memory;
        let timeout = self.limits.compile_timeout;
        let over_limits = |cause| CompileError::Refused(Refusal::over_limits(cause, self.limits));

        let mut percent_done = 0;
        let mut is_short_of_memory = false;
        let mut note_progress = |percent| {
            percent_done = percent;
            on_progress(percent);
        };
        let attempts = async {
            let processors = available_parallelism().map_or(1, usize::from);
            let threads = thread_count(processors, memory, self.footprint);
            let ended = self.attempt(threads, &mut note_progress).await?;
            // Each thread keeps the memory that its largest function took, so one thread needs the least.
            if threads > 1 && has_run_out_of_memory(ended.status) {
                is_short_of_memory = true;
                return self.attempt(1, &mut note_progress).await;
            }
            Ok(ended)
        };
        let Ok(ended) = tokio::time::timeout(timeout.0, attempts).await else {
            let mut cause = format!(
                "compiling takes more than {timeout} ({percent_done}% was done): \
                 shrink the component, or raise `host.compile_timeout`"
            );
            if is_short_of_memory {
                cause += ", or raise `host.compile_memory` so that it can use more than one thread";
            }
            return Err(over_limits(cause));
        };
        let Ended {
            status,
            code,
            complaint,
        } = ended.map_err(|error| {
            CompileError::Transient(format!("the compiler cannot be run: {error}"))
        })?;

        if status.success() {
            Ok(code)
        } else if status.code() == Some(EXIT_REFUSED.into()) {
            Err(CompileError::Refused(Refusal::invalid(complaint)))
        } else if has_run_out_of_memory(status) {
            Err(over_limits(format!(
                "the compiler stopped ({status}), most likely at its {memory} of memory \
                 ({percent_done}% was done): shrink the component, or raise `host.compile_memory`"
            )))
        } else {
            Err(CompileError::Permanent(format!(
                "the compiler was stopped from outside ({status}), perhaps because the machine is \
                 short of memory: start Toolbay again"
            )))
        }
    }

    /// Runs one child to its end. Dropping the future kills the child.
    async fn attempt(&self, threads: usize, mut on_progress: impl FnMut(u8)) -> io::Result<Ended> {
        // The child's own limit comes later than ours, so that we are the ones to name the cause.
        let seconds = self.limits.compile_timeout.0.as_secs() + 1;
        let mut child = Command::new(self.program)
            .args([FLAG, self.job.as_str(), self.layout.as_str()])
            .arg(self.limits.compile_memory.0.to_string())
            .arg(seconds.to_string())
            .env_clear()
            .env("RAYON_NUM_THREADS", threads.to_string())
            .envs([ALLOCATOR_STEP])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(mut stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("it has no pipes"));
        };

        let write_file = async move {
            // If the child stops reading, its exit status says why.
            _ = stdin.write_all(self.bytes).await;
            Ok(())
        };
        let mut code = Vec::new();
        let mut complaint = String::new();
        let read_stderr = async {
            let mut lines = BufReader::new(stderr).split(b'\n');
            while let Some(line) = lines.next_segment().await? {
                let line = String::from_utf8_lossy(&line);
                match progress::parse(&line) {
                    Some(percent) => on_progress(percent),
                    None => complaint = line.into_owned(),
                }
            }
            Ok(())
        };
        tokio::try_join!(write_file, stdout.read_to_end(&mut code), read_stderr)?;
        Ok(Ended {
            status: child.wait().await?,
            code,
            complaint,
        })
    }
}

/// As many threads as could all compile the longest function within `memory`.
///
/// Most long functions need far less than is allowed for them here, so two threads are always tried.
fn thread_count(processors: usize, memory: Size, footprint: &Footprint) -> usize {
    let per_thread = footprint.longest_function.max(1) * MEMORY_PER_CODE_BYTE;
    let affordable = usize::try_from(memory.0 / per_thread).unwrap_or(usize::MAX);
    processors.min(affordable.max(2))
}

/// Whether the child crashed by itself, which it does in many ways when it is refused memory.
fn has_run_out_of_memory(status: ExitStatus) -> bool {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        use rustix::process::Signal;
        let own_signals = [Signal::ABORT, Signal::SEGV, Signal::BUS];
        return own_signals.map(Signal::as_raw).contains(&signal);
    }
    // It exits with 1 at its own limit on time.
    let other_statuses = [0, 1, EXIT_REFUSED.into()];
    status
        .code()
        .is_some_and(|code| !other_statuses.contains(&code))
}

/// The child's side. It gives `None` if the arguments after [`FLAG`] are not a parent's.
pub(in crate::backend::wasm) fn child_main(
    mut arguments: impl Iterator<Item = String>,
) -> Option<ExitCode> {
    let job = Job::parse(&arguments.next()?)?;
    let layout = Layout::parse(&arguments.next()?)?;
    let memory = Size(arguments.next()?.parse().ok()?);
    let timeout = Duration::from_secs(arguments.next()?.parse().ok()?);
    confine(memory, timeout);
    // With its parent alive, the child fails to read or to start only for lack of memory.
    Some(compile_stdin(job, layout).unwrap_or(EXIT_NO_MEMORY.into()))
}

fn compile_stdin(job: Job, layout: Layout) -> wasmtime::Result<ExitCode> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let engine = Engine::new(&config(layout))?;
    match compile_here(&engine, job, bytes, progress::report) {
        Ok(code) => {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&code)?;
            stdout.flush()?;
            Ok(ExitCode::SUCCESS)
        }
        Err(CompileError::Refused(refusal)) => {
            io::stderr().write_all(refusal.cause.as_bytes())?;
            Ok(EXIT_REFUSED.into())
        }
        Err(CompileError::Permanent(cause) | CompileError::Transient(cause)) => {
            wasmtime::bail!(cause)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::units::GIB;

    #[test]
    fn long_functions_get_fewer_threads() {
        let threads = |processors, longest_function| {
            let mut footprint = Footprint::default();
            footprint.longest_function = longest_function;
            thread_count(processors, Size(4 * GIB), &footprint)
        };
        assert_eq!(threads(64, 0), 64);
        assert_eq!(threads(64, 223_045), 4);
        assert_eq!(threads(64, 7_000_000), 2);
        assert_eq!(threads(1, 7_000_000), 1);
    }
}
