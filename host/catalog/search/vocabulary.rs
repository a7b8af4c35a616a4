//! The words that tools use, and which of them a word of a query matches.
//!
//! Words with the same English stem, such as `read` and `reading`, are one term.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use rust_stemmers::{Algorithm, Stemmer};

/// The shortest query word that is looked for inside other words. Shorter ones occur in too many.
const MIN_FRAGMENT_BYTES: usize = 3;
/// The shortest beginning of a query's word that counts as a word of its own.
const MIN_PREFIX_BYTES: usize = 5;
/// The most terms that one word of a query can match.
const MAX_EXPANSIONS: usize = 64;

/// A stem, by its number.
pub(super) type Term = usize;

/// Every word of every tool.
#[derive(Default)]
pub(super) struct Vocabulary {
    stems: HashMap<String, Term>,
    /// Each word as it was written, which saves stemming it again.
    spellings: HashMap<String, Term>,
    /// Every spelling, one a line, so that one pass finds all fragments.
    text: String,
    /// Each line of `text`, in order.
    lines: Vec<Line>,
}

/// One spelling in [`Vocabulary::text`].
struct Line {
    start: usize,
    len: usize,
    term: Term,
}

/// A term that a query's word matches, wholly or in part.
#[derive(Clone, Copy)]
pub(super) struct TermMatch {
    pub(super) term: Term,
    /// The share of the longer of the two words that the shorter one covers. `None` for the same stem.
    pub(super) overlap: Option<f32>,
}

impl Vocabulary {
    /// The number of terms.
    pub(super) fn len(&self) -> usize {
        self.stems.len()
    }

    /// The term of `word`, which is added if it is new.
    pub(super) fn intern(&mut self, word: &str) -> Term {
        if let Some(term) = self.spellings.get(word) {
            return *term;
        }
        let next = self.stems.len();
        let term = *self.stems.entry(stem(word)).or_insert(next);
        self.spellings.insert(word.to_owned(), term);
        self.lines.push(Line {
            start: self.text.len(),
            len: word.len(),
            term,
        });
        self.text.extend([word, "\n"]);
        term
    }

    /// The term of `word`, if any tool uses it.
    pub(super) fn term(&self, word: &str) -> Option<Term> {
        self.spellings
            .get(word)
            .or_else(|| self.stems.get(&stem(word)))
            .copied()
    }

    /// The matches of each word: its own stem, the stems that it starts with, and the words that hold it.
    pub(super) fn matches(&self, words: &[String]) -> Vec<Vec<TermMatch>> {
        let mut matches: Vec<_> = words.iter().map(|word| self.stem_matches(word)).collect();

        let fragment_positions: Vec<usize> = (0..words.len())
            .filter(|position| words[*position].len() >= MIN_FRAGMENT_BYTES)
            .collect();
        let fragments = fragment_positions.iter().map(|position| &words[*position]);
        let Ok(finder) = AhoCorasick::new(fragments) else {
            return matches;
        };
        for found in finder.find_overlapping_iter(&self.text) {
            let of_word = &mut matches[fragment_positions[found.pattern().as_usize()]];
            if of_word.len() < MAX_EXPANSIONS {
                let line = self.line_at(found.start());
                of_word.push(TermMatch {
                    term: line.term,
                    overlap: Some(found.len() as f32 / line.len as f32),
                });
            }
        }
        matches
    }

    /// The stem of `word`, and the stems that `word` starts with.
    fn stem_matches(&self, word: &str) -> Vec<TermMatch> {
        let mut matches = Vec::new();
        if let Some(term) = self.term(word) {
            matches.push(TermMatch {
                term,
                overlap: None,
            });
        }
        for length in MIN_PREFIX_BYTES..word.len() {
            if let Some(prefix) = word.get(..length)
                && let Some(&term) = self.stems.get(prefix)
            {
                let overlap = Some(length as f32 / word.len() as f32);
                matches.push(TermMatch { term, overlap });
            }
        }
        matches
    }

    /// The line that holds this offset of `text`.
    fn line_at(&self, offset: usize) -> &Line {
        let next = self.lines.partition_point(|line| line.start <= offset);
        &self.lines[next - 1]
    }
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}
