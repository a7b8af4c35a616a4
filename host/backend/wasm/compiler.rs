//! Compiling a file to machine code, in this process or in a child whose time and memory are bounded.
//!
//! The child reads the file on stdin, and writes the code to stdout.

use std::io::{self, Read as _, Write as _};
use std::path::Path;
use std::process::{ExitCode, Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt as _;
use tokio::process::{Child, Command};
use wasmtime::Engine;

use super::child::confine;
use super::engine::{Layout, config};
use crate::base::text::clip;
use crate::base::units::Size;
use crate::model::HostLimits;

/// The child's first argument. The others are the layout, its bytes of memory and its seconds of time.
pub(super) const FLAG: &str = "--internal-compile";
/// The child's exit status when the file is at fault. Its stderr then says how.
const EXIT_REFUSED: u8 = 65;

/// Why a file was not turned into code.
#[derive(Debug)]
pub(super) enum CompileError {
    /// These bytes will never compile.
    Permanent(String),
    /// Another try may work.
    Transient(String),
}

pub(super) fn compile_here(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>, String> {
    precompile(engine, bytes).map_err(|cause| {
        let on_one_line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        format!(
            "the component does not compile ({}): build it again",
            clip(&on_one_line, 400)
        )
    })
}

fn precompile(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let compiled = if wasmparser::Parser::is_core_wasm(bytes) {
        engine.precompile_module(bytes)
    } else {
        engine.precompile_component(bytes)
    };
    compiled.map_err(|error| format!("{error:#}"))
}

pub(super) async fn compile_in_child(
    program: &Path,
    layout: Layout,
    limits: &HostLimits,
    bytes: &[u8],
) -> Result<Vec<u8>, CompileError> {
    let cannot_run =
        |error: io::Error| CompileError::Transient(format!("the compiler cannot be run: {error}"));
    let memory = limits.compile_memory;
    let timeout = limits.compile_timeout;
    // The child's own limit comes later than ours, so that we are the ones to name the cause.
    let child_seconds = timeout.0.as_secs() + 1;
    let child = Command::new(program)
        .args([
            FLAG,
            layout.as_str(),
            &memory.0.to_string(),
            &child_seconds.to_string(),
        ])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(cannot_run)?;

    let Ok(finished) = tokio::time::timeout(timeout.0, communicate(child, bytes)).await else {
        return Err(CompileError::Permanent(format!(
            "compiling takes more than {timeout}: shrink the component, or raise `host.compile_timeout`"
        )));
    };
    let Output {
        status,
        stdout,
        stderr,
    } = finished.map_err(cannot_run)?;
    if status.success() {
        Ok(stdout)
    } else if status.code() == Some(EXIT_REFUSED.into()) {
        Err(CompileError::Permanent(
            String::from_utf8_lossy(&stderr).into_owned(),
        ))
    } else {
        Err(CompileError::Permanent(format!(
            "the compiler stopped ({status}), most likely at its {memory} of memory: \
             shrink the component, or raise `host.compile_memory`"
        )))
    }
}

/// Writes `input` to the child while reading its output, and waits for it to exit.
async fn communicate(mut child: Child, input: &[u8]) -> io::Result<Output> {
    let stdin = child.stdin.take();
    let write = async move {
        if let Some(mut stdin) = stdin {
            // If the child stops reading, its exit status says why.
            _ = stdin.write_all(input).await;
        }
    };
    let ((), output) = tokio::join!(write, child.wait_with_output());
    output
}

/// The child's side. It gives `None` if the arguments after [`FLAG`] are not a parent's.
pub(super) fn child_main(mut arguments: impl Iterator<Item = String>) -> Option<ExitCode> {
    let layout = Layout::parse(&arguments.next()?)?;
    let memory = Size(arguments.next()?.parse().ok()?);
    let timeout = Duration::from_secs(arguments.next()?.parse().ok()?);
    confine(memory, timeout);
    Some(compile_stdin(layout).unwrap_or(ExitCode::FAILURE))
}

fn compile_stdin(layout: Layout) -> wasmtime::Result<ExitCode> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let engine = Engine::new(&config(layout))?;
    match compile_here(&engine, &bytes) {
        Ok(code) => {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&code)?;
            stdout.flush()?;
            Ok(ExitCode::SUCCESS)
        }
        Err(cause) => {
            io::stderr().write_all(cause.as_bytes())?;
            Ok(EXIT_REFUSED.into())
        }
    }
}
