//! `batch`: JSON Lines of calls in, results out.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::pin::pin;

use clap::Args;
use futures_util::{StreamExt as _, stream};
use tokio::sync::{mpsc, oneshot};

use super::call::{CallFlags, input_limit};
use super::lines::Lines;
use super::setup::{self, CallerFlags, PlaceFlags};
use super::{Failure, Outcome, output, problems, progress, signals};
use crate::base::units::Size;
use crate::model::{Call, CallResult, ErrorCode, parse_call};

/// Calls that are read before the host is ready for them.
const READ_AHEAD: usize = 8;

type Parsed = Result<Call, Box<CallResult>>;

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
    terms: CallFlags,
    #[command(flatten)]
    caller: CallerFlags,
}

impl Batch {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let file = self.file.filter(|file| file.as_os_str() != "-");
        let source = file
            .as_ref()
            .map_or("stdin".into(), |file| file.display().to_string());
        let unreadable =
            |error: io::Error| Failure::usage(format_args!("cannot read {source}: {error}"));
        let input: Box<dyn Read + Send> = match file {
            Some(file) => Box::new(File::open(file).map_err(unreadable)?),
            None => Box::new(io::stdin()),
        };
        let stop = signals::stop_token()?;
        let (host, principal) = self.caller.open(places.builder()).await?;
        setup::say_folder(&host);
        problems::mention(&host);

        let ((sender, mut parsed), (report_end, mut end)) =
            (mpsc::channel(READ_AHEAD), oneshot::channel());
        let limit = input_limit(&host);
        // A read of stdin cannot be cancelled, so it gets a thread that nothing waits for.
        let reader = move || report_end.send(read_calls(input, limit, &sender));
        std::thread::Builder::new()
            .spawn(reader)
            .map_err(unreadable)?;
        let prepare = |call: Call| {
            self.terms
                .apply(call)
                .principal(principal.clone())
                .cancel_on(stop.clone())
        };
        let calls =
            stream::poll_fn(|context| parsed.poll_recv(context)).take_until(stop.cancelled());

        let answer_all = async {
            let mut results = pin!(host.batch_stream(calls.map(|call| call.map(prepare))));
            let mut all_went_well = true;
            while let Some(result) = results.next().await {
                all_went_well &= result.outcome.is_ok();
                output::json_line(&result)?;
                if output::reader_left() {
                    break;
                }
            }
            if all_went_well && !stop.is_cancelled() {
                Ok(())
            } else {
                Err(Failure::Reported)
            }
        };
        let outcome = progress::showing(&host, answer_all).await;
        setup::finish(&host);
        end.try_recv()
            .unwrap_or(Ok(()))
            .map_err(unreadable)
            .and(outcome)
    }
}

fn read_calls(input: impl Read, limit: Size, calls: &mpsc::Sender<Parsed>) -> io::Result<()> {
    let mut lines = Lines::new(BufReader::new(input), limit)?;
    for number in 1_u64.. {
        let json = match lines.next_line()? {
            None => break,
            Some(Ok(line)) if line.trim().is_empty() => continue,
            Some(line) => line.and_then(|line| {
                serde_json::from_str(&line)
                    .map_err(|error| format!("{error}; write each call as JSON on one line"))
            }),
        };
        let call = json
            .map_err(|cause| malformed(number, &cause))
            .and_then(parse_call);
        if calls.blocking_send(call).is_err() {
            break;
        }
    }
    Ok(())
}

fn malformed(number: u64, cause: &str) -> Box<CallResult> {
    let cause = cause.replace(" at line 1 column ", " at column ");
    let error =
        ErrorCode::InvalidArguments.because(format!("line {number} is not a call: {cause}"));
    Box::new(CallResult::new(None, String::new(), Err(error)))
}
