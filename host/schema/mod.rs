//! JSON Schemas, compiled once and kept beside their source.
//!
//! Both a schema and the value that it checks may be untrusted, and the `jsonschema` crate sets no limits of
//! its own. So `budget` bounds the memory of compiling, `graph` describes what applies to what, and `cost`
//! walks that graph to refuse a check that would take too long before the validator starts.

mod budget;
mod cost;
mod defaults;
mod graph;
mod keywords;
#[cfg(test)]
mod tests;

use std::{fmt, thread};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::budget::Budget;
use self::cost::{ErrorDetail, TooCostly};
use self::graph::Graph;
pub(crate) use self::keywords::{referent, subschemas};
use crate::base::json::weight;
use crate::base::text::{clip, excerpt};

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
    validator: Validator,
    graph: Graph,
    has_defaults: bool,
}

/// One way in which a value breaks a schema.
#[derive(Debug, Serialize)]
pub(crate) struct Violation {
    /// A JSON pointer to the value.
    pub(crate) path: String,
    pub(crate) message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl Violation {
    fn from_error(error: &ValidationError<'_>) -> Self {
        let mut path = error.instance_path().to_string();
        // The validator points at the object that lacks a property, and the property is more useful.
        if let ValidationErrorKind::Required {
            property: Value::String(key),
        } = error.kind()
        {
            path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        }
        // A short value is worth quoting; a long one would bury the reason.
        let mut message = error.to_string();
        if message.len() > 200 {
            message = clip(&error.masked().to_string(), 400).into_owned();
        }
        Self {
            path: excerpt(&path),
            message,
        }
    }

    /// One violation that concerns the whole value.
    fn at_root(message: &str) -> Vec<Self> {
        vec![Self {
            path: String::new(),
            message: message.to_owned(),
        }]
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
        let graph = Graph::new(&source, budget)?;
        let build = || {
            budget
                .options()
                .build(&source)
                .map_err(|error| explain_compile_error(&error))
        };
        let validator = if graph.nodes.len() <= SMALL_SCHEMA && !graph.has_references() {
            build()?
        } else {
            on_large_stack(build)?
        };
        let has_defaults = graph.nodes.iter().any(|node| node.default.is_some());
        Ok(Self {
            source,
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
        cost::check_affordable(&self.graph, value).map_err(|excess| {
            Violation::at_root(match excess {
                TooCostly::Work => {
                    "checking this value would take too long: make it smaller, or simplify the schema"
                }
                TooCostly::Nesting => {
                    "checking this value would nest too deep: flatten it, or simplify the schema"
                }
            })
        })?;
        if self.validator.is_valid(value) {
            return Ok(());
        }
        Err(self.violations(value))
    }

    /// As many of the ways in which `value` fails as there is memory to describe.
    fn violations(&self, value: &Value) -> Vec<Violation> {
        match cost::affordable_detail(&self.graph, value) {
            ErrorDetail::All => {
                let errors = self.validator.iter_errors(value).take(MAX_VIOLATIONS);
                errors.map(|error| Violation::from_error(&error)).collect()
            }
            ErrorDetail::First => match self.validator.validate(value) {
                Ok(()) => Vec::new(),
                Err(error) => vec![Violation::from_error(&error)],
            },
            ErrorDetail::None => Violation::at_root(
                "the value breaks the schema, and is too large to say where: try a smaller one",
            ),
        }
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

/// The violations on one line.
pub(crate) fn summary(violations: &[Violation]) -> String {
    violations
        .iter()
        .map(Violation::to_string)
        .collect::<Vec<_>>()
        .join("; ")
}
