//! Validated identifiers. A name is safe to use in a path, in a URL and as a tool's name for any model.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use crate::base::text::{excerpt, serde_as_text};

/// The name of a plugin, a tool, a folder or a secret. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Arc<str>);

impl Name {
    /// The host's own tool that finds deferred tools.
    pub(crate) const SEARCH_TOOLS: &str = "search_tools";
    /// The host's own tool that runs a deferred tool.
    pub(crate) const CALL_TOOL: &str = "call_tool";
    const MAX_LEN: usize = 64;

    /// The valid plugin name that is nearest to `text`, if that has a letter.
    pub(crate) fn nearest(text: &str) -> Option<Self> {
        let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let name: String = text
            .chars()
            .skip_while(|c| !c.is_ascii_alphabetic())
            .take(Self::MAX_LEN)
            .map(|c| if is_kept(c) { c } else { '_' })
            .collect();
        name.parse().and_then(Self::unreserved).ok()
    }

    /// Refuses the names of the host's own tools.
    pub(crate) fn unreserved(self) -> Result<Self, String> {
        if matches!(&*self, Self::SEARCH_TOOLS | Self::CALL_TOOL) {
            return Err(format!(
                "`{self}` is reserved for the host: choose another name"
            ));
        }
        Ok(self)
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let well_formed = text.len() <= Self::MAX_LEN
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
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

serde_as_text!(
    Name,
    "A letter, then at most 63 letters, digits, `_` and `-`."
);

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
}
