//! The vectors of the tools' texts, each made once and kept in a file of the cache.
//!
//! The file is a run of records: the digest of a text, its vector, and a checksum. Records are appended as they
//! are made, so work that is cut short is not lost, and processes that share the cache share the work.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read as _, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::SentenceModel;
use crate::base::digest::Digest;
use crate::base::paths::create_private_folder;
use crate::base::units::MIB;

const DIGEST_LEN: usize = 32;
const CHECKSUM_LEN: usize = 4;
/// A file that has grown past this, mostly with texts that are gone, is started afresh.
const MAX_FILE_LEN: u64 = 256 * MIB;
/// How many texts are embedded between two writes.
const BATCH_LEN: usize = 32;

/// One model, with the vectors that it has made.
pub(crate) struct Embeddings {
    pub(super) model: Arc<SentenceModel>,
    /// `None` if there is no cache.
    file: Option<PathBuf>,
    by_text: HashMap<Digest, Vec<f32>>,
}

impl Embeddings {
    pub(crate) fn new(model: SentenceModel, folder: Option<&Path>) -> Self {
        Self {
            file: folder.map(|folder| folder.join(format!("{}.vectors", model.digest()))),
            model: Arc::new(model),
            by_text: HashMap::new(),
        }
    }

    /// The vector of each of `texts`. Those of other texts are forgotten.
    ///
    /// `go_on` is told how many texts are left before each batch, and may end the work with an error.
    pub(super) fn of(
        &mut self,
        texts: &[&str],
        mut go_on: impl FnMut(usize) -> Result<(), String>,
    ) -> Result<Vec<&[f32]>, String> {
        let digests: Vec<Digest> = texts.iter().map(Digest::of).collect();
        let mut wanted: HashSet<Digest> = digests.iter().copied().collect();
        self.by_text.retain(|digest, _| wanted.remove(digest));
        if !wanted.is_empty() {
            // Without the file, the vectors are only made again.
            _ = self.read_file(&mut wanted);
        }

        let mut missing = Vec::new();
        for (digest, text) in digests.iter().zip(texts) {
            if wanted.remove(digest) {
                missing.push(*text);
            }
        }
        missing.sort_by_key(|text| text.len());
        for (done, batch) in missing.chunks(BATCH_LEN).enumerate() {
            go_on(missing.len() - done * BATCH_LEN)?;
            self.embed(batch)?;
        }
        let vector = |digest| self.by_text[digest].as_slice();
        Ok(digests.iter().map(vector).collect())
    }

    fn embed(&mut self, texts: &[&str]) -> Result<(), String> {
        let mut records = Vec::new();
        for (text, vector) in texts.iter().zip(self.model.embed(texts)?) {
            let digest = Digest::of(text);
            records.extend(encode(digest, &vector));
            self.by_text.insert(digest, vector);
        }
        if let Some(Err(error)) = self.file.as_ref().map(|file| append(file, &records)) {
            tracing::debug!("the search model's vectors are not cached: {error}");
        }
        Ok(())
    }

    /// Takes the vectors that the file has for `wanted`, and removes their digests from that.
    fn read_file(&mut self, wanted: &mut HashSet<Digest>) -> io::Result<()> {
        let Some(path) = &self.file else {
            return Ok(());
        };
        let file = File::open(path)?;
        let file_len = file.metadata()?.len();
        let mut record =
            vec![0; DIGEST_LEN + self.model.dimensions() * size_of::<f32>() + CHECKSUM_LEN];
        let mut reader = BufReader::new(file);
        let mut sound_len = 0;
        while reader.read_exact(&mut record).is_ok()
            && let Some((digest, vector)) = decode(&record)
        {
            sound_len += record.len() as u64;
            if wanted.remove(&digest) {
                self.by_text.insert(digest, vector);
            }
        }

        // Whatever was appended after a torn record could never be read.
        if sound_len < file_len || file_len > MAX_FILE_LEN {
            fs::remove_file(path)?;
            let records = self
                .by_text
                .iter()
                .flat_map(|(digest, vector)| encode(*digest, vector));
            append(path, &records.collect::<Vec<u8>>())?;
        }
        Ok(())
    }
}

fn append(file: &Path, records: &[u8]) -> io::Result<()> {
    create_private_folder(file.parent().unwrap_or(file))?;
    let mut file = File::options().create(true).append(true).open(file)?;
    file.write_all(records)
}

fn encode(digest: Digest, vector: &[f32]) -> Vec<u8> {
    let mut record = digest.as_bytes().to_vec();
    record.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
    record.extend(crc32fast::hash(&record).to_le_bytes());
    record
}

fn decode(record: &[u8]) -> Option<(Digest, Vec<f32>)> {
    let (content, checksum) = record.split_last_chunk::<CHECKSUM_LEN>()?;
    if crc32fast::hash(content).to_le_bytes() != *checksum {
        return None;
    }
    let (digest, numbers) = content.split_first_chunk::<DIGEST_LEN>()?;
    let (numbers, _) = numbers.as_chunks();
    let vector = numbers.iter().copied().map(f32::from_le_bytes).collect();
    Some(((*digest).into(), vector))
}
