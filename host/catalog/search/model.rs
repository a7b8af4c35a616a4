//! A sentence-transformers model of the BERT family, which turns a text into a vector of its meaning.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use candle_core::{DType, Device, IndexOp as _, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::{Tokenizer, TruncationParams};

use crate::base::digest::Digest;
use crate::base::file::{decode, read_bounded};
use crate::base::text::{clip, excerpt};
use crate::base::units::{MIB, Size};

const CONFIG: &str = "config.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
/// The files of a model's folder that are read.
pub(crate) const MODEL_FILES: [&str; 4] = [CONFIG, POOLING, TOKENIZER, WEIGHTS];

const MAX_FILE_SIZE: Size = Size(2048 * MIB);
/// The rest of a text is ignored. Its start says what a tool is for, and the time grows with the length.
const MAX_TOKENS: usize = 128;
const MAX_ERROR_LEN: usize = 300;

pub(crate) struct SentenceModel {
    bert: BertModel,
    tokenizer: Tokenizer,
    pooling: Pooling,
    dimensions: usize,
    digest: Digest,
}

/// How the vectors of a text's tokens become one.
#[derive(Deserialize)]
struct Pooling {
    /// The first token stands for the text. Otherwise the mean of all does.
    #[serde(default)]
    pooling_mode_cls_token: bool,
}

#[derive(Deserialize)]
struct Architecture {
    model_type: String,
}

impl SentenceModel {
    pub(crate) fn load(folder: &Path) -> Result<Self, String> {
        let mut files = ModelFolder {
            path: folder,
            digests: Vec::new(),
        };
        let Architecture { model_type } = files.parse(CONFIG)?;
        if model_type != "bert" {
            return Err(format!(
                "it is of the type `{}`: choose a BERT model, such as sentence-transformers/all-MiniLM-L6-v2",
                excerpt(&model_type)
            ));
        }
        let config: Config = files.parse(CONFIG)?;
        let pooling = files.parse(POOLING)?;
        let mut tokenizer: Tokenizer = files.parse(TOKENIZER)?;
        let truncation = TruncationParams {
            max_length: MAX_TOKENS.min(config.max_position_embeddings),
            ..TruncationParams::default()
        };
        tokenizer
            .with_padding(None)
            .with_truncation(Some(truncation))
            .map_err(|error| files.unusable(TOKENIZER, &*error))?;

        let weights = files.read(WEIGHTS)?;
        let bert = VarBuilder::from_slice_safetensors(&weights, DType::F32, &Device::Cpu)
            .and_then(|weights| BertModel::load(weights, &config))
            .map_err(|error| files.unusable(WEIGHTS, &error))?;
        Ok(Self {
            bert,
            tokenizer,
            pooling,
            dimensions: config.hidden_size,
            digest: Digest::of(files.digests),
        })
    }

    /// Tells this model's vectors from those of any other.
    pub(super) fn digest(&self) -> Digest {
        self.digest
    }

    pub(super) fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The vector of each text.
    pub(super) fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, String> {
        // Texts with the same number of tokens run together, and so need no padding.
        let mut by_length: BTreeMap<usize, Vec<(usize, Vec<u32>)>> = BTreeMap::new();
        for (place, text) in texts.iter().enumerate() {
            let encoded = self.tokenizer.encode_fast(*text, true);
            let tokens = encoded
                .map_err(|error| error.to_string())?
                .get_ids()
                .to_vec();
            let group = by_length.entry(tokens.len()).or_default();
            group.push((place, tokens));
        }

        let mut vectors = vec![Vec::new(); texts.len()];
        for group in by_length.into_values() {
            let (places, tokens): (Vec<_>, Vec<_>) = group.into_iter().unzip();
            let embedded = self.run(tokens).map_err(|error| error.to_string())?;
            for (place, vector) in places.into_iter().zip(embedded) {
                vectors[place] = vector;
            }
        }
        Ok(vectors)
    }

    fn run(&self, tokens: Vec<Vec<u32>>) -> candle_core::Result<Vec<Vec<f32>>> {
        let tokens = Tensor::new(tokens, &Device::Cpu)?;
        let token_vectors = self.bert.forward(&tokens, &tokens.zeros_like()?, None)?;
        let pooled = if self.pooling.pooling_mode_cls_token {
            token_vectors.i((.., 0))?
        } else {
            token_vectors.mean(1)?
        };
        pooled.to_vec2()
    }
}

/// Reads a model's files, and notes the digest of each.
struct ModelFolder<'a> {
    path: &'a Path,
    digests: Vec<u8>,
}

impl ModelFolder<'_> {
    fn read(&mut self, name: &str) -> Result<Vec<u8>, String> {
        let bytes = read_bounded(&self.path.join(name), MAX_FILE_SIZE, "");
        let bytes = bytes.map_err(|error| self.unusable(name, &error))?;
        self.digests.extend(Digest::of(&bytes).as_bytes());
        Ok(bytes)
    }

    fn parse<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, String> {
        let parse =
            |bytes| -> Result<T, Box<dyn Error>> { Ok(serde_json::from_str(&decode(bytes)?)?) };
        parse(self.read(name)?).map_err(|error| self.unusable(name, &*error))
    }

    fn unusable(&self, name: &str, error: &dyn Error) -> String {
        let file = self.path.join(name);
        let error = error.to_string();
        let cause = clip(error.lines().next().unwrap_or_default(), MAX_ERROR_LEN);
        format!("cannot use {}: {cause}", file.display())
    }
}
