//! A bash interpreter that runs inside the sandbox. It starts no process: every command is built in.

mod folder;

use std::path::Path;
use std::sync::Arc;

use bashkit::{Bash, ExecutionLimits, FileSystem, InMemoryFs, PosixFs, ReadOnlyFs, SessionLimits};
use toolbay_sdk::{Context, Output, Result, context, json, tool};

use crate::folder::{Folder, Modes};

/// The most of each stream that a result carries, so that it leaves room in a model's context.
const MAX_STREAM_BYTES: usize = 100_000;

/// Run a bash script. `shell.yaml` says more, to the model.
#[tool]
fn bash(command: &str) -> Result<Output> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    let modes = Arc::new(Modes::default());
    let result =
        runtime.block_on(async { shell(&context(), &modes).await?.exec(command).await })?;

    let mut messages = Vec::new();
    let mut bounded = |name: &str, text: &str| {
        if text.len() > MAX_STREAM_BYTES {
            messages.push(format!(
                "{name} was cut at {MAX_STREAM_BYTES} bytes; filter it, or send it to a file."
            ));
        }
        text[..text.floor_char_boundary(MAX_STREAM_BYTES)].to_owned()
    };
    let mut output = Output::new(json!({
        "stdout": bounded("stdout", &result.stdout.text_lossy()),
        "stderr": bounded("stderr", &result.stderr.text_lossy()),
        "exitCode": result.exit_code,
    }))?;
    if modes.any_changed() {
        messages.push(
            "Permission bits lasted only for this call: the sandbox cannot store them.".into(),
        );
    }
    output.messages = messages;
    Ok(output)
}

/// A shell that sees the granted folders, a `/tmp` in memory, and nothing else that it can write.
async fn shell(context: &Context, modes: &Arc<Modes>) -> bashkit::Result<Bash> {
    let (root, scratch) = (InMemoryFs::new(), InMemoryFs::new());
    for folder in &context.folders {
        root.mkdir(&folder.path, true).await?;
        if let Ok(below) = folder.path.strip_prefix("/tmp") {
            scratch.mkdir(&Path::new("/").join(below), true).await?;
        }
    }
    let bash = Bash::builder()
        // Read-only, or a write outside the folders would seem to work and then vanish.
        .fs(Arc::new(ReadOnlyFs::new(Arc::new(root))))
        .cwd(context.cwd.as_deref().unwrap_or(Path::new("/tmp")))
        // The host's deadline and memory limit bound a script; counts would stop honest ones too.
        .limits(
            ExecutionLimits::cli()
                .max_work_units(u64::MAX)
                .max_aggregate_input_bytes(u64::MAX),
        )
        .session_limits(SessionLimits::unlimited())
        .build();

    bash.mount("/tmp", Arc::new(scratch))?;
    for folder in &context.folders {
        let files = Arc::new(PosixFs::new(Folder::new(&folder.path, modes)));
        bash.mount(Path::new("/").join(&folder.name), files.clone())?;
        bash.mount(&folder.path, files)?;
    }
    Ok(bash)
}
