//! What every store must agree on about plugins' keys and values.

use std::collections::BTreeMap;

use crate::model::KeySpace;

/// What an entry costs of the quota besides its text, so that the quota also bounds how many there are.
const ENTRY_OVERHEAD: u64 = 64;
/// How many keys one page of a listing has.
pub(super) const KEYS_PER_PAGE: usize = 1000;

/// One named set of keys. All the buckets of a space share its quota.
#[derive(Clone, Debug)]
pub(crate) struct Bucket {
    pub(crate) space: KeySpace,
    pub(crate) name: String,
}

impl Bucket {
    /// How much of the quota `key` takes with a value of this length. A key with no value takes none.
    pub(super) fn cost(&self, key: &str, value_len: Option<usize>) -> u64 {
        value_len.map_or(0, |len| {
            ENTRY_OVERHEAD + (self.name.len() + key.len() + len) as u64
        })
    }
}

/// The new value of each key. `None` deletes the key.
pub(crate) type Writes = BTreeMap<String, Option<Vec<u8>>>;

/// A change to a bucket, which happens whole or not at all.
pub(crate) enum ValueChange {
    Write(Writes),
    /// Sets `key` only if it still has the value `expected`.
    Swap {
        key: String,
        expected: Option<Vec<u8>>,
        value: Vec<u8>,
    },
    /// Adds to a counter, which is stored as decimal text and starts at zero.
    Increment {
        key: String,
        delta: i64,
    },
}

/// What came of a [`ValueChange`].
#[derive(Debug, PartialEq)]
pub(crate) enum ChangeOutcome {
    Written,
    /// The counter now has this value.
    Counted(i64),
    /// The key no longer had the expected value.
    Conflict,
    /// The key holds no whole number, or the sum would overflow.
    NotCountable,
    OverQuota,
}

impl ValueChange {
    /// The key whose value decides what the change does.
    pub(super) fn depends_on(&self) -> Option<&str> {
        match self {
            Self::Write(_) => None,
            Self::Swap { key, .. } | Self::Increment { key, .. } => Some(key),
        }
    }

    /// What to write while that key has the value `current`, and the outcome if that fits the quota.
    pub(super) fn plan(self, current: Option<Vec<u8>>) -> (Writes, ChangeOutcome) {
        let set = |key, value| Writes::from([(key, Some(value))]);
        match self {
            Self::Write(writes) => (writes, ChangeOutcome::Written),
            Self::Swap { expected, .. } if expected != current => {
                (Writes::new(), ChangeOutcome::Conflict)
            }
            Self::Swap { key, value, .. } => (set(key, value), ChangeOutcome::Written),
            Self::Increment { key, delta } => match add(current.as_deref(), delta) {
                Some(sum) => (
                    set(key, sum.to_string().into()),
                    ChangeOutcome::Counted(sum),
                ),
                None => (Writes::new(), ChangeOutcome::NotCountable),
            },
        }
    }
}

fn add(counter: Option<&[u8]>, delta: i64) -> Option<i64> {
    let text = str::from_utf8(counter.unwrap_or(b"0")).ok()?;
    text.parse::<i64>().ok()?.checked_add(delta)
}

/// Some of a bucket's keys, oldest first.
#[derive(Debug)]
pub(crate) struct KeyPage {
    pub(crate) keys: Vec<String>,
    /// Where the next page starts, if there may be one.
    pub(crate) cursor: Option<u64>,
}
