use serde_json::{Map, json};

use super::*;
use crate::base::fuzz::{self, mutate};

#[test]
fn defaults_are_filled_through_references_and_lists() {
    let schema = Schema::compile(json!({
        "properties": { "n": { "default": 1 }, "rows": { "items": { "$ref": "#/$defs/row" } } },
        "$defs": { "row": { "properties": { "on": { "default": true } } } },
    }));
    let mut value = json!({ "rows": [{}, { "on": false }] });
    schema.unwrap().fill_defaults(&mut value, 1000);
    assert_eq!(
        value,
        json!({ "rows": [{ "on": true }, { "on": false }], "n": 1 })
    );
}

#[test]
fn a_missing_property_is_named_by_its_pointer() {
    let schema = Schema::compile(json!({ "required": ["a", "b/c"] })).unwrap();
    let paths: Vec<_> = schema
        .check(&json!({}))
        .unwrap_err()
        .into_iter()
        .map(|v| v.path)
        .collect();
    assert_eq!(paths, ["/a", "/b~1c"]);
}

#[test]
fn recursion_into_the_value_is_fine_and_in_place_is_not() {
    assert!(Schema::compile(json!({ "properties": { "next": { "$ref": "#" } } })).is_ok());
    assert!(
        Schema::compile(json!({ "allOf": [{ "$ref": "#" }] }))
            .unwrap_err()
            .contains("cycle")
    );
}

fn nested(depth: usize, leaf: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..depth).fold(leaf, |inner, _| wrap(inner))
}

/// `count` definitions, each made from a reference to the next.
fn linked(count: usize, link: impl Fn(Value) -> Value) -> Value {
    let to = |at: usize| json!({ "$ref": format!("#/$defs/d{at}") });
    let mut definitions: Map<_, _> = (0..count)
        .map(|at| (format!("d{at}"), link(to(at + 1))))
        .collect();
    definitions.insert(format!("d{count}"), json!({ "type": "string" }));
    json!({ "$ref": "#/$defs/d0", "$defs": definitions })
}

fn verdict(schema: Value, value: &Value) -> String {
    let checked =
        Schema::compile(schema).and_then(|schema| schema.check(value).map_err(|all| summary(&all)));
    checked.err().unwrap_or_else(|| "valid".to_owned())
}

#[test]
fn references_are_read_as_the_validator_reads_them() {
    let schema =
        json!({ "$ref": "#/$defs/a%20b+c&d=e", "$defs": { "a b+c&d=e": { "type": "string" } } });
    assert_eq!(verdict(schema, &json!(1)), r#"1 is not of type "string""#);
    let disguised =
        json!({ "$ref": "#/$defs/%61", "$defs": { "%61": {}, "a": { "not": { "$ref": "#" } } } });
    assert!(verdict(disguised, &json!(1)).contains("cycle"));
    let inner =
        |keyword: &str| json!({ "a": { keyword: "urn:a", "$ref": "#/definitions/b" }, "b": {} });
    assert!(verdict(json!({ "definitions": inner("$id") }), &json!(1)).contains("an inner `$id`"));
    let old =
        json!({ "$schema": "http://json-schema.org/draft-04/schema#", "definitions": inner("id") });
    assert!(verdict(old, &json!(1)).contains("an inner `id`"));
}

#[test]
fn data_that_looks_like_a_reference_is_left_alone() {
    let schema =
        json!({ "const": { "$ref": "elsewhere" }, "properties": { "$ref": { "$id": "urn:a" } } });
    assert_eq!(verdict(schema, &json!({ "$ref": "elsewhere" })), "valid");
}

#[test]
fn the_deepest_schemas_and_values_fit_the_stack() {
    let under = |inner: Value| json!({ "a": inner });
    let property = |inner: Value| json!({ "properties": under(inner) });
    let long = linked(3000, property);
    assert_eq!(
        verdict(long.clone(), &nested(150, json!(1), under)),
        "valid"
    );
    assert!(
        verdict(linked(159, property), &nested(159, json!(1), under)).contains("is not of type")
    );
    let choice = json!({ "anyOf": [{ "type": "array", "items": { "$ref": "#" } }] });
    assert!(verdict(choice, &nested(100, json!(1), |item| json!([item]))).contains("anyOf"));
    assert!(verdict(long, &nested(200, json!(1), under)).contains("nest too deep"));
    assert_eq!(
        verdict(linked(20, |next| nested(60, next, property)), &json!({})),
        "valid"
    );

    for keyword in ["allOf", "anyOf", "oneOf"] {
        let chain = nested(
            28,
            json!({ "type": "array", "items": { "$ref": "#" } }),
            |part| json!({ keyword: [part, { "minimum": 5 }], "not": false }),
        );
        let lists = |depth| nested(depth, json!(1), |item| json!([item]));
        assert!(
            !verdict(chain.clone(), &lists(9)).contains("nest too deep"),
            "{keyword}"
        );
        assert!(
            verdict(chain, &lists(100)).contains("nest too deep"),
            "{keyword}"
        );
    }
}

#[test]
fn references_that_multiply_through_properties_get_a_verdict() {
    let twice = |next: Value| json!({ "allOf": [{ "properties": { "a": next } }, { "properties": { "a": next } }] });
    let value = |leaf| nested(60, leaf, |inner| json!({ "a": inner }));
    assert_eq!(verdict(linked(60, twice), &value(json!("text"))), "valid");
    assert!(verdict(linked(60, twice), &value(json!(1))).contains("too large to say where"));
}

#[test]
fn a_recursive_choice_takes_deep_values() {
    let operation = |name| json!({ "properties": { "op": { "const": name }, "of": { "$ref": "#" } }, "type": "object" });
    let schema =
        json!({ "anyOf": [operation("a"), operation("b"), operation("c"), { "type": "number" }] });
    assert_eq!(
        verdict(
            schema,
            &nested(60, json!(1), |of| json!({ "of": of, "op": "c" }))
        ),
        "valid"
    );
}

#[test]
fn tracking_what_was_evaluated_is_bounded() {
    let closed = |inner: Value| json!({ "anyOf": [inner, { "required": ["b"] }], "unevaluatedProperties": false });
    let open = json!({ "properties": { "a": true } });
    assert_eq!(
        verdict(nested(3, open.clone(), closed), &json!({ "a": 1 })),
        "valid"
    );
    assert!(verdict(nested(40, open, closed), &json!({ "a": 1 })).contains("too long"));
    let deep = nested(40, json!({}), |inner| {
        closed(json!({ "properties": { "a": inner } }))
    });
    assert_eq!(verdict(deep, &json!({})), "valid");
}

#[test]
fn a_wide_value_gets_its_first_error_only() {
    let schema = json!({ "items": { "anyOf": [{ "type": "string" }, { "type": "null" }] } });
    let errors = |len| {
        verdict(schema.clone(), &vec![1; len].into())
            .split("; ")
            .count()
    };
    assert_eq!(
        [errors(3), errors(100), errors(100_000)],
        [3, MAX_VIOLATIONS, 1]
    );
    assert!(verdict(schema, &vec![1; 100_000].into()).starts_with("/0: 1 is not valid"));
}

#[test]
fn plain_patterns_take_long_text_and_costly_ones_do_not() {
    let text = Value::from("ab".repeat(200_000));
    assert_eq!(
        verdict(json!({ "pattern": "^[A-Za-z0-9+/]*={0,2}$" }), &text),
        "valid"
    );
    let costly = json!({ "pattern": "(a|b)*a(a|b){900}c" });
    assert!(verdict(costly.clone(), &text).contains("too long"));
    assert!(verdict(costly, &json!("ab")).contains("does not match"));
}

#[test]
fn defaults_that_breed_defaults_come_to_an_end() {
    let schema = json!({
        "allOf": [{ "properties": { "a": { "default": {} } } }, { "properties": { "a": { "$ref": "#" } } }],
    });
    let (schema, mut value) = (Schema::compile(schema).unwrap(), json!({}));
    assert!(!schema.fill_defaults(&mut value, 4 << 20));
}

#[test]
fn fuzzed_schemas_give_a_reason_for_each_refusal() {
    let schema = json!({
        "properties": { "a": { "$ref": "#/$defs/a" }, "value": { "items": { "$ref": "#" }, "default": [] } },
        "required": ["a"],
        "$defs": { "a": { "anyOf": [{ "type": "integer", "multipleOf": 2 }, { "pattern": "^a", "type": "string" }] } },
    });
    fuzz::run("schemas", 500, |rng| {
        let Ok(schema) = Schema::compile(mutate::json(rng, &schema)) else {
            return false;
        };
        for _ in 0..4 {
            let mut value = mutate::json(rng, &json!({ "a": 2, "value": [{ "a": "ab" }] }));
            schema.fill_defaults(&mut value, 1000);
            assert!(
                !schema
                    .check(&value)
                    .is_err_and(|violations| violations.is_empty()),
                "{schema:?}: {value}"
            );
        }
        true
    });
}
