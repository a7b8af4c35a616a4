//! Parsing JSON that nobody vouches for.
//!
//! A parsed [`Value`] takes up to 160 times the memory of its text, so a limit on the text bounds
//! little. A first pass therefore weighs the text and builds nothing. It also counts the items of each
//! array and object, so that the second pass can allocate exactly, which halves what small rows take.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::base::units::Size;

/// A text up to this length is not worth weighing: whatever it holds, it takes little.
pub(crate) const SHORT_TEXT: usize = 512;

/// serde_json reads the string under this key as JSON, where no weighing would see it. It does so
/// whenever a value is stored or converted, so no value may hold the key.
pub(crate) const RAW_VALUE_KEY: &str = "$serde_json::private::RawValue";

/// Why a text was not parsed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error("once parsed it would take more than {0} of memory")]
    TooHeavy(Size),
}

/// Parses `text`, unless the value would take more than `max_weight` bytes of memory.
pub(crate) fn parse_within(text: &[u8], max_weight: usize) -> Result<Value, ParseError> {
    let weighed = Weighed::new(text)?;
    if weighed.weight() > max_weight {
        return Err(ParseError::TooHeavy(Size(max_weight as u64)));
    }
    Ok(weighed.parse()?)
}

/// Parses a text of up to [`SHORT_TEXT`] bytes, in one pass.
pub(super) fn parse_unweighed(text: &[u8]) -> serde_json::Result<Value> {
    let lengths = Vec::new().into_iter();
    read(text, &mut Builder { lengths })
}

/// The bytes that `text` takes once another library has parsed it with serde_json's own [`Value`]
/// parser, which leaves spare room in arrays and objects.
pub(crate) fn weight_with_spare_room(text: &[u8]) -> serde_json::Result<usize> {
    let mut scale = Scale::new(Capacity::Doubling);
    read(text, &mut scale)?;
    Ok(scale.weight)
}

/// Well-formed JSON text whose parsed size is known.
pub(super) struct Weighed<T> {
    text: T,
    scale: Scale,
}

impl<T: AsRef<[u8]>> Weighed<T> {
    pub(super) fn new(text: T) -> serde_json::Result<Self> {
        let mut scale = Scale::new(Capacity::Exact);
        read(text.as_ref(), &mut scale)?;
        Ok(Self { text, scale })
    }

    /// The bytes of memory that [`Self::parse`] allocates for the value.
    pub(super) fn weight(&self) -> usize {
        self.scale.weight
    }

    pub(super) fn parse(self) -> serde_json::Result<Value> {
        let lengths = self.scale.lengths.into_iter();
        read(self.text.as_ref(), &mut Builder { lengths })
    }
}

fn read<'de, S: DeserializeSeed<'de>>(text: &'de [u8], seed: S) -> serde_json::Result<S::Value> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    let value = seed.deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

fn reserved_key<E: de::Error>() -> E {
    E::custom(format_args!("the key `{RAW_VALUE_KEY}` is reserved"))
}

/// What an allocation of `bytes` really takes. Allocators have about four sizes for each doubling.
fn allocation(bytes: usize) -> usize {
    let step = (bytes.next_power_of_two() / 8).clamp(16, 64 << 10);
    bytes.next_multiple_of(step)
}

/// How much room an array or an object is given for its items.
#[derive(Clone, Copy, PartialEq)]
enum Capacity {
    Exact,
    /// It starts with room for four items, and doubles whenever it is full.
    Doubling,
}

impl Capacity {
    fn array_weight(self, len: usize) -> usize {
        let slots = match self {
            Self::Doubling if len > 0 => len.next_power_of_two().max(4),
            _ => len,
        };
        allocation(slots * size_of::<Value>())
    }

    /// An object is a list of entries, each with its hash, and a hash table of their positions.
    fn object_weight(self, len: usize) -> usize {
        if len == 0 {
            return 0;
        }
        let buckets = (len * 8 / 7 + 1).next_power_of_two().max(4);
        let table = buckets * (size_of::<usize>() + 1) + 16;
        let entries = match self {
            Self::Exact => len,
            Self::Doubling => buckets * 7 / 8,
        };
        allocation(table) + allocation(entries * size_of::<(usize, String, Value)>())
    }
}

/// The first pass, which adds up what the value will take.
struct Scale {
    capacity: Capacity,
    weight: usize,
    /// The number of items of each array and object, in the order in which they begin.
    lengths: Vec<u32>,
}

impl Scale {
    fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            weight: 0,
            lengths: Vec::new(),
        }
    }

    /// Counts the items of an array or an object. `next_item` weighs one, or gives `None` at the end.
    fn count_items<E>(
        &mut self,
        mut next_item: impl FnMut(&mut Self) -> Result<Option<()>, E>,
    ) -> Result<usize, E> {
        let position = self.lengths.len();
        self.lengths.push(0);
        while next_item(self)?.is_some() {
            self.lengths[position] += 1;
        }
        Ok(self.lengths[position] as usize)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Scale {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Scale {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if self.capacity == Capacity::Doubling && text == RAW_VALUE_KEY {
            return Err(reserved_key());
        }
        self.weight += allocation(text.len());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let len = self.count_items(|scale| items.next_element_seed(scale))?;
        self.weight += self.capacity.array_weight(len);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let len = self.count_items(|scale| match entries.next_key_seed(&mut *scale)? {
            Some(()) => entries.next_value_seed(scale).map(Some),
            None => Ok(None),
        })?;
        self.weight += self.capacity.object_weight(len);
        Ok(())
    }
}

/// The second pass, which builds the value with the lengths that the first one found.
struct Builder {
    lengths: std::vec::IntoIter<u32>,
}

impl Builder {
    fn next_length(&mut self) -> usize {
        self.lengths.next().unwrap_or_default() as usize
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::with_capacity(self.next_length());
        while let Some(item) = items.next_element_seed(&mut *self)? {
            array.push(item);
        }
        Ok(Value::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::with_capacity(self.next_length());
        while let Some(key) = entries.next_key::<String>()? {
            if key == RAW_VALUE_KEY {
                return Err(reserved_key());
            }
            object.insert(key, entries.next_value_seed(&mut *self)?);
        }
        Ok(Value::Object(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_errors_are_those_of_serde_json() {
        let deep = "[".repeat(200);
        for text in [
            r#"{"b":[1,-2,0.1,18446744073709551615,1e3],"a":{"":null,"k\n":[true,[],{}]},"b":"é"}"#,
            "[1,",
            "1 2",
            "1e999",
            r#""\ud800""#,
            &deep,
        ] {
            let ours = parse_within(text.as_bytes(), usize::MAX);
            let theirs = serde_json::from_str::<Value>(text);
            assert_eq!(
                ours.map_or_else(|error| error.to_string(), |value| value.to_string()),
                theirs.map_or_else(|error| error.to_string(), |value| value.to_string()),
            );
        }
    }

    #[test]
    fn a_heavy_text_is_refused_and_a_light_one_of_the_same_length_is_not() {
        let heavy = format!("[{}0]", "[[[0]]],".repeat(1000));
        let light = format!("{heavy:?}");
        assert!(matches!(
            parse_within(heavy.as_bytes(), 100_000),
            Err(ParseError::TooHeavy(_))
        ));
        assert!(parse_within(light.as_bytes(), 10_000).is_ok());
    }

    #[test]
    fn no_json_hides_in_a_string() {
        let text = format!(r#"{{"{RAW_VALUE_KEY}":"[[0]]"}}"#);
        assert!(parse_within(text.as_bytes(), 1000).is_err());
        assert!(parse_unweighed(text.as_bytes()).is_err());
        assert!(weight_with_spare_room(text.as_bytes()).is_err());
    }
}
