//! This process's figures, in Prometheus's text format.
//!
//! No label needs escaping: each value is a validated name or a word of ours.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;

use super::failure::Failure;
use super::openapi::Operation;
use super::route::{Asked, Reply};
use crate::api::Host;
use crate::base::error::Severity;
use crate::model::{Bucket, Tally};

/// Each is also a bound of the tallies' finer buckets, so the counts are exact.
const BOUNDS_US: [u64; 14] = [
    100,
    250,
    500,
    1_000,
    2_500,
    10_000,
    25_000,
    100_000,
    250_000,
    1_000_000,
    2_500_000,
    10_000_000,
    30_000_000,
    120_000_000,
];

pub(super) struct Exposition(String);

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        (
            [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
            self.0,
        )
            .into_response()
    }
}

impl Reply for Exposition {
    fn document(operation: &mut Operation<'_>) {
        operation.response("200", "Prometheus's text format.", &["text/plain"]);
    }
}

pub(super) async fn get_metrics(asked: Asked) -> Result<Exposition, Failure> {
    Ok(Exposition(
        asked
            .server
            .blocking(|host| fmt::from_fn(|f| write_metrics(host, f)).to_string())
            .await,
    ))
}

fn write_metrics(host: &Host, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (metrics, snapshot) = (host.metrics(), host.snapshot());
    let mut outcomes: BTreeMap<(&str, &str), u64> = BTreeMap::new();
    let mut durations: BTreeMap<&str, Vec<(&Bucket, Tally)>> = BTreeMap::new();
    for (bucket, tally) in &metrics.calls.0 {
        *outcomes
            .entry((&bucket.tool, bucket.outcome()))
            .or_default() += tally.calls;
        durations
            .entry(&bucket.tool)
            .or_default()
            .push((bucket, *tally));
    }

    heading(
        f,
        "calls_total",
        "counter",
        "Finished calls of registered tools.",
    )?;
    for ((tool, outcome), calls) in outcomes {
        writeln!(
            f,
            r#"toolbay_calls_total{{tool="{tool}",outcome="{outcome}"}} {calls}"#
        )?;
    }
    heading(
        f,
        "call_duration_seconds",
        "histogram",
        "The time that calls took, waiting included.",
    )?;
    for (tool, tallies) in durations {
        histogram(f, tool, &tallies)?;
    }
    single(
        f,
        "calls_in_flight",
        "gauge",
        "Calls that are running.",
        metrics.running,
    )?;
    single(
        f,
        "calls_queued",
        "gauge",
        "Calls that wait for their turn.",
        metrics.queued,
    )?;
    single(
        f,
        "reloads_total",
        "counter",
        "Changes of the catalogue.",
        metrics.reloads,
    )?;
    single(
        f,
        "tools",
        "gauge",
        "Registered tools.",
        snapshot.tools.len(),
    )?;
    heading(
        f,
        "load_problems",
        "gauge",
        "Problems with manifests, components and the operator file.",
    )?;
    for (severity, label) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let count = snapshot
            .problems
            .iter()
            .filter(|problem| problem.severity == severity)
            .count();
        writeln!(f, r#"toolbay_load_problems{{severity="{label}"}} {count}"#)?;
    }
    Ok(())
}

fn heading(f: &mut fmt::Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(
        f,
        "# HELP toolbay_{name} {help}\n# TYPE toolbay_{name} {kind}"
    )
}

fn single(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    kind: &str,
    help: &str,
    value: impl Display,
) -> fmt::Result {
    heading(f, name, kind, help)?;
    writeln!(f, "toolbay_{name} {value}")
}

fn histogram(f: &mut fmt::Formatter<'_>, tool: &str, tallies: &[(&Bucket, Tally)]) -> fmt::Result {
    const NAME: &str = "toolbay_call_duration_seconds";
    let seconds = |micros: u64| micros as f64 / 1e6;
    let up_to = |bound_us: u64| {
        let mut sum = Tally::default();
        tallies
            .iter()
            .filter(|(bucket, _)| bucket.bound_us <= bound_us)
            .for_each(|(_, tally)| sum += *tally);
        sum
    };
    for bound in BOUNDS_US {
        writeln!(
            f,
            r#"{NAME}_bucket{{tool="{tool}",le="{}"}} {}"#,
            seconds(bound),
            up_to(bound).calls
        )?;
    }
    let all = up_to(u64::MAX);
    writeln!(
        f,
        r#"{NAME}_bucket{{tool="{tool}",le="+Inf"}} {}"#,
        all.calls
    )?;
    writeln!(
        f,
        r#"{NAME}_sum{{tool="{tool}"}} {}"#,
        seconds(all.total_us)
    )?;
    writeln!(f, r#"{NAME}_count{{tool="{tool}"}} {}"#, all.calls)
}
