use fastrand::Rng;
use serde_json::{Value, json};
use wasmtime::component::Val;

use super::{Fields, WitType, bounds};
use crate::base::fuzz;
use crate::schema::Schema;

fn names(rng: &mut Rng) -> Vec<String> {
    ["a", "long-name", "HTTP-code", "tag", "some"][..rng.usize(1..=5)]
        .iter()
        .map(|name| (*name).to_owned())
        .collect()
}

fn any_type(rng: &mut Rng, depth: u32) -> WitType {
    let inner = |rng: &mut Rng| any_type(rng, depth - 1);
    match rng.u32(..if depth == 0 { 9 } else { 16 }) {
        0 => WitType::Bool,
        1 => WitType::Integer {
            signed: rng.bool(),
            bits: 8 << rng.u32(..4),
        },
        2 => WitType::F32,
        3 => WitType::F64,
        4 => WitType::Char,
        5 => WitType::String,
        6 => WitType::Bytes,
        7 => WitType::Enum(names(rng)),
        8 => WitType::Flags(names(rng)),
        9 => WitType::List(Box::new(inner(rng))),
        10 => WitType::Tuple((0..rng.usize(1..4)).map(|_| inner(rng)).collect()),
        11 => WitType::Record(Fields(
            names(rng)
                .into_iter()
                .map(|name| (name, inner(rng)))
                .collect(),
        )),
        12 => WitType::Variant(
            names(rng)
                .into_iter()
                .map(|tag| (tag, rng.bool().then(|| inner(rng))))
                .collect(),
        ),
        13 => WitType::Result(
            rng.bool().then(|| inner(rng).into()),
            rng.bool().then(|| inner(rng).into()),
        ),
        _ => WitType::Option(Box::new(inner(rng))),
    }
}

fn any_value(rng: &mut Rng, ty: &WitType) -> Val {
    let payload = |rng: &mut Rng, ty: Option<&WitType>| ty.map(|ty| Box::new(any_value(rng, ty)));
    let bits = [
        0,
        u64::MAX,
        1 << 63,
        u64::MAX >> 1,
        rng.u64(..),
        rng.u64(..),
    ][rng.usize(..6)];
    match ty {
        WitType::Bool => Val::Bool(rng.bool()),
        WitType::Integer {
            signed: true,
            bits: 8,
        } => Val::S8((bits >> 56) as i8),
        WitType::Integer {
            signed: true,
            bits: 16,
        } => Val::S16((bits >> 48) as i16),
        WitType::Integer {
            signed: true,
            bits: 32,
        } => Val::S32((bits >> 32) as i32),
        WitType::Integer { signed: true, .. } => Val::S64(bits as i64),
        WitType::Integer { bits: 8, .. } => Val::U8(bits as u8),
        WitType::Integer { bits: 16, .. } => Val::U16(bits as u16),
        WitType::Integer { bits: 32, .. } => Val::U32(bits as u32),
        WitType::Integer { .. } => Val::U64(bits),
        WitType::F32 => Val::Float32(
            Some(f32::from_bits(bits as u32))
                .filter(|n| n.is_normal())
                .unwrap_or(f32::MAX),
        ),
        WitType::F64 => Val::Float64(
            Some(f64::from_bits(bits))
                .filter(|n| n.is_normal())
                .unwrap_or(5.0),
        ),
        WitType::Char => Val::Char(rng.char(..)),
        WitType::String => Val::String((0..rng.usize(..6)).map(|_| rng.char(..)).collect()),
        WitType::Bytes => Val::List((0..rng.usize(..8)).map(|_| Val::U8(rng.u8(..))).collect()),
        WitType::List(item) => {
            Val::List((0..rng.usize(..4)).map(|_| any_value(rng, item)).collect())
        }
        WitType::Tuple(types) => Val::Tuple(types.iter().map(|ty| any_value(rng, ty)).collect()),
        WitType::Record(fields) => Val::Record(
            fields
                .0
                .iter()
                .map(|(name, ty)| (name.clone(), any_value(rng, ty)))
                .collect(),
        ),
        WitType::Enum(names) => Val::Enum(rng.choice(names).unwrap().clone()),
        WitType::Flags(names) => Val::Flags(names.iter().filter(|_| rng.bool()).cloned().collect()),
        WitType::Variant(cases) => {
            let (tag, ty) = rng.choice(cases).unwrap();
            Val::Variant(tag.clone(), payload(rng, ty.as_ref()))
        }
        WitType::Option(inner) => Val::Option(rng.bool().then(|| Box::new(any_value(rng, inner)))),
        WitType::Result(ok, _) if rng.bool() => Val::Result(Ok(payload(rng, ok.as_deref()))),
        WitType::Result(_, err) => Val::Result(Err(payload(rng, err.as_deref()))),
    }
}

#[test]
fn random_values_survive_json_and_meet_their_schema() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let ty = any_type(&mut rng, 3);
        let schema = Schema::compile(ty.schema()).unwrap();
        for _ in 0..10 {
            let value = any_value(&mut rng, &ty);
            let text = serde_json::to_string(&ty.typed(&value)).unwrap();
            let json: Value = serde_json::from_str(&text).unwrap();
            assert!(
                schema.check(&json).is_ok(),
                "seed {seed}: {text} breaks {schema:?}"
            );
            assert_eq!(ty.to_wit(&json).unwrap(), value, "seed {seed}: {text}");
        }
    }
}

#[test]
fn integers_hold_to_their_bounds() {
    assert_eq!(
        [bounds(true, 8), bounds(false, 16)],
        [(-128, 127), (0, 65_535)]
    );
    let byte = WitType::Integer {
        signed: false,
        bits: 8,
    };
    assert_eq!(byte.to_wit(&json!(2.0)).unwrap(), Val::U8(2));
    for value in [json!(256), json!(-1), json!(2.5), json!("2")] {
        assert!(byte.to_wit(&value).is_err(), "{value}");
    }
}

#[test]
fn fuzzed_json_becomes_a_value_of_its_type_or_is_refused() {
    fuzz::run("JSON to WIT", 1000, |rng| {
        let ty = any_type(rng, 3);
        let good = json!(ty.typed(&any_value(rng, &ty)));
        let json = fuzz::mutate::json(rng, &good);
        let schema = Schema::compile(ty.schema()).unwrap();
        match ty.to_wit(&json) {
            Ok(value) => {
                let again = json!(ty.typed(&value));
                assert!(
                    schema.check(&again).is_ok(),
                    "{json} became {again}, which breaks {schema:?}"
                );
                assert_eq!(
                    json!(ty.typed(&ty.to_wit(&again).unwrap())),
                    again,
                    "{json}"
                );
                true
            }
            Err(violation) => {
                // A schema cannot speak of base64, of an `f32`'s range, or of a float too large to be exact.
                let is_beyond = ["base64", "smaller", "whole"]
                    .iter()
                    .any(|word| violation.message.contains(word));
                assert!(
                    is_beyond || schema.check(&json).is_err(),
                    "{json} meets {schema:?}, yet {violation}"
                );
                false
            }
        }
    });
}
