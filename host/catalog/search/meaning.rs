//! How near each tool is to a query in meaning, and the blend of that with the score of its words.

use std::sync::Arc;

use super::words::words;
use super::{Embeddings, SentenceModel};
use crate::catalog::Snapshot;

/// What a tool's name counts for beside its description. In one text with that, the name would be drowned out.
const NAME_WEIGHT: f32 = 0.5;
/// What the words' score counts for beside the meaning's, once both are in standard deviations from their mean.
const WORDS_WEIGHT: f32 = 0.25;
/// A tool that has none of the query's words is a match only if its cosine is at least this.
const MIN_SIMILARITY: f32 = 0.15;
/// A model reads less than this of a description.
const MAX_TEXT_BYTES: usize = 2048;

/// A vector for each tool of a snapshot, in the snapshot's order. Each has a length of one.
pub(crate) struct SemanticIndex {
    model: Arc<SentenceModel>,
    vectors: Vec<Vec<f32>>,
}

impl SemanticIndex {
    /// `go_on` is told how many texts are left to embed, and may end the work with an error.
    pub(crate) fn new(
        snapshot: &Snapshot,
        embeddings: &mut Embeddings,
        go_on: impl FnMut(usize) -> Result<(), String>,
    ) -> Result<Self, String> {
        let names: Vec<String> = snapshot
            .tools
            .iter()
            .map(|tool| words(tool.name()).join(" "))
            .collect();
        let mut texts = Vec::new();
        for (tool, name) in snapshot.tools.iter().zip(&names) {
            let description = &tool.definition.description;
            let start = &description[..description.floor_char_boundary(MAX_TEXT_BYTES)];
            texts.extend([name, start]);
        }

        let model = embeddings.model.clone();
        let embedded = embeddings.of(&texts, go_on)?;
        let (pairs, _) = embedded.as_chunks();
        let combine = |[name, description]: &[&[f32]; 2]| {
            let parts = unit(name).into_iter().zip(unit(description));
            let sum: Vec<f32> = parts.map(|(a, b)| NAME_WEIGHT * a + b).collect();
            unit(&sum)
        };
        let vectors = pairs.iter().map(combine).collect();
        Ok(Self { model, vectors })
    }

    /// The score of each tool that matches `query`. Gives `None` if the model can make nothing of the query.
    pub(super) fn blend(&self, query: &str, word_scores: &[f32]) -> Option<Vec<Option<f32>>> {
        if !query.contains(char::is_alphanumeric) {
            return None;
        }
        let embedded = self.model.embed(&[query]);
        let embedded =
            embedded.inspect_err(|error| tracing::warn!("the search model failed: {error}"));
        let query = unit(embedded.ok()?.first()?);
        let similarities: Vec<f32> = self.vectors.iter().map(|tool| dot(tool, &query)).collect();

        let (meaning, words) = (Spread::of(&similarities), Spread::of(word_scores));
        let score = |(&similarity, &word_score): (&f32, &f32)| {
            let is_match = similarity >= MIN_SIMILARITY || word_score > 0.0;
            is_match.then(|| meaning.z_score(similarity) + WORDS_WEIGHT * words.z_score(word_score))
        };
        Some(similarities.iter().zip(word_scores).map(score).collect())
    }
}

/// The mean and the standard deviation of some scores.
struct Spread {
    mean: f32,
    deviation: f32,
}

impl Spread {
    fn of(scores: &[f32]) -> Self {
        let count = scores.len() as f32;
        let mean = scores.iter().sum::<f32>() / count;
        let squares: f32 = scores.iter().map(|score| (score - mean).powi(2)).sum();
        let deviation = (squares / count).sqrt().max(f32::EPSILON);
        Self { mean, deviation }
    }

    fn z_score(&self, score: f32) -> f32 {
        (score - self.mean) / self.deviation
    }
}

fn unit(vector: &[f32]) -> Vec<f32> {
    let length = dot(vector, vector).sqrt().max(f32::EPSILON);
    vector.iter().map(|part| part / length).collect()
}

/// It keeps several sums, since the compiler may not reorder the additions of one in order to use SIMD.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let (a_chunks, a_rest) = a.as_chunks::<LANES>();
    let (b_chunks, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}
