//! Small random changes to bytes, text and JSON. They favour what means something to a parser.

use fastrand::Rng;
use serde_json::{Value, json};

/// Pieces of YAML, origins and amounts, and characters that are often mishandled.
const TOKENS: &[&str] = &[
    "\n",
    "\r\n",
    "\n  ",
    "\t",
    " ",
    ": ",
    "- ",
    "? ",
    ",",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "\\",
    "#",
    "&a ",
    "*a",
    "<<: ",
    "!a ",
    "!!str ",
    "|\n",
    ">-\n",
    "\n---\n",
    "\n...\n",
    "~",
    "%",
    "@",
    "/",
    ".",
    ":",
    "*",
    "*.",
    "://",
    "0",
    "1",
    "-1",
    "1.10",
    "1e999",
    "0x",
    ".inf",
    "65536",
    "18446744073709551616",
    "s",
    "ms",
    "MiB",
    "::1",
    "é",
    "İ",
    "文",
    "🦀",
    "\0",
    "\u{1b}[2J",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{feff}",
];

/// Keys of manifests, operator files, schemas and WIT values.
const KEYS: &str = "name tools commands export limits timeout capabilities secrets grant asked x-a $rest << \
    $ref $defs $id $schema type properties patternProperties additionalProperties propertyNames required items \
    prefixItems contains uniqueItems allOf anyOf oneOf not if then dependentSchemas unevaluatedProperties \
    unevaluatedItems enum const default pattern multipleOf maxLength a tag value some";

pub(crate) fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

/// Changes up to three bytes, and sometimes cuts the end off.
pub(crate) fn bytes(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let nudge = bytes[at].wrapping_add_signed(rng.i8(-2..=2));
        bytes[at] = *pick(
            &mut rng.fork(),
            &[nudge, nudge, 0, 0x7f, 0xff, rng.u8(..), rng.u8(0x60..0x80)],
        );
    }
    if rng.u8(..16) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
    bytes
}

/// Deletes, repeats or replaces up to three short ranges.
pub(crate) fn text(rng: &mut Rng, original: &str) -> String {
    let mut text = original.to_owned();
    for _ in 0..rng.usize(1..4) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let longest = *pick(rng, &[0, 1, 4, 40]);
        let end = text.floor_char_boundary(start + rng.usize(..=longest));
        let new = match rng.u8(..8) {
            0 | 1 => String::new(),
            2 => text[start..end].repeat(*pick(rng, &[2, 3, 300])),
            _ => (*pick(rng, TOKENS)).to_owned(),
        };
        text.replace_range(start..end, &new);
    }
    text
}

/// Drops, adds, wraps or replaces up to three parts.
pub(crate) fn json(rng: &mut Rng, original: &Value) -> Value {
    let mut value = original.clone();
    for _ in 0..rng.usize(1..4) {
        let spare = if rng.bool() {
            random_part(rng, &mut value).clone()
        } else {
            edge_case(rng)
        };
        let key = (*pick(rng, &KEYS.split_whitespace().collect::<Vec<_>>())).to_owned();
        match (random_part(rng, &mut value), rng.u8(..4)) {
            (Value::Object(map), 0) => map.retain(|_, _| rng.u8(..4) > 0),
            (Value::Object(map), 1 | 2) => _ = map.insert(key, spare),
            (Value::Array(items), 0 | 1) => items.push(spare),
            (Value::String(old), 0 | 1) => *old = text(rng, old),
            (old, 2) => *old = json!([old.take()]),
            (old, _) => *old = spare,
        }
    }
    value
}

/// `value` itself, or something at any depth inside it.
fn random_part<'a>(rng: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let len = match value {
        Value::Array(items) => items.len(),
        Value::Object(map) => map.len(),
        _ => 0,
    };
    if len == 0 || rng.u8(..4) == 0 {
        return value;
    }
    let at = rng.usize(..len);
    match value {
        Value::Array(items) => random_part(rng, &mut items[at]),
        map => random_part(
            rng,
            map.as_object_mut().unwrap().values_mut().nth(at).unwrap(),
        ),
    }
}

fn edge_case(rng: &mut Rng) -> Value {
    let cases = json!([
        null, true, false, 0, -1, 256, 2.0, 0.5, -0.0, 1e-300, 1e300, u64::MAX, i64::MIN, 9.223372036854776e18,
        "", "a", "#", "#/$defs/a", "^a+$", "AA==", "object", [], {}, [{}], { "$ref": "#" }, { "default": {} },
        { "a": { "$ref": "#" } }, [{ "$ref": "#/$defs/a" }], "http://json-schema.org/draft-04/schema#",
    ]);
    pick(rng, cases.as_array().unwrap()).clone()
}
