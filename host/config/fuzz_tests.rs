//! The parsers, and what must hold for any input. JSON to WIT is fuzzed beside its types.

use std::fmt::{Debug, Display};
use std::fs;
use std::path::Path;
use std::str::FromStr;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::backend::inspect;
use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::fuzz::mutate::{self, pick};
use crate::base::fuzz::run;
use crate::base::origin::OriginPattern;
use crate::base::units::{Rate, Size, Span};
use crate::config::{Manifest, OperatorFile};
use crate::model::Dependency;
use crate::schema::Schema;

fn read(path: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The YAML examples of a page of the manual, which between them have every key.
fn examples(page: &str) -> Vec<String> {
    let page = String::from_utf8(read(page)).unwrap();
    page.split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// Parses one of `samples`, changed as text or as data.
fn parse_changed<T>(
    rng: &mut Rng,
    samples: &[String],
    parse: fn(&Document) -> Result<T, Problem>,
) -> bool {
    let sample = pick(rng, samples);
    let data = |rng: &mut Rng| mutate::json(rng, &serde_yaml::from_str(sample).unwrap());
    let text = match rng.u8(..5) {
        0 => data(rng).to_string(),
        1 => serde_yaml::to_string(&data(rng)).unwrap(),
        2 => mutate::text(&mut rng.fork(), &format!("{:#}", data(rng))),
        _ => mutate::text(rng, sample),
    };
    let document = Document {
        file: "fuzz.yaml".into(),
        text,
    };
    let Err(Problem { line, message, .. }) = parse(&document) else {
        return true;
    };
    assert!(
        message.len() < 2000 && !message.contains(char::is_control),
        "{message:?} for {document:?}"
    );
    let lines = document.text.split('\n').count();
    assert!(
        line.is_none_or(|line| (1..=lines).contains(&line)),
        "line {line:?} of {document:?}"
    );
    false
}

#[test]
fn manifests() {
    let samples = examples("docs/manifest.md");
    run("manifests", 1000, |rng| {
        parse_changed(rng, &samples, Manifest::parse)
    });
}

#[test]
fn operator_files() {
    let samples = examples("docs/operating.md");
    run("operator files", 1000, |rng| {
        parse_changed(rng, &samples, OperatorFile::parse)
    });
}

#[test]
fn schemas() {
    let schema = json!({
        "properties": { "a": { "$ref": "#/$defs/a" }, "value": { "items": { "$ref": "#" }, "default": [] } },
        "required": ["a"],
        "$defs": { "a": { "anyOf": [{ "type": "integer", "multipleOf": 2 }, { "pattern": "^a", "type": "string" }] } },
    });
    run("schemas", 500, |rng| {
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

/// What is accepted must print as something that reads back the same.
fn survives_printing<T: FromStr<Err = String> + Display + Debug + PartialEq>(
    rng: &mut Rng,
    samples: &[&str],
) -> bool {
    let sample = pick(rng, samples);
    let text = mutate::text(rng, sample);
    let Ok(value) = text.parse::<T>() else {
        return false;
    };
    assert_eq!(value.to_string().parse(), Ok(value), "{text:?}");
    true
}

#[test]
fn origins() {
    let samples = [
        "https://a.example:8443",
        "https://*.example.org",
        "http://127.0.0.1",
        "http://[::1]:80/",
        "*",
    ];
    run("origins", 5000, |rng| {
        survives_printing::<OriginPattern>(rng, &samples)
    });
}

#[test]
fn amounts_and_ranges() {
    run("amounts and ranges", 5000, |rng| match rng.u8(..4) {
        0 => survives_printing::<Span>(rng, &["30s", "1.5 min", "500ms", "3257812d"]),
        1 => survives_printing::<Size>(rng, &["64MiB", "0.5 GB", "1B", "256T"]),
        2 => survives_printing::<Rate>(rng, &["60/min", "5 / 10s", "4294967295/1ms"]),
        _ => survives_printing::<Dependency>(rng, &["files", "files@^1.2", "a@>=1, <2.0.0-rc.1"]),
    });
}

#[test]
fn components() {
    // Nearly all types, so that most changes hit one.
    let small = r#"(component
        (type $e (enum "a" "b-c")) (export $enum "e" (type $e))
        (type $r (record (field "a" (option u8)) (field "b" $enum))) (export $record "r" (type $r))
        (type $v (variant (case "a") (case "b" $record))) (export $variant "v" (type $v))
        (import "f" (func $f (param "a" (list (tuple s64 char))) (param "b" (option (option f32)))
            (result (result (list u8) (error string)))))
        (instance $i (export "g" (func $f)))
        (export "a:b/c@1.0.0" (instance $i)) (export "h" (func $f))
        (@custom "package-docs" "\01{\"worlds\":{\"w\":{\"funcs\":{\"h\":\"Docs\"}}}}"))"#;
    let module = r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func (param i32))) (func (export "_start")))"#;
    let [small, module] = [small, module].map(|text| wat::parse_str(text).unwrap());
    let samples = [
        small.clone(),
        small,
        module,
        read("tests/fixtures/components/types.wasm"),
    ];
    run("components", 200, |rng| {
        let sample = pick(rng, &samples);
        let Ok(interface) = inspect(&mutate::bytes(rng, sample)) else {
            return false;
        };
        if let Some(function) = rng.choice(&interface.functions) {
            let schemas: Vec<Value> = function
                .output_schema()
                .into_iter()
                .chain([function.input_schema()])
                .collect();
            schemas
                .into_iter()
                .for_each(|schema| drop(Schema::compile(schema).unwrap()));
        }
        true
    });
}
