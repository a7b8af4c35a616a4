//! Where secrets are kept, and blanking them out of what a tool could show.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use crate::document::{decode, read_bounded};
use crate::places::absolute_from;
use crate::text::serde_as_text;
use crate::units::{KIB, Size};

const MAX_SECRET_SIZE: Size = Size(16 * KIB);
/// Blanking anything shorter would garble ordinary text.
const MIN_BLANKED_LEN: usize = 4;

/// Where a secret or a token is kept. No file of settings holds one itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SecretSource {
    Env(String),
    File(PathBuf),
}

impl SecretSource {
    /// Makes a file's path absolute.
    pub(crate) fn anchor(&mut self, base: &Path) {
        if let Self::File(path) = self {
            *path = absolute_from(base, path);
        }
    }

    /// The value, or why there is none. The reason names no path.
    pub(crate) fn read(&self) -> Result<Secret, String> {
        let text = match self {
            Self::Env(variable) => {
                std::env::var(variable).map_err(|_| format!("the variable `{variable}` is not set"))?
            }
            Self::File(path) => read_bounded(path, MAX_SECRET_SIZE, "")
                .map_err(|error| error.to_string())
                .and_then(decode)
                .map_err(|error| format!("its file cannot be read ({error})"))?,
        };
        match text.trim() {
            "" => Err("it is empty".to_owned()),
            value if value.contains(char::is_control) => {
                Err("it holds a line break or a control character".to_owned())
            }
            value => Ok(Secret(value.to_owned())),
        }
    }
}

impl FromStr for SecretSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("env", variable)) if !variable.is_empty() && !variable.contains(['=', '\0']) => {
                Ok(Self::Env(variable.to_owned()))
            }
            Some(("file", path)) if !path.is_empty() => Ok(Self::File(path.into())),
            // The text may be the secret itself, so it is not quoted.
            _ => Err("say where the value is kept, as `env:VARIABLE` or `file:PATH`".to_owned()),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(variable) => write!(f, "env:{variable}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
        }
    }
}

serde_as_text!(SecretSource, "Where the value is kept: `env:VARIABLE` or `file:PATH`.");

/// A secret's value, which no log line prints by accident.
#[derive(Clone, PartialEq)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Replaces secrets by as many `*`, so that lengths stay true. It knows their commonest encodings.
#[derive(Debug)]
pub(crate) struct Blanker {
    finder: AhoCorasick,
}

impl Blanker {
    /// `None` if there is nothing to blank.
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Option<Self> {
        let mut forms = Vec::new();
        for Secret(value) in secrets.into_iter().filter(|secret| secret.0.len() >= MIN_BLANKED_LEN) {
            let in_query: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
            let in_json = Value::from(value.as_str()).to_string();
            forms.extend([
                value.clone(),
                in_query.replace('+', "%20"),
                in_query,
                in_json[1..in_json.len() - 1].replace('/', r"\/"),
                in_json[1..in_json.len() - 1].to_owned(),
                BASE64_STANDARD_NO_PAD.encode(value),
                BASE64_URL_SAFE_NO_PAD.encode(value),
            ]);
        }
        forms.sort_unstable();
        forms.dedup();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(forms.first().map(|_| &forms)?);
        Some(Self { finder: finder.ok()? })
    }

    pub(crate) fn blank_bytes(&self, bytes: &mut [u8]) {
        let found: Vec<_> = self.finder.find_iter(&*bytes).collect();
        found.into_iter().for_each(|secret| bytes[secret.range()].fill(b'*'));
    }

    pub(crate) fn blank_text(&self, text: &mut String) {
        if self.finder.is_match(text.as_str()) {
            let mut bytes = std::mem::take(text).into_bytes();
            self.blank_bytes(&mut bytes);
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
    }

    pub(crate) fn blank_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.blank_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank_json(item)),
            Value::Object(map) => {
                let entries = std::mem::take(map).into_iter().map(|(mut key, mut value)| {
                    self.blank_text(&mut key);
                    self.blank_json(&mut value);
                    (key, value)
                });
                *map = entries.collect();
            }
            _ => {}
        }
    }

    /// How many of the last bytes to hold back, in case the next chunk makes a secret of them.
    ///
    /// It must not depend on whether they do start one, or a guest could find a secret letter by letter.
    /// No secret holds a control character, so a stream of lines is not delayed.
    pub(crate) fn undecided_len(&self, bytes: &[u8]) -> usize {
        let within_reach = bytes.iter().rev().take(self.finder.max_pattern_len() - 1);
        within_reach.take_while(|byte| !byte.is_ascii_control()).count()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_blanked_in_its_common_encodings() {
        let blanker = Blanker::new([&Secret("s3/cr t".to_owned())]).unwrap();
        let mut value = json!({ "s3/cr t": ["a s3%2Fcr+t b", "czMvY3IgdA==", 7] });
        blanker.blank_json(&mut value);
        assert_eq!(value, json!({ "*******": ["a ********* b", "**********==", 7] }));
    }

    #[test]
    fn what_is_held_back_does_not_tell_a_good_guess_from_a_bad_one() {
        let blanker = Blanker::new([&Secret("secret".to_owned())]).unwrap();
        let held = ["is it secre", "is it wrong", "a line\nse", "a line\n"]
            .map(|so_far| blanker.undecided_len(so_far.as_bytes()));
        assert_eq!(held, [7, 7, 2, 0]);
    }

    #[test]
    fn a_pasted_secret_is_not_repeated_in_the_error() {
        assert!(!"hunter2".parse::<SecretSource>().unwrap_err().contains("hunter2"));
    }
}
