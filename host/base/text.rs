//! Helpers for wording messages: quoting untrusted text, suggesting names, and quoting for a shell.

use std::borrow::Cow;
use std::fmt::Display;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub(crate) fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// Untrusted text, shortened and with its control characters replaced, to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    clip(text, 120).replace(char::is_control, "\u{fffd}")
}

/// Whether a reader would miss `c` or take it for a plain space: controls, characters that reorder or
/// join text, other kinds of space, and characters that fonts need not draw.
pub(crate) fn is_invisible(c: char) -> bool {
    const BLANK_BRAILLE: char = '\u{2800}';
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(c);
    GeneralCategoryGroup::Other.contains(category)
        || GeneralCategoryGroup::Separator.contains(category)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        || c == BLANK_BRAILLE
}

/// JSON text with each invisible character in its strings written as an escape, such as `\u{200b}`.
///
/// Whoever approves a call reads its arguments in this form, so that they see all that will run.
pub(crate) fn reveal_invisible(json: &str) -> String {
    let mut revealed = String::with_capacity(json.len());
    for c in json.chars() {
        // JSON escapes the line breaks in strings, so any that are left are its layout.
        if is_invisible(c) && c != '\n' {
            revealed.extend(c.escape_unicode());
        } else {
            revealed.push(c);
        }
    }
    revealed
}

/// Up to three of the known names that `wanted` could be a typo for, nearest first.
pub(crate) fn near<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let normalize = |name: &str| name.to_lowercase().replace('-', "_");
    let wanted = normalize(&clip(wanted, 128));
    let mut candidates = Vec::new();
    for name in known {
        let normalized = normalize(name);
        let distance = strsim::osa_distance(&wanted, &normalized);
        let is_close = distance <= wanted.len().div_ceil(3);
        let one_holds_the_other = wanted.len().min(normalized.len()) >= 4
            && (normalized.contains(&wanted) || wanted.contains(&normalized));
        if is_close || one_holds_the_other {
            candidates.push((distance, name));
        }
    }
    candidates.sort_unstable();
    candidates
        .into_iter()
        .take(3)
        .map(|(_, name)| name)
        .collect()
}

/// The items in backticks, with commas between.
pub(crate) fn quoted_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let quoted: Vec<String> = items.into_iter().map(|item| format!("`{item}`")).collect();
    quoted.join(", ")
}

/// Whether `name` fits `pattern`, in which `*` stands for any run of characters.
pub(crate) fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut unmatched) = name
        .strip_prefix(head)
        .and_then(|name| name.strip_suffix(tail))
    else {
        return false;
    };
    // The text between the stars must appear in order. Taking the first occurrence leaves the most room.
    for literal in middle.split('*') {
        let Some((_, after)) = unmatched.split_once(literal) else {
            return false;
        };
        unmatched = after;
    }
    true
}

/// Quotes `word` for a shell where it needs that, for the commands that a message suggests.
pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_alphanumeric() || "_-./:=@+,".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// Gives a type with `FromStr` and `Display` the same form in serde and in JSON Schema.
macro_rules! serde_as_text {
    ($type:ident, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": $description })
            }
        }
    };
}
pub(crate) use serde_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("añb", 2), "a…");
        assert_eq!(clip("añb", 4), "añb");
    }

    #[test]
    fn slips_find_their_name() {
        let known = ["add", "read_file", "current_time"];
        assert_eq!(near("dad", known), ["add"]);
        assert_eq!(near("readFile", known), ["read_file"]);
        assert_eq!(near("time", known), ["current_time"]);
        assert!(near("weather", known).is_empty());
    }

    #[test]
    fn shell_words_survive_spaces_and_quotes() {
        assert_eq!(shell_word("/a/b"), "/a/b");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
    }

    #[test]
    fn stars_stand_for_any_run() {
        for (pattern, name, fits) in [
            ("add", "add", true),
            ("add", "adder", false),
            ("close_*", "close_issue", true),
            ("*_file", "read_files", false),
            ("*", "x", true),
            ("a*a", "a", false),
            ("a*b*c*d", "a_b_c_d", true),
            ("a*c*b*d", "a_b_c_d", false),
        ] {
            assert_eq!(matches_pattern(pattern, name), fits, "{pattern} {name}");
        }
    }
}
