//! WASI commands: programs with a `main`, as `wasi:cli` components or preview-1 modules.
//!
//! A call's arguments go to stdin, and into the command line where the manifest's `args` ask for them.
//! Stdout is the output.

mod command_line;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use self::command_line::CommandLine;
use super::stdio::{Allowance, Stdin, count_filled, read_output};
use super::wasm::{Capture, Instance, Program, failed};
use super::{Backend, Export, Exports, Invocation, Outcome, RefusedKey, RunRequest, WasmSource};
use crate::base::json::Parsed;
use crate::base::name::Name;
use crate::config::{Manifest, StdoutFormat, ToolKeys};
use crate::model::{CallError, PluginKind};

/// How much of the end of what a failed program printed goes into its error.
const MAX_REASON_LEN: usize = 2 << 10;

pub(super) struct Command {
    source: Arc<WasmSource>,
    tools: BTreeMap<Name, Arc<Recipe>>,
}

/// How one tool runs the program.
struct Recipe {
    source: Arc<WasmSource>,
    /// The program is started under the tool's name.
    name: Name,
    command_line: CommandLine,
    stdin: Stdin,
    stdout: Option<StdoutFormat>,
    ok_exit_codes: Vec<i32>,
}

impl Command {
    pub(super) fn new(source: Arc<WasmSource>) -> Self {
        Self {
            source,
            tools: BTreeMap::new(),
        }
    }
}

impl Backend for Command {
    fn kind(&self) -> PluginKind {
        PluginKind::Command
    }

    fn exports(&self, _: &Manifest) -> Result<Option<Exports>, String> {
        Ok(Some(Exports::single_entry_point()))
    }

    fn bind(
        &mut self,
        tool: &Name,
        _: &Export,
        written: &ToolKeys,
    ) -> Result<Option<String>, RefusedKey> {
        let args = written.args.as_deref().unwrap_or_default();
        let ok_exit_codes = written.ok_exit_codes.clone().unwrap_or_else(|| vec![0]);
        if ok_exit_codes.is_empty() {
            let reason =
                "the list is empty, so every call would fail: name a status, or leave the key out";
            return Err(RefusedKey::new("ok_exit_codes", reason));
        }
        let recipe = Recipe {
            source: self.source.clone(),
            name: tool.clone(),
            command_line: CommandLine::new(args, written.refuse_flags.unwrap_or_default())?,
            stdin: Stdin::new(written.stdin.as_deref()),
            stdout: written.stdout.clone(),
            ok_exit_codes,
        };
        self.tools.insert(tool.clone(), Arc::new(recipe));
        Ok(Some(match &written.stdin {
            Some(stdin) => format!("Command({args:?}, {stdin:?})"),
            None => format!("Command({args:?})"),
        }))
    }

    fn run<'a>(&'a self, request: RunRequest<'a>) -> BoxFuture<'a, Outcome> {
        let RunRequest {
            tool,
            arguments,
            invocation,
            permits,
        } = request;
        let recipe = self.tools[tool].clone();
        let job = move |instance| call(instance, recipe, arguments);
        Box::pin(self.source.run(invocation, permits, job))
    }

    fn source(&self) -> Option<&Arc<WasmSource>> {
        Some(&self.source)
    }
}

async fn call(mut instance: Instance, recipe: Arc<Recipe>, arguments: Parsed) -> Outcome {
    let invocation = instance.invocation.clone();
    let mut allowance = Allowance::new();
    let mut command_line = vec![recipe.name.to_string()];
    command_line.extend(recipe.command_line.fill(&arguments.value, &mut allowance)?);
    let command_line_memory = count_filled(allowance.spent(), &invocation);
    let (stdin, stdin_memory) = recipe.stdin.encode(arguments, &invocation).await?;

    let stdout = Capture::output(&invocation);
    let program = Program {
        command_line,
        stdin,
        stdout: stdout.clone(),
    };
    let status = program.run(&recipe.source, &mut instance).await?;
    drop((instance.store, command_line_memory, stdin_memory));

    let stdout = stdout.take();
    // A program that was refused memory may exit with a status that otherwise stands for an answer.
    let was_cut_short = status != 0 && invocation.journal.lock().exceeded.is_some();
    if was_cut_short || !recipe.ok_exit_codes.contains(&status) {
        return Err(exit_error(status, &stdout, &invocation));
    }
    let mut output = read_output(recipe.stdout.as_ref(), stdout.into(), &invocation).await?;
    if status != 0 {
        // Such a status is part of the answer, as when `diff` finds a difference.
        let remark = format!("The program exited with status {status}.");
        output.messages.push(remark);
    }
    Ok(output)
}

/// The error for a status that is not `ok`, with the end of stderr, or of stdout if stderr is empty.
fn exit_error(status: i32, stdout: &[u8], invocation: &Invocation) -> CallError {
    let stderr = invocation.last_printed();
    let printed = if stderr.trim_ascii().is_empty() {
        stdout
    } else {
        &stderr
    };
    let printed = printed.trim_ascii();
    let start = printed.len().saturating_sub(MAX_REASON_LEN);
    let reason = String::from_utf8_lossy(&printed[start..]);

    let mut message = format!("the tool exited with status {status}");
    if !reason.is_empty() {
        let ellipsis = if start > 0 { "…" } else { "" };
        message += &format!(": {ellipsis}{reason}");
    }
    failed(message).with_details(json!({ "exitStatus": status }))
}
