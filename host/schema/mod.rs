//! JSON Schemas, compiled once and kept beside their source.
//!
//! Both a schema and the value that it checks may be untrusted, and the `jsonschema` crate sets no limits of
//! its own. So `budget` bounds the memory of compiling, `graph` describes what applies to what, and `cost`
//! walks that graph to refuse a check that would take too long before the validator starts. Every walk over
//! a value counts its steps, and most can be interrupted through an [`Effort`].

mod aliases;
mod bad_defaults;
mod budget;
mod cost;
mod defaults;
mod dialect;
mod graph;
mod keywords;
mod meter;
mod pattern;
mod repair;
#[cfg(test)]
mod tests;
mod violation;

use std::{fmt, thread};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

pub(crate) use self::aliases::Aliases;
pub(crate) use self::budget::Budget;
use self::cost::ErrorDetail;
pub(crate) use self::dialect::Dialect;
use self::graph::Graph;
pub(crate) use self::keywords::{Position, escape, holds_named_schemas, referent, subschemas};
pub(crate) use self::meter::Effort;
use self::meter::{Meter, TooCostly};
pub(crate) use self::pattern::is_portable_pattern;
pub(crate) use self::repair::Repaired;
pub(crate) use self::violation::{Violation, summary};
use crate::base::json::weight;
use crate::base::text::clip;

/// The most violations that one check reports.
const MAX_VIOLATIONS: usize = 20;
/// A schema with more subschemas than this, or with a `$ref`, may overflow the caller's stack as it compiles.
const SMALL_SCHEMA: usize = 16;
/// The stack of the thread that compiles such a schema.
const COMPILER_STACK: usize = 32 << 20;

/// A compiled JSON Schema.
pub(crate) struct Schema {
    /// The schema as JSON, for showing to clients.
    pub(crate) source: Value,
    /// The names by which providers know the properties whose own names they refuse.
    pub(crate) aliases: Aliases,
    /// What is wrong with each default that breaks its own schema. Such a default is never filled in.
    pub(crate) bad_defaults: Vec<Violation>,
    validator: Validator,
    graph: Graph,
    has_defaults: bool,
}

/// Why a value did not pass.
#[derive(Debug)]
pub(crate) enum CheckError {
    Invalid(Vec<Violation>),
    /// The [`Effort`] ended first, so nothing is known of the value.
    Interrupted,
}

impl From<TooCostly> for CheckError {
    fn from(excess: TooCostly) -> Self {
        let message = match excess {
            TooCostly::Interrupted => return Self::Interrupted,
            TooCostly::Work => {
                "checking this value would take too long: make it smaller, or simplify the schema"
            }
            TooCostly::Nesting => {
                "checking this value would nest too deep: flatten it, or simplify the schema"
            }
        };
        Self::Invalid(Violation::at_root(message))
    }
}

impl Schema {
    /// Compiles a schema that has a memory budget to itself.
    pub(crate) fn compile(source: Value) -> Result<Self, String> {
        Self::compile_within(source, &mut Budget::new())
    }

    /// Compiles a schema, and takes its memory from `budget`, which a plugin's schemas share.
    pub(crate) fn compile_within(mut source: Value, budget: &mut Budget) -> Result<Self, String> {
        keywords::normalize(&mut source);
        // We keep the source, and the validator keeps up to two copies of it.
        budget.spend(3 * weight(&source))?;
        let mut graph = Graph::new(&source, budget)?;
        let build = || {
            budget
                .options(&graph.patterns)
                .build(&source)
                .map_err(|error| explain_compile_error(&error))
        };
        let validator = if graph.nodes.len() <= SMALL_SCHEMA && !graph.has_references() {
            build()?
        } else {
            on_large_stack(build)?
        };

        let mut bad_defaults = Vec::new();
        for (id, violation) in bad_defaults::find(&graph, &validator, &mut budget.defaults_meter) {
            graph.nodes[id].default = None;
            if bad_defaults.len() < MAX_VIOLATIONS {
                bad_defaults.push(violation);
            }
        }
        let has_defaults = graph.nodes.iter().any(|node| node.default.is_some());
        Ok(Self {
            source,
            aliases: Aliases::new(&graph),
            bad_defaults,
            validator,
            graph,
            has_defaults,
        })
    }

    /// Compiles a schema for arguments. It gains `type: object`, since clients refuse one that does not say so.
    pub(crate) fn compile_input(mut source: Value, budget: &mut Budget) -> Result<Self, String> {
        if let Value::Object(root) = &mut source {
            root.entry("type").or_insert_with(|| "object".into());
        }
        if source["type"] != "object" {
            return Err(
                "arguments are an object: write `type: object`, and list them under `properties`"
                    .to_owned(),
            );
        }
        Self::compile_within(source, budget)
    }

    /// Checks `value`, and lists the first ways in which it fails.
    pub(crate) fn check(&self, value: &Value) -> Result<(), Vec<Violation>> {
        match self.check_with(value, Effort::uninterrupted()) {
            Ok(()) => Ok(()),
            Err(CheckError::Invalid(violations)) => Err(violations),
            Err(CheckError::Interrupted) => Err(Violation::at_root("the check was interrupted")),
        }
    }

    /// Checks `value` for as long as `effort` lasts.
    pub(crate) fn check_with(&self, value: &Value, effort: Effort<'_>) -> Result<(), CheckError> {
        if self.is_valid(value, effort)? {
            return Ok(());
        }
        Err(self.explain(value, effort))
    }

    /// Gives only the verdict, which costs less than the reasons.
    pub(crate) fn is_valid(&self, value: &Value, effort: Effort<'_>) -> Result<bool, CheckError> {
        cost::check_affordable(&self.graph, value, &mut Meter::new(effort, value))?;
        Ok(self.validator.is_valid(value))
    }

    /// As many of the ways in which an invalid `value` fails as there is time and memory to describe.
    fn explain(&self, value: &Value, effort: Effort<'_>) -> CheckError {
        let explained = |error| Violation::explained(&error, &self.source);
        let detail = cost::affordable_detail(&self.graph, value, &mut Meter::new(effort, value));
        CheckError::Invalid(match detail {
            Ok(ErrorDetail::All) => {
                let errors = self.validator.iter_errors(value).take(MAX_VIOLATIONS);
                errors.map(explained).collect()
            }
            Ok(ErrorDetail::First) => {
                Vec::from_iter(self.validator.validate(value).err().map(explained))
            }
            Ok(ErrorDetail::None) | Err(TooCostly::Work | TooCostly::Nesting) => {
                Violation::at_root(
                    "the value breaks the schema, and is too large to say where: try a smaller one",
                )
            }
            Err(TooCostly::Interrupted) => return CheckError::Interrupted,
        })
    }

    /// Repairs a copy of invalid arguments, which must then be checked. Beside the keys of workflow tools,
    /// it drops those of `droppable_keys` that the schema forbids.
    ///
    /// Gives `None` if there is nothing to repair, or if that would pass the limits of a check.
    pub(crate) fn repair(
        &self,
        arguments: &Value,
        droppable_keys: &[String],
        effort: Effort<'_>,
    ) -> Result<Option<Repaired>, CheckError> {
        match repair::repair(
            self,
            arguments,
            droppable_keys,
            Meter::new(effort, arguments),
        ) {
            Ok(repaired) => Ok(repaired),
            Err(TooCostly::Work | TooCostly::Nesting) => Ok(None),
            Err(TooCostly::Interrupted) => Err(CheckError::Interrupted),
        }
    }

    /// Puts each property's own name in the place of its alias.
    pub(crate) fn restore_names(
        &self,
        value: &mut Value,
        effort: Effort<'_>,
    ) -> Result<(), CheckError> {
        let root = &self.source;
        let mut meter = Meter::new(effort, value);
        Ok(self
            .aliases
            .restore(Dialect::of(root), root, value, 0, &mut meter)?)
    }

    pub(crate) fn has_defaults(&self) -> bool {
        self.has_defaults
    }

    /// From now on, [`Self::fill_defaults`] changes nothing.
    pub(crate) fn leave_defaults_out(&mut self) {
        self.has_defaults = false;
    }

    /// Adds the `default` of each missing property.
    ///
    /// Returns `false`, with `value` partly filled, if the defaults come to more than `bytes` of JSON.
    pub(crate) fn fill_defaults(&self, value: &mut Value, bytes: usize) -> bool {
        !self.has_defaults || defaults::fill(&self.graph, value, bytes)
    }
}

/// Runs `build` on a thread whose stack has room for the deepest schema that we admit.
fn on_large_stack(
    build: impl FnOnce() -> Result<Validator, String> + Send,
) -> Result<Validator, String> {
    thread::scope(|scope| {
        let compiler = thread::Builder::new()
            .stack_size(COMPILER_STACK)
            .spawn_scoped(scope, build)
            .map_err(|error| format!("the schema cannot be compiled: {error}"))?;
        compiler
            .join()
            .map_err(|_| "the schema cannot be compiled: simplify it".to_owned())?
    })
}

fn explain_compile_error(error: &ValidationError<'_>) -> String {
    if matches!(error.kind(), ValidationErrorKind::Referencing(_)) {
        return format!(
            "not a usable JSON Schema ({}), and nothing is fetched: name a standard draft in `$schema`, or leave it out",
            clip(&error.to_string(), 200)
        );
    }
    let Violation { path, message } = Violation::from_error(error);
    let location = if path.is_empty() {
        String::new()
    } else {
        format!(" at {path}")
    };
    let hint = if location.ends_with("/type") {
        "; the types are `string`, `number`, `integer`, `boolean`, `array`, `object` and `null`"
    } else {
        ""
    };
    format!("not a usable JSON Schema{location}: {message}{hint}")
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
