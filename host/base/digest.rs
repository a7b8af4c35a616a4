//! SHA-256 digests, by which components are known.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::base::text::{excerpt, serde_as_text};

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
            Some(nibbles) if nibbles.len() == 64 => Ok(Self(std::array::from_fn(|at| {
                nibbles[2 * at] << 4 | nibbles[2 * at + 1]
            }))),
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

serde_as_text!(Digest, "A SHA-256 digest, as 64 hex digits.");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_print_and_parse_as_sha256sum_does() {
        let hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(Digest::of("abc").to_string(), hex);
        assert_eq!(
            format!("sha256:{}", hex.to_uppercase()).parse(),
            Ok(Digest::of("abc"))
        );
        assert!(hex[1..].parse::<Digest>().is_err());
    }
}
