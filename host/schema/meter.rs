//! Reckoning what a check of one value will cost, before the validator starts.
//!
//! The validator cannot be stopped or limited, and both the schema and the value may be a
//! stranger's. So this walks the pair first, as the validator could at worst, and can give up.

use std::collections::HashMap;
use std::ptr;

use serde_json::Value;

use super::graph::{Graph, Id, Node};
use crate::base::json::{json_len, weight};

/// A check may take this many steps, and [`STEPS_A_BYTE`] more for each byte of the value as JSON.
const BASE_STEPS: usize = 4 << 20;
const STEPS_A_BYTE: usize = 32;
const VISIT_STEPS: usize = 8;
/// Subschemas within subschemas, which the validator keeps on the stack.
pub(super) const MAX_NESTING: usize = 320;
/// The validator remembers its verdict on a `$ref` and a list or object, if that took this much.
const REMEMBERED_STEPS: usize = 512;
/// Memory for the errors of one check, which the validator builds all at once.
const MAX_REPORT_WEIGHT: usize = 64 << 20;
const ERROR_WEIGHT: usize = 256;

/// Why a value cannot be checked.
#[derive(Debug, PartialEq)]
pub(super) enum Excess {
    Work,
    Nesting,
}

/// How much can be said of a value that fails.
#[derive(Debug, PartialEq)]
pub(super) enum Detail {
    Every,
    First,
    Verdict,
}

/// Whether a verdict on `value` is within bounds.
pub(super) fn admit(graph: &Graph, value: &Value) -> Result<(), Excess> {
    Meter::new(graph, value, None)
        .visit(0, value, Trail::ROOT)
        .map(drop)
}

pub(super) fn affordable_detail(graph: &Graph, value: &Value) -> Detail {
    let mut meter = Meter::new(graph, value, Some(Report::default()));
    match meter.visit(0, value, Trail::ROOT).ok().and(meter.report) {
        Some(report) if report.total <= MAX_REPORT_WEIGHT => Detail::Every,
        Some(report) if report.largest <= MAX_REPORT_WEIGHT => Detail::First,
        _ => Detail::Verdict,
    }
}

struct Meter<'a> {
    graph: &'a Graph,
    spent: usize,
    allowed: usize,
    /// The whole value, until its length is added to what is allowed. Most checks never need that.
    unmeasured: Option<&'a Value>,
    /// The nesting below each pair that the validator remembers.
    remembered: HashMap<(Id, *const Value), usize>,
    /// Present when reckoning errors, which are never remembered.
    report: Option<Report>,
}

/// The weight of the errors, were every keyword to fail.
#[derive(Default)]
struct Report {
    total: usize,
    /// Of one error, with those of the branches that it holds.
    largest: usize,
}

/// How a subschema and a value were reached.
#[derive(Clone, Copy)]
struct Trail {
    nesting: usize,
    passes: usize,
    path_len: usize,
    /// An error here is kept inside another, with its own copy of the value.
    in_branch: bool,
}

impl Trail {
    const ROOT: Self = Self {
        nesting: 0,
        passes: 1,
        path_len: 0,
        in_branch: false,
    };

    fn down(self, key_len: usize) -> Self {
        Self {
            path_len: self.path_len + 8 + key_len,
            ..self
        }
    }
}

impl<'a> Meter<'a> {
    fn new(graph: &'a Graph, value: &'a Value, report: Option<Report>) -> Self {
        let remembered = HashMap::new();
        Self {
            graph,
            spent: 0,
            allowed: BASE_STEPS,
            unmeasured: Some(value),
            remembered,
            report,
        }
    }

    fn spend(&mut self, steps: usize, trail: Trail) -> Result<(), Excess> {
        self.spent = self
            .spent
            .saturating_add(steps.saturating_mul(trail.passes));
        if self.spent > self.allowed {
            self.allowed += self
                .unmeasured
                .take()
                .map_or(0, |value| json_len(value) * STEPS_A_BYTE);
        }
        if self.spent > self.allowed {
            Err(Excess::Work)
        } else {
            Ok(())
        }
    }

    /// Gives the deepest nesting that it reached.
    fn visit(&mut self, id: Id, value: &Value, trail: Trail) -> Result<usize, Excess> {
        if trail.nesting > MAX_NESTING {
            return Err(Excess::Nesting);
        }
        let node = &self.graph.nodes[id];
        self.spend(VISIT_STEPS + node.steps, trail)?;
        let before = self.report.as_ref().map_or(0, |report| report.total);
        self.note_errors(node, value, trail)?;

        let passes = trail.passes.saturating_mul(node.passes);
        let trail = Trail {
            nesting: trail.nesting + 1,
            passes,
            ..trail
        };
        let mut deepest = trail.nesting;
        for branch in &node.branches {
            deepest = deepest.max(self.visit(
                *branch,
                value,
                Trail {
                    in_branch: true,
                    ..trail
                },
            )?);
        }
        if let Some(report) = &mut self.report {
            report.largest = report.largest.max(report.total - before);
        }
        for part in &node.all_of {
            deepest = deepest.max(self.visit(*part, value, trail)?);
        }
        if let Some(target) = node.reference {
            deepest = deepest.max(self.follow(target, value, trail)?);
        }
        Ok(deepest.max(self.visit_parts(node, value, trail)?))
    }

    fn follow(&mut self, target: Id, value: &Value, trail: Trail) -> Result<usize, Excess> {
        if self.report.is_some() || trail.passes > 1 || !(value.is_object() || value.is_array()) {
            return self.visit(target, value, trail);
        }
        let (pair, before) = ((target, ptr::from_ref(value)), self.spent);
        if let Some(below) = self.remembered.get(&pair) {
            return Some(trail.nesting + below)
                .filter(|deepest| *deepest <= MAX_NESTING)
                .ok_or(Excess::Nesting);
        }
        let deepest = self.visit(target, value, trail)?;
        if self.spent - before >= REMEMBERED_STEPS {
            self.remembered.insert(pair, deepest - trail.nesting);
        }
        Ok(deepest)
    }

    fn visit_parts(&mut self, node: &Node, value: &Value, trail: Trail) -> Result<usize, Excess> {
        let mut deepest = 0;
        match value {
            Value::String(text) => self.spend(text_steps(text, node.text_steps), trail)?,
            Value::Array(items) => {
                if node.is_unique {
                    self.spend(weight(value) / 8, trail)?;
                }
                let leading = node
                    .leading_items
                    .iter()
                    .filter_map(|(at, id)| Some((id, items.get(*at)?)));
                let every = node.items.iter().chain(&node.every_item);
                self.spend(node.leading_items.len(), trail)?;
                for (id, item) in
                    leading.chain(every.flat_map(|id| items.iter().map(move |item| (id, item))))
                {
                    deepest = deepest.max(self.visit(*id, item, trail.down(0))?);
                }
            }
            Value::Object(members) => {
                for (name, member) in members {
                    self.spend(2 + text_steps(name, node.name_steps), trail)?;
                    let own = node
                        .properties
                        .get(name)
                        .map_or(&*node.other_members, std::slice::from_ref);
                    for id in own.iter().chain(&node.every_member) {
                        deepest = deepest.max(self.visit(*id, member, trail.down(name.len()))?);
                    }
                    if let Some(id) = node.member_names {
                        let trail = Trail {
                            in_branch: true,
                            ..trail
                        };
                        deepest = deepest.max(self.visit(id, &name.as_str().into(), trail)?);
                    }
                }
            }
            _ => {}
        }
        Ok(deepest)
    }

    fn note_errors(&mut self, node: &Node, value: &Value, trail: Trail) -> Result<(), Excess> {
        let copied = if self.report.is_some() && trail.in_branch {
            weight(value)
        } else {
            0
        };
        if let Some(report) = &mut self.report {
            let errors = node
                .errors
                .saturating_mul(ERROR_WEIGHT + trail.path_len + copied);
            report.total = report
                .total
                .saturating_add(errors)
                .saturating_add(node.quoted_weight);
        }
        self.spend(copied / size_of::<Value>(), trail)
    }
}

fn text_steps(text: &str, steps_a_byte: usize) -> usize {
    text.len() / 16 + text.len().saturating_mul(steps_a_byte)
}
