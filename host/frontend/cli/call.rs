//! `call`: runs one tool, once.

use std::io::{self, Read as _};

use clap::Args;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::key_value::{self, KeyValue};
use super::setup::{self, CallerFlags, PlaceFlags};
use super::text::{BOLD, DIM, PLAIN, Text, WARNING, serialized};
use super::{
    CommandError, CommandResult, approvals, log, output, problems, progress, prompt, signals,
};
use crate::api::{Access, Host};
use crate::base::file::decode;
use crate::base::units::{Size, Span};
use crate::model::{Approval, ApprovalDecision, Call, CallResult, ErrorCode, Event};

/// Call a tool, and print its result as JSON
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay call add a=2 b=3
  toolbay call add '{\"a\": 2, \"b\": 3}'
  toolbay call add - < arguments.json
  toolbay call read_file file_path=README.md --folder workspace=.

A value is read as the type that the tool's schema gives it. Repeat a key for a list, write \
`size.width=2` for a nested object, and `key:=JSON` to choose the type yourself.")]
pub(super) struct CallTool {
    /// The tool's name
    tool: String,
    /// One JSON object, or key=value pairs, or `-` for JSON on stdin
    arguments: Vec<String>,
    /// The id that the result repeats
    #[arg(long)]
    id: Option<String>,
    /// For 24 hours, a repeat with this key gets the first call's result
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Show the tool's logs, what the sandbox denied, and any stack trace
    #[arg(short, long)]
    verbose: bool,
    /// The result is always JSON, but habit need not be an error
    #[arg(long = "json", hide = true)]
    _json: bool,
    #[command(flatten)]
    call_flags: CallFlags,
    #[command(flatten)]
    caller: CallerFlags,
}

/// What `call` and `batch` apply to each call.
#[derive(Args, Clone, Copy)]
pub(super) struct CallFlags {
    /// Approve without being asked
    #[arg(short, long)]
    yes: bool,
    /// Shorten the time limit, as in `5s` or `500ms`
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

impl CallFlags {
    pub(super) fn apply(self, mut call: Call) -> Call {
        if let Some(Span(timeout)) = self.timeout {
            call.timeout = Some(call.timeout.map_or(timeout, |own| own.min(timeout)));
        }
        if self.yes { call.approved() } else { call }
    }
}

/// A call's arguments, as the user wrote them.
enum Arguments {
    /// The host parses the text, so that a mistake gets the same result as on any other front end.
    Json(String),
    Pairs(Vec<KeyValue>),
}

impl CallTool {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let (host, access) = self.caller.open(places.builder().start_quickly()).await?;
        if self.verbose {
            setup::note_manifests_folder(&host);
        }
        // Stdin is read before signals are caught, so that Ctrl-C can still end that read.
        let arguments = self.read_arguments(&host)?;
        let stop = signals::stop_token()?;
        let arguments = match arguments {
            Arguments::Json(text) => Value::String(text),
            Arguments::Pairs(pairs) => self.pairs_to_json(&host, &access, pairs, &stop).await?,
        };

        let call = self.build_call(arguments).cancel_on(stop.clone());
        let result = progress::show_while(&host, access.call(call)).await;
        if stop.is_cancelled() && prompt::is_interactive() {
            // The terminal has echoed `^C`, and left that line open.
            output::note("");
        }

        // The call has been made, so it is explained and recorded even if stdout fails.
        let printed = output::print_json_line(&result);
        self.explain(&host, &result);
        setup::flush_or_warn(&host);
        printed?;
        match result.outcome {
            Ok(_) => Ok(()),
            Err(_) => Err(CommandError::AlreadyReported),
        }
    }

    fn read_arguments(&self, host: &Host) -> CommandResult<Arguments> {
        let is_json = |word: &str| word.trim_start().starts_with(['{', '[', '"']);
        match &self.arguments[..] {
            [dash] if dash == "-" => {
                read_stdin(input_limit(host))
                    .map(Arguments::Json)
                    .map_err(|cause| {
                        CommandError::usage(format_args!(
                            "cannot read the arguments from stdin: {cause}"
                        ))
                    })
            }
            [json] if is_json(json) => Ok(Arguments::Json(json.clone())),
            [first, ..] if is_json(first) => Err(CommandError::usage(
                "JSON arguments are one word, with no pairs beside it: put them in single quotes",
            )),
            words => key_value::parse(words)
                .map(Arguments::Pairs)
                .map_err(CommandError::usage),
        }
    }

    /// Reads the pairs by the tool's schema. If there is no such tool, or the user gives up waiting
    /// for it, they are read without a schema, and the call's result says what went wrong.
    async fn pairs_to_json(
        &self,
        host: &Host,
        access: &Access,
        pairs: Vec<KeyValue>,
        stop: &CancellationToken,
    ) -> CommandResult<Value> {
        let lookup = stop.run_until_cancelled(access.input_schema_when_loaded(&self.tool));
        let schema = progress::show_while(host, lookup)
            .await
            .flatten()
            .unwrap_or_default();
        let object = key_value::to_object(pairs, &schema).map_err(CommandError::usage)?;
        Ok(Value::Object(object))
    }

    fn build_call(&self, arguments: Value) -> Call {
        let mut call = Call::new(&self.tool, arguments);
        call.id = self.id.clone();
        call.idempotency_key = self.idempotency_key.clone();
        if prompt::is_interactive() {
            call = call.on_approval(ask_for_approval);
        }
        let show_event = if self.verbose {
            print_event
        } else {
            show_progress
        };
        self.call_flags.apply(call).on_event(show_event)
    }

    /// Adds on stderr what the result object leaves out.
    fn explain(&self, host: &Host, result: &CallResult) {
        let diagnostics = result.diagnostics.as_deref();
        if self.verbose
            && let Some(diagnostics) = diagnostics
        {
            output::eprint(&log::render_denials_and_trace(diagnostics, 0));
        }
        #[cfg(feature = "install")]
        if self.caller.principal.is_none() {
            let call = diagnostics.map(|diagnostics| (result.tool_name.as_str(), diagnostics));
            super::install::suggest_allow(host, call);
        }
        let Err(error) = &result.outcome else {
            return;
        };
        if !self.verbose {
            setup::note_manifests_folder(host);
        }
        let tool_said_more =
            diagnostics.is_some_and(|said| !said.trace.is_empty() || !said.logs.is_empty());
        if error.code == ErrorCode::ToolNotFound {
            problems::note_load_errors(host);
        } else if tool_said_more && !self.verbose {
            let command = host
                .places()
                .command(&format!("log --tool {} --verbose", result.tool_name));
            output::note(format_args!(
                "The tool said more: add `--verbose`, or see `{command}`"
            ));
        }
    }
}

/// The most input to hold in memory for one call.
pub(super) fn input_limit(host: &Host) -> Size {
    /// Arguments take more bytes when they are escaped inside a JSON string, or saved as UTF-16.
    const ENCODING_OVERHEAD: u64 = 4;

    Size(host.largest_arguments_limit().0 * ENCODING_OVERHEAD)
}

fn read_stdin(limit: Size) -> Result<String, String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(limit.0 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| error.to_string())?;
    if bytes.len() > limit.bytes() {
        return Err(format!(
            "they are larger than {limit}: send less, or raise `limits.arguments`"
        ));
    }
    decode(bytes)
}

async fn ask_for_approval(approval: Approval) -> ApprovalDecision {
    let mut text = Text::new();
    text.styled(WARNING.bold(), &approval.tool)
        .line(PLAIN, " needs approval to run with:")
        .append(&approvals::render_arguments(&approval));
    output::eprint(&text);
    match prompt::confirm("Run it?").await {
        Some(true) => ApprovalDecision::Approve,
        Some(false) => ApprovalDecision::Refuse,
        None => ApprovalDecision::Unanswered,
    }
}

/// Prints each of the tool's log messages and progress reports on a line of its own.
fn print_event(event: Event) {
    match event {
        Event::Log { level, message } => output::labelled(BOLD, serialized(level), message),
        Event::Progress {
            done,
            total,
            message,
        } => {
            output::labelled(DIM, "progress", progress_line(done, total, message));
        }
    }
}

/// Shows the tool's progress in the status line, and passes over its log messages.
fn show_progress(event: Event) {
    if let Event::Progress {
        done,
        total,
        message,
    } = event
    {
        output::show_status(&progress_line(done, total, message));
    }
}

fn progress_line(done: f64, total: Option<f64>, message: Option<String>) -> String {
    let message = message.unwrap_or_default();
    match total {
        Some(total) => format!("{done}/{total} {message}"),
        None => format!("{done} {message}"),
    }
}
