//! `call`: one tool, once.

use std::io::{self, Read as _};

use clap::Args;
use serde_json::Value;

use super::pairs::{self, Pair};
use super::setup::{self, CallerFlags, PlaceFlags};
use super::text::{BOLD, DIM, Text, WARN, word};
use super::{Failure, Outcome, approvals, log, output, problems, progress, prompt, signals};
use crate::api::{Host, finders};
use crate::base::units::{Size, Span};
use crate::model::{Approval, ApprovalDecision, Call, CallResult, ErrorCode, Event, Limits};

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
    terms: CallFlags,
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
        call.timeout = call
            .timeout
            .into_iter()
            .chain(self.timeout.map(|span| span.0))
            .min();
        if self.yes { call.approved() } else { call }
    }
}

enum Arguments {
    /// The host parses it, so that a mistake gets the same result as on any other front end.
    Json(String),
    Pairs(Vec<Pair>),
}

impl CallTool {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let (host, principal) = self.caller.open(places.builder()).await?;
        if self.verbose {
            setup::say_folder(&host);
        }
        let arguments = self.arguments(&host)?;
        let stop = signals::stop_token()?;
        let arguments = match arguments {
            Arguments::Json(text) => Value::String(text),
            Arguments::Pairs(pairs) => {
                let schema = progress::showing(
                    &host,
                    stop.run_until_cancelled(input_schema(&host, &self.tool)),
                );
                let schema = schema.await.flatten().unwrap_or_default();
                pairs::object(pairs, &schema)
                    .map_err(Failure::usage)?
                    .into()
            }
        };

        let mut call = Call::new(&self.tool, arguments)
            .principal(principal)
            .cancel_on(stop.clone());
        (call.id, call.idempotency_key) = (self.id.clone(), self.idempotency_key.clone());
        if prompt::is_possible() {
            call = call.on_approval(|approval| Box::pin(ask(approval)));
        }
        let verbose = self.verbose;
        let call = self
            .terms
            .apply(call)
            .on_event(move |event| show_event(event, verbose));
        let result = progress::showing(&host, host.call(call)).await;

        if stop.is_cancelled() && prompt::is_possible() {
            // The terminal has echoed `^C`, perhaps after a question.
            output::note("");
        }
        let printed = output::json_line(&result);
        self.explain(&host, &result);
        setup::finish(&host);
        printed.and(result.outcome.map(drop).map_err(|_| Failure::Reported))
    }

    fn arguments(&self, host: &Host) -> Result<Arguments, Failure> {
        let is_json = |word: &str| word.trim_start().starts_with(['{', '[', '"']);
        match &self.arguments[..] {
            [dash] if dash == "-" => read_stdin(input_limit(host)).map(Arguments::Json),
            [json] if is_json(json) => Ok(Arguments::Json(json.clone())),
            [first, ..] if is_json(first) => Err(Failure::usage(
                "JSON arguments are one word, with no pairs beside it: put them in single quotes",
            )),
            words => pairs::parse(words)
                .map(Arguments::Pairs)
                .map_err(Failure::usage),
        }
    }

    /// Adds on stderr what the result object leaves out.
    fn explain(&self, host: &Host, result: &CallResult) {
        let diagnostics = result.diagnostics.as_deref();
        if let Some(diagnostics) = diagnostics.filter(|_| self.verbose) {
            output::tell(&log::denials_and_trace(diagnostics, 0));
        }
        let Err(error) = &result.outcome else { return };
        if !self.verbose {
            setup::say_folder(host);
        }
        if error.code == ErrorCode::ToolNotFound {
            problems::mention(host);
        } else if !self.verbose
            && diagnostics.is_some_and(|kept| !kept.trace.is_empty() || !kept.logs.is_empty())
        {
            let command = host
                .places()
                .command(&format!("log --tool {} --verbose", result.tool_name));
            output::note(format_args!(
                "The tool said more: add `--verbose`, or see `{command}`"
            ));
        }
    }
}

/// The most input to hold for one call: its arguments may be escaped, and in UTF-16.
pub(super) fn input_limit(host: &Host) -> Size {
    let snapshot = host.snapshot();
    let limits = snapshot
        .tools
        .iter()
        .map(|tool| tool.policy.limits.arguments);
    Size(limits.fold(Limits::DEFAULT.arguments, Size::max).0 * 4)
}

fn read_stdin(limit: Size) -> Result<String, Failure> {
    let refuse = |cause: String| {
        Failure::usage(format_args!(
            "cannot read the arguments from stdin: {cause}"
        ))
    };
    let mut bytes = Vec::new();
    io::stdin()
        .take(limit.0 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() > limit.bytes() {
        return Err(refuse(format!(
            "they are larger than {limit}: send less, or raise `limits.arguments`"
        )));
    }
    crate::base::file::decode(bytes).map_err(refuse)
}

/// The schema of the tool `name`, as soon as its plugin has loaded.
async fn input_schema(host: &Host, name: &str) -> Option<Value> {
    if let Some(finder) = finders().into_iter().find(|finder| *finder.name == *name) {
        return Some(finder.input.source.clone());
    }
    let mut changes = host.changes();
    let known = || {
        let snapshot = host.snapshot();
        let tool = snapshot
            .tool(name)
            .filter(|tool| !tool.installed.is_loading())?;
        Some(tool.definition.input.source.clone())
    };
    tokio::select! {
        biased;
        _ = changes.wait_for(|()| known().is_some()) => {}
        () = host.loaded() => {}
    }
    known()
}

async fn ask(approval: Approval) -> ApprovalDecision {
    let mut text = Text::new();
    text.styled(WARN.bold(), &approval.tool)
        .plain(" needs approval to run with:")
        .end_line();
    output::tell(text.append(&approvals::arguments(&approval)));
    match prompt::confirm("Run it?").await {
        Some(true) => ApprovalDecision::Approve,
        Some(false) => ApprovalDecision::Refuse,
        None => ApprovalDecision::Unanswered,
    }
}

fn show_event(event: Event, verbose: bool) {
    match event {
        Event::Log { level, message } if verbose => output::labelled(BOLD, word(level), message),
        Event::Log { .. } => {}
        Event::Progress {
            done,
            total,
            message,
        } => {
            let total = total.map(|total| format!("/{total}")).unwrap_or_default();
            let line = format!("{done}{total} {}", message.unwrap_or_default());
            if verbose {
                output::labelled(DIM, "progress", line)
            } else {
                output::status(&line)
            }
        }
    }
}
