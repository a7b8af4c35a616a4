//! Ranks tools for a query, by BM25 over their weighted fields.

mod fields;
mod vocabulary;
mod words;

use std::collections::{HashMap, HashSet};

use self::fields::{FIELD_COUNT, WEIGHTS, fields};
use self::vocabulary::{Meaning, Term, Vocabulary, stem};
use self::words::{is_filler, words};
use crate::base::name::Name;
use crate::model::ToolDefinition;

/// BM25's `k1`: how soon the repeats of a word stop counting.
const SATURATION: f32 = 1.2;
/// BM25's `b`: how much a long field dilutes its words.
const LENGTH_PENALTY: f32 = 0.5;
/// What a match of part of a word counts for at most, against a whole word.
const PARTIAL_WEIGHT: f32 = 0.6;
/// Enough for `on` to tell `turn_on` from `turn_off`, and no more.
const FILLER_WEIGHT: f32 = 0.01;

/// The rest of a longer query is ignored.
const MAX_QUERY_BYTES: usize = 2048;
const MAX_QUERY_WORDS: usize = 64;

/// Tools are known by their position in the list that the index was made from.
pub(crate) struct Index {
    names: Vec<Name>,
    vocabulary: Vocabulary,
    /// For each term, the tools that use it, and how strongly from 0 to 1.
    postings: Vec<Vec<(usize, f32)>>,
}

impl Index {
    pub(crate) fn new<'a>(tools: impl Iterator<Item = &'a ToolDefinition>) -> Self {
        let mut vocabulary = Vocabulary::default();
        let (names, documents): (Vec<Name>, Vec<_>) = tools
            .map(|tool| {
                (
                    tool.name.clone(),
                    fields(tool).map(|words| Field::new(&words, &mut vocabulary)),
                )
            })
            .unzip();

        let usual_lengths: [f32; FIELD_COUNT] = std::array::from_fn(|field| {
            let lengths = documents
                .iter()
                .map(|document| document[field].length)
                .filter(|length| *length > 0);
            lengths.clone().sum::<usize>().max(1) as f32 / lengths.count().max(1) as f32
        });
        let mut postings = vec![Vec::new(); vocabulary.len()];
        for (tool, document) in documents.iter().enumerate() {
            let mut frequencies: HashMap<Term, f32> = HashMap::new();
            for ((field, weight), usual) in document.iter().zip(WEIGHTS).zip(usual_lengths) {
                let dilution = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * field.length as f32 / usual;
                for term in &field.terms {
                    *frequencies.entry(*term).or_default() += weight / dilution;
                }
            }
            for (term, frequency) in frequencies {
                postings[term].push((tool, frequency / (frequency + SATURATION)));
            }
        }
        Self {
            names,
            vocabulary,
            postings,
        }
    }

    /// The positions of the tools that match, best first. A tool whose name is the query leads.
    pub(crate) fn rank(&self, query: &str) -> Vec<usize> {
        let query = query[..query.floor_char_boundary(MAX_QUERY_BYTES)].trim();
        let mut seen = HashSet::new();
        let distinct = words(query)
            .into_iter()
            .filter(|word| seen.insert(stem(word)));
        let (fillers, mut subjects): (Vec<_>, Vec<_>) = distinct.partition(|word| is_filler(word));
        subjects.truncate(MAX_QUERY_WORDS);

        let mut scores = vec![0.0; self.names.len()];
        for meanings in self.vocabulary.meanings(&subjects) {
            self.score_word(&meanings, &mut scores);
        }
        // Fillers reorder matches, and make none unless the query has nothing else.
        for term in fillers.iter().filter_map(|word| self.vocabulary.term(word)) {
            for &(tool, strength) in &self.postings[term] {
                if scores[tool] > 0.0 || subjects.is_empty() {
                    scores[tool] += FILLER_WEIGHT * strength;
                }
            }
        }
        for (score, _) in scores
            .iter_mut()
            .zip(&self.names)
            .filter(|(_, name)| name.eq_ignore_ascii_case(query))
        {
            *score = f32::INFINITY;
        }

        let mut matches: Vec<usize> = (0..scores.len())
            .filter(|tool| scores[*tool] > 0.0)
            .collect();
        matches.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        matches
    }

    /// Adds to each tool's score that of the word's best meaning for it.
    fn score_word(&self, meanings: &[Meaning], scores: &mut [f32]) {
        // A rare word that merely holds a common one must not outrank it.
        let ceiling = meanings.iter().find(|meaning| meaning.overlap.is_none());
        let ceiling = ceiling.map_or(f32::INFINITY, |exact| self.rarity(exact.term));
        let mut best = vec![0.0_f32; scores.len()];
        for meaning in meanings {
            let share = meaning
                .overlap
                .map_or(1.0, |overlap| PARTIAL_WEIGHT * overlap.sqrt());
            let weight = share * self.rarity(meaning.term).min(ceiling);
            for &(tool, strength) in &self.postings[meaning.term] {
                best[tool] = best[tool].max(weight * strength);
            }
        }
        scores
            .iter_mut()
            .zip(best)
            .for_each(|(score, best)| *score += best);
    }

    /// BM25's inverse document frequency, in the form that is never negative.
    fn rarity(&self, term: Term) -> f32 {
        ((self.names.len() as f32 + 1.0) / (self.postings[term].len() as f32 + 0.5)).ln()
    }
}

struct Field {
    terms: Vec<Term>,
    /// In words, without fillers.
    length: usize,
}

impl Field {
    fn new(words: &[String], vocabulary: &mut Vocabulary) -> Self {
        Self {
            terms: words.iter().map(|word| vocabulary.learn(word)).collect(),
            length: words.iter().filter(|word| !is_filler(word)).count(),
        }
    }
}
