//! `batch`: reads calls as JSON Lines, and prints their results as JSON Lines.
//!
//! Results are printed while calls still arrive, so another program can hold a conversation with
//! this command through a pair of pipes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::pin::pin;

use clap::Args;
use futures_util::{Stream, StreamExt as _, TryStreamExt as _, stream};
use tokio::sync::{mpsc, oneshot};

use super::call::{CallFlags, input_limit};
use super::lines::Lines;
use super::setup::{self, CallerFlags, PlaceFlags};
use super::{CommandError, CommandResult, output, problems, progress, signals};
use crate::api::Reply;
use crate::base::budget::Account;
use crate::base::json::{Rejection, parse_request_when_free};
use crate::base::units::Size;
use crate::model::{Call, CallError, CallResult, ErrorCode};

/// How many calls are read before the host is ready for them.
const READ_AHEAD: usize = 8;

/// A line's call, or else the result that refuses the line and takes the call's place in the output.
type ParsedLine = Result<Call, Box<CallResult>>;

/// Run one call for each line of JSON, and print the results in the same order
#[derive(Args)]
#[command(after_help = r#"Examples:
  echo '{"id": "1", "name": "add", "arguments": {"a": 2, "b": 3}}' | toolbay batch
  toolbay batch calls.jsonl --timeout 5s

Tool calls as OpenAI, Anthropic and Gemini write them are accepted too.
No failure stops the rest, but any makes the exit status 1."#)]
pub(super) struct Batch {
    /// The file of calls [default: stdin]
    file: Option<PathBuf>,
    #[command(flatten)]
    call_flags: CallFlags,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Batch {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let input = self.open_input().map_err(|error| self.read_error(&error))?;
        let stop = signals::stop_token()?;
        let (host, access) = self.caller.open(places.builder().start_quickly()).await?;
        setup::note_manifests_folder(&host);
        problems::note_load_errors(&host);

        let (line_sender, mut line_receiver) = mpsc::channel(READ_AHEAD);
        let (end_sender, mut end_receiver) = oneshot::channel();
        let limit = input_limit(&host);
        // The thread must not keep the host, whose last clone writes out the statistics.
        let budget = host.buffers().clone();
        let caller = access.principal().clone();
        // A read of stdin cannot be cancelled, so it gets a thread that nothing waits for.
        std::thread::Builder::new()
            .spawn(move || {
                end_sender.send(read_calls(
                    input,
                    limit,
                    budget.account(caller.name()),
                    &line_sender,
                ))
            })
            .map_err(|error| self.read_error(&error))?;

        let calls = stream::poll_fn(|context| line_receiver.poll_recv(context))
            .take_until(stop.cancelled())
            .map_ok(|call| self.call_flags.apply(call).cancel_on(stop.clone()));
        let result = progress::show_while(&host, print_results(access.batch_stream(calls))).await;
        setup::flush_or_warn(&host);

        if let Ok(Err(error)) = end_receiver.try_recv() {
            return Err(self.read_error(&error));
        }
        result?;
        if stop.is_cancelled() {
            return Err(CommandError::AlreadyReported);
        }
        Ok(())
    }

    /// The file of calls, or `None` for stdin.
    fn input_file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|file| file.as_os_str() != "-")
    }

    fn open_input(&self) -> io::Result<Box<dyn Read + Send>> {
        match self.input_file() {
            Some(file) => Ok(Box::new(File::open(file)?)),
            None => Ok(Box::new(io::stdin())),
        }
    }

    fn read_error(&self, error: &io::Error) -> CommandError {
        let source = self.input_file().unwrap_or(Path::new("stdin"));
        CommandError::usage(format_args!("cannot read {}: {error}", source.display()))
    }
}

/// Prints each result as it comes, and fails at the end if any call did.
async fn print_results(results: impl Stream<Item = Reply>) -> CommandResult {
    let mut results = pin!(results);
    let mut has_failure = false;
    while let Some(reply) = results.next().await {
        has_failure |= !reply.is_ok;
        output::print_json_text(&String::from_utf8_lossy(&reply.json))?;
        if output::is_stdout_closed() {
            break;
        }
    }
    if has_failure {
        Err(CommandError::AlreadyReported)
    } else {
        Ok(())
    }
}

/// Sends on each line that is not blank, until the input ends or the receiver is dropped.
fn read_calls(
    input: impl Read,
    limit: Size,
    account: Account<'_>,
    sender: &mpsc::Sender<ParsedLine>,
) -> io::Result<()> {
    let mut lines = Lines::new(BufReader::new(input), limit)?;
    let mut number = 0;
    while let Some(line) = lines.next_line()? {
        number += 1;
        let parsed = match line {
            Ok(text) if text.trim().is_empty() => continue,
            Ok(text) => parse_line(number, &text, account),
            Err(cause) => Err(refuse_line(number, &cause)),
        };
        if sender.blocking_send(parsed).is_err() {
            break;
        }
    }
    Ok(())
}

/// Blocks until earlier calls have left room in the memory budget for this one.
fn parse_line(number: u64, text: &str, account: Account<'_>) -> ParsedLine {
    let parsing = parse_request_when_free(account, text.as_bytes());
    let parsed = pollster::block_on(parsing).map_err(|rejection| match rejection {
        Rejection::Malformed(error) => {
            // The parser sees one line at a time, so its own line number would mislead.
            let cause = error
                .to_string()
                .replace(" at line 1 column ", " at column ");
            refuse_line(
                number,
                &format!("{cause}; write each call as JSON on one line"),
            )
        }
        Rejection::NoRoom(shortage) => {
            let error = CallError::over_buffers(&format!("line {number} is refused"), &shortage);
            Box::new(CallResult::new(None, String::new(), Err(error)))
        }
    })?;
    let mut call = Call::from_json(parsed.value)?;
    call.reservation = parsed.reservation;
    Ok(call)
}

fn refuse_line(number: u64, cause: &str) -> Box<CallResult> {
    let error =
        ErrorCode::InvalidArguments.because(format!("line {number} is not a call: {cause}"));
    Box::new(CallResult::new(None, String::new(), Err(error)))
}
