//! Counting calls by tool, outcome and duration.
//!
//! Calls are counted in buckets and not kept one by one, so the counts of several processes can be
//! added up, and percentiles are estimates.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::OK;
use crate::base::name::Name;
use crate::model::ErrorCode;

/// Calls that are counted together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bucket {
    pub(crate) tool: Name,
    /// `None` for success.
    pub(crate) error: Option<ErrorCode>,
    /// The upper bound of their durations, in microseconds. See [`bound_of`].
    pub(crate) bound_us: u64,
}

impl Bucket {
    pub(crate) fn outcome(&self) -> &'static str {
        self.error.map_or(OK, ErrorCode::as_str)
    }
}

/// A number of calls, and their time together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) calls: u64,
    pub(crate) total_us: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.total_us += other.total_us;
    }
}

/// The tally of each bucket that has calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tallies(pub(crate) HashMap<Bucket, Tally>);

impl Tallies {
    pub(crate) fn count(&mut self, tool: &Name, error: Option<ErrorCode>, duration: Duration) {
        let total_us = duration.as_micros() as u64;
        let bucket = Bucket {
            tool: tool.clone(),
            error,
            bound_us: bound_of(total_us),
        };
        *self.0.entry(bucket).or_default() += Tally { calls: 1, total_us };
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (bucket, tally) in &other.0 {
            *self.0.entry(bucket.clone()).or_default() += *tally;
        }
    }

    /// The figures of each tool that has calls.
    pub(crate) fn by_tool(&self) -> HashMap<Name, ToolStats> {
        #[derive(Default)]
        struct ToolTallies {
            errors: u64,
            by_bound: BTreeMap<u64, Tally>,
        }

        let mut tools: HashMap<&Name, ToolTallies> = HashMap::new();
        for (bucket, tally) in &self.0 {
            let tool = tools.entry(&bucket.tool).or_default();
            if bucket
                .error
                .is_some_and(|code| code != ErrorCode::ApprovalRequired)
            {
                tool.errors += tally.calls;
            }
            *tool.by_bound.entry(bucket.bound_us).or_default() += *tally;
        }
        tools
            .into_iter()
            .map(|(name, tool)| (name.clone(), ToolStats::new(tool.errors, &tool.by_bound)))
            .collect()
    }
}

/// The upper bound of the bucket for a duration: the next of 10, 12, 15, 20, 25, 30, 40, 50, 60 or 80
/// times a power of ten.
fn bound_of(micros: u64) -> u64 {
    let scale = 10_u64.pow(micros.max(10).ilog10() - 1);
    let steps = [10, 12, 15, 20, 25, 30, 40, 50, 60, 80].map(|step| step * scale);
    steps
        .into_iter()
        .find(|bound| micros <= *bound)
        .unwrap_or(100 * scale)
}

/// The figures of one tool. Every failed call is an error, except one that waits for approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolStats {
    /// All calls.
    pub call_count: u64,
    /// Failed calls.
    pub error_count: u64,
    /// The time of all calls together.
    pub total_duration_ms: f64,
    /// The mean time of a call.
    pub avg_duration_ms: f64,
    /// Failed calls as a share of all, from 0 to 1.
    pub error_rate: f64,
    /// The median time, to within a third.
    pub p50_ms: f64,
    /// The time that one call in a hundred exceeds, to within a third.
    pub p99_ms: f64,
    /// For each range of durations that has calls: its upper end in milliseconds, and their number.
    pub(crate) histogram: Vec<(f64, u64)>,
}

impl ToolStats {
    fn new(error_count: u64, by_bound: &BTreeMap<u64, Tally>) -> Self {
        let mut all = Tally::default();
        for tally in by_bound.values() {
            all += *tally;
        }
        // A percentile is estimated as the mean duration in the bucket that holds it.
        let percentile = |percent: u64| {
            let mut seen = 0;
            for tally in by_bound.values() {
                seen += tally.calls;
                if seen * 100 >= all.calls * percent {
                    let mean_us = tally.total_us as f64 / tally.calls.max(1) as f64;
                    return mean_us.round() / 1000.0;
                }
            }
            0.0
        };
        Self {
            call_count: all.calls,
            error_count,
            total_duration_ms: all.total_us as f64 / 1000.0,
            avg_duration_ms: all.total_us as f64 / 1000.0 / all.calls.max(1) as f64,
            error_rate: error_count as f64 / all.calls.max(1) as f64,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            histogram: by_bound
                .iter()
                .map(|(bound, tally)| (*bound as f64 / 1000.0, tally.calls))
                .collect(),
        }
    }
}

/// The figures of the registered tools, over every process that shares the state.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// Registered tools.
    pub total_tools: usize,
    /// Those that are switched on.
    pub enabled_tools: usize,
    /// Their calls.
    pub total_calls: u64,
    /// Their failed calls.
    pub total_errors: u64,
    /// The plain mean of their error rates.
    pub avg_error_rate: f64,
    /// Each one's figures, by name.
    pub tools: BTreeMap<String, ToolStats>,
}

impl Stats {
    pub(crate) fn new(tools: BTreeMap<String, ToolStats>, enabled_tools: usize) -> Self {
        let rates = tools
            .values()
            .fold(0.0, |sum, stats| sum + stats.error_rate);
        Self {
            total_tools: tools.len(),
            enabled_tools,
            total_calls: tools.values().map(|stats| stats.call_count).sum(),
            total_errors: tools.values().map(|stats| stats.error_count).sum(),
            avg_error_rate: rates / tools.len().max(1) as f64,
            tools,
        }
    }
}

/// The figures of this process alone, since it started.
pub(crate) struct Metrics {
    pub(crate) calls: Tallies,
    pub(crate) running: usize,
    pub(crate) queued: usize,
    /// How often the catalogue has changed.
    pub(crate) reloads: u64,
    /// The number of registered tools.
    pub(crate) tools: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_falls_in_the_first_bucket_that_holds_it() {
        assert_eq!(
            [0, 10, 11, 81, 100, 101, 2_500, 2_501].map(bound_of),
            [10, 10, 12, 100, 100, 120, 2_500, 3_000]
        );
    }

    #[test]
    fn figures_follow_from_the_calls() {
        let tool = "t".parse().unwrap();
        let mut tallies = Tallies::default();
        for _ in 0..98 {
            tallies.count(&tool, None, Duration::from_millis(1));
        }
        for _ in 0..2 {
            tallies.count(&tool, Some(ErrorCode::Timeout), Duration::from_millis(51));
        }
        let mut with_waiting = tallies.clone();
        with_waiting.count(&tool, Some(ErrorCode::ApprovalRequired), Duration::ZERO);
        assert_eq!(with_waiting.by_tool()[&tool].error_count, 2);

        let stats = &tallies.by_tool()[&tool];
        assert_eq!(
            (stats.call_count, stats.error_count, stats.error_rate),
            (100, 2, 0.02)
        );
        assert_eq!(
            (stats.total_duration_ms, stats.avg_duration_ms),
            (200.0, 2.0)
        );
        assert_eq!((stats.p50_ms, stats.p99_ms), (1.0, 51.0));
    }
}
