//! Finding deep brackets before the YAML parser does, since its time grows with the square of their depth.
//!
//! Counting will not do, for a `]` in quotes closes nothing. Whether a `[` outside brackets opens a
//! list depends on all of YAML's rules, but inside brackets the rules are few. So each `[` and `{` is
//! taken as a possible start, and every such reading is followed at once.

/// Far above what a document may hold, so that brackets in prose seldom add up to it.
const MAX_OPEN: usize = 256;

/// What a reading is in the middle of.
#[derive(Clone, Copy)]
enum Within {
    Gap,
    Word,
    Anchor,
    Tag,
    LongTag,
    Comment,
    SingleQuotes,
    DoubleQuotes,
    Escape,
}
use Within::{Anchor, Comment, DoubleQuotes, Escape, Gap, LongTag, SingleQuotes, Tag, Word};

const STATES: [Within; 9] = [
    Gap,
    Word,
    Anchor,
    Tag,
    LongTag,
    Comment,
    SingleQuotes,
    DoubleQuotes,
    Escape,
];

/// The line at which too many brackets may be open.
pub(super) fn too_deep_at(text: &str) -> Option<usize> {
    text.matches(['[', '{']).nth(MAX_OPEN)?;
    // Of the readings in each state, only the deepest matters. Zero is none.
    let mut open = [0_usize; STATES.len()];
    let (mut line, mut before, mut chars) = (1, '\n', text.chars().peekable());
    while let Some(c) = chars.next() {
        let after = chars.peek().copied().unwrap_or('\n');
        let mut next = [0; STATES.len()];
        next[Gap as usize] = usize::from(matches!(c, '[' | '{'));
        for (state, depth) in STATES.into_iter().zip(open).filter(|(_, depth)| *depth > 0) {
            let (state, change) = step(state, [before, c, after]);
            next[state as usize] = next[state as usize].max(depth.saturating_add_signed(change));
        }
        if next[Gap as usize] > MAX_OPEN {
            return Some(line);
        }
        (open, before, line) = (next, c, line + usize::from(c == '\n'));
    }
    None
}

pub(super) fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// The state after `c`, and the change in depth.
fn step(state: Within, [before, c, after]: [char; 3]) -> (Within, isize) {
    let is_blank = |c: char| c == ' ' || c == '\t' || is_line_break(c);
    let state = match (state, c) {
        (SingleQuotes, '\'') | (DoubleQuotes, '"') | (LongTag, '>') | (Tag, ',') => Gap,
        (DoubleQuotes, '\\') => Escape,
        (Escape, _) => DoubleQuotes,
        (Comment, _) if is_line_break(c) => Gap,
        (Tag, _) if is_blank(c) => Gap,
        (SingleQuotes | DoubleQuotes | Comment | Tag | LongTag, _) => state,
        (Anchor, _) if c.is_ascii_alphanumeric() || c == '_' || c == '-' => Anchor,

        (_, '[' | '{') => return (Gap, 1),
        (_, ']' | '}') => return (Gap, -1),
        (_, ',') => Gap,
        (Word, ':') if is_blank(after) => Gap,
        (Word, '#') if is_blank(before) => Comment,
        (Word, _) => Word,

        (_, '#') => Comment,
        (_, '\'') => SingleQuotes,
        (_, '"') => DoubleQuotes,
        (_, '&' | '*') => Anchor,
        (_, '!') if after == '<' => LongTag,
        (_, '!') => Tag,
        (_, '\u{feff}') if is_line_break(before) => Gap,
        _ if is_blank(c) || c == '?' || c == ':' => Gap,
        _ => Word,
    };
    (state, 0)
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;
    use crate::base::fuzz;
    use crate::base::fuzz::mutate;

    #[test]
    fn a_closer_that_closes_nothing_hides_no_depth() {
        for level in [
            "[",
            "{a: ",
            "[\"]\", ",
            "[']''', ",
            "[\"\\\"]\", ",
            "[ # ]\n",
            "[a # ]\u{85}",
            "[!<]> ",
            "[it's, ']', ",
        ] {
            assert!(
                too_deep_at(&format!("x-a: {}", level.repeat(300))).is_some(),
                "{level}"
            );
        }
    }

    #[test]
    fn fuzzed_nesting_that_the_parser_takes_is_seen() {
        let levels = [
            "[a, ",
            "[\"]\", ",
            "[']', ",
            "[ #]\n",
            "[a: b, ",
            "[&a !b c, ",
            "[? a : !<]> b, ",
        ];
        fuzz::run("brackets", 300, |rng| {
            let level = mutate::pick(rng, &levels);
            let level = mutate::text(rng, level);
            let text = format!("[{}\n{}", level.repeat(MAX_OPEN), "]".repeat(MAX_OPEN + 1));
            // Ignored values may nest without limit, and an open quote or a stray `]` is an error.
            let is_nested =
                level.len() < 40 && serde_yaml::from_str::<Vec<IgnoredAny>>(&text).is_ok();
            assert!(!is_nested || too_deep_at(&text).is_some(), "{level:?}");
            is_nested
        });
    }

    #[test]
    fn many_shallow_brackets_are_fine() {
        for line in [
            "- [\"a\", 'b']\n",
            "- { a: \"[\", b: it's }\n",
            "- [a] # {\n- see [1], it's {\"}\n",
        ] {
            assert_eq!(too_deep_at(&line.repeat(200)), None, "{line}");
        }
    }
}
