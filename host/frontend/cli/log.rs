//! `log`: the calls that were made, and the changes.

use std::time::Duration;

use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::setup::{self, PlaceFlags};
use super::text::{BAD, BOLD, DIM, GOOD, Text, WARN, local_time, milliseconds, word};
use super::{Outcome, output, signals};
use crate::api::Host;
use crate::base::units::Span;
use crate::model::{Detail, Diagnostics, ErrorCode, LogEntry, LogFilter, OK};

const POLL: Duration = Duration::from_millis(200);
/// Entries read at a time while following.
const PAGE: usize = 1000;
const INDENT: usize = 4;

/// Show the call log, with who changed what
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay log --follow
  toolbay log --tool fetch --outcome error --since 2h --verbose
  toolbay log --principal ci --since 2026-03-01 --limit 1000 --json")]
pub(super) struct Log {
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only this principal
    #[arg(long)]
    principal: Option<String>,
    /// Only calls that ended so: `ok`, `error`, or a code such as `TIMEOUT`
    #[arg(long, value_parser = outcome)]
    outcome: Option<String>,
    /// Only from then on: an age such as `10min`, a date, or a date and a time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only up to then
    #[arg(long, value_name = "WHEN", value_parser = moment, conflicts_with = "follow")]
    until: Option<Timestamp>,
    /// How many of the latest entries to show
    #[arg(short = 'n', long, default_value_t = 100, value_name = "N")]
    limit: u32,
    /// Go on printing entries as they are written
    #[arg(short, long)]
    follow: bool,
    /// Show ids, the tools' logs, what the sandbox denied, and stack traces
    #[arg(short, long)]
    verbose: bool,
    /// Print a JSON array, or with `--follow` one object on each line
    #[arg(long)]
    json: bool,
}

impl Log {
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let host = setup::open(places.builder()).await?;
        let filter = LogFilter {
            tool: self.tool.clone(),
            principal: self.principal.clone(),
            outcome: self.outcome.clone(),
            since: self.since,
            until: self.until,
            after: None,
            // The latest entry says where to follow from, even if it is not shown.
            limit: self.limit.max(1) as usize,
        };
        let entries = host.log(&filter)?;
        let shown = if self.limit == 0 { &[] } else { &entries[..] };
        if self.follow {
            let after = entries.last().map_or(0, |entry| entry.position);
            return self
                .follow(
                    &host,
                    shown,
                    LogFilter {
                        after: Some(after),
                        limit: PAGE,
                        ..filter
                    },
                )
                .await;
        }
        if self.json {
            return output::json(&shown);
        }
        if entries.is_empty() {
            output::note("The log has no such entries.");
        }
        self.print(shown, &mut Widths::default())
    }

    async fn follow(&self, host: &Host, so_far: &[LogEntry], mut filter: LogFilter) -> Outcome {
        let (stop, mut widths) = (signals::stop_token()?, Widths::default());
        self.print(so_far, &mut widths)?;
        while !output::reader_left() && !stop.is_cancelled() {
            let entries = host.log(&filter)?;
            self.print(&entries, &mut widths)?;
            filter.after = entries.last().map(|entry| entry.position).or(filter.after);
            let pause = if entries.len() < PAGE {
                POLL
            } else {
                Duration::ZERO
            };
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    fn print(&self, entries: &[LogEntry], widths: &mut Widths) -> Outcome {
        if self.json {
            return entries.iter().try_for_each(output::json_line);
        }
        entries.iter().for_each(|entry| widths.make_room(entry));
        entries
            .iter()
            .try_for_each(|entry| output::print(&render(entry, widths, self.verbose)))
    }
}

/// Columns only grow, since the lines above cannot be laid out again.
#[derive(Default)]
struct Widths {
    principal: usize,
    tool: usize,
}

impl Widths {
    fn make_room(&mut self, entry: &LogEntry) {
        const WIDEST: usize = 32;
        self.principal = self.principal.max(entry.principal.len().min(WIDEST));
        self.tool = self.tool.max(entry.tool.len().min(WIDEST));
    }
}

fn render(entry: &LogEntry, widths: &Widths, verbose: bool) -> Text {
    let mut text = Text::new();
    let duration = entry.duration_ms.map(milliseconds).unwrap_or_default();
    text.styled(DIM, local_time(entry.time));
    text.plain(format_args!("  {:1$}", entry.principal, widths.principal));
    text.plain(format_args!(
        "  {:1$}  {duration:>6}  ",
        entry.tool, widths.tool
    ));
    match entry.outcome.as_deref() {
        Some(OK) => text.styled(GOOD, OK),
        Some(code) => text.styled(BAD, code),
        None => text.styled(WARN, word(entry.action)),
    };
    text.end_line()
        .block(INDENT, entry.detail.message.as_deref().unwrap_or_default());
    if !verbose {
        return text;
    }

    let Detail {
        traceparent,
        parent_id,
        diagnostics,
        arguments,
        output,
        ..
    } = &entry.detail;
    let [arguments, output] =
        [arguments, output].map(|json| json.as_ref().map(ToString::to_string));
    let facts = [
        ("id", &entry.call_id),
        ("called from", parent_id),
        ("version", &entry.version),
        ("digest", &entry.digest),
        ("traceparent", traceparent),
        ("arguments", &arguments),
        ("output", &output),
    ];
    for (label, value) in facts
        .into_iter()
        .filter_map(|(label, value)| Some((label, value.as_ref()?)))
    {
        text.styled(DIM, format_args!("{:INDENT$}{label}: ", ""))
            .plain(value)
            .end_line();
    }
    for line in &diagnostics.logs {
        text.styled(BOLD, format_args!("{:INDENT$}{}: ", "", word(line.level)))
            .message(&line.message);
    }
    text.append(&denials_and_trace(diagnostics, INDENT));
    text
}

pub(super) fn denials_and_trace(diagnostics: &Diagnostics, indent: usize) -> Text {
    let mut text = Text::new();
    for denial in &diagnostics.denied {
        text.styled(WARN.bold(), format_args!("{:indent$}denied: ", ""))
            .message(denial);
    }
    if !diagnostics.trace.is_empty() {
        text.styled(BOLD, format_args!("{:indent$}trace:", ""))
            .end_line()
            .block(indent + INDENT, &diagnostics.trace);
    }
    text
}

fn outcome(text: &str) -> Result<String, &'static str> {
    let is_code = serde_json::from_value::<ErrorCode>(text.to_uppercase().into()).is_ok();
    let is_known = is_code
        || [OK, "error"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(text));
    is_known
        .then(|| text.to_owned())
        .ok_or("give `ok`, `error`, or an error code such as `TIMEOUT`")
}

/// An age, an instant with its offset, or a date and perhaps a time on this machine's clock.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        Some(
            Timestamp::now()
                .checked_sub(text.parse::<Span>().ok()?.0)
                .unwrap_or(Timestamp::MIN),
        )
    };
    let local = || {
        TimeZone::system()
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    let moment = text.parse().ok().or_else(local).or_else(ago);
    moment.ok_or("write it like `10min`, `2026-03-01` or `2026-03-01T14:30`")
}
