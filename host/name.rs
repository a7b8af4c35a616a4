//! Validated identifiers.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use crate::text::{excerpt, serde_as_text};

/// The name of a plugin, a tool, a folder or a secret. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Arc<str>);

impl Name {
    pub(crate) const SEARCH_TOOLS: &str = "search_tools";
    pub(crate) const CALL_TOOL: &str = "call_tool";
    const MAX_LEN: usize = 64;

    /// Refuses the names of the host's own tools.
    pub(crate) fn unreserved(self) -> Result<Self, String> {
        if matches!(&*self, Self::SEARCH_TOOLS | Self::CALL_TOOL) {
            return Err(format!("`{self}` is reserved for the host: choose another name"));
        }
        Ok(self)
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let well_formed = text.len() <= Self::MAX_LEN
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !well_formed {
            return Err(format!(
                "`{}` is not a valid name: start with a letter, and use at most {} letters, digits, `_` and `-`",
                excerpt(text),
                Self::MAX_LEN
            ));
        }
        Ok(Self(text.into()))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A SHA-256 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Enough of it to tell versions apart.
    pub(crate) fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hex = text.strip_prefix("sha256:").unwrap_or(text);
        let nibbles: Option<Vec<u8>> = hex.chars().map(|c| Some(c.to_digit(16)? as u8)).collect();
        match nibbles {
            Some(nibbles) if nibbles.len() == 64 => {
                Ok(Self(std::array::from_fn(|at| nibbles[2 * at] << 4 | nibbles[2 * at + 1])))
            }
            _ => Err(format!(
                "`{}` is not a SHA-256 digest: give the 64 hex digits that `sha256sum` prints",
                excerpt(text)
            )),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DIGITS: &[u8; 16] = b"0123456789abcdef";
        let hex: [u8; 64] = std::array::from_fn(|at| {
            let byte = self.0[at / 2];
            DIGITS[usize::from(if at % 2 == 0 { byte >> 4 } else { byte & 15 })]
        });
        f.pad(str::from_utf8(&hex).map_err(|_| fmt::Error)?)
    }
}

serde_as_text!(Name, "A letter, then at most 63 letters, digits, `_` and `-`.");
serde_as_text!(Digest, "A SHA-256 digest, as 64 hex digits.");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_pattern() {
        for good in ["a", "read_file", "A-1", &"a".repeat(64)] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }
        for bad in ["", "1a", "_a", "a b", "a.b", "é", &"a".repeat(65)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }

    #[test]
    fn digests_print_and_parse_as_sha256sum_does() {
        let hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(Digest::of("abc").to_string(), hex);
        assert_eq!(format!("sha256:{}", hex.to_uppercase()).parse(), Ok(Digest::of("abc")));
        assert!(hex[1..].parse::<Digest>().is_err());
    }
}
