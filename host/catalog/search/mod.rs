//! Ranks tools for a query, by BM25 over their weighted fields (BM25F).
//!
//! `fields` chooses the text of a tool, `words` cuts it into words, and `vocabulary` reduces those to terms.
//! A query's word also matches parts of words, for less, since tools' names often run words together.
//!
//! If the operator names a `model`, `meaning` also says how near each tool is to the query, and the two are blended.

mod embeddings;
mod fields;
mod meaning;
#[cfg_attr(not(feature = "search-model"), path = "no_model.rs")]
mod model;
mod vocabulary;
mod words;

use std::collections::{HashMap, HashSet};

pub(crate) use self::embeddings::Embeddings;
use self::fields::{FIELD_COUNT, WEIGHTS, fields};
pub(crate) use self::meaning::SemanticIndex;
pub(crate) use self::model::{MODEL_FILES, SentenceModel};
use self::vocabulary::{Term, TermMatch, Vocabulary, stem};
use self::words::{is_stop_word, words};
use crate::base::name::Name;
use crate::model::ToolDefinition;

/// BM25's `k1`: how soon the repeats of a word stop counting.
const SATURATION: f32 = 1.2;
/// BM25's `b`: how much a long field dilutes its words.
const LENGTH_PENALTY: f32 = 0.5;
/// What a match of part of a word counts for at most, against a whole word.
const PARTIAL_WEIGHT: f32 = 0.6;
/// What a stop word counts for: enough for `on` to tell `turn_on` from `turn_off`, and no more.
const STOP_WORD_WEIGHT: f32 = 0.01;

/// The rest of a longer query is ignored.
const MAX_QUERY_BYTES: usize = 2048;
const MAX_QUERY_WORDS: usize = 64;

/// An inverted index. A tool is known by its position in the list that the index was made from.
pub(crate) struct Index {
    names: Vec<Name>,
    vocabulary: Vocabulary,
    /// For each term, the tools that use it.
    postings: Vec<Vec<Posting>>,
}

/// One tool's use of one term.
#[derive(Clone)]
struct Posting {
    tool: usize,
    /// The term's weighted frequency in the tool, saturated to lie between 0 and 1.
    strength: f32,
}

impl Index {
    pub(crate) fn new<'a>(tools: impl Iterator<Item = &'a ToolDefinition>) -> Self {
        let mut vocabulary = Vocabulary::default();
        let mut names = Vec::new();
        let mut documents = Vec::new();
        for tool in tools {
            names.push(tool.name.clone());
            documents.push(fields(tool).map(|words| Field::new(&words, &mut vocabulary)));
        }

        let average_lengths = std::array::from_fn(|field| average_length(&documents, field));
        let mut postings = vec![Vec::new(); vocabulary.len()];
        for (tool, document) in documents.iter().enumerate() {
            for (term, frequency) in term_frequencies(document, &average_lengths) {
                let strength = frequency / (frequency + SATURATION);
                postings[term].push(Posting { tool, strength });
            }
        }
        Self {
            names,
            vocabulary,
            postings,
        }
    }

    /// The positions of the tools that match, best first. A tool whose name is the query leads.
    pub(crate) fn rank(&self, query: &str, by_meaning: Option<&SemanticIndex>) -> Vec<usize> {
        let query = query[..query.floor_char_boundary(MAX_QUERY_BYTES)].trim();
        let word_scores = self.word_scores(query);
        let blended = by_meaning.and_then(|index| index.blend(query, &word_scores));
        let is_match = |score: f32| (score > 0.0).then_some(score);
        let scores = blended.unwrap_or_else(|| word_scores.into_iter().map(is_match).collect());

        let mut ranked = Vec::new();
        for (tool, (score, name)) in scores.into_iter().zip(&self.names).enumerate() {
            if name.eq_ignore_ascii_case(query) {
                ranked.push((tool, f32::INFINITY));
            } else if let Some(score) = score {
                ranked.push((tool, score));
            }
        }
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        ranked.into_iter().map(|(tool, _)| tool).collect()
    }

    /// Each tool's BM25 score, which is zero if it has none of the query's words.
    fn word_scores(&self, query: &str) -> Vec<f32> {
        let mut seen_stems = HashSet::new();
        let mut stop_words = Vec::new();
        let mut keywords = Vec::new();
        for word in words(query) {
            if !seen_stems.insert(stem(&word)) {
                continue;
            }
            if is_stop_word(&word) {
                stop_words.push(word);
            } else if keywords.len() < MAX_QUERY_WORDS {
                keywords.push(word);
            }
        }

        let mut scores = vec![0.0; self.names.len()];
        for matches in self.vocabulary.matches(&keywords) {
            self.score_word(&matches, &mut scores);
        }
        // Stop words only reorder the tools that already match, unless the query has nothing else.
        for term in stop_words
            .iter()
            .filter_map(|word| self.vocabulary.term(word))
        {
            for &Posting { tool, strength } in &self.postings[term] {
                if scores[tool] > 0.0 || keywords.is_empty() {
                    scores[tool] += STOP_WORD_WEIGHT * strength;
                }
            }
        }
        scores
    }

    /// Adds one word of the query to `scores`. Each tool gains from its best of the word's `matches`.
    fn score_word(&self, matches: &[TermMatch], scores: &mut [f32]) {
        // A rare word that merely holds the query's word must not outrank that word itself.
        let exact = matches.iter().find(|found| found.overlap.is_none());
        let max_idf = exact.map_or(f32::INFINITY, |exact| self.idf(exact.term));
        let mut best = vec![0.0_f32; scores.len()];
        for found in matches {
            let share = match found.overlap {
                Some(overlap) => PARTIAL_WEIGHT * overlap.sqrt(),
                None => 1.0,
            };
            let weight = share * self.idf(found.term).min(max_idf);
            for &Posting { tool, strength } in &self.postings[found.term] {
                best[tool] = best[tool].max(weight * strength);
            }
        }
        for (score, best) in scores.iter_mut().zip(best) {
            *score += best;
        }
    }

    /// BM25's inverse document frequency, in the form that is never negative.
    fn idf(&self, term: Term) -> f32 {
        ((self.names.len() as f32 + 1.0) / (self.postings[term].len() as f32 + 0.5)).ln()
    }
}

/// One searchable part of a tool, such as its description.
struct Field {
    terms: Vec<Term>,
    /// The number of its words, without stop words.
    length: usize,
}

impl Field {
    fn new(words: &[String], vocabulary: &mut Vocabulary) -> Self {
        Self {
            terms: words.iter().map(|word| vocabulary.intern(word)).collect(),
            length: words.iter().filter(|word| !is_stop_word(word)).count(),
        }
    }
}

/// The average length of one field, among the tools in which it is not empty.
fn average_length(documents: &[[Field; FIELD_COUNT]], field: usize) -> f32 {
    let lengths = documents.iter().map(|document| document[field].length);
    let total: usize = lengths.clone().sum();
    let count = lengths.filter(|length| *length > 0).count();
    total.max(1) as f32 / count.max(1) as f32
}

/// How often a tool uses each term. A use counts by its field's weight, and for less in a long field.
fn term_frequencies(
    document: &[Field; FIELD_COUNT],
    average_lengths: &[f32; FIELD_COUNT],
) -> HashMap<Term, f32> {
    let mut frequencies = HashMap::new();
    for (index, field) in document.iter().enumerate() {
        let dilution =
            1.0 - LENGTH_PENALTY + LENGTH_PENALTY * field.length as f32 / average_lengths[index];
        for term in &field.terms {
            *frequencies.entry(*term).or_default() += WEIGHTS[index] / dilution;
        }
    }
    frequencies
}
