//! This process's figures, in Prometheus's text format.
//!
//! No label needs escaping: each value is a validated name or a word of ours.

use std::collections::BTreeMap;
use std::fmt;

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;

use super::error::ApiError;
use super::openapi::Operation;
use super::route::{ApiRequest, ApiResponse};
use crate::base::error::{Problem, Severity};
use crate::model::{Metrics, Tallies, Tally};

/// The upper bounds of the histogram's buckets, in microseconds. Each is also a bound of the host's
/// finer buckets, so the counts are exact.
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

/// A response in Prometheus's text format.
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

impl ApiResponse for Exposition {
    fn document(operation: &mut Operation<'_>) {
        operation.response("200", "Prometheus's text format.", &["text/plain"]);
    }
}

pub(super) async fn get_metrics(request: ApiRequest) -> Result<Exposition, ApiError> {
    let render = move || {
        let metrics = request.access.metrics()?;
        let problems = request.access.problems()?;
        let text = fmt::from_fn(|f| {
            write_call_counts(f, &metrics.calls)?;
            write_call_durations(f, &metrics.calls)?;
            write_unlabelled(f, &metrics)?;
            write_problem_counts(f, &problems)
        });
        Ok(Exposition(text.to_string()))
    };
    request.server.blocking(render).await
}

fn write_header(f: &mut fmt::Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(f, "# HELP {name} {help}")?;
    writeln!(f, "# TYPE {name} {kind}")
}

fn write_call_counts(f: &mut fmt::Formatter<'_>, calls: &Tallies) -> fmt::Result {
    const NAME: &str = "toolbay_calls_total";
    let mut counts: BTreeMap<(&str, &str), u64> = BTreeMap::new();
    for (bucket, tally) in &calls.0 {
        *counts.entry((&bucket.tool, bucket.outcome())).or_default() += tally.calls;
    }
    write_header(f, NAME, "counter", "Finished calls of registered tools.")?;
    for ((tool, outcome), count) in counts {
        writeln!(f, r#"{NAME}{{tool="{tool}",outcome="{outcome}"}} {count}"#)?;
    }
    Ok(())
}

/// One tool's calls. As Prometheus has it, a bucket also counts the calls of all lower buckets.
#[derive(Default)]
struct Histogram {
    buckets: [u64; BOUNDS_US.len()],
    total: Tally,
}

impl Histogram {
    /// Adds calls that each took at most `bound_us`.
    fn add(&mut self, bound_us: u64, tally: Tally) {
        self.total += tally;
        for (count, bound) in self.buckets.iter_mut().zip(BOUNDS_US) {
            if bound_us <= bound {
                *count += tally.calls;
            }
        }
    }
}

fn write_call_durations(f: &mut fmt::Formatter<'_>, calls: &Tallies) -> fmt::Result {
    const NAME: &str = "toolbay_call_duration_seconds";
    let seconds = |micros: u64| micros as f64 / 1e6;
    let mut histograms: BTreeMap<&str, Histogram> = BTreeMap::new();
    for (bucket, tally) in &calls.0 {
        let histogram = histograms.entry(&bucket.tool).or_default();
        histogram.add(bucket.bound_us, *tally);
    }

    let help = "The time that calls took, waiting included.";
    write_header(f, NAME, "histogram", help)?;
    for (tool, histogram) in histograms {
        for (bound, count) in BOUNDS_US.map(seconds).into_iter().zip(histogram.buckets) {
            writeln!(f, r#"{NAME}_bucket{{tool="{tool}",le="{bound}"}} {count}"#)?;
        }
        let count = histogram.total.calls;
        let sum = seconds(histogram.total.total_us);
        writeln!(f, r#"{NAME}_bucket{{tool="{tool}",le="+Inf"}} {count}"#)?;
        writeln!(f, r#"{NAME}_sum{{tool="{tool}"}} {sum}"#)?;
        writeln!(f, r#"{NAME}_count{{tool="{tool}"}} {count}"#)?;
    }
    Ok(())
}

fn write_unlabelled(f: &mut fmt::Formatter<'_>, metrics: &Metrics) -> fmt::Result {
    let mut write = |name: &str, kind: &str, help: &str, value: &dyn fmt::Display| {
        write_header(f, name, kind, help)?;
        writeln!(f, "{name} {value}")
    };
    write(
        "toolbay_calls_in_flight",
        "gauge",
        "Calls that are running.",
        &metrics.running,
    )?;
    write(
        "toolbay_calls_queued",
        "gauge",
        "Calls that wait for their turn.",
        &metrics.queued,
    )?;
    write(
        "toolbay_reloads_total",
        "counter",
        "Changes of the catalogue.",
        &metrics.reloads,
    )?;
    write(
        "toolbay_tools",
        "gauge",
        "Registered tools.",
        &metrics.tools,
    )
}

fn write_problem_counts(f: &mut fmt::Formatter<'_>, problems: &[Problem]) -> fmt::Result {
    const NAME: &str = "toolbay_load_problems";
    let help = "Problems with manifests, components and the operator file.";
    write_header(f, NAME, "gauge", help)?;
    for (severity, label) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let count = problems
            .iter()
            .filter(|problem| problem.severity == severity)
            .count();
        writeln!(f, r#"{NAME}{{severity="{label}"}} {count}"#)?;
    }
    Ok(())
}
