//! The tools that `#[tool]` has registered: describing them and calling one.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::output::whole;
use crate::{Error, Output, Result};

/// One registered function. Schemas sit behind function pointers, so that a call builds none.
#[doc(hidden)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub input_schema: fn() -> Value,
    pub options: fn() -> Value,
    pub call: fn(&str) -> Result<Output>,
}

inventory::collect!(Tool);

/// Every tool as a manifest would list it, sorted by name.
pub(crate) fn describe() -> Value {
    let mut tools: Vec<_> = inventory::iter::<Tool>().collect();
    tools.sort_by_key(|tool| tool.name);
    let entries = tools.into_iter().map(|tool| {
        let mut entry = (tool.options)();
        entry["name"] = tool.name.into();
        if !tool.description.is_empty() {
            entry["description"] = tool.description.into();
        }
        entry["input_schema"] = (tool.input_schema)();
        entry
    });
    entries.collect()
}

pub(crate) fn call(name: &str, arguments: &str) -> Result<Output> {
    match inventory::iter::<Tool>().find(|tool| tool.name == name) {
        Some(tool) => (tool.call)(arguments),
        None => Err(format!("this plugin has no function `{name}`").into()),
    }
}

/// The schema of `T` in the plain form that model providers accept: few references, no titles.
pub fn input_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        })
        .with_transform(RecursiveTransform(drop_rust_details));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
        .ensure_object()
        .entry("properties")
        .or_insert(json!({}));
    schema.to_value()
}

/// Drops `"format": "uint32"` and the like, which are not JSON Schema's, and `"default": null`.
fn drop_rust_details(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or("");
    let kind = format.trim_end_matches(char::is_numeric);
    if ["int", "uint", "float", "double"].contains(&kind) {
        schema.remove("format");
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
}

#[doc(hidden)]
pub fn parse_arguments<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .or_else(|_| {
            // To JSON Schema `2.0` is an integer, but not to serde.
            let mut arguments = serde_json::from_str(json)?;
            make_whole_floats_integers(&mut arguments);
            serde_json::from_value(arguments)
        })
        .map_err(|error| Error::InvalidArguments(error.to_string()))
}

fn make_whole_floats_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_floats_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_floats_integers),
        _ => {
            if let Some(integer) = value.as_f64().and_then(whole) {
                *value = integer.into();
            }
        }
    }
}
