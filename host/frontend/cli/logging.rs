//! The host's own log, on stderr.

use std::io;

use clap::{Args, ValueEnum};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::{DefaultFields, FmtSpan, Writer};
use tracing_subscriber::fmt::{self, FormatFields as _};
use tracing_subscriber::layer::{Context, SubscriberExt as _};
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{EnvFilter, Layer};

use super::text::{Text, inert_json};
use super::{Failure, Outcome, output};

const SERVER_FILTER: &str = "warn,rmcp=error,toolbay=info";

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(super) struct LogFlags {
    /// The form of the lines on stderr
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        env = "TOOLBAY_LOG_FORMAT",
        hide_env_values = true
    )]
    log_format: Format,
    /// What to log, such as `warn` or `toolbay=debug` [env: TOOLBAY_LOG, or RUST_LOG]
    #[arg(long, value_name = "FILTER")]
    log_filter: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn for_server(flags: &LogFlags) -> Outcome {
    let filter = flags
        .log_filter
        .clone()
        .or_else(|| variable("TOOLBAY_LOG"))
        .or_else(|| variable("RUST_LOG"));
    let filter = filter.as_deref().unwrap_or(SERVER_FILTER);
    let filter = EnvFilter::try_new(filter).map_err(|error| {
        Failure::usage(format_args!(
            "`{filter}` is not a log filter ({error}): write it like `{SERVER_FILTER}`"
        ))
    })?;
    install(filter, flags.log_format);
    Ok(())
}

/// Shows the host's warnings as the command's own, unless `TOOLBAY_LOG` asks for a server's log.
pub(super) fn for_command() {
    match variable("TOOLBAY_LOG") {
        Some(filter) => install(EnvFilter::new(filter), Format::Text),
        None => tracing_subscriber::registry()
            .with(LevelFilter::WARN)
            .with(Warnings)
            .init(),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn install(filter: EnvFilter, format: Format) {
    let registry = tracing_subscriber::registry().with(filter);
    let lines = fmt::layer()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false);
    let lines = lines.with_writer(move || Stderr(format));
    match format {
        Format::Text => registry.with(lines.with_target(false)).init(),
        Format::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

/// Is given one whole event at a time, and makes it inert.
struct Stderr(Format);

impl io::Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let event = String::from_utf8_lossy(bytes);
        match self.0 {
            Format::Text => output::tell(Text::new().message(event)),
            Format::Json => io::stderr().write_all(inert_json(&event).as_bytes())?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        _ = DefaultFields::new().format_fields(Writer::new(&mut message), event);
        if *event.metadata().level() == Level::ERROR {
            output::error(message)
        } else {
            output::warn(message)
        }
    }
}
