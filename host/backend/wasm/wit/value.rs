//! Converting values from JSON to WIT.
//!
//! A manifest's own schema may let anything through, so nothing here relies on validation.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde_json::{Number, Value};
use wasmtime::component::Val;

use super::{Fields, WitType, bounds, key_of};
use crate::base::json::MAX_EXACT;
use crate::base::text::quoted_list;
use crate::schema::Violation;

fn expected(what: impl std::fmt::Display) -> Violation {
    Violation {
        path: String::new(),
        message: format!("expected {what}"),
    }
}

/// Puts `step` before the path of a violation that was found inside it.
fn under(step: impl std::fmt::Display) -> impl FnOnce(Violation) -> Violation {
    move |violation| Violation {
        path: format!("/{step}{}", violation.path),
        ..violation
    }
}

impl Fields {
    /// The values of the fields, in order.
    pub(in crate::backend) fn to_wit(&self, value: &Value) -> Result<Vec<Val>, Violation> {
        let map = value.as_object().ok_or_else(|| expected("an object"))?;
        let fields = self.0.iter().map(|(name, ty)| {
            let key = key_of(name);
            ty.to_wit(
                map.get(&key)
                    .or_else(|| map.get(name))
                    .unwrap_or(&Value::Null),
            )
            .map_err(under(key))
        });
        fields.collect()
    }
}

impl WitType {
    pub(super) fn to_wit(&self, value: &Value) -> Result<Val, Violation> {
        let text = || value.as_str().ok_or_else(|| expected("a string"));
        let items = || value.as_array().ok_or_else(|| expected("an array"));
        let number = || value.as_f64().ok_or_else(|| expected("a number"));
        Ok(match self {
            Self::Bool => Val::Bool(value.as_bool().ok_or_else(|| expected("true or false"))?),
            Self::Integer { signed, bits } => integer(value, *signed, *bits)?,
            Self::F32 => Val::Float32(
                Some(number()? as f32)
                    .filter(|n| n.is_finite())
                    .ok_or_else(|| expected("a smaller number"))?,
            ),
            Self::F64 => Val::Float64(number()?),
            Self::Char => Val::Char(text()?.parse().map_err(|_| expected("one character"))?),
            Self::String => Val::String(text()?.to_owned()),
            Self::Bytes => {
                let bytes = BASE64_STANDARD_NO_PAD
                    .decode(text()?.trim_end_matches('='))
                    .map_err(|_| expected("base64"))?;
                Val::List(bytes.into_iter().map(Val::U8).collect())
            }
            Self::List(item) => Val::List(each_to_wit(std::iter::repeat(&**item), items()?)?),
            Self::Tuple(types) if items()?.len() == types.len() => {
                Val::Tuple(each_to_wit(types.iter(), items()?)?)
            }
            Self::Tuple(types) => {
                return Err(expected(format_args!("an array of {} items", types.len())));
            }
            Self::Record(fields) => Val::Record(
                fields
                    .0
                    .iter()
                    .map(|(name, _)| name.clone())
                    .zip(fields.to_wit(value)?)
                    .collect(),
            ),
            Self::Enum(names) => Val::Enum(one_of(names, value)?),
            Self::Flags(names) => Val::Flags(
                items()?
                    .iter()
                    .map(|flag| one_of(names, flag))
                    .collect::<Result<_, _>>()?,
            ),
            Self::Variant(_) | Self::Result(..) => self.case_to_wit(value)?,
            Self::Option(_) if value.is_null() => Val::Option(None),
            Self::Option(inner) if inner.is_option() => {
                let some = value
                    .get("some")
                    .ok_or_else(|| expected("null, or an object with `some`"))?;
                Val::Option(Some(Box::new(inner.to_wit(some).map_err(under("some"))?)))
            }
            Self::Option(inner) => Val::Option(Some(Box::new(inner.to_wit(value)?))),
        })
    }

    fn case_to_wit(&self, value: &Value) -> Result<Val, Violation> {
        let cases = self.cases();
        let tag = one_of(
            &cases.iter().map(|(tag, _)| *tag).collect::<Vec<_>>(),
            &value["tag"],
        )
        .map_err(under("tag"))?;
        let payload = self
            .payload_type(&tag)
            .map(|ty| ty.to_wit(&value["value"]).map(Box::new))
            .transpose()
            .map_err(under("value"))?;
        Ok(match self {
            Self::Result(..) => Val::Result(if tag == "ok" {
                Ok(payload)
            } else {
                Err(payload)
            }),
            _ => Val::Variant(tag, payload),
        })
    }
}

fn each_to_wit<'a>(
    types: impl Iterator<Item = &'a WitType>,
    items: &[Value],
) -> Result<Vec<Val>, Violation> {
    types
        .zip(items)
        .enumerate()
        .map(|(at, (ty, item))| ty.to_wit(item).map_err(under(at)))
        .collect()
}

/// The name that `value` gives, in WIT's spelling or in snake case.
fn one_of(names: &[impl AsRef<str>], value: &Value) -> Result<String, Violation> {
    let names = || names.iter().map(AsRef::as_ref);
    let found = value
        .as_str()
        .and_then(|given| names().find(|name| *name == given || key_of(name) == given));
    found
        .map(str::to_owned)
        .ok_or_else(|| expected(format_args!("one of {}", quoted_list(names().take(20)))))
}

fn integer(value: &Value, signed: bool, bits: u32) -> Result<Val, Violation> {
    let (minimum, maximum) = bounds(signed, bits);
    let as_float = || {
        value
            .as_f64()
            .filter(|n| n.fract() == 0.0 && n.abs() <= MAX_EXACT)
            .map(|n| n as i128)
    };
    let whole = value
        .as_number()
        .and_then(Number::as_i128)
        .or_else(as_float);
    let whole = whole.filter(|whole| (minimum.into()..=maximum.into()).contains(whole));
    let whole = whole
        .ok_or_else(|| expected(format_args!("a whole number from {minimum} to {maximum}")))?;
    Ok(match (signed, bits) {
        (true, 8) => Val::S8(whole as i8),
        (true, 16) => Val::S16(whole as i16),
        (true, 32) => Val::S32(whole as i32),
        (true, _) => Val::S64(whole as i64),
        (false, 8) => Val::U8(whole as u8),
        (false, 16) => Val::U16(whole as u16),
        (false, 32) => Val::U32(whole as u32),
        (false, _) => Val::U64(whole as u64),
    })
}
