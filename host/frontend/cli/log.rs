//! `log`: the calls that were made, and the changes to settings and grants.

use std::fmt::Display;
use std::time::Duration;

use clap::Args;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::setup::{self, PlaceFlags};
use super::text::{
    BOLD, DIM, ERROR, PLAIN, SUCCESS, Text, WARNING, local_time, milliseconds, serialized,
};
use super::{CommandResult, output, signals};
use crate::api::Host;
use crate::base::units::Span;
use crate::model::{Diagnostics, ErrorCode, LogEntry, LogFilter, OK};

/// How long `--follow` waits before it looks for more entries.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How many entries `--follow` reads at a time.
const PAGE_SIZE: usize = 1000;
const INDENT: usize = 4;
/// A name that is longer than this does not widen its column any further.
const MAX_COLUMN_WIDTH: usize = 32;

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
    #[arg(long, value_parser = parse_outcome)]
    outcome: Option<String>,
    /// Only from then on: an age such as `10min`, a date, or a date and a time
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only up to then
    #[arg(long, value_name = "WHEN", value_parser = parse_time, conflicts_with = "follow")]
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
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let host = setup::open(places.builder()).await?;
        let entries = host.as_operator().log(&self.filter())?;
        let shown = if self.limit == 0 { &[] } else { &entries[..] };
        if self.follow {
            let last_position = entries.last().map_or(0, |entry| entry.position);
            return self.follow(&host, shown, last_position).await;
        }
        if self.json {
            return output::print_json(&shown);
        }
        if entries.is_empty() {
            output::note("The log has no such entries.");
        }
        self.print(&host, shown, &mut ColumnWidths::default())
    }

    fn filter(&self) -> LogFilter {
        LogFilter {
            tool: self.tool.clone(),
            principal: self.principal.clone(),
            outcome: self.outcome.clone(),
            since: self.since,
            until: self.until,
            // The latest entry says where to follow from, so it is read even if it is not shown.
            ..LogFilter::latest(self.limit.max(1) as usize)
        }
    }

    /// Prints `backlog`, and then each entry after `last_position` as it is written.
    async fn follow(&self, host: &Host, backlog: &[LogEntry], last_position: u64) -> CommandResult {
        let stop = signals::stop_token()?;
        let mut widths = ColumnWidths::default();
        self.print(host, backlog, &mut widths)?;

        let mut filter = LogFilter {
            after: Some(last_position),
            limit: PAGE_SIZE,
            ..self.filter()
        };
        while !output::is_stdout_closed() && !stop.is_cancelled() {
            let end_of_log = host.as_operator().revision()?.log_position;
            let entries = host.as_operator().log(&filter)?;
            self.print(host, &entries, &mut widths)?;
            if let Some(last) = entries.last() {
                filter.after = Some(last.position);
            }
            // After a full page there may be more. Even a pause of zero lets a signal be noticed.
            let pause = if entries.len() < PAGE_SIZE {
                // What the filter has passed over need not be read again.
                filter.after = filter.after.max(Some(end_of_log));
                POLL_INTERVAL
            } else {
                Duration::ZERO
            };
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "install"), expect(unused_variables))]
    fn print(&self, host: &Host, entries: &[LogEntry], widths: &mut ColumnWidths) -> CommandResult {
        if self.json {
            return entries.iter().try_for_each(output::print_json_line);
        }
        widths.grow_to_fit(entries);
        for entry in entries {
            let mut text = render_summary(entry, widths);
            if self.verbose {
                text.append(&render_details(entry));
            }
            output::print(&text)?;
        }
        #[cfg(feature = "install")]
        super::install::suggest_allow(
            host,
            entries
                .iter()
                .map(|entry| (entry.tool.as_str(), &entry.detail.diagnostics)),
        );
        Ok(())
    }
}

/// The widths of the columns. They only grow, since printed lines cannot be laid out again.
#[derive(Default)]
struct ColumnWidths {
    principal: usize,
    tool: usize,
}

impl ColumnWidths {
    fn grow_to_fit(&mut self, entries: &[LogEntry]) {
        for entry in entries {
            self.principal = entry
                .principal
                .len()
                .clamp(self.principal, MAX_COLUMN_WIDTH);
            self.tool = entry.tool.len().clamp(self.tool, MAX_COLUMN_WIDTH);
        }
    }
}

/// The entry's own line, and its message if it has one.
fn render_summary(entry: &LogEntry, widths: &ColumnWidths) -> Text {
    let duration = entry.duration_ms.map(milliseconds).unwrap_or_default();
    let mut text = Text::new();
    text.styled(DIM, local_time(entry.time))
        .plain(format_args!(
            "  {:width$}",
            entry.principal,
            width = widths.principal
        ))
        .plain(format_args!("  {:width$}", entry.tool, width = widths.tool))
        .plain(format_args!("  {duration:>6}  "));
    if let Some(person) = &entry.detail.person {
        text.styled(DIM, format_args!("by {person}  "));
    }
    match entry.outcome.as_deref() {
        Some(OK) => text.line(SUCCESS, OK),
        Some(error_code) => text.line(ERROR, error_code),
        None => text.line(WARNING, serialized(entry.action)),
    };
    if let Some(message) = &entry.detail.message {
        text.block(INDENT, message);
    }
    text
}

/// What `--verbose` adds under an entry.
fn render_details(entry: &LogEntry) -> Text {
    let detail = &entry.detail;
    let mut text = Text::new();
    add_field(&mut text, "id", entry.call_id.as_ref());
    add_field(&mut text, "called from", detail.parent_id.as_ref());
    add_field(&mut text, "version", entry.version.as_ref());
    add_field(&mut text, "digest", entry.digest.as_ref());
    add_field(&mut text, "traceparent", detail.traceparent.as_ref());
    add_field(&mut text, "arguments", detail.arguments.as_ref());
    for key in &detail.dropped_keys {
        add_field(&mut text, "dropped key", Some(key));
    }
    add_field(&mut text, "output", detail.output.as_ref());
    for line in &detail.diagnostics.logs {
        text.styled(
            BOLD,
            format_args!("{:INDENT$}{}: ", "", serialized(line.level)),
        )
        .message(&line.message);
    }
    text.append(&render_denials_and_trace(&detail.diagnostics, INDENT));
    text
}

fn add_field(text: &mut Text, label: &str, value: Option<impl Display>) {
    if let Some(value) = value {
        text.styled(DIM, format_args!("{:INDENT$}{label}: ", ""))
            .line(PLAIN, value);
    }
}

/// What the sandbox denied during a call, and the tool's stack trace.
pub(super) fn render_denials_and_trace(diagnostics: &Diagnostics, indent: usize) -> Text {
    let mut text = Text::new();
    for denial in &diagnostics.denied {
        text.styled(WARNING.bold(), format_args!("{:indent$}denied: ", ""))
            .message(denial);
    }
    if !diagnostics.trace.is_empty() {
        text.line(BOLD, format_args!("{:indent$}trace:", ""));
        text.block(indent + INDENT, &diagnostics.trace);
    }
    text
}

fn parse_outcome(text: &str) -> Result<String, &'static str> {
    let is_error_code = serde_json::from_value::<ErrorCode>(text.to_uppercase().into()).is_ok();
    if is_error_code || text.eq_ignore_ascii_case(OK) || text.eq_ignore_ascii_case("error") {
        Ok(text.to_owned())
    } else {
        Err("give `ok`, `error`, or an error code such as `TIMEOUT`")
    }
}

/// Reads an instant with its offset, a date and perhaps a time in the local time zone, or an age.
fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    if let Ok(instant) = text.parse::<Timestamp>() {
        return Ok(instant);
    }
    if let Ok(local) = text.parse::<civil::DateTime>()
        && let Ok(instant) = TimeZone::system().to_timestamp(local)
    {
        return Ok(instant);
    }
    if let Ok(Span(age)) = text.parse() {
        return Ok(Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN));
    }
    Err("write it like `10min`, `2026-03-01` or `2026-03-01T14:30`")
}
