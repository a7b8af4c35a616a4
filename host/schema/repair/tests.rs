use serde_json::{Value, json};

use crate::schema::{Budget, CheckError, Effort, Schema};

fn compile(schema: Value) -> Schema {
    Schema::compile_input(schema, &mut Budget::new()).unwrap()
}

fn repair(schema: &Schema, arguments: &Value) -> Option<Value> {
    let repaired = schema.repair(arguments, &[], Effort::uninterrupted());
    repaired.unwrap().map(|repaired| repaired.arguments)
}

/// What becomes of `sent` as the optional argument `x`. `None` if it is left out.
fn repair_one(property: &Value, sent: &Value) -> Option<Value> {
    let row = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    let schema = compile(json!({ "properties": { "x": property }, "$defs": { "row": row } }));
    let arguments = json!({ "x": sent });
    repair(&schema, &arguments)
        .unwrap_or(arguments)
        .get("x")
        .cloned()
}

fn of_type(name: &str) -> Value {
    json!({ "type": name })
}

fn tagged(tag: &str, value: Value) -> Value {
    json!({ "properties": { "tag": { "const": tag }, "value": value }, "required": ["tag"] })
}

#[test]
fn a_string_is_read_as_json_where_only_that_fits() {
    let row = json!({ "$ref": "#/$defs/row" });
    let variant =
        json!({ "oneOf": [tagged("n", of_type("number")), tagged("s", of_type("string"))] });
    let counted = |other: &str| json!({ "properties": { "n": of_type("integer"), other: {} } });
    for (schema, sent, meant) in [
        (of_type("array"), json!(r#"["a"]"#), json!(["a"])),
        (of_type("boolean"), json!("false"), json!(false)),
        (of_type("number"), json!(" -1.5 "), json!(-1.5)),
        (
            of_type("integer"),
            json!("18446744073709551615"),
            json!(u64::MAX),
        ),
        (json!({ "enum": [1, 2] }), json!("2"), json!(2)),
        (row.clone(), json!(r#"{"n":"1"}"#), json!({ "n": 1 })),
        (
            json!({ "items": row }),
            json!([r#"{"n":1}"#]),
            json!([{ "n": 1 }]),
        ),
        (
            json!({ "anyOf": [row, of_type("null")] }),
            json!({ "n": "1" }),
            json!({ "n": 1 }),
        ),
        (
            json!({ "anyOf": [row, of_type("null")] }),
            json!("{}"),
            json!({}),
        ),
        (
            json!({ "type": ["integer", "null"] }),
            json!("null"),
            json!(null),
        ),
        (
            json!({ "allOf": [{}, row] }),
            json!({ "n": "1" }),
            json!({ "n": 1 }),
        ),
        (
            json!({ "anyOf": [{ "enum": ["all"] }, of_type("array")] }),
            json!("[1]"),
            json!([1]),
        ),
        (
            json!({ "anyOf": [counted("a"), counted("b")] }),
            json!({ "n": "1" }),
            json!({ "n": 1 }),
        ),
        (
            variant,
            json!({ "tag": "n", "value": "1" }),
            json!({ "tag": "n", "value": 1 }),
        ),
        (
            json!({ "prefixItems": [of_type("string")], "items": of_type("number") }),
            json!(["1", "2"]),
            json!(["1", 2]),
        ),
        (
            json!({ "patternProperties": { "^s": {} }, "additionalProperties": of_type("number") }),
            json!({ "s": "1", "n": "2" }),
            json!({ "s": "1", "n": 2 }),
        ),
    ] {
        assert_eq!(repair_one(&schema, &sent), Some(meant), "{schema}");
    }
}

#[test]
fn a_value_with_no_reading_or_with_several_is_left_alone() {
    let only = |name: &str| json!({ "properties": { name: of_type("integer") } });
    for (schema, sent) in [
        (json!({ "type": ["string", "array"] }), json!("[1]")),
        (of_type("string"), json!(5)),
        (of_type("string"), json!("")),
        (json!({ "enum": ["a"] }), json!(r#""a""#)),
        (of_type("array"), json!("a")),
        (of_type("array"), json!("{}")),
        (of_type("integer"), json!("1.5")),
        (of_type("integer"), json!("007")),
        (of_type("integer"), json!("123456789012345678901234567890")),
        (of_type("boolean"), json!("yes")),
        (json!({ "type": ["integer", "null"] }), json!(null)),
        (json!({ "items": of_type("integer") }), json!([null, ""])),
        (
            json!({ "anyOf": [only("a"), only("b")] }),
            json!({ "a": "1", "b": "2" }),
        ),
        (
            json!({ "properties": { "a": of_type("integer") }, "required": ["a"] }),
            json!({ "a": null }),
        ),
        (
            json!({ "additionalProperties": false }),
            json!({ "typo": null }),
        ),
    ] {
        assert_eq!(repair_one(&schema, &sent).as_ref(), Some(&sent), "{schema}");
    }
}

#[test]
fn a_blank_that_an_optional_property_cannot_be_means_absent() {
    for (schema, sent) in [
        (of_type("string"), json!(null)),
        (json!({ "$ref": "#/$defs/row" }), json!(null)),
        (
            json!({ "anyOf": [{ "not": {} }, of_type("string")] }),
            json!(null),
        ),
        (
            json!({ "anyOf": [of_type("integer"), of_type("null")] }),
            json!(""),
        ),
        (json!({ "enum": ["a"] }), json!("")),
        (json!({ "minLength": 1 }), json!("")),
        (json!({ "pattern": "^a" }), json!("")),
    ] {
        assert_eq!(repair_one(&schema, &sent), None, "{schema}");
    }
}

#[test]
fn keywords_that_the_draft_ignores_rule_nothing_out() {
    let schema = compile(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "a": { "$ref": "#/definitions/any", "type": "integer" },
            "b": { "prefixItems": [of_type("integer")] },
            "c": { "items": [of_type("integer")] },
        },
        "definitions": { "any": {} },
    }));
    let repaired = repair(&schema, &json!({ "a": "1", "b": ["1"], "c": ["1", "2"] }));
    assert_eq!(
        repaired,
        Some(json!({ "a": "1", "b": ["1"], "c": [1, "2"] }))
    );
}

#[test]
fn workflow_keys_go_only_where_they_are_forbidden() {
    let sent = json!({ "toolCallId": "c", "sessionId": "s", "action": "send" });
    let own = json!({ "properties": { "action": {} } });
    let closed = json!({ "properties": { "action": {} }, "additionalProperties": false });
    for schema in [
        closed.clone(),
        json!({ "anyOf": [closed] }),
        json!({ "allOf": [own], "unevaluatedProperties": false }),
        json!({ "propertyNames": { "const": "action" } }),
    ] {
        assert_eq!(
            repair(&compile(schema), &sent),
            Some(json!({ "action": "send" }))
        );
    }
    assert_eq!(repair(&compile(own), &sent), None);
    assert_eq!(repair(&compile(closed), &json!({ "sessionId": "s" })), None);
}

#[test]
fn repair_is_bounded_in_steps_and_memory() {
    let again = json!({ "properties": { "a": { "$ref": "#" }, "n": of_type("integer") } });
    let doubling = compile(json!({ "anyOf": [again, again] }));
    let deep = (0..60).fold(json!({ "n": "1" }), |inner, _| json!({ "a": inner }));
    assert_eq!(repair(&doubling, &deep), None);
    let quickly = doubling.repair(&deep, &[], Effort::Quick);
    assert!(matches!(quickly, Err(CheckError::Interrupted)));

    let list = compile(json!({ "properties": { "a": of_type("array") } }));
    let heavy = format!("[{}0]", "[[[0]]],".repeat(400_000));
    assert_eq!(repair(&list, &json!({ "a": heavy })), None);
}
