//! Removing secrets from whatever a tool could show.
//!
//! A guest never holds a secret, but the server that gets one may echo it. So responses, results and
//! logs are searched for every granted secret.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use crate::base::secret::Secret;

/// Redacting a shorter secret would garble ordinary text.
const MIN_SECRET_LEN: usize = 4;

/// Replaces each byte of a secret by `*`, so that lengths stay true.
#[derive(Debug)]
pub(crate) struct Redactor {
    finder: AhoCorasick,
}

impl Redactor {
    /// A redactor for `secrets` in their commonest encodings, or `None` if there is nothing to redact.
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Option<Self> {
        let mut patterns: Vec<String> = secrets
            .into_iter()
            .map(Secret::expose)
            .filter(|secret| secret.len() >= MIN_SECRET_LEN)
            .flat_map(encodings)
            .collect();
        if patterns.is_empty() {
            return None;
        }
        patterns.sort_unstable();
        patterns.dedup();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(patterns)
            .ok()?;
        Some(Self { finder })
    }

    /// Says whether there was any secret.
    pub(crate) fn redact_bytes(&self, bytes: &mut [u8]) -> bool {
        let matches: Vec<_> = self.finder.find_iter(&*bytes).collect();
        for secret in &matches {
            bytes[secret.range()].fill(b'*');
        }
        !matches.is_empty()
    }

    pub(crate) fn redact(&self, text: &mut String) {
        if self.finder.is_match(text.as_str()) {
            let mut bytes = std::mem::take(text).into_bytes();
            self.redact_bytes(&mut bytes);
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
    }

    /// Redacts every string and every key in `value`.
    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(map) if !map.keys().any(|key| self.finder.is_match(key)) => {
                map.values_mut().for_each(|member| self.redact_json(member));
            }
            // A key cannot be changed in place, so the object is built again.
            Value::Object(map) => {
                for (mut key, mut member) in std::mem::take(map) {
                    self.redact(&mut key);
                    self.redact_json(&mut member);
                    map.insert(key, member);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// How many bytes at the end of a chunk to hold back, in case the next chunk completes a secret.
    ///
    /// The answer must not depend on whether those bytes do start a secret, or a guest could find
    /// one letter by letter. No secret holds a control character, so a stream of lines is not delayed.
    pub(crate) fn undecided_len(&self, bytes: &[u8]) -> usize {
        let tail = bytes.iter().rev().take(self.finder.max_pattern_len() - 1);
        tail.take_while(|byte| !byte.is_ascii_control()).count()
    }
}

/// The secret as it is, and as it would stand in a URL, in JSON and in base64.
fn encodings(secret: &str) -> [String; 7] {
    let in_query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    [
        secret.to_owned(),
        in_query.replace('+', "%20"),
        in_query,
        in_json.replace('/', r"\/"),
        in_json.to_owned(),
        BASE64_STANDARD_NO_PAD.encode(secret),
        BASE64_URL_SAFE_NO_PAD.encode(secret),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_redacted_in_its_common_encodings() {
        let redactor = Redactor::new([&Secret::new("s3/cr t")]).unwrap();
        let mut value = json!({ "s3/cr t": ["a s3%2Fcr+t b", "czMvY3IgdA==", 7] });
        redactor.redact_json(&mut value);
        assert_eq!(
            value,
            json!({ "*******": ["a ********* b", "**********==", 7] })
        );
    }

    #[test]
    fn what_is_held_back_does_not_tell_a_good_guess_from_a_bad_one() {
        let redactor = Redactor::new([&Secret::new("secret")]).unwrap();
        let held = ["is it secre", "is it wrong", "a line\nse", "a line\n"]
            .map(|so_far| redactor.undecided_len(so_far.as_bytes()));
        assert_eq!(held, [7, 7, 2, 0]);
    }
}
