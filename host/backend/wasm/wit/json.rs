//! Writing WIT values as JSON.
//!
//! They are written as text and never built as a `Value`, which could be many times larger.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::ser::{Error as _, Serialize, SerializeMap as _, Serializer};
use wasmtime::component::Val;

use super::{WitType, key_of};
use crate::base::json::json_number;

/// A value with its type. Serialising it fails if it holds a number that JSON does not have.
pub(in crate::backend) struct Typed<'a> {
    ty: &'a WitType,
    value: &'a Val,
}

impl WitType {
    pub(in crate::backend) fn typed<'a>(&'a self, value: &'a Val) -> Typed<'a> {
        Typed { ty: self, value }
    }
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.ty, self.value) {
            (_, Val::Bool(value)) => value.serialize(serializer),
            (_, Val::S8(value)) => value.serialize(serializer),
            (_, Val::U8(value)) => value.serialize(serializer),
            (_, Val::S16(value)) => value.serialize(serializer),
            (_, Val::U16(value)) => value.serialize(serializer),
            (_, Val::S32(value)) => value.serialize(serializer),
            (_, Val::U32(value)) => value.serialize(serializer),
            (_, Val::S64(value)) => value.serialize(serializer),
            (_, Val::U64(value)) => value.serialize(serializer),
            (_, Val::Float32(value)) => {
                // By way of its shortest spelling, so that 0.1 does not become 0.10000000149.
                let widened = value.to_string().parse().map_err(S::Error::custom)?;
                serialize_number(widened, serializer)
            }
            (_, Val::Float64(value)) => serialize_number(*value, serializer),
            (_, Val::Char(value)) => value.serialize(serializer),
            (_, Val::String(text) | Val::Enum(text)) => text.serialize(serializer),
            (_, Val::Flags(names)) => names.serialize(serializer),
            (WitType::Bytes, Val::List(items)) => {
                let to_byte = |item: &Val| match item {
                    Val::U8(byte) => Ok(*byte),
                    _ => Err(wrong_type::<S>()),
                };
                let bytes: Vec<u8> = items.iter().map(to_byte).collect::<Result<_, _>>()?;
                BASE64_STANDARD.encode(bytes).serialize(serializer)
            }
            (WitType::List(ty), Val::List(items)) => {
                serializer.collect_seq(items.iter().map(|item| ty.typed(item)))
            }
            (WitType::Tuple(types), Val::Tuple(items)) => {
                serializer.collect_seq(types.iter().zip(items).map(|(ty, item)| ty.typed(item)))
            }
            (WitType::Record(fields), Val::Record(values)) => {
                let pairs = fields.0.iter().zip(values);
                serializer.collect_map(
                    pairs.map(|((name, ty), (_, value))| (key_of(name), ty.typed(value))),
                )
            }
            (_, Val::Variant(tag, payload)) => self.serialize_case(tag, payload, serializer),
            (_, Val::Result(Ok(payload))) => self.serialize_case("ok", payload, serializer),
            (_, Val::Result(Err(payload))) => self.serialize_case("err", payload, serializer),
            (_, Val::Option(None)) => serializer.serialize_none(),
            (WitType::Option(inner), Val::Option(Some(value))) if inner.is_option() => {
                serializer.collect_map([("some", inner.typed(value))])
            }
            (WitType::Option(inner), Val::Option(Some(value))) => {
                inner.typed(value).serialize(serializer)
            }
            _ => Err(wrong_type::<S>()),
        }
    }
}

impl Typed<'_> {
    fn serialize_case<S: Serializer>(
        &self,
        tag: &str,
        payload: &Option<Box<Val>>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("tag", tag)?;
        if let Some(payload) = payload {
            let ty = self.ty.payload_type(tag).ok_or_else(wrong_type::<S>)?;
            object.serialize_entry("value", &ty.typed(payload))?;
        }
        object.end()
    }
}

fn serialize_number<S: Serializer>(number: f64, serializer: S) -> Result<S::Ok, S::Error> {
    match json_number(number) {
        Some(number) => number.serialize(serializer),
        None => Err(S::Error::custom(
            "the output holds NaN or an infinity, which JSON cannot carry",
        )),
    }
}

fn wrong_type<S: Serializer>() -> S::Error {
    S::Error::custom("the tool's result does not have its declared type")
}
