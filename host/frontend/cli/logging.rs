//! The host's own diagnostic log, on stderr. The log of calls is in [`super::log`].

use std::io;

use clap::{Args, ValueEnum};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::{DefaultFields, FmtSpan, Writer};
use tracing_subscriber::fmt::{self, FormatFields as _};
use tracing_subscriber::layer::{Context, SubscriberExt as _};
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{EnvFilter, Layer};

use super::text::escape_controls_in_json;
use super::{CommandError, CommandResult, output};

const DEFAULT_SERVER_FILTER: &str = "warn,deadpool=error,rmcp=error,toolbay=info";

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

/// Sets up a server's log, which has one line for each event.
pub(super) fn init_for_server(flags: &LogFlags) -> CommandResult {
    let directives = flags
        .log_filter
        .clone()
        .or_else(|| non_empty_variable("TOOLBAY_LOG"))
        .or_else(|| non_empty_variable("RUST_LOG"))
        .unwrap_or_else(|| DEFAULT_SERVER_FILTER.to_owned());
    let filter = EnvFilter::try_new(&directives).map_err(|error| {
        CommandError::usage(format_args!(
            "`{directives}` is not a log filter ({error}): write it like `{DEFAULT_SERVER_FILTER}`"
        ))
    })?;
    init_event_log(filter, flags.log_format);
    Ok(())
}

/// Shows the host's warnings as the command's own, unless `TOOLBAY_LOG` asks for a server's log.
pub(super) fn init_for_command() {
    match non_empty_variable("TOOLBAY_LOG") {
        Some(directives) => init_event_log(EnvFilter::new(directives), Format::Text),
        None => tracing_subscriber::registry()
            .with(LevelFilter::WARN)
            .with(WarningLayer)
            .init(),
    }
}

fn non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn init_event_log(filter: EnvFilter, format: Format) {
    let registry = tracing_subscriber::registry().with(filter);
    let layer = fmt::layer()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false)
        .with_writer(move || EscapingStderr(format));
    match format {
        Format::Text => registry.with(layer.with_target(false)).init(),
        Format::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

/// Writes events to stderr with their control characters escaped, since they may quote untrusted
/// text. The formatter hands over one whole event in each write.
struct EscapingStderr(Format);

impl io::Write for EscapingStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let event = String::from_utf8_lossy(bytes);
        match self.0 {
            Format::Text => output::note(event),
            Format::Json => io::stderr().write_all(escape_controls_in_json(&event).as_bytes())?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints each event as a `warning:` or an `error:`, with no time or level before it.
struct WarningLayer;

impl<S: Subscriber> Layer<S> for WarningLayer {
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
