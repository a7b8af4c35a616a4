//! JSON Schemas for editors, made from the types that parse the files so that the two agree.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::config::{Manifest, OperatorFile};

/// The JSON Schema of a manifest.
pub(crate) fn manifest_schema() -> Value {
    let mut schema = schema_of::<Manifest>();
    // `commands` is a serde alias of `tools`, and schemars does not see aliases.
    schema["properties"]["commands"] = schema["properties"]["tools"].clone();
    schema
}

/// The JSON Schema of the operator file.
pub(crate) fn operator_file_schema() -> Value {
    schema_of::<OperatorFile>()
}

fn schema_of<T: JsonSchema>() -> Value {
    // Draft 7 is the newest that editors' YAML support knows in full.
    SchemaSettings::draft07()
        .with_transform(RecursiveTransform(refuse_unknown_keys))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Adds what the parser enforces but the types do not declare: unknown keys are refused, unless
/// they start with `x-`.
fn refuse_unknown_keys(schema: &mut schemars::Schema) {
    if schema.get("properties").is_some() {
        schema.insert("patternProperties".to_owned(), json!({ "^x-": true }));
        schema.insert("additionalProperties".to_owned(), false.into());
    }
}
