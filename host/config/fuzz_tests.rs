//! Seeded mutations of the manual's example files. Any error must be short, printable, and on a line that exists.

use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::base::document::Document;
use crate::base::error::Problem;
use crate::base::fuzz::mutate::{self, pick};
use crate::base::fuzz::run;
use crate::config::{Manifest, OperatorFile};

/// The YAML examples of a page of the manual, which between them have every key.
fn examples(page: &str) -> Vec<String> {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    page.split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// Parses one of `samples`, changed as text or as data, and returns whether it was accepted.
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
