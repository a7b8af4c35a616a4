//! The words that tools use, and which of them a word of a query means.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use rust_stemmers::{Algorithm, Stemmer};

/// Shorter fragments occur in too many words to mean anything.
const MIN_FRAGMENT_BYTES: usize = 3;
/// The shortest beginning of a query's word that counts as a word of its own.
const MIN_PREFIX_BYTES: usize = 5;
/// The known words that one fragment can stand for.
const MAX_EXPANSIONS: usize = 64;

/// The number of a stem.
pub(super) type Term = usize;

#[derive(Default)]
pub(super) struct Vocabulary {
    stems: HashMap<String, Term>,
    spellings: HashMap<String, Term>,
    /// Every spelling, one a line, so that one pass finds all fragments.
    text: String,
    /// Where each line of `text` starts.
    lines: Vec<(usize, Term)>,
}

/// A term that a query's word may mean.
#[derive(Clone, Copy)]
pub(super) struct Meaning {
    pub(super) term: Term,
    /// The share of the longer of the two words that the shorter one covers. `None` for the same stem.
    pub(super) overlap: Option<f32>,
}

impl Vocabulary {
    pub(super) fn len(&self) -> usize {
        self.stems.len()
    }

    pub(super) fn learn(&mut self, word: &str) -> Term {
        if let Some(term) = self.spellings.get(word) {
            return *term;
        }
        let next = self.stems.len();
        let term = *self.stems.entry(stem(word)).or_insert(next);
        self.spellings.insert(word.to_owned(), term);
        self.lines.push((self.text.len(), term));
        self.text.extend([word, "\n"]);
        term
    }

    pub(super) fn term(&self, word: &str) -> Option<Term> {
        self.spellings
            .get(word)
            .or_else(|| self.stems.get(&stem(word)))
            .copied()
    }

    /// For each word: its own stem, the stems that it starts with, and the words that hold it.
    pub(super) fn meanings(&self, words: &[String]) -> Vec<Vec<Meaning>> {
        let exact = |word: &str| {
            self.term(word).map(|term| Meaning {
                term,
                overlap: None,
            })
        };
        let mut meanings: Vec<Vec<Meaning>> = words
            .iter()
            .map(|word| exact(word).into_iter().chain(self.prefixes(word)).collect())
            .collect();

        let fragments: Vec<_> = words
            .iter()
            .zip(0..)
            .filter(|(word, _)| word.len() >= MIN_FRAGMENT_BYTES)
            .collect();
        let Ok(finder) = AhoCorasick::new(fragments.iter().map(|(word, _)| word)) else {
            return meanings;
        };
        for found in finder.find_overlapping_iter(&self.text) {
            let known: &mut Vec<Meaning> = &mut meanings[fragments[found.pattern().as_usize()].1];
            if known.len() < MAX_EXPANSIONS {
                let (term, length) = self.word_at(found.start());
                known.push(Meaning {
                    term,
                    overlap: Some(found.len() as f32 / length as f32),
                });
            }
        }
        meanings
    }

    fn prefixes(&self, word: &str) -> impl Iterator<Item = Meaning> {
        (MIN_PREFIX_BYTES..word.len()).filter_map(move |length| {
            let term = *self.stems.get(word.get(..length)?)?;
            Some(Meaning {
                term,
                overlap: Some(length as f32 / word.len() as f32),
            })
        })
    }

    /// The term and the length of the spelling that covers this offset of `text`.
    fn word_at(&self, offset: usize) -> (Term, usize) {
        let next = self.lines.partition_point(|(start, _)| *start <= offset);
        let (start, term) = self.lines[next - 1];
        let end = self
            .lines
            .get(next)
            .map_or(self.text.len(), |(start, _)| *start);
        (term, end - start - 1)
    }
}

pub(super) fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}
