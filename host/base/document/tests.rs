use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::base::fuzz::{self, mutate};

fn document(text: &str) -> Document {
    Document {
        file: "test.yaml".into(),
        text: text.to_owned(),
    }
}

fn value(text: &str) -> Result<Value, Problem> {
    Ok(document(text).parse_untyped()?.value)
}

#[test]
fn what_libyaml_allows_beyond_the_specification_is_read() {
    for (text, expected) in [
        ("a: [\n  \"x\",\n]\n", json!(["x"])),
        ("a: {\nb: 1\n}\n", json!({ "b": 1 })),
        ("a: \"x\ny\"\n", json!("x y")),
        ("a: \"x\"# note\n", json!("x")),
        ("a: [x, -]\n", json!(["x", "-"])),
        ("a: [\n\t\"x\"\n]\n", json!(["x"])),
        ("a: |\n  x", json!("x")),
        ("b: 1\u{2028}a: 2\n", json!(2)),
        ("b: &key a\n*key: c\n", json!("c")),
    ] {
        assert_eq!(value(text).unwrap()["a"], expected, "{text:?}");
    }
}

#[test]
fn scalars_have_their_types() {
    for (text, expected) in [
        ("0x1F", json!(31)),
        ("-0o17", json!(-15)),
        ("+0b11", json!(3)),
        ("1e3", json!(1000.0)),
        ("18446744073709551615", json!(u64::MAX)),
        ("18446744073709551616", json!(2_f64.powi(64))),
        ("010", json!("010")),
        ("1_000", json!("1_000")),
        ("1e999", json!("1e999")),
        ("inf", json!("inf")),
        ("yes", json!("yes")),
        ("True", json!(true)),
        ("~", json!(null)),
        ("!!str 1", json!("1")),
        ("!!int '1'", json!(1)),
        ("!!float 1", json!(1.0)),
        ("{1.10: a, ~: b}", json!({ "1.10": "a", "~": "b" })),
    ] {
        assert_eq!(value(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn fuzzed_scalars_mean_what_they_mean_to_the_library_that_writes_them() {
    let pieces = [
        "0", "1", "7", "F", "-", "+", ".", "e", "_", "0x", "0o", "0b", "true", "Null", "~", "nan",
    ];
    let tags = [
        "", "", "", "!!int ", "!!float ", "!!bool ", "!!null ", "!!str ",
    ];
    fuzz::run("scalars", 5000, |rng| {
        let mut text = format!("a: {}", mutate::pick(rng, &tags));
        for _ in 0..rng.usize(1..5) {
            text += *mutate::pick(rng, &pieces);
        }
        let ours = value(&text).ok();
        // The library reads `.nan` as null, where we refuse it.
        if !text.ends_with(" .nan") {
            assert_eq!(ours, serde_yaml::from_str(&text).ok(), "{text}");
        }
        ours.is_some()
    });
}

#[test]
fn an_alias_means_the_latest_anchor_before_it() {
    let text = "[&a 1, &b [*a], &a 2, *a, &c 3, *b]";
    assert_eq!(value(text).unwrap(), json!([1, [1], 2, 2, 3, [1]]));
}

#[test]
fn each_refusal_names_its_line_and_cause() {
    for (text, line, cause) in [
        ("a: 1\nb: *c", 2, "unknown anchor"),
        ("--- &a\n--- *a", 2, "unknown anchor"),
        ("a: 1\nb: {{c}}", 2, "cannot be a key"),
        ("a: 1\nb: &b {*b : 1}", 2, "cannot be a key"),
        ("a: 1\nb: &b {c: *b}", 2, "nested more than 64 deep"),
        ("a: 1\nb: !!int c", 2, "`c` is not an integer"),
        ("a: 1\nb: -.inf", 2, "JSON has no number `-inf`"),
        ("a: 1\nb: \u{1b}", 2, "control characters"),
        ("a: 1\nb: {<<: 1}", 2, "`<<` merges a map"),
        ("<<: {}\n<<: {}", 2, "the key `<<` is repeated"),
        ("{\"a\": 1,\n\"a\": 2\n}", 2, "the key `a` is repeated"),
    ] {
        let problem = value(text).unwrap_err();
        assert!(problem.message.contains(cause), "{text:?}: {problem}");
        assert_eq!(problem.line, Some(line), "{text:?}");
    }
}

#[test]
fn a_closer_that_closes_nothing_hides_no_depth() {
    for level in [
        "[",
        "{a: ",
        "[\"]\", ",
        "[']''', ",
        "[\"\\\"]\", ",
        "[ # ]\n",
        "[a, # ]\u{85}",
        "[!<]> ",
        "[it's, ']', ",
    ] {
        let problem = value(&format!("x-a: {}", level.repeat(300))).unwrap_err();
        assert_eq!(problem.message, tree::too_deep(), "{level}");
    }
}

#[test]
fn many_shallow_brackets_are_fine() {
    for line in [
        "- [\"a\", 'b']\n",
        "- { a: \"[\", b: it's }\n",
        "- [a] # {\n- see [1], it's {\"}\n",
        "- an open [ in prose\n",
    ] {
        assert!(value(&line.repeat(300)).is_ok(), "{line}");
    }
}

#[test]
fn a_merged_value_keeps_its_line_and_spelling() {
    let document = document("<<:\n  - a: 1.10\n    b: 2.0\n  - a: 3.0\n    c: True\nb: 0x1F\n");
    let texts: BTreeMap<String, String> = document.parse().unwrap();
    assert_eq!(
        json!(texts),
        json!({ "a": "1.10", "b": "0x1F", "c": "True" })
    );
    let line = |key| document.error(&KeyPath::of(key).error("")).line;
    assert_eq!(
        ["a", "b", "c", "d"].map(line),
        [Some(2), Some(6), Some(5), None]
    );
}

#[test]
fn json_with_surrogate_pairs_keeps_its_lines_and_spellings() {
    let document = document("{\"a\": \"\\ud83e\\udd80\",\n\"b\": 1.10}");
    let texts: BTreeMap<String, String> = document.parse().unwrap();
    assert_eq!(json!(texts), json!({ "a": "🦀", "b": "1.10" }));
    assert_eq!(document.error(&KeyPath::of("b").error("")).line, Some(2));
}
