//! `serve`: MCP on stdio, or everything over HTTP.

use std::collections::HashSet;
use std::io::{self, IsTerminal as _};

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::logging::LogFlags;
use super::setup::{self, CallerFlags, Defer, PlaceFlags};
use super::text::{Text, counted};
use super::{Outcome, output, signals};
use crate::api::Host;
use crate::frontend::http::HttpOptions;
use crate::model::Principal;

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
    /// The address that clients use, behind a proxy
    #[arg(long, value_name = "URL", requires = "http")]
    public_url: Option<String>,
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
    pub(super) async fn run(self, places: &PlaceFlags) -> Outcome {
        let stop = signals::stop_token()?;
        let (host, _) = self
            .caller
            .open(Defer::apply(self.defer, places.builder().watch(true)))
            .await?;
        let reporter = tokio::spawn(report_changes(host.clone()));
        let served = match &self.http {
            Some(address) => self.over_http(&host, address, stop).await,
            None => self.on_stdio(&host, stop).await,
        };
        reporter.abort();
        setup::finish(&host);
        served
    }

    async fn on_stdio(&self, host: &Host, stop: CancellationToken) -> Outcome {
        tracing::info!(manifests = %host.places().manifests.display(), "serving MCP on stdio");
        if io::stdin().is_terminal() {
            tracing::info!(
                "an MCP client should start this; for the console, add `--http 127.0.0.1:8080`"
            );
        }
        Ok(host
            .serve_stdio(self.caller.principal.as_deref(), stop)
            .await?)
    }

    async fn over_http(&self, host: &Host, address: &str, stop: CancellationToken) -> Outcome {
        let options = self
            .public_url
            .iter()
            .fold(HttpOptions::new(address), |options, url| {
                options.public_url(url)
            });
        let server = host
            .bind_http(if self.no_auth {
                options.no_auth()
            } else {
                options
            })
            .await?;
        tracing::info!(manifests = %host.places().manifests.display(), "serving on {}", server.url());

        // The link holds a token, so it stays out of the log.
        let mut text = Text::new();
        text.message(server.url());
        if let Some(link) = server.console_link() {
            text.plain("console: ").message(link);
        }
        output::print(&text)?;
        Ok(server.serve(stop).await?)
    }
}

/// Logs each problem when it appears, and the number of callable tools when it changes.
async fn report_changes(host: Host) {
    let mut changes = host.changes();
    let (mut known, mut counts) = (HashSet::new(), None);
    loop {
        let snapshot = host.snapshot();
        let problems: Vec<_> = snapshot.problems.iter().map(ToString::to_string).collect();
        problems
            .iter()
            .filter(|problem| !known.contains(*problem))
            .for_each(|problem| tracing::warn!("{problem}"));
        known = problems.into_iter().collect();

        let (ready, all) = (
            snapshot.offered(&Principal::operator()).count(),
            snapshot.tools.len(),
        );
        if counts.replace((ready, all)) != Some((ready, all)) {
            tracing::info!("{ready} of {} ready", counted(all, "tool"));
        }
        drop(snapshot);
        if changes.changed().await.is_err() {
            return;
        }
    }
}
