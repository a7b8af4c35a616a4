//! Compiling a component, in a child process whose time and memory are bounded.

use std::io::{self, Read as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmtime::Engine;

use super::engine::{Layout, config};
use super::inspector;
use crate::base::text::clip;
use crate::model::HostLimits;

/// The first argument of the child. The others are the layout, and its bytes of memory and seconds of time.
const SWITCH: &str = "--internal-compile";
/// The child's exit status when the fault is the component's.
const REFUSED: u8 = 65;

#[derive(Debug)]
pub(super) enum Failure {
    /// These bytes will never compile.
    Lasting(String),
    /// Another try may work.
    Passing(String),
}

/// A path that starts this same program, even after an upgrade or a tool has replaced its file.
pub(crate) fn own_program() -> PathBuf {
    let running = Path::new("/proc/self/exe");
    if cfg!(target_os = "linux") && running.exists() {
        return running.to_owned();
    }
    std::env::current_exe().unwrap_or_else(|_| "toolbay".into())
}

pub(super) fn compile_here(engine: &Engine, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let compile = || {
        if !wasmparser::Parser::is_core_wasm(bytes) {
            return engine
                .precompile_component(bytes)
                .map_err(|error| format!("{error:#}"));
        }
        // A preview-1 module becomes a component, so that there is one way to run everything.
        let adapted = wit_component::ComponentEncoder::default()
            .module(bytes)
            .and_then(|encoder| {
                encoder.adapter(
                    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
                    WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
                )
            })
            .and_then(|mut encoder| encoder.encode());
        engine
            .precompile_component(&adapted.map_err(|error| format!("{error:#}"))?)
            .map_err(|error| format!("{error:#}"))
    };
    compile().map_err(|cause| {
        let cause: Vec<&str> = cause.split_whitespace().collect();
        format!(
            "the component does not compile ({}): build it again",
            clip(&cause.join(" "), 400)
        )
    })
}

pub(super) async fn compile_in_child(
    program: &Path,
    layout: Layout,
    limits: &HostLimits,
    bytes: &[u8],
) -> Result<Vec<u8>, Failure> {
    let cannot_run =
        |error: io::Error| Failure::Passing(format!("the compiler cannot be run: {error}"));
    let HostLimits {
        compile_memory: memory,
        compile_timeout: timeout,
        ..
    } = limits;
    let mut child = Command::new(program)
        .args([
            SWITCH,
            &format!("{layout:?}"),
            &memory.0.to_string(),
            &(timeout.0.as_secs() + 1).to_string(),
        ])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(cannot_run)?;
    let mut stdin = child.stdin.take();
    let feed = async move {
        if let Some(stdin) = &mut stdin {
            // If the child stops reading, its exit says why.
            _ = stdin.write_all(bytes).await;
        }
    };
    let finished = tokio::time::timeout(timeout.0, async {
        tokio::join!(feed, child.wait_with_output()).1
    })
    .await;
    let output = finished
        .map_err(|_| {
            Failure::Lasting(format!(
                "compiling takes more than {timeout}: shrink the component, or raise `host.compile_timeout`"
            ))
        })?
        .map_err(cannot_run)?;
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(code) if code == i32::from(REFUSED) => Err(Failure::Lasting(
            String::from_utf8_lossy(&output.stderr).into_owned(),
        )),
        _ => Err(Failure::Lasting(format!(
            "the compiler stopped ({}), most likely at its {memory} of memory: shrink the component, or raise `host.compile_memory`",
            output.status
        ))),
    }
}

/// If this process was started as the compiler or the inspector, does that job and gives the exit status.
pub(crate) fn run_as_compiler() -> Option<ExitCode> {
    let mut arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned());
    match arguments.next()?.as_str() {
        SWITCH => {}
        inspector::SWITCH => return Some(inspector::run()),
        _ => return None,
    }
    let layout = if arguments.next()? == format!("{:?}", Layout::Tight) {
        Layout::Tight
    } else {
        Layout::Roomy
    };
    let (memory, seconds) = (
        arguments.next()?.parse().ok()?,
        arguments.next()?.parse().ok()?,
    );
    confine(memory, seconds);

    let mut bytes = Vec::new();
    let (Ok(_), Ok(engine)) = (
        io::stdin().read_to_end(&mut bytes),
        Engine::new(&config(layout)),
    ) else {
        return Some(ExitCode::FAILURE);
    };
    Some(match compile_here(&engine, &bytes) {
        Ok(code) => {
            let mut stdout = io::stdout().lock();
            stdout
                .write_all(&code)
                .and_then(|()| stdout.flush())
                .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        Err(cause) => {
            _ = io::stderr().write_all(cause.as_bytes());
            REFUSED.into()
        }
    })
}

pub(super) fn confine(memory: u64, seconds: u64) {
    // The parent stops the child at its deadline, unless the parent was killed first.
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        std::process::exit(1);
    });
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
        for (resource, wanted) in [(Resource::Data, memory), (Resource::Core, 0)] {
            let limit = Some(
                getrlimit(resource)
                    .current
                    .map_or(wanted, |current| current.min(wanted)),
            );
            _ = setrlimit(
                resource,
                Rlimit {
                    current: limit,
                    maximum: limit,
                },
            );
        }
        // Calls come first.
        _ = nice(5);
    }
    #[cfg(not(unix))]
    let _ = memory;
}
