//! Removing secrets from whatever a tool could show.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde_json::Value;

use crate::base::secret::Secret;

/// Blanking anything shorter would garble ordinary text.
const MIN_BLANKED_LEN: usize = 4;

/// Replaces secrets by as many `*`, so that lengths stay true. It knows their commonest encodings.
#[derive(Debug)]
pub(crate) struct Redactor {
    finder: AhoCorasick,
}

impl Redactor {
    /// `None` if there is nothing to blank.
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Option<Self> {
        let mut forms = Vec::new();
        for value in secrets
            .into_iter()
            .map(Secret::expose)
            .filter(|value| value.len() >= MIN_BLANKED_LEN)
        {
            let in_query: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
            let in_json = Value::from(value).to_string();
            forms.extend([
                value.to_owned(),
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
        Some(Self {
            finder: finder.ok()?,
        })
    }

    pub(crate) fn redact_bytes(&self, bytes: &mut [u8]) {
        let found: Vec<_> = self.finder.find_iter(&*bytes).collect();
        found
            .into_iter()
            .for_each(|secret| bytes[secret.range()].fill(b'*'));
    }

    pub(crate) fn redact(&self, text: &mut String) {
        if self.finder.is_match(text.as_str()) {
            let mut bytes = std::mem::take(text).into_bytes();
            self.redact_bytes(&mut bytes);
            *text = String::from_utf8_lossy(&bytes).into_owned();
        }
    }

    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(map) => {
                let entries = std::mem::take(map).into_iter().map(|(mut key, mut value)| {
                    self.redact(&mut key);
                    self.redact_json(&mut value);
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
        within_reach
            .take_while(|byte| !byte.is_ascii_control())
            .count()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_blanked_in_its_common_encodings() {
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
