//! What each fuzz target checks. `fuzz/run` runs them.
//!
//! The parsers are private to the host, and instrumenting all of it would mean instrumenting wasmtime too.
//! So the layers that hold them are compiled here from the host's own source. They import no other layer.

// Most of each layer is for the rest of the host, and some of it depends on the host's features.
#![allow(dead_code, unused_imports, unexpected_cfgs)]

mod backend;
mod mcp;

#[path = "../../host/base/mod.rs"]
mod base;
#[path = "../../host/config/mod.rs"]
mod config;
#[path = "../../host/frontend/cli/key_value.rs"]
mod key_value;
#[path = "../../host/model/mod.rs"]
mod model;
#[path = "../../host/policy/mod.rs"]
mod policy;
#[path = "../../host/schema/mod.rs"]
mod schema;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use serde_json::Value;

pub use crate::backend::template;
use crate::base::digest::Digest;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::json::parse_within;
use crate::base::name::Name;
use crate::base::origin::{Origin, OriginPattern};
use crate::base::secret::SecretSource;
use crate::base::units::{Rate, Size, Span};
use crate::config::{Manifest, OperatorFile};
pub use crate::mcp::request;
use crate::model::{Call, Dependency};
use crate::schema::{Effort, Schema};

/// Reads a manifest, in YAML or in JSON.
pub fn manifest(text: &str) {
    check_document(text, Manifest::parse);
}

/// Reads an operator file.
pub fn operator_file(text: &str) {
    check_document(text, OperatorFile::parse);
}

/// Any error must be short, printable, and on a line that exists.
fn check_document<T>(text: &str, parse: fn(&Document) -> Result<T, Problem>) {
    let document = Document {
        file: "fuzz.yaml".into(),
        text: text.to_owned(),
    };
    let Err(Problem { line, message, .. }) = parse(&document) else {
        return;
    };
    assert!(message.len() < 2000, "{message}");
    assert!(!message.contains(char::is_control), "{message:?}");
    let lines = text.split(['\n', '\r']).count();
    assert!(
        line.is_none_or(|line| (1..=lines).contains(&line)),
        "line {line:?}"
    );
}

/// Reads the text as each kind of value that a file or a flag can hold.
pub fn values(text: &str) {
    check_printing::<Span>(text);
    check_printing::<Size>(text);
    check_printing::<Rate>(text);
    check_printing::<Origin>(text);
    check_printing::<OriginPattern>(text);
    check_printing::<Name>(text);
    check_printing::<Digest>(text);
    check_printing::<Dependency>(text);
    check_printing::<SecretSource>(text);
}

/// What is accepted must print as something that reads back the same.
fn check_printing<T: FromStr<Err = String> + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse(), Ok(value));
    }
}

/// Our weighing parser must agree with serde_json's, and any value must be a call or get an error.
pub fn json(text: &str) {
    // serde_json takes this key for a command to parse a string, and we refuse it for that reason.
    if text.contains("RawValue") {
        return;
    }
    let ours = parse_within(text.as_bytes(), usize::MAX).ok();
    assert_eq!(ours, serde_json::from_str(text).ok());
    if let Some(value) = ours {
        _ = Call::from_json(value);
    }
}

/// Takes a schema on the first line, and arguments on the rest. Repair must leave valid arguments alone.
pub fn schema(text: &str) {
    let Some((source, arguments)) = json_and_rest(text) else {
        return;
    };
    let Ok(schema) = Schema::compile(source) else {
        return;
    };
    let Ok(mut arguments) = serde_json::from_str::<Value>(arguments) else {
        return;
    };
    let repaired = schema.repair(&arguments, &[], Effort::uninterrupted());
    if schema.check(&arguments).is_ok() {
        assert!(matches!(repaired, Ok(None)));
    }
    schema.fill_defaults(&mut arguments, 1 << 20);
}

/// Takes a schema on the first line, and one `key=value` word of the command line on each further line.
pub fn words(text: &str) {
    let Some((schema, rest)) = json_and_rest(text) else {
        return;
    };
    let words: Vec<String> = rest.lines().map(str::to_owned).collect();
    if let Ok(pairs) = key_value::parse(&words) {
        _ = key_value::to_object(pairs, &schema);
    }
}

fn json_and_rest(text: &str) -> Option<(Value, &str)> {
    let (first_line, rest) = text.split_once('\n')?;
    Some((serde_json::from_str(first_line).ok()?, rest))
}
