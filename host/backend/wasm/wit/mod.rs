//! WIT types as JSON, for the functions of plain components.
//!
//! `read` takes the types from a file, `schema` describes them to a model, `weight` and `value`
//! convert arguments, and `json` writes results.

mod json;
mod read;
mod schema;
#[cfg(test)]
mod tests;
mod value;
mod weight;

use serde::{Deserialize, Serialize};

pub(super) use self::read::TypeReader;

/// The types that JSON can carry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::backend) enum WitType {
    Bool,
    Integer {
        signed: bool,
        bits: u32,
    },
    F32,
    F64,
    Char,
    String,
    /// `list<u8>`
    Bytes,
    List(Box<WitType>),
    Tuple(Vec<WitType>),
    Record(Fields),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Variant(Vec<Case>),
    Option(Box<WitType>),
    Result(Option<Box<WitType>>, Option<Box<WitType>>),
}

/// A record's fields or a function's parameters, under their WIT names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::backend) struct Fields(Vec<(String, WitType)>);

/// A variant's tag, and the type of its payload.
type Case = (String, Option<WitType>);

/// The JSON key of a WIT name.
fn key_of(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

impl WitType {
    /// The cases of a variant, or of a `result`, which is one with the tags `ok` and `err`.
    fn cases(&self) -> Vec<(&str, Option<&Self>)> {
        match self {
            Self::Variant(cases) => cases
                .iter()
                .map(|(tag, payload)| (tag.as_str(), payload.as_ref()))
                .collect(),
            Self::Result(ok, err) => vec![("ok", ok.as_deref()), ("err", err.as_deref())],
            _ => Vec::new(),
        }
    }

    /// The type of the payload of the case `tag`, in WIT's spelling or in snake case, if it has one.
    fn payload_type(&self, tag: &str) -> Option<&Self> {
        let cases = self.cases();
        let exact = cases.iter().find(|(known, _)| *known == tag);
        let (_, payload) =
            *exact.or_else(|| cases.iter().find(|(known, _)| key_of(known) == tag))?;
        payload
    }

    fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }
}

/// The least and the greatest value of an integer type.
fn bounds(signed: bool, bits: u32) -> (i64, u64) {
    if signed {
        (i64::MIN >> (64 - bits), u64::MAX >> (65 - bits))
    } else {
        (0, u64::MAX >> (64 - bits))
    }
}
