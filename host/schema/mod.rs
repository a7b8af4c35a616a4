//! JSON Schemas, compiled once and kept beside their source.
//!
//! A schema may be a stranger's, so compiling it and checking a value are both bounded.

mod budget;
mod defaults;
mod graph;
mod keywords;
mod meter;
#[cfg(test)]
mod tests;

use std::{fmt, thread};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::budget::Budget;
use self::graph::Graph;
pub(crate) use self::keywords::{referent, subschemas};
use self::meter::{Detail, Excess};
use crate::base::json::weight;
use crate::base::text::{clip, excerpt};

const MAX_VIOLATIONS: usize = 20;
/// A schema of more subschemas than this, or with a `$ref`, can nest too deep to compile on any thread.
const SMALL_SCHEMA: usize = 16;
const COMPILER_STACK: usize = 32 << 20;

pub(crate) struct Schema {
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
    fn of(error: &ValidationError<'_>) -> Self {
        let mut path = error.instance_path().to_string();
        if let ValidationErrorKind::Required {
            property: Value::String(key),
        } = error.kind()
        {
            path = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        }
        // A short value is worth quoting; a long one would bury the reason.
        let message = Some(error.to_string()).filter(|message| message.len() <= 200);
        let message =
            message.unwrap_or_else(|| clip(&error.masked().to_string(), 400).into_owned());
        Self {
            path: excerpt(&path),
            message,
        }
    }

    fn of_whole(message: &str) -> Vec<Self> {
        vec![Self {
            path: String::new(),
            message: message.to_owned(),
        }]
    }
}

impl Schema {
    pub(crate) fn compile(source: Value) -> Result<Self, String> {
        Self::compile_within(source, &mut Budget::new())
    }

    pub(crate) fn compile_within(mut source: Value, budget: &mut Budget) -> Result<Self, String> {
        keywords::tidy(&mut source);
        // The source, and the validator's copies of it.
        budget.spend(3 * weight(&source))?;
        let graph = Graph::of(&source, budget)?;
        let build = || {
            budget
                .options()
                .build(&source)
                .map_err(|error| unusable(&error))
        };
        let validator = if graph.nodes.len() <= SMALL_SCHEMA && !graph.has_references() {
            build()?
        } else {
            thread::scope(|scope| {
                let compiler = thread::Builder::new()
                    .stack_size(COMPILER_STACK)
                    .spawn_scoped(scope, build);
                let compiler =
                    compiler.map_err(|error| format!("the schema cannot be compiled: {error}"))?;
                compiler
                    .join()
                    .map_err(|_| "the schema cannot be compiled: simplify it".to_owned())?
            })?
        };
        let has_defaults = graph.nodes.iter().any(|node| node.default.is_some());
        Ok(Self {
            source,
            validator,
            graph,
            has_defaults,
        })
    }

    /// A schema for arguments, which are always an object. Clients refuse one that does not say so.
    pub(crate) fn compile_input(mut source: Value, budget: &mut Budget) -> Result<Self, String> {
        let root = source
            .as_object_mut()
            .map(|root| root.entry("type").or_insert_with(|| "object".into()));
        if !root.is_some_and(|kind| kind == "object") {
            return Err(
                "arguments are an object: write `type: object`, and list them under `properties`"
                    .to_owned(),
            );
        }
        Self::compile_within(source, budget)
    }

    /// Checks `value`, and lists the first ways in which it fails.
    pub(crate) fn check(&self, value: &Value) -> Result<(), Vec<Violation>> {
        meter::admit(&self.graph, value).map_err(|excess| {
            Violation::of_whole(match excess {
                Excess::Work => {
                    "checking this value would take too long: make it smaller, or simplify the schema"
                }
                Excess::Nesting => {
                    "checking this value would nest too deep: flatten it, or simplify the schema"
                }
            })
        })?;
        if self.validator.is_valid(value) {
            return Ok(());
        }
        Err(match meter::affordable_detail(&self.graph, value) {
            Detail::Every => {
                let errors = self.validator.iter_errors(value).take(MAX_VIOLATIONS);
                errors.map(|error| Violation::of(&error)).collect()
            }
            Detail::First => self
                .validator
                .validate(value)
                .err()
                .iter()
                .map(Violation::of)
                .collect(),
            Detail::Verdict => Violation::of_whole(
                "the value breaks the schema, and is too large to say where: try a smaller one",
            ),
        })
    }

    /// Adds the `default` of each missing property, unless they come to more than `bytes`. Says whether it did.
    pub(crate) fn fill_defaults(&self, value: &mut Value, bytes: usize) -> bool {
        !self.has_defaults || defaults::fill(&self.graph, value, bytes)
    }
}

fn unusable(error: &ValidationError<'_>) -> String {
    if matches!(error.kind(), ValidationErrorKind::Referencing(_)) {
        return format!(
            "not a usable JSON Schema ({}), and nothing is fetched: name a standard draft in `$schema`, or leave it out",
            clip(&error.to_string(), 200)
        );
    }
    let Violation { path, message } = Violation::of(error);
    let place = if path.is_empty() {
        path
    } else {
        format!(" at {path}")
    };
    let hint = if place.ends_with("/type") {
        "; the types are `string`, `number`, `integer`, `boolean`, `array`, `object` and `null`"
    } else {
        ""
    };
    format!("not a usable JSON Schema{place}: {message}{hint}")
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
