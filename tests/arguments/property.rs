//! Repair on random schemas, judged by a validator that knows nothing of it.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use toolbay::{ErrorCode, NativeTool};

use crate::support::{Bay, call};

fn of_type(name: &str) -> Value {
    json!({ "type": name })
}

/// A random schema, and a value that is likely to meet it.
fn random_case(rng: &mut Rng, depth: usize) -> (Value, Value) {
    let kinds = if depth == 0 { 5 } else { 10 };
    match rng.usize(..kinds) {
        0 => (of_type("integer"), rng.i32(-9..9).into()),
        1 => (of_type("boolean"), rng.bool().into()),
        2 => (of_type("null"), Value::Null),
        3 => (
            of_type("string"),
            rng.choice(["", "1", "[]", "true", "a"]).into(),
        ),
        4 => (
            json!({ "enum": ["1", 2, null] }),
            json!(["1", 2, null])[rng.usize(..3)].clone(),
        ),
        5 => {
            let (items, item) = random_case(rng, depth - 1);
            (
                json!({ "type": "array", "items": items }),
                json!([item, item]),
            )
        }
        6 | 7 => {
            let (first, value) = random_case(rng, depth - 1);
            let (second, _) = random_case(rng, depth - 1);
            let keyword = rng.choice(["anyOf", "anyOf", "oneOf", "allOf"]).unwrap();
            (json!({ keyword: [second, first] }), value)
        }
        _ => random_object(rng, depth - 1),
    }
}

fn random_object(rng: &mut Rng, depth: usize) -> (Value, Value) {
    let mut schema = json!({ "type": "object", "additionalProperties": rng.bool() });
    let mut members = Map::new();
    for name in ["a", "b"] {
        let (property, member) = random_case(rng, depth);
        schema["properties"][name] = property;
        members.insert(name.to_owned(), member);
    }
    if rng.bool() {
        schema["required"] = json!(["a"]);
    }
    (schema, members.into())
}

/// Makes a model's slips in the parts of `value`.
fn garble(rng: &mut Rng, value: &mut Value) {
    let parts: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    for part in parts {
        garble(rng, part);
        match rng.usize(..12) {
            0..=2 if !part.is_string() => *part = part.to_string().into(),
            3 => *part = Value::Null,
            4 => *part = "".into(),
            _ => {}
        }
    }
}

#[tokio::test]
async fn repair_leaves_valid_arguments_alone_and_never_yields_invalid_ones() {
    let bay = Bay::new();
    let host = bay.host().await;
    let (mut untouched, mut repaired, mut refused) = (0, 0, 0);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (schema, meant) = random_object(rng, 3);
        let reference = jsonschema::validator_for(&schema).unwrap();
        let echo = NativeTool::new("echo", "Repeat.", schema.clone(), async |sent| Ok(sent));
        host.register(echo).unwrap();

        for _ in 0..6 {
            let mut sent = meant.clone();
            garble(rng, &mut sent);
            let case = format!("seed {seed}: {schema} with {sent}");
            match call(&host, "echo", sent.clone()).await {
                outcome if reference.is_valid(&sent) => {
                    assert_eq!(outcome, Ok(sent), "{case}");
                    untouched += 1;
                }
                Ok(received) => {
                    assert!(reference.is_valid(&received), "{case} gave {received}");
                    // A valid argument stays as it is even beside one that is repaired.
                    for (name, property) in schema["properties"].as_object().unwrap() {
                        if jsonschema::is_valid(property, &sent[name]) {
                            assert_eq!(received.get(name), sent.get(name), "{case}");
                        }
                    }
                    repaired += 1;
                }
                Err(error) => {
                    assert_eq!(error.code, ErrorCode::InvalidArguments, "{case}");
                    refused += 1;
                }
            }
        }
        host.unregister("echo").unwrap();
    }
    let counts = [untouched, repaired, refused];
    assert!(counts.iter().all(|count| *count > 300), "{counts:?}");
}
