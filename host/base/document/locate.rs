//! Finding a value again in the text, for its line or its exact spelling.
//!
//! The parser keeps no positions but in its errors, so these read the text a second time. They
//! run only to word a message, or where a number stands in place of text.

use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Step;

/// The line of the value at `path`, or else of the nearest value that holds it.
pub(super) fn line(text: &str, path: &[Step]) -> Option<usize> {
    (1..=path.len()).rev().find_map(|len| {
        let arrived = Cell::new(false);
        let walk = Walk {
            path: &path[..len],
            goal: Goal::Fail(&arrived),
        };
        let error = documents(text).find_map(|document| walk.deserialize(document).err())?;
        line_of_error(text, &error).filter(|_| arrived.get())
    })
}

/// The line as an editor counts it. The parser also breaks lines at characters such as U+2028.
pub(super) fn line_of_error(text: &str, error: &serde_yaml::Error) -> Option<usize> {
    let before = text.bytes().take(error.location()?.index());
    Some(1 + before.filter(|byte| *byte == b'\n').count())
}

/// The scalar at `path` as it was written: `1.10`, where the parsed number is 1.1.
pub(super) fn spelling(text: &str, path: &[Step]) -> Option<String> {
    let found = Cell::new(None);
    let walk = Walk {
        path,
        goal: Goal::Read(&found),
    };
    documents(text)
        .try_for_each(|document| walk.deserialize(document))
        .ok()?;
    found.take()
}

/// All but one are empty. After an error the iterator never ends, so each use stops at the first.
fn documents(text: &str) -> serde_yaml::Deserializer<'_> {
    serde_yaml::Deserializer::from_str(text)
}

#[derive(Clone, Copy)]
enum Goal<'a> {
    /// Fail there, so that the parser says where that is.
    Fail(&'a Cell<bool>),
    Read(&'a Cell<Option<String>>),
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    path: &'a [Step],
    goal: Goal<'a>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match (self.path, self.goal) {
            ([], Goal::Read(found)) => {
                String::deserialize(deserializer).map(|text| found.set(Some(text)))
            }
            ([], Goal::Fail(arrived)) => {
                arrived.set(true);
                deserializer.deserialize_any(self)
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the way to a value")
    }

    /// An empty document, or an empty value on the way.
    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        if self.path.is_empty() {
            Err(E::custom("here"))
        } else {
            Ok(())
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let [Step::Index(index), rest @ ..] = self.path else {
            return Err(de::Error::custom("no way on"));
        };
        for _ in 0..*index {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Self { path: rest, ..self })?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let [Step::Key(_), rest @ ..] = self.path else {
            return Err(de::Error::custom("no way on"));
        };
        while let Some(next) = entries.next_key_seed(Key(self))? {
            match next {
                Next::Follow => entries.next_value_seed(Self { path: rest, ..self })?,
                Next::Merge if !self.has_read() => entries.next_value_seed(Merged(self))?,
                Next::Merge | Next::Skip => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

impl Walk<'_> {
    fn has_read(self) -> bool {
        let Goal::Read(found) = self.goal else {
            return false;
        };
        let text = found.take();
        let has_read = text.is_some();
        found.set(text);
        has_read
    }
}

/// The value of a `<<` key: one map or several, of which the first that has the key wins.
struct Merged<'a>(Walk<'a>);

impl<'de> DeserializeSeed<'de> for Merged<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Merged<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("maps to merge")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut maps: A) -> Result<(), A::Error> {
        while !self.0.has_read() && maps.next_element_seed(self.0)?.is_some() {}
        while maps.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        self.0.visit_map(entries)
    }
}

/// Reads a key, and says what to do with its value.
struct Key<'a>(Walk<'a>);

enum Next {
    Follow,
    Merge,
    Skip,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Next;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Next, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Next;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Next, E> {
        match (self.0.path, self.0.goal) {
            // A block value starts on a later line than its key, and the key is what people look for.
            ([Step::Key(wanted)], Goal::Fail(arrived)) if wanted == key => {
                arrived.set(true);
                Err(E::custom("here"))
            }
            ([Step::Key(wanted), ..], _) if wanted == key => Ok(Next::Follow),
            _ if key == "<<" => Ok(Next::Merge),
            _ => Ok(Next::Skip),
        }
    }
}
