use serde_json::json;

use super::*;
use crate::base::fuzz;
use crate::schema::{Schema, summary};

const ZOD_EMAIL: &str = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$";
const PYDANTIC_DECIMAL: &str = r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$";

fn is_match(pattern: &str, text: &str) -> bool {
    let pattern = Pattern::compile(pattern).unwrap();
    pattern
        .is_match(text, &mut Meter::allowing(1 << 20))
        .unwrap()
}

fn verdict(schema: Value, value: impl Into<Value>) -> String {
    match Schema::compile(schema).unwrap().check(&value.into()) {
        Ok(()) => "valid".to_owned(),
        Err(violations) => summary(&violations),
    }
}

#[test]
fn look_around_means_what_it_does_in_javascript() {
    for (pattern, matching, other) in [
        (ZOD_EMAIL, "a.b@example.com", ".a@example.com"),
        (ZOD_EMAIL, "a@example.com", "a..b@example.com"),
        (PYDANTIC_DECIMAL, "-1.5", "-."),
        (r"^(?=.*\d)(?=.*[A-Z]).{4,}$", "ab1C", "ab1c"),
        (r"(?<=é+)x(?<!ééx)", "éx", "ééx"),
        (r"(?<![^é])(?![^é])(?!^|$)", "éé", "é"),
        (r"^(?:(?!ab).)*$", "ba", "bab"),
        (r"(?i)^(?!a)\w", "B", "A"),
        (r"^[(?=]+\(?=$", "(?=", "a="),
    ] {
        assert!(is_match(pattern, matching), "{pattern} on {matching}");
        assert!(!is_match(pattern, other), "{pattern} on {other}");
    }
    assert_eq!(
        verdict(json!({ "pattern": r"^(?!\.)" }), ".a"),
        r#"".a" does not match "^(?!\.)""#
    );
}

fn random_pattern(rng: &mut fastrand::Rng, depth: usize) -> String {
    if depth == 0 {
        return rng
            .choice(["a", "b", "é", ".", "[^a]", "^", "$", ""])
            .unwrap()
            .to_owned();
    }
    let first = random_pattern(rng, depth - 1);
    let second = random_pattern(rng, depth - 1);
    match rng.usize(..7) {
        0 => format!("(?:{first}|{second})"),
        1 => format!("({first}a|b)*{second}"),
        2 => format!("(?={first}){second}"),
        3 => format!("(?!{first}){second}"),
        4 => format!("{first}(?<!a|bé){second}"),
        _ => first + &second,
    }
}

#[test]
fn random_patterns_match_as_in_a_backtracking_engine() {
    fuzz::run("patterns", 300, |rng| {
        let pattern = random_pattern(rng, 3);
        let Ok(reference) = jsonschema::validator_for(&json!({ "pattern": pattern })) else {
            return false;
        };
        let mut has_matched = false;
        for len in 0..8 {
            let text: String = (0..len)
                .filter_map(|_| rng.choice(['a', 'b', 'é']))
                .collect();
            let expected = reference.is_valid(&json!(text));
            assert_eq!(is_match(&pattern, &text), expected, "{pattern} on {text}");
            has_matched |= expected;
        }
        has_matched
    });
}

#[test]
fn running_out_of_steps_is_no_mismatch() {
    let quadratic = json!({ "pattern": "(?=.*b)c" });
    let text = "a".repeat(10_000) + "bc b";
    assert!(verdict(json!({ "not": quadratic }), text).contains("too long"));
}

#[test]
fn ordinary_patterns_take_long_text() {
    let prose = "Zoë wrote one line of plain text. ".repeat(30_000);
    for pattern in [
        r"^[\s\S]*$",
        r"^[\p{L}\s.]+$",
        r"^(?!\s*$).+$",
        r"\.\s$",
        r"\bplain\b",
    ] {
        assert_eq!(
            verdict(json!({ "pattern": pattern }), &*prose),
            "valid",
            "{pattern}"
        );
    }
    let rows = json!({ "items": { "anyOf": [{ "pattern": ZOD_EMAIL }, { "type": "null" }] } });
    assert_eq!(verdict(rows, vec!["someone@example.com"; 5000]), "valid");
}

#[test]
fn what_cannot_be_bounded_is_refused() {
    for (schema, cause) in [
        (json!({ "pattern": r"(a)\1" }), "no back-reference"),
        (json!({ "pattern": "(?=.{900})".repeat(100) }), "too costly"),
        (
            json!({ "patternProperties": { "^(?!x-)": {} } }),
            "under `propertyNames`",
        ),
    ] {
        let error = Schema::compile(schema).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
