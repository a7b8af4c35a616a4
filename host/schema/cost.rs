//! Estimates what checking one value will cost, before the validator starts.
//!
//! The validator cannot be stopped or limited, and both the schema and the value may be untrusted.
//! So this first walks the two together, as the validator would at worst, and gives up at a limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::{ptr, slice};

use serde_json::{Map, Value};

use super::graph::{Graph, Node, NodeId, ROOT};
use super::meter::{Meter, TooCostly, check_nesting};
use super::pattern::Pattern;
use crate::base::json::weight;

/// The steps of entering a subschema, apart from those of its keywords.
const VISIT_STEPS: usize = 8;
/// The validator caches the result of a `$ref` on a list or an object, if finding it took this many steps.
const MIN_CACHED_STEPS: usize = 512;
/// The memory for the errors of one check, which the validator builds all at once.
const MAX_ERROR_MEMORY: usize = 64 << 20;
/// The memory of one error, apart from its paths and what it quotes.
const ERROR_WEIGHT: usize = 256;

/// How many of a failing value's errors there is memory to build.
#[derive(Debug, PartialEq)]
pub(super) enum ErrorDetail {
    All,
    First,
    None,
}

/// Refuses a value if even deciding whether it is valid would cost too much.
pub(super) fn check_affordable(
    graph: &Graph,
    value: &Value,
    meter: &mut Meter<'_>,
) -> Result<(), TooCostly> {
    Estimator::new(graph, meter).visit(ROOT, value, Context::START)?;
    Ok(())
}

/// How much can be said of the ways in which `value` fails.
pub(super) fn affordable_detail(
    graph: &Graph,
    value: &Value,
    meter: &mut Meter<'_>,
) -> Result<ErrorDetail, TooCostly> {
    let mut estimator = Estimator::new(graph, meter);
    estimator.errors = Some(ErrorMemory::default());
    estimator.visit(ROOT, value, Context::START)?;
    Ok(match estimator.errors {
        Some(errors) if errors.total <= MAX_ERROR_MEMORY => ErrorDetail::All,
        Some(errors) if errors.largest <= MAX_ERROR_MEMORY => ErrorDetail::First,
        _ => ErrorDetail::None,
    })
}

/// Counts the steps of one check. Each `visit` method returns the deepest nesting that it reached.
struct Estimator<'a, 'effort> {
    graph: &'a Graph,
    meter: &'a mut Meter<'effort>,
    /// Each subschema and value whose result the validator has cached, with the nesting below them.
    cached: HashMap<(NodeId, *const Value), usize>,
    /// Present when estimating a run that builds errors. The validator caches nothing in such a run.
    errors: Option<ErrorMemory>,
}

/// The memory that the errors would take if every keyword failed.
#[derive(Default)]
struct ErrorMemory {
    total: usize,
    /// The largest single error, including the errors of the branches that it holds.
    largest: usize,
}

/// What a subschema inherits from those that led to it.
#[derive(Clone, Copy)]
struct Context {
    nesting: usize,
    /// How many times the validator may come this way.
    passes: usize,
    /// The length of the path to the value, which each error keeps.
    path_len: usize,
    /// An error here is kept inside another, with its own copy of the value.
    in_branch: bool,
}

impl Context {
    const START: Self = Self {
        nesting: 0,
        passes: 1,
        path_len: 0,
        in_branch: false,
    };

    /// The context of a member whose name has this length, or of an item if that is zero.
    fn for_part(self, name_len: usize) -> Self {
        Self {
            path_len: self.path_len + 8 + name_len,
            ..self
        }
    }

    fn for_branch(self) -> Self {
        Self {
            in_branch: true,
            ..self
        }
    }
}

impl<'a, 'effort> Estimator<'a, 'effort> {
    fn new(graph: &'a Graph, meter: &'a mut Meter<'effort>) -> Self {
        Self {
            graph,
            meter,
            cached: HashMap::new(),
            errors: None,
        }
    }

    fn spend(&mut self, steps: usize, context: Context) -> Result<(), TooCostly> {
        self.meter.spend(steps.saturating_mul(context.passes))
    }

    /// Spends the steps of reading `text`, and of matching it against `patterns`.
    fn read_text(
        &mut self,
        text: &str,
        patterns: &[Arc<Pattern>],
        context: Context,
    ) -> Result<(), TooCostly> {
        self.spend(text.len() / 16, context)?;
        let steps_before = self.meter.spent();
        for pattern in patterns {
            pattern.pay_for(text, self.meter)?;
        }
        let one_pass = self.meter.spent() - steps_before;
        self.meter
            .spend(one_pass.saturating_mul(context.passes - 1))
    }

    fn visit(&mut self, id: NodeId, value: &Value, outer: Context) -> Result<usize, TooCostly> {
        check_nesting(outer.nesting)?;
        let node = &self.graph.nodes[id];
        self.spend(VISIT_STEPS + node.steps, outer)?;
        let errors_before = self.errors.as_ref().map_or(0, |errors| errors.total);
        self.count_errors(node, value, outer)?;

        let context = Context {
            nesting: outer.nesting + 1,
            passes: outer.passes.saturating_mul(node.passes),
            ..outer
        };
        let mut deepest = context.nesting;
        for branch in &node.branches {
            deepest = deepest.max(self.visit(*branch, value, context.for_branch())?);
        }
        if let Some(errors) = &mut self.errors {
            errors.largest = errors.largest.max(errors.total - errors_before);
        }
        for part in &node.all_of {
            deepest = deepest.max(self.visit(*part, value, context)?);
        }
        if let Some(target) = node.reference {
            deepest = deepest.max(self.visit_reference(target, value, context)?);
        }
        match value {
            Value::String(text) => self.read_text(text, node.pattern.as_slice(), context)?,
            Value::Array(items) => {
                if node.is_unique {
                    self.spend(weight(value) / 8, context)?;
                }
                deepest = deepest.max(self.visit_items(node, items, context)?);
            }
            Value::Object(members) => {
                deepest = deepest.max(self.visit_members(node, members, context)?);
            }
            _ => {}
        }
        Ok(deepest)
    }

    /// Follows a `$ref`, which is free where the validator has cached its result.
    fn visit_reference(
        &mut self,
        target: NodeId,
        value: &Value,
        context: Context,
    ) -> Result<usize, TooCostly> {
        let is_cacheable =
            self.errors.is_none() && context.passes <= 1 && (value.is_object() || value.is_array());
        if !is_cacheable {
            return self.visit(target, value, context);
        }
        let key = (target, ptr::from_ref(value));
        if let Some(nesting_below) = self.cached.get(&key) {
            let deepest = context.nesting + nesting_below;
            check_nesting(deepest)?;
            return Ok(deepest);
        }
        let steps_before = self.meter.spent();
        let deepest = self.visit(target, value, context)?;
        if self.meter.spent() - steps_before >= MIN_CACHED_STEPS {
            self.cached.insert(key, deepest - context.nesting);
        }
        Ok(deepest)
    }

    fn visit_items(
        &mut self,
        node: &Node,
        items: &[Value],
        context: Context,
    ) -> Result<usize, TooCostly> {
        self.spend(node.leading_items.len(), context)?;
        let mut deepest = 0;
        for &(index, id) in &node.leading_items {
            if let Some(item) = items.get(index) {
                deepest = deepest.max(self.visit(id, item, context.for_part(0))?);
            }
        }
        for &id in node.items.iter().chain(&node.every_item) {
            for item in items {
                deepest = deepest.max(self.visit(id, item, context.for_part(0))?);
            }
        }
        Ok(deepest)
    }

    fn visit_members(
        &mut self,
        node: &Node,
        members: &Map<String, Value>,
        context: Context,
    ) -> Result<usize, TooCostly> {
        let mut deepest = 0;
        for (name, member) in members {
            self.spend(2, context)?;
            self.read_text(name, &node.name_patterns, context)?;
            let by_name = match node.properties.get(name) {
                Some(id) => slice::from_ref(id),
                None => &node.other_members,
            };
            for &id in by_name.iter().chain(&node.every_member) {
                deepest = deepest.max(self.visit(id, member, context.for_part(name.len()))?);
            }
            if let Some(id) = node.member_names {
                let name = Value::from(name.as_str());
                deepest = deepest.max(self.visit(id, &name, context.for_branch())?);
            }
        }
        Ok(deepest)
    }

    /// Adds the memory of the errors that `node`'s own keywords could give, if errors are being counted.
    fn count_errors(
        &mut self,
        node: &Node,
        value: &Value,
        context: Context,
    ) -> Result<(), TooCostly> {
        let Some(errors) = &mut self.errors else {
            return Ok(());
        };
        // The error of a pattern has its own copy of the value too.
        let is_copied = context.in_branch || (node.pattern.is_some() && value.is_string());
        let copied = if is_copied { weight(value) } else { 0 };
        let each = ERROR_WEIGHT + context.path_len + copied;
        errors.total = errors
            .total
            .saturating_add(node.errors.saturating_mul(each))
            .saturating_add(node.quoted_weight);
        self.spend(copied / size_of::<Value>(), context)
    }
}
