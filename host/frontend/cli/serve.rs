//! `serve`: MCP on stdio, or everything over HTTP.

use std::collections::HashSet;
use std::io::{self, IsTerminal as _};

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::logging::LogFlags;
use super::setup::{self, CallerFlags, Defer, PlaceFlags};
use super::text::{Text, pluralize};
use super::{CommandResult, output, signals};
use crate::api::Host;
use crate::frontend::http::HttpOptions;

/// Serve MCP on stdio, or MCP, REST, metrics and the console over HTTP
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay serve --folder workspace=.
  toolbay serve --as ci --defer all
  toolbay serve --http 127.0.0.1:8080 --log-format json
  toolbay serve --http 0.0.0.0:8080 --public-url https://tools.example.com")]
pub(super) struct Serve {
    /// Listen on this address. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", conflicts_with = "principal")]
    http: Option<String>,
    /// An address that clients use, behind a proxy. May be given several times
    #[arg(long = "public-url", value_name = "URL", requires = "http")]
    public_urls: Vec<String>,
    /// Let anyone list and call the tools that have no roles. Only on loopback
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// Have a model search for all tools or for none, whatever their manifests say
    #[arg(long, value_name = "WHICH")]
    defer: Option<Defer>,
    #[command(flatten)]
    caller: CallerFlags,
    #[command(flatten)]
    pub(super) logs: LogFlags,
}

impl Serve {
    pub(super) async fn run(self, places: &PlaceFlags) -> CommandResult {
        let stop = signals::stop_token()?;
        let builder = Defer::apply(self.defer, places.builder().watch(true));
        let (host, _) = self.caller.open(builder).await?;
        let change_logger = tokio::spawn(log_changes(host.clone()));
        let result = match &self.http {
            Some(address) => self.serve_http(&host, address, stop).await,
            None => self.serve_stdio(&host, stop).await,
        };
        change_logger.abort();
        setup::flush_or_warn(&host);
        result
    }

    async fn serve_stdio(&self, host: &Host, stop: CancellationToken) -> CommandResult {
        tracing::info!(manifests = %host.places().manifests.display(), "serving MCP on stdio");
        if io::stdin().is_terminal() {
            tracing::info!(
                "an MCP client should start this; for the console, add `--http 127.0.0.1:8080`"
            );
        }
        host.serve_stdio(self.caller.principal.as_deref(), stop)
            .await?;
        Ok(())
    }

    async fn serve_http(
        &self,
        host: &Host,
        address: &str,
        stop: CancellationToken,
    ) -> CommandResult {
        let mut options = HttpOptions::new(address).public_urls(&self.public_urls);
        if self.no_auth {
            options = options.no_auth();
        }
        let server = host.bind_http(options).await?;
        tracing::info!(manifests = %host.places().manifests.display(), "serving on {}", server.url());

        // The console's link holds a token, so it goes to stdout and stays out of the log.
        let mut text = Text::new();
        text.message(server.url());
        if let Some(link) = server.console_link() {
            text.plain("console: ").message(link);
        }
        output::print(&text)?;
        server.serve(stop).await?;
        Ok(())
    }
}

/// Logs each problem when it appears, and the number of callable tools whenever it changes.
async fn log_changes(host: Host) {
    let mut changes = host.changes();
    let mut logged_problems = HashSet::new();
    let mut logged_counts = None;
    loop {
        let problems: Vec<String> = host.problems().iter().map(ToString::to_string).collect();
        for problem in &problems {
            if !logged_problems.contains(problem) {
                tracing::warn!("{problem}");
            }
        }
        logged_problems = problems.into_iter().collect();

        let counts = host.as_operator().tool_counts();
        if logged_counts != Some(counts) {
            tracing::info!(
                "{} of {} ready",
                counts.ready,
                pluralize(counts.total, "tool")
            );
            logged_counts = Some(counts);
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}
