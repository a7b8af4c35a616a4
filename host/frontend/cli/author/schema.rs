//! `schema`: JSON Schemas for editors, made from the types that parse the files.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::config::{Manifest, OperatorFile};
use crate::frontend::cli::{Outcome, output};

/// Print the JSON Schema of a manifest or of the operator file, for an editor
#[derive(Args)]
#[command(after_help = "\
Examples:
  toolbay schema > manifest.schema.json
  toolbay schema operator > toolbay.schema.json")]
pub(in crate::frontend::cli) struct Schema {
    /// The kind of file
    #[arg(default_value = "manifest")]
    file: File,
}

#[derive(Clone, Copy, ValueEnum)]
enum File {
    Manifest,
    #[value(alias = "config")]
    Operator,
}

impl Schema {
    pub(super) fn run(self) -> Outcome {
        output::json(&match self.file {
            File::Manifest => {
                let mut schema = schema_of::<Manifest>();
                // schemars does not see serde's aliases.
                schema["properties"]["commands"] = schema["properties"]["tools"].clone();
                schema
            }
            File::Operator => schema_of::<OperatorFile>(),
        })
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    // Draft 7 is the newest that editors' YAML support knows in full.
    let settings =
        SchemaSettings::draft07().with_transform(RecursiveTransform(refuse_unknown_keys));
    settings
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// The parser refuses unknown keys by itself, so the types do not say so.
fn refuse_unknown_keys(schema: &mut schemars::Schema) {
    if schema.get("properties").is_some() {
        schema.insert("patternProperties".to_owned(), json!({ "^x-": true }));
        schema.insert("additionalProperties".to_owned(), false.into());
    }
}
