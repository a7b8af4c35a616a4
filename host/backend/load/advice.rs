//! Warnings about tools that load, but would serve a model badly.

use serde_json::Value;

use crate::backend::stdio::Template;
use crate::base::document::{KeyError, KeyPath};
use crate::base::text::excerpt;
use crate::config::ToolKeys;
use crate::model::{Example, ToolDefinition};
use crate::schema::{Violation, subschemas, summary};

/// Editors put a prefix before a tool's name, and then cut the whole short.
const MAX_SAFE_NAME_LEN: usize = 46;
/// How many of one plugin's examples are checked, since each check can be slow.
const MAX_CHECKED_EXAMPLES: usize = 64;
/// How many bytes of defaults are added to an example before it is checked.
const MAX_EXAMPLE_DEFAULTS: usize = 64 << 10;
const REJECTED_AT_ROOT: [&str; 6] = ["oneOf", "anyOf", "allOf", "enum", "const", "not"];

/// Reviews the tools of one plugin.
pub(super) struct Advisor {
    examples_left: usize,
}

impl Advisor {
    pub(super) fn new() -> Self {
        Self {
            examples_left: MAX_CHECKED_EXAMPLES,
        }
    }

    /// The warnings for `tool`, which stands at `path` in its manifest.
    pub(super) fn review(&mut self, tool: &ToolDefinition, path: &KeyPath) -> Vec<KeyError> {
        let name = &tool.name;
        let schema = &tool.input.source;
        let mut warnings = Vec::new();
        let mut warn =
            |key: &str, message: String| warnings.push(path.clone().key(key).error(message));

        if name.len() > MAX_SAFE_NAME_LEN {
            let message = format!(
                "`{name}` is longer than {MAX_SAFE_NAME_LEN} characters, so editors may cut it: shorten it"
            );
            warn("name", message);
        }
        if let Some(keyword) = REJECTED_AT_ROOT
            .iter()
            .find(|key| schema.get(key).is_some())
        {
            let message = format!(
                "model providers reject `{keyword}` at the root of `{name}`'s input schema: \
                 move it under a property"
            );
            warn("input_schema", message);
        }
        if has_array_without_items(schema) {
            let message = format!(
                "model providers reject an array with no `items` in `{name}`'s input schema: add them"
            );
            warn("input_schema", message);
        }
        for violation in &tool.input.bad_defaults {
            warn("input_schema", bad_default(name, violation));
        }
        for (example, number) in tool.examples.iter().take(self.examples_left).zip(1..) {
            self.examples_left -= 1;
            if let Err(violations) = check_example(tool, example) {
                let reasons = summary(&violations);
                warn(
                    "examples",
                    format!("example {number} of `{name}` breaks its input schema: {reasons}"),
                );
            }
        }
        warnings
    }
}

/// Warns of each placeholder in `args` and `stdin` that the schema of `tool` would never let a call fill.
pub(super) fn unfillable_placeholders(
    tool: &ToolDefinition,
    written: &ToolKeys,
    path: &KeyPath,
) -> Vec<KeyError> {
    let schema = &tool.input.source;
    if schema["additionalProperties"] != false || schema.get("patternProperties").is_some() {
        return Vec::new();
    }
    let args = written.args.iter().flatten().map(|text| ("args", text));
    let stdin = written.stdin.iter().map(|text| ("stdin", text));
    let mut warnings = Vec::new();
    for (key, text) in args.chain(stdin) {
        let template = Template::parse(text);
        let is_unknown = |name: &&str| schema["properties"].get(name).is_none();
        if let Some(name) = template.keys().find(is_unknown) {
            warnings.push(path.clone().key(key).error(format!(
                "`{}` is no argument of `{}`, so it is never filled in: correct it, or add it to `input_schema`",
                excerpt(name),
                tool.name
            )));
        }
    }
    warnings
}

/// The warning for a default in the schema of the tool or plugin `name`.
pub(super) fn bad_default(name: &str, violation: &Violation) -> String {
    format!(
        "a `default` of `{name}` breaks its own schema, and is not used: correct it ({violation})"
    )
}

fn check_example(tool: &ToolDefinition, example: &Example) -> Result<(), Vec<Violation>> {
    let mut arguments = Value::Object(example.arguments.clone());
    tool.input
        .fill_defaults(&mut arguments, MAX_EXAMPLE_DEFAULTS);
    tool.input.check(&arguments)
}

fn has_array_without_items(schema: &Value) -> bool {
    let is_array = match &schema["type"] {
        Value::Array(types) => types.iter().any(|name| name == "array"),
        name => name == "array",
    };
    if is_array && schema.get("items").is_none() {
        return true;
    }
    subschemas(schema)
        .into_iter()
        .any(|(_, _, part)| has_array_without_items(part))
}
