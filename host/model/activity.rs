//! Calls, errors and latency over a stretch of time, and which tools have begun to fail in it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

/// A tool is failing if this many of its calls have failed since some moment, and at least this share.
const MIN_ERRORS: u64 = 3;
const MIN_ERROR_RATE: f64 = 0.1;
/// Its errors began at that moment if they have been this many times as frequent since. Otherwise they are older.
const MIN_RISE: f64 = 3.0;
/// It has recovered once this many calls in a row, counted by whole steps, have gone well.
const CALLS_TO_RECOVER: u64 = 20;

/// A stretch of time that is cut into steps of one length.
#[derive(Clone, Debug)]
pub(crate) struct ActivityQuery {
    pub(crate) tool: Option<String>,
    /// The start of the first step, in milliseconds since 1970.
    pub(crate) since_ms: i64,
    pub(crate) step_ms: i64,
    pub(crate) steps: u16,
}

impl ActivityQuery {
    /// The end of the last step.
    pub(crate) fn until_ms(&self) -> i64 {
        self.since_ms + self.step_ms * i64::from(self.steps)
    }
}

/// The calls of one tool in one step. Calls of tools that do not exist have an empty name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolStep {
    pub(crate) tool: String,
    pub(crate) step: usize,
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    pub(crate) total_us: u64,
    pub(crate) max_us: u64,
    /// The time and the position in the log of its first error.
    pub(crate) first_error: Option<(i64, u64)>,
}

/// What the log says of a stretch of time. A call that waits for approval is no error.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Activity {
    #[schemars(with = "String")]
    since: Timestamp,
    step_ms: i64,
    /// Oldest first.
    steps: Vec<Step>,
    /// The tool whose errors began last comes first.
    failing: Vec<FailingTool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Step {
    calls: u64,
    errors: u64,
    total_ms: f64,
    max_ms: f64,
}

/// A tool that has been failing since some call, with its figures from that call's step on.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FailingTool {
    tool: String,
    #[schemars(with = "String")]
    since: Timestamp,
    /// That call's position in the log.
    position: u64,
    calls: u64,
    errors: u64,
}

impl Activity {
    pub(crate) fn new(query: &ActivityQuery, mut rows: Vec<ToolStep>) -> Self {
        let mut steps = vec![Step::default(); query.steps.into()];
        let mut by_tool: BTreeMap<&str, Vec<&ToolStep>> = BTreeMap::new();
        rows.sort_by_key(|row| row.step);
        for row in &rows {
            let Some(step) = steps.get_mut(row.step) else {
                continue;
            };
            step.calls += row.calls;
            step.errors += row.errors;
            step.total_ms += row.total_us as f64 / 1000.0;
            step.max_ms = step.max_ms.max(row.max_us as f64 / 1000.0);
            if !row.tool.is_empty() {
                by_tool.entry(&row.tool).or_default().push(row);
            }
        }
        let mut failing: Vec<_> = by_tool
            .values()
            .filter_map(|rows| find_failure(rows))
            .collect();
        failing.sort_by_key(|tool| std::cmp::Reverse(tool.since));
        Self {
            since: Timestamp::from_millisecond(query.since_ms).unwrap_or_default(),
            step_ms: query.step_ms,
            steps,
            failing,
        }
    }
}

/// Says since when a tool has been failing, given its steps in order.
fn find_failure(steps: &[&ToolStep]) -> Option<FailingTool> {
    let clean_end = steps.iter().rev().take_while(|step| step.errors == 0);
    if clean_end.map(|step| step.calls).sum::<u64>() >= CALLS_TO_RECOVER {
        return None;
    }
    let (before, after) = steps.split_at(change_point(steps)?);
    let has_risen = error_rate(after) >= MIN_RISE * error_rate(before);
    let first_with_errors = steps.iter().position(|step| step.errors > 0)?;
    let failing = if has_risen {
        after
    } else {
        &steps[first_with_errors..]
    };

    let errors = failing.iter().map(|step| step.errors).sum();
    let (time_ms, position) = failing[0].first_error?;
    (errors >= MIN_ERRORS && error_rate(failing) >= MIN_ERROR_RATE).then(|| FailingTool {
        tool: failing[0].tool.clone(),
        since: Timestamp::from_millisecond(time_ms).unwrap_or_default(),
        position,
        calls: failing.iter().map(|step| step.calls).sum(),
        errors,
    })
}

/// The step with errors from which on they most exceed what the overall rate would give, as in a CUSUM chart.
fn change_point(steps: &[&ToolStep]) -> Option<usize> {
    let overall_rate = error_rate(steps);
    let mut excess = 0.0;
    let mut best = None;
    for (index, step) in steps.iter().enumerate().rev() {
        excess += step.errors as f64 - overall_rate * step.calls as f64;
        if step.errors > 0 && best.is_none_or(|(_, most)| excess >= most) {
            best = Some((index, excess));
        }
    }
    // The errors may have begun late in a step, which then falls short of the overall rate.
    let (index, _) = best?;
    let began_earlier = index > 1
        && steps[index - 1].errors > 0
        && error_rate(&steps[index - 1..index]) > MIN_RISE * error_rate(&steps[..index - 1]);
    Some(index - usize::from(began_earlier))
}

fn error_rate(steps: &[&ToolStep]) -> f64 {
    let errors: u64 = steps.iter().map(|step| step.errors).sum();
    let calls: u64 = steps.iter().map(|step| step.calls).sum();
    errors as f64 / calls.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The step from which a tool is failing, if it has ten calls in each step and this many errors.
    fn onset(errors: &[u64]) -> Option<u64> {
        let step = |(step, &errors): (usize, &u64)| ToolStep {
            tool: "t".to_owned(),
            step,
            calls: 10,
            errors,
            total_us: 0,
            max_us: 0,
            first_error: (errors > 0).then_some((0, step as u64)),
        };
        let steps: Vec<_> = errors.iter().enumerate().map(step).collect();
        find_failure(&Vec::from_iter(&steps)).map(|failing| failing.position)
    }

    #[test]
    fn a_tool_fails_from_where_its_errors_became_frequent() {
        for (why, errors, expected) in [
            ("no errors", &[0, 0, 0][..], None),
            ("a sudden failure", &[0, 0, 0, 10, 10], Some(3)),
            (
                "one that began late in a step",
                &[0, 0, 0, 1, 10, 10],
                Some(3),
            ),
            ("one after stray errors", &[1, 0, 0, 1, 0, 0, 5, 6], Some(6)),
            ("one from the start", &[10, 10, 10], Some(0)),
            ("an uneven one from the start", &[4, 3, 5, 6, 4], Some(0)),
            ("stray errors alone", &[1, 0, 0, 0, 1, 0, 0, 0, 1], None),
            ("a recovery", &[0, 10, 10, 0, 0], None),
        ] {
            assert_eq!(onset(errors), expected, "{why}");
        }
    }
}
