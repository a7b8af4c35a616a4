//! Cutting text into the words that are indexed and searched for.

/// Longer runs of letters are hashes and encoded data, which nobody searches for.
const MAX_WORD_BYTES: usize = 64;

/// English words that say nothing of what a tool is for. Sorted.
#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "after", "again", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be",
    "because", "been", "before", "being", "between", "both", "but", "by", "can", "could", "d", "did", "do",
    "does", "doing", "don", "down", "during", "each", "few", "for", "from", "had", "has", "have", "having",
    "he", "hello", "her", "here", "hey", "hi", "him", "his", "how", "i", "if", "in", "into", "is", "it", "its",
    "just", "kindly", "like", "ll", "m", "may", "me", "might", "more", "most", "much", "must", "my", "myself",
    "need", "no", "nor", "not", "of", "off", "on", "only", "or", "other", "our", "out", "over", "own",
    "please", "re", "really", "s", "same", "shall", "she", "should", "so", "some", "such", "t", "than",
    "thank", "thanks", "that", "the", "their", "them", "then", "there", "these", "they", "this", "those",
    "through", "to", "too", "under", "until", "up", "us", "ve", "very", "want", "was", "we", "were", "what",
    "when", "where", "whether", "which", "while", "who", "whom", "why", "will", "with", "would", "you", "your",
];

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

/// The words of `text`, in lower case.
///
/// `GitHub` gives `git`, `hub` and `github`. Chinese and Japanese have no spaces to go by, so they give each
/// pair of neighbouring characters, and each ideograph by itself.
pub(super) fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().map(to_half_width).collect();
    let mut words = Vec::new();
    for run in characters.chunk_by(|a, b| Script::of(*a) == Script::of(*b)) {
        match Script::of(run[0]) {
            Script::Spaced => push_camel_case_parts(run, &mut words),
            Script::Unspaced => push_bigrams(run, &mut words),
            Script::Separator => {}
        }
    }
    words.retain(|word| word.len() <= MAX_WORD_BYTES);
    words
}

/// How the words of a writing system are told apart.
#[derive(PartialEq)]
enum Script {
    /// Spaces part the words, as in Latin and Cyrillic.
    Spaced,
    /// Nothing parts the words, as in Chinese and Japanese.
    Unspaced,
    /// Spaces and punctuation, which belong to no word.
    Separator,
}

impl Script {
    fn of(character: char) -> Self {
        match character {
            _ if !character.is_alphanumeric() => Self::Separator,
            // Kana, half-width kana, and Hangul, whose particles are joined to their words.
            '\u{3040}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' | '\u{ac00}'..='\u{d7af}' => {
                Self::Unspaced
            }
            _ if is_ideograph(character) => Self::Unspaced,
            _ => Self::Spaced,
        }
    }
}

fn is_ideograph(character: char) -> bool {
    matches!(character, '々' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// East Asian keyboards type Latin letters and digits in a full-width form.
fn to_half_width(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xfee0).unwrap_or(character),
        _ => character,
    }
}

/// Adds each part of a word such as `parseHTTPResponse`, and then the whole if it had several.
fn push_camel_case_parts(run: &[char], words: &mut Vec<String>) {
    let lower = |part: &[char]| {
        part.iter()
            .flat_map(|character| character.to_lowercase())
            .collect()
    };
    let mut start = 0;
    for at in (1..run.len()).filter(|at| starts_part(run[at - 1], &run[*at..])) {
        words.push(lower(&run[start..at]));
        start = at;
    }
    words.push(lower(&run[start..]));
    if start > 0 {
        words.push(lower(run));
    }
}

/// Whether a part of a camel-case word starts at `rest`, which follows the character `before`.
fn starts_part(before: char, rest: &[char]) -> bool {
    match rest {
        // The plural of an abbreviation, as in `PDFs`.
        [_, 's'] if before.is_uppercase() => false,
        [first, second, ..] if first.is_uppercase() && second.is_lowercase() => true,
        [first, ..] => first.is_uppercase() && before.is_lowercase(),
        [] => false,
    }
}

/// Adds each character that can be a word alone, and each pair of neighbours.
fn push_bigrams(run: &[char], words: &mut Vec<String>) {
    let alone = run
        .iter()
        .filter(|character| run.len() == 1 || is_ideograph(**character));
    words.extend(alone.map(char::to_string));
    words.extend(run.windows(2).map(String::from_iter));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stop_words_are_sorted_for_the_binary_search() {
        assert!(STOP_WORDS.is_sorted());
    }

    #[test]
    fn text_is_cut_at_marks_case_changes_and_scripts() {
        for (text, expected) in [
            ("read_file, now-ish", "read file now ish"),
            ("parseHTTPResponse", "parse http response parsehttpresponse"),
            ("PDFs S3 Größe", "pdfs s3 größe"),
            ("查天气", "查 天 气 查天 天气"),
            ("ＰＤＦを読む", "pdf 読 を読 読む"),
        ] {
            assert_eq!(words(text).join(" "), expected);
        }
    }
}
